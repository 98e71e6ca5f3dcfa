"""The report on a replay: its result, its domain's sections, its experts and its rejects."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.engine.domain import load
from hedgerow.engine.record import BASELINE
from hedgerow.replaying import Replay
from hedgerow.reports.experts import expert_sections
from hedgerow.reports.history import History
from hedgerow.reports.page import Grid, Section, format_cell, write_page

OURS = "Hedgerow"


def write_report(replay: Replay, history: History, path: str | Path) -> None:
    """`history` must have watched the replay."""
    result, sections = "No event was scored.", []
    if replay.summary["scored"]:
        scores = _scores(replay)
        result = _sentence(replay, scores)
        sections = [
            _against_baselines(replay, scores),
            *(load(replay.domain.report)(replay) if replay.domain.report else ()),
            *expert_sections(replay, history),
        ]
    write_page(path, _title(replay), result, [*sections, _rejects(replay)])


def _title(replay: Replay) -> str:
    # Without their folders, since a report is passed around.
    files = ", ".join(Path(origin.name).name for origin in replay.log.origins)
    settings = {"preset": replay.pipeline.settings.preset} | replay.pipeline.settings.named()
    return f"Replay of {files} ({', '.join(f'{name}={value}' for name, value in settings.items())})"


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


def _scores(replay: Replay) -> list[Score]:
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
        results.append(
            Score(name, len(errors), mean, ratio, float(np.median(errors, overwrite_input=True)))
        )
    return results


def _sentence(replay: Replay, results: list[Score]) -> str:
    ours, *others = results
    text = f"Over {ours.events:,} {replay.domain.noun}, the mean {replay.loss_name} was "
    text += format_cell(ours.mean_loss)
    baselines = [score for score in others if score.name != "reference" and score.ratio > 0]
    if not baselines:
        return f"{text}."
    best = max(baselines, key=lambda score: score.ratio)
    margin = f"{1 - best.ratio:.1%} less than" if best.ratio <= 1 else f"{best.ratio:.3g} times"
    return f"{text}: {margin} that of the best baseline ({best.name})."


def _against_baselines(replay: Replay, results: list[Score]) -> Section:
    columns = ("Forecaster", "Events", f"Mean {replay.loss_name}", "Ratio", "Median error")
    text = (
        "Every forecast was made before its outcome was seen. A ratio is Hedgerow's loss over the "
        "other's, on the events that both forecast."
    )
    return Section("Against the baselines", text, table=Grid(columns, results))


def _rejects(replay: Replay) -> Section:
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
        "Rejects", text, table=Grid(("Reason", "Rows", "First row", "Its detail"), reasons.rows())
    )
