"""The opening of every replay's report: the result, the baselines and the rejects."""

from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.replaying import Replay
from hedgerow.reports.page import Section, Table, format_cell
from hedgerow.stages.advice_columns import BASELINE

OURS = "Hedgerow"
NOUNS = {"trades": "trades", "answers": "answers", "advice": "steps"}


class Score(NamedTuple):
    """One forecaster's results on the scored events on which it has a forecast."""

    name: str
    events: int
    mean_loss: float
    ratio: float
    """Hedgerow's loss on those events, over this forecaster's."""
    median_error: float


def rivals(replay: Replay) -> dict[str, str]:
    """The column of each baseline that was scored, and of the reference."""
    names = replay.summary["baselines"]
    return {name: name if name == "reference" else BASELINE + name for name in names}


def loss_name(replay: Replay) -> str:
    names = {"trades": "squared error", "answers": "log₁₀ loss"}
    return names.get(replay.log.kind, f"{replay.pipeline.settings.loss} loss")


def scores(replay: Replay) -> list[Score]:
    """Hedgerow's, and then its rivals'. Something must have been scored."""
    ours, outcomes = replay.numbers("loss"), replay.numbers("outcome")
    means = {OURS: replay.summary["mean_loss"]} | replay.summary["baselines"]
    unscored, results = np.isnan(ours), []
    for name, column in ({OURS: "forecast"} | rivals(replay)).items():
        errors = replay.numbers(column) - outcomes
        missing = np.isnan(errors) | unscored
        common = ~missing if missing.any() else slice(None)
        errors, mean = np.abs(errors, out=errors)[common], means[name]
        ratio = ours[common].mean() / mean if mean and name != OURS else np.nan
        results.append(Score(name, len(errors), mean, ratio, _median(errors)))
    return results


def _median(values: np.ndarray) -> float:
    """Reorders the values. NumPy's median takes several times as long as this one partition."""
    middle = len(values) // 2
    values.partition(middle)
    return (values[middle] + values[: (len(values) + 1) // 2].max()) / 2


def sentence(replay: Replay, results: list[Score]) -> str:
    ours, *others = results
    text = f"Over {ours.events:,} {NOUNS[replay.log.kind]}, the mean {loss_name(replay)} was "
    text += format_cell(ours.mean_loss)
    baselines = [score for score in others if score.name != "reference" and score.ratio > 0]
    if not baselines:
        return f"{text}."
    best = max(baselines, key=lambda score: score.ratio)
    margin = f"{1 - best.ratio:.1%} less than" if best.ratio <= 1 else f"{best.ratio:.3g} times"
    return f"{text}: {margin} that of the best baseline ({best.name})."


def against_baselines(replay: Replay, results: list[Score]) -> Section:
    columns = ("Forecaster", "Events", f"Mean {loss_name(replay)}", "Ratio", "Median error")
    text = (
        "Every forecast was made before its outcome was seen. A ratio is Hedgerow's loss over the "
        "other's, on the events that both forecast."
    )
    if replay.log.kind == "trades":
        text += " Errors are in volatility as a fraction, so 0.01 is one point."
    return Section("Against the baselines", text, table=Table(columns, results))


def rejects(replay: Replay) -> Section:
    reasons = (
        pl.DataFrame(replay.reject_table.select(["reason", "row", "detail"]))
        .group_by("reason")
        .agg(pl.len(), pl.col("row").first(), pl.col("detail").first())
        .sort("len", "reason", descending=[True, False])
    )
    text = (
        f"{len(replay.reject_table):,} of {replay.log.rows:,} rows were rejected. {replay.log.note}"
    )
    return Section(
        "Rejects", text, table=Table(("Reason", "Rows", "First row", "Its detail"), reasons.rows())
    )
