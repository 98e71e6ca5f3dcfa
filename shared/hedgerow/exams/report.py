"""What the report on a replay of answers adds."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hedgerow.exams.studies import loss_by_history
from hedgerow.files.sheet import as_frame
from hedgerow.replaying import Replay
from hedgerow.reports.charts import GREY, axis, chart, line
from hedgerow.reports.page import Grid, Section
from hedgerow.reports.replays import OURS

BINS, SHOWN = 10, 10
# Ranking adds this many answers at the overall rate, or one wrong answer would make the hardest.
PRIOR_ANSWERS = 20


def sections(replay: Replay) -> Iterator[Section]:
    yield _by_history(replay)
    yield _calibration(replay)
    yield _hardest(replay, "question", "question")
    if replay.table["tags"].null_count < len(replay.table):
        yield _hardest(replay, "tags", "tag")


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
    scored = ~np.isnan(replay.numbers("loss"))
    forecasts, outcomes = replay.numbers("forecast")[scored], replay.numbers("outcome")[scored]
    bins = (forecasts * BINS).astype(np.int64)
    counts = np.bincount(bins)
    used = counts > 0
    promised, seen = (np.bincount(bins, c)[used] / counts[used] for c in (forecasts, outcomes))
    error = np.average(np.abs(promised - seen), weights=counts[used])

    ends, sizes = np.array([0, 1]), [f"{count:,} answers" for count in counts[used]]
    series = [
        line(OURS, promised, seen, mode="lines+markers", text=sizes),
        line("perfect calibration", ends, ends, line={"color": GREY, "dash": "dash", "width": 1}),
    ]
    percent = {"range": [0, 1], "tickformat": ".0%"}
    return Section(
        "Calibration",
        f"Forecasts in {BINS} bins, against what happened. The mean gap is {100 * error:.2f} "
        "percentage points.",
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
