"""The accuracy of the default preset on the real logs of answers, and what each part adds.

python -m benchmarks.answer_accuracy [FOLDER_OF_LOGS]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import polars as pl

import hedgerow
from hedgerow.engine.native import items
from hedgerow.exams import presets
from hedgerow.exams.experts.counts import Constants
from hedgerow.exams.experts.tracer import Tracer
from hedgerow.files import read_log
from hedgerow.simulation import simulate_answers

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "answers"
# The files of each log. All are replayed, and the last is scored.
LOGS = {
    "statics": ["statics_train.csv", "statics_test.csv"],
    "spanish": ["spanish.csv"],
    "algebra05": ["algebra05.csv"],
    "cloze": ["cloze.tsv.gz"],
    "forget_se": ["forget_se.csv"],
}


def read(path):
    """A log's answers in replay order."""
    return pl.DataFrame(read_log(path).events).select(
        "student", "question", "correct", "tags", "time"
    )


def read_logs(folder):
    return {name: [read(folder / file) for file in files] for name, files in LOGS.items()}


def made_up_logs():
    """Young courses, in which simple experts count: a simulated one, and one of pure chance."""
    simulated = simulate_answers(1000)
    coins = np.random.default_rng(0).random(len(simulated)) < 0.7
    return {"simulated": [simulated], "chance": [simulated.with_columns(correct=coins)]}


def bound_holds(result):
    """Against an expert that takes all the weight the bound is exact, so allow for rounding."""
    return (result.weights["regret"] <= result.weights["bound"] + 1e-9).all()


def replayed(frames, preset="default", frozen=False, **settings):
    """Replay each frame in turn, carrying the state on. Only the last may be frozen."""
    *earlier, last = frames
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder) / "state" if earlier else None
        for frame in earlier:
            hedgerow.replay(frame, preset, state=state, **settings)
        return hedgerow.replay(last, preset, state=state, frozen=frozen, **settings)


def without_families(names, frames):
    whole = presets.pool

    def pool(*given):
        return [family for family in whole(*given) if family.name not in names]

    with mock.patch.object(presets, "pool", pool):
        return replayed(frames)


def with_constants(frames):
    whole = presets.pool

    def pool(*given):
        return [Constants("student"), Constants("question"), *whole(*given)]

    with mock.patch.object(presets, "pool", pool):
        return replayed(frames)


_advise = Tracer.advise


class RegressionOnly(Tracer):
    @staticmethod
    @numba.njit
    def advise(state, answer, out):
        _advise(state, answer, out)
        items(out.advice)[-2] = np.nan


def without_network(frames):
    """The network still guides the regression's learning, but its own advice is withheld."""

    with mock.patch.object(presets, "Tracer", RegressionOnly):
        return replayed(frames)


def without_column(column, frames):
    return replayed([frame.drop(column) for frame in frames])


VARIANTS = {
    "The default pool": replayed,
    "Without the tracer": partial(without_families, ["tracer"]),
    "Without the network's advice": without_network,
    "Without the mastery model": partial(without_families, ["mastery"]),
    "Without the baselines": partial(without_families, ["baseline"]),
    "With the constant experts": with_constants,
    "With the three count families": partial(replayed, counts="student,question,tag"),
    "Under the adaptive rule": partial(replayed, rule="adaptive"),
    "With the log's tags withheld": partial(without_column, "tags"),
    "With the log's times withheld": partial(without_column, "time"),
}


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_scores(name, result, paper):
    summary = result.summary
    print_row(
        name,
        f"{summary['scored']:,}",
        f"{summary['auc']:.4f}",
        f"{summary['calibration_error']:.4f}",
        f"{summary['mean_loss']:.4f}",
        f"{paper.summary['mean_loss']:.4f}",
        f"{min(summary['baselines'].values()):.4f}",
        "holds" if bound_holds(result) else "FAILS",
    )


def main(folder):
    logs = read_logs(folder)
    print_header("Log", "Scored", "AUC", "Calibration", "Loss", "`paper`", "Best baseline", "Bound")
    for name, frames in logs.items():
        paper = replayed(frames, "paper")
        print_scores(name, replayed(frames), paper)
        if len(frames) > 1:
            print_scores(f"{name}, frozen", replayed(frames, frozen=True), paper)
    logs |= made_up_logs()
    print_header("Loss", *logs)
    for name, variant in VARIANTS.items():
        print_row(name, *(f"{variant(f).summary['mean_loss']:.4f}" for f in logs.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
