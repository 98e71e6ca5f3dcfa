"""What the report on a replay of answers adds."""

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
import polars as pl

from hedgerow.engine.decode import decode_mapping
from hedgerow.engine.events import MAX_ASKED
from hedgerow.exams.measures import BINS, scored
from hedgerow.exams.studies import loss_by_history
from hedgerow.files.sheet import as_frame
from hedgerow.replaying import Replay
from hedgerow.reports.charts import BLUE, GREY, RED, axis, chart, line, shortened, spread
from hedgerow.reports.page import Grid, Section
from hedgerow.reports.replays import OURS

SHOWN, SUSPECTS = 10, 50
STUDENTS, TAGS = MAX_ASKED, 40
"""The busiest, which are drawn."""
CURVES, CURVE_POINTS, CURVE_HALF_LIFE = 5, 40, 4
# Ranking adds this many answers at the overall rate, or one wrong answer would make the hardest.
PRIOR_ANSWERS = 20
MIXERS = ("tracer network",)


def sections(replay: Replay) -> Iterator[Section]:
    pool: Any = replay.pipeline.stages[0]
    if pool.has_model:
        yield from _for_the_owner(replay, pool)
    yield _hardest(replay, "question", "question")
    if replay.table["tags"].null_count < len(replay.table):
        yield _hardest(replay, "tags", "tag")
    yield _calibration(replay)
    yield _by_history(replay)


def _for_the_owner(replay: Replay, pool: Any) -> Iterator[Section]:
    answers = as_frame(replay.table.select(["course", "student", "tags", "outcome"]))
    answers = answers.drop_nulls("outcome")
    course = _busiest(answers, "course", 1)[0]
    where = (
        f" This is for {course}, the busiest course." if answers["course"].n_unique() > 1 else ""
    )

    def table(kind: str, **fields: Any) -> pl.DataFrame:
        ask = {"kind": kind, "course": course, **fields}
        return as_frame(pool.queries.course(decode_mapping("answers", ask)).table()[0])

    answers = answers.filter(course=course).explode("tags").drop_nulls().rename({"tags": "tag"})
    answers = answers.filter(pl.col("student").is_in(_busiest(answers, "student", STUDENTS)))
    cells = table("mastery", students=answers["student"].unique().to_list())
    if len(cells := cells.filter(pl.col("answers") > 0)):
        yield _heat_map(cells.filter(pl.col("tag").is_in(_busiest(answers, "tag", TAGS))), where)
        yield _learning_curves(answers, cells)
    yield _to_review(table("questions"), where)


def _busiest(answers: pl.DataFrame, column: str, count: int) -> list[str]:
    counts = answers.group_by(column).len().sort("len", column, descending=[True, False])
    return counts[column].head(count).to_list()


