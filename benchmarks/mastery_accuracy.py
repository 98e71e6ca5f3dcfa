"""Mastery and tests on the real logs, beside pass rates, a logistic regression and pyBKT.

python -m benchmarks.mastery_accuracy [--folder LOGS] [--pybkt PYTHON]

`PYTHON` is that of an environment with pyBKT, which needs an older scikit-learn: see `pybkt.py`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import hedgerow
from benchmarks.answer_accuracy import FOLDER, print_header, print_row, read_logs
from benchmarks.timing import best_seconds
from hedgerow.exams.measures import auc, calibration_error
from hedgerow.simulation import simulate_answers

CUT, QUESTIONS, DRAWS = 0.6, 30, 10
LEAST_ANSWERS = 80


def split(frames, cut=CUT):
    """The answers that are learned, and the later ones of the last file's busier students."""
    files = (frame.with_columns(last=frame is frames[-1]) for frame in frames)
    log = pl.concat(files).with_row_index("place")
    # One log gives a question other tags for other students, which no test could know.
    log = log.with_columns(tag=pl.col("tags").list.first().first().over("question"))
    log = log.with_columns(tags=pl.concat_list("tag"))
    counts = pl.len().over("student")
    least = min(LEAST_ANSWERS, frames[-1]["student"].value_counts()["count"].median())
    is_later = pl.col("last") & (counts >= least)
    is_later &= pl.int_range(pl.len()).over("student") >= cut * counts
    return log.filter(~is_later), log.filter(is_later)


def rotations(frames, count=4):
    """Splits in which each student of the first file is cut once, as those of the last one are."""
    log, students = pl.concat(frames), frames[0]["student"].unique(maintain_order=True)
    for first in range(count):
        is_cut = pl.col("student").is_in(students.gather_every(count, first).implode())
        yield [log.filter(~is_cut), log.filter(is_cut)]


def first_on_tags(later):
    return later.unique(["student", "tag"], keep="first", maintain_order=True)


def draw_tests(later, draws=DRAWS):
    """Several for each student, each of distinct later questions, marked by their first answers."""
    firsts = later.unique(["student", "question"], keep="first", maintain_order=True)
    drawn = (
        firsts.sample(fraction=1, shuffle=True, seed=seed)
        .group_by("student", maintain_order=True)
        .head(QUESTIONS)
        .with_columns(test=pl.format("{} {}", "student", pl.lit(seed)))
        for seed in range(draws)
    )
    return pl.concat(drawn)


def bank(earlier, asked):
    """Descriptions of the questions that nobody has answered yet: their tags, as every peer has."""
    new = asked.join(earlier, on="question", how="anti").unique("question").sort("question")
    return new.select("question", "tags", kind=pl.lit("describe"), student=None, correct=None)


def events(frame):
    return frame.drop("place", "last", "tag", strict=False)


def trained(earlier, asked=None):
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(events(earlier))
    if asked is not None and len(descriptions := bank(earlier, asked)):
        forecaster.replay(descriptions)
    return forecaster


def with_mastery(earlier, firsts):
    table = trained(earlier, firsts).mastery()
    return firsts.join(table, on=["student", "tag"], how="left", maintain_order="left")


def with_tests(earlier, drawn):
    forecaster = trained(earlier, drawn)
    found = [
        forecaster.test(test["student"][0], test["question"].to_list())
        for test in drawn.partition_by("test")
    ]
    chances = [chance for each in found for chance in each.chances.values()]
    return np.array(chances), np.array([(each.low, each.high) for each in found])


def headlines(frames):
    """Mastery's AUC and calibration, and the test's AUC."""
    earlier, later = split(frames)
    firsts, drawn = with_mastery(earlier, first_on_tags(later)), draw_tests(later, 3)
    pair = firsts["mastery"].to_numpy(), firsts["correct"].to_numpy()
    on_tests = auc(with_tests(earlier, drawn)[0], drawn["correct"].to_numpy())
    return auc(*pair), calibration_error(*pair), on_tests


def pass_rate(earlier, firsts, *per):
    rates = earlier.group_by(per).agg(rate=(pl.sum("correct") + 1) / (pl.len() + 2))
    joined = firsts.join(rates, on=per, how="left", maintain_order="left")
    return joined["rate"].fill_null(0.5).to_numpy()