def _heat_map(cells: pl.DataFrame, where: str) -> Section:
    names, places = {}, {}
    for column in ("student", "tag"):
        ranked = cells.group_by(column).agg(pl.mean("mastery")).sort("mastery", column)[column]
        names[column] = ranked.to_list()
        places[column] = cells[column].replace_strict(ranked, range(len(ranked))).to_numpy()
    percent = np.full((len(names["student"]), len(names["tag"])), None)
    percent[places["student"], places["tag"]] = (100 * cells["mastery"]).round().cast(int)

    def names_axis(column: str, **options: Any) -> dict[str, Any]:
        short = {escape(name, quote=False): shortened(name, 24) for name in names[column]}
        return axis(column.title(), type="category", labelalias=short, showgrid=False, **options)

    series = {
        "type": "heatmap",
        "name": "Mastery",
        "x": [escape(name, quote=False) for name in names["tag"]],
        "y": [escape(name, quote=False) for name in names["student"]],
        "z": percent,
        "zmin": 0,
        "zmax": 100,
        "colorscale": [[0, RED], [0.6, "#f3e9c6"], [1, BLUE]],
        "colorbar": {"ticksuffix": "%", "thickness": 12, "outlinewidth": 0},
        "hoverongaps": False,
        "hovertemplate": "%{y} on %{x}: %{z}%<extra></extra>",
    }
    figure = chart(
        [series],
        names_axis("tag", dtick=1),
        names_axis("student", autorange="reversed", dtick=1 + len(percent) // 36),
    )
    figure["layout"] |= {"showlegend": False, "height": min(240 + 16 * len(percent), 760)}
    text = (
        "Each student's chance on a typical question on each tag, as of their latest answer. The "
        "weakest students are at the top, and the weakest tags on the left. A tag that a student "
        f"has not tried is blank. It has the busiest {STUDENTS} students and {TAGS} tags at most."
    )
    return Section("Mastery of the class", text + where, figure)


def _learning_curves(answers: pl.DataFrame, cells: pl.DataFrame) -> Section:
    shares = 100 * pl.col("outcome").ewm_mean(half_life=CURVE_HALF_LIFE)
    curves = (
        answers.group_by("student", "tag")
        .agg(pl.len(), outcome=shares.round())
        .join(cells, on=["student", "tag"])
        .sort("student", "len", "tag", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("student") < CURVES)
    )
    choices: dict[str, list] = {}
    for each in curves.iter_rows(named=True):
        drawn, tries = choices.setdefault(each["student"], []), spread(each["len"], CURVE_POINTS)
        curve = line("", tries + 1, np.array(each["outcome"], int)[tries], len(drawn))
        mastery = "{mastery:.0%} ({low:.0%} to {high:.0%})".format(**each)
        name = f"{shortened(each['tag'], 24)}: {mastery}"
        drawn.append(curve | {"name": name, "mode": "lines+markers", "marker": {"size": 4}})
    y = axis("Recent answers correct", range=[-4, 104], ticksuffix="%")
    text = (
        f"A moving average of one student's marks on the {CURVES} tags that they have practised "
        "most. Beside each tag is their mastery now, with its 90% interval."
    )
    figure = chart(next(iter(choices.values())), "Answers on the tag", y)
    return Section("A student's learning curves", text, figure, choices=choices)


def _to_review(questions: pl.DataFrame, where: str) -> Section:
    suspects = questions.filter("suspect").sort(pl.col("discrimination") * pl.col("answers").sqrt())
    rows = suspects.head(SUSPECTS).select(
        "question", pl.col("tags").list.join(", "), "answers", pl.col("discrimination").round(2)
    )
    text = (
        f"Strong students did clearly worse than weak ones on {len(suspects):,} of "
        f"{len(questions):,} questions. Such a question may have a wrong key, or mislead. Its "
        "discrimination is the correlation between students' standing and their marks on it."
    )
    table = Grid(("Question", "Tags", "Answers", "Discrimination"), rows.rows())
    return Section("Questions to review", text + where, table=table)


def _by_history(replay: Replay) -> Section:
    curves = loss_by_history(replay)
    series = [
        line(OURS if name == "replay" else name, curves.lengths, losses, style)
        for style, (name, losses) in enumerate(curves.losses.items())
    ]
    text = (
        "The mean loss over all the answers of students who gave at least so many. The right-hand "
        "end rests on few students. Constant experts are the paper preset, and a tag expert "
        "predicts from one student's record on one tag."
    )
    if curves.sampled:
        text += (
            f" The curves are for a random {curves.students:,} students. Hedgerow's learned from "
            "the whole log, and the others from those students alone."
        )
    x = axis("Answers by the student, at least", type="log", dtick=1)
    return Section("Loss by length of history", text, chart(series, x, f"Mean {replay.loss_name}"))


def _calibration(replay: Replay) -> Section:
    forecasts, outcomes = scored(replay)
    bins = (forecasts * BINS).astype(np.int64)
    counts = np.bincount(bins)
    used = counts > 0
    promised, seen = (np.bincount(bins, c)[used] / counts[used] for c in (forecasts, outcomes))
    error, auc = replay.summary["calibration_error"], replay.summary["auc"]

    ends, sizes = np.array([0, 1]), [f"{count:,} answers" for count in counts[used]]
    series = [
        line(OURS, promised, seen, mode="lines+markers", text=sizes),
        line("perfect calibration", ends, ends, line={"color": GREY, "dash": "dash", "width": 1}),
    ]
    percent = {"range": [0, 1], "tickformat": ".0%"}
    return Section(
        "Calibration",
        f"Forecasts in {BINS} bins, against what happened. The mean gap is {100 * error:.2f} "
        "percentage points." + ("" if auc is None else f" The AUC is {auc:.3f}."),
        chart(series, axis("Forecast chance", **percent), axis("Answers correct", **percent)),
    )


def _hardest(replay: Replay, column: str, noun: str) -> Section:
    courses = ["course"] if len(replay.table["course"].unique()) > 1 else []
    answers = as_frame(replay.table.select([*courses, column, "outcome"])).lazy()
    answers = answers.explode(column) if column == "tags" else answers
    count, correct = pl.col("len"), pl.col("outcome")
    hardest = (
        answers.drop_nulls()
        .group_by(*courses, column)
        .agg(pl.len(), correct.sum())
        .sort(
            (correct + PRIOR_ANSWERS * correct.sum() / count.sum()) / (count + PRIOR_ANSWERS),
            *courses,
            column,
        )
        .head(SHOWN)
        .select(pl.concat_str(*courses, column, separator=": "), count, correct / count)
        .collect()
    )
    rows = [(name, answered, round(100 * share)) for name, answered, share in hardest.rows()]
    return Section(
        f"The hardest {noun}s",
        "By the share of correct answers, drawn towards the overall share where answers are few.",
        table=Grid((noun.title(), "Answers", "% correct"), rows),
    )