def pybkt(python, earlier, firsts):
    """Its chances, and the processor seconds of its fit and prediction."""
    with tempfile.TemporaryDirectory() as folder:
        marked = earlier.with_columns(asked=False), firsts.with_columns(asked=True)
        rows = pl.concat(f.select("student", "tag", "correct", "asked") for f in marked)
        rows.write_csv(path := Path(folder) / "answers.csv")
        command = [python, "-P", Path(__file__).with_name("pybkt.py"), path]
        seconds, *chances = subprocess.check_output(command, text=True).split()
    return np.array(chances, float), float(seconds)


def print_mastery(name, frames, python):
    earlier, later = split(frames)
    firsts = with_mastery(earlier, first_on_tags(later))
    seconds = best_seconds(lambda: trained(earlier).mastery(), 3)
    rivals = [pass_rate(earlier, firsts, "student", "tag"), pass_rate(earlier, firsts, "tag")]
    theirs, their_seconds = pybkt(python, earlier, firsts) if python else (rivals[0] * np.nan, 0)
    ours, marks = firsts["mastery"].to_numpy(), firsts["correct"].to_numpy()
    for tags, rows in {"all": ours == ours, "tried": firsts["answers"].to_numpy() > 0}.items():
        # What a perfect forecaster would score by chance, on this few answers.
        coins = np.random.default_rng(0).random((50, rows.sum())) < ours[rows]
        floor = np.mean([calibration_error(ours[rows], coin) for coin in coins])
        scores = [calibration_error(ours[rows], marks[rows]), floor]
        scores += [auc(each[rows], marks[rows]) for each in (ours, *rivals, theirs)]
        speed = f"{their_seconds / seconds:.0f}x" if python and tags == "all" else ""
        print_row(name, tags, f"{rows.sum():,}", *(f"{score:.3f}" for score in scores), speed)


def print_tests(name, frames):
    earlier, later = split(frames)
    drawn, features = draw_tests(later), ["student", "question", "tag"]
    ours, intervals = with_tests(earlier, drawn)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(earlier[features].to_numpy())
    model = LogisticRegression(C=0.5, solver="liblinear")
    model.fit(encoder.transform(earlier[features].to_numpy()), earlier["correct"] >= 0.5)
    theirs = model.predict_proba(encoder.transform(drawn[features].to_numpy()))[:, 1]
    test, marks = drawn["test"].rle_id().to_numpy(), drawn["correct"].to_numpy()
    scores, *means = (np.bincount(test, c) / np.bincount(test) for c in (marks, ours, theirs))
    cells = [auc(ours, marks), auc(theirs, marks)]
    cells += [np.sqrt(np.mean((mean - scores) ** 2)) for mean in means]
    covered = np.mean((intervals[:, 0] <= scores + 1e-9) & (scores - 1e-9 <= intervals[:, 1]))
    print_row(name, *(f"{cell:.4f}" for cell in cells), f"{covered:.1%}")


def print_costs():
    forecaster, log = hedgerow.ExamForecaster(), simulate_answers(200_000, questions=5000, tags=100)
    forecaster.replay(log)
    students = [f"s{number}" for number in range(2000)]
    jobs = {
        "A replay of 5,000 answers": lambda: hedgerow.replay(log[:5000]),
        "`recommend` from 5,000 questions": lambda: forecaster.recommend("s1"),
        "`test` of 30 questions": lambda: forecaster.test("s1", [f"q{k}" for k in range(30)]),
        "`questions`, 5,000": forecaster.questions,
        "`mastery`, 20,000 cells": lambda: forecaster.mastery(students[:200]),
        "`mastery`, 200,000 cells": lambda: forecaster.mastery(students),
    }
    print_header("Job", "Time")
    for job, run in jobs.items():
        print_row(job, f"{1000 * best_seconds(run):.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--pybkt", metavar="PYTHON")
    given = parser.parse_args()
    logs = read_logs(given.folder)
    logs |= {f"statics, fold {k}": fold for k, fold in enumerate(rotations(logs["statics"]), 1)}
    print_costs()
    rivals = "Own pass rate", "Class's pass rate", "pyBKT", "Speed over pyBKT"
    print_header("Log", "Tags", "Answers", "Calibration", "By chance", "AUC", *rivals)
    for name, frames in logs.items():
        print_mastery(name, frames, given.pybkt)
    print_header("Log", "AUC", "Regression", "RMSE of the score", "Regression", "Coverage")
    for name, frames in logs.items():
        print_tests(name, frames)


if __name__ == "__main__":
    main()
