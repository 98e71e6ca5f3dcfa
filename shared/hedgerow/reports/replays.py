"""The report on a replay: its result, its domain's sections, its experts and its rejects."""

import inspect
from collections.abc import Iterator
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
STREAMS = 30


def write_report(replay: Replay, history: History, path: str | Path) -> None:
    """`history` must have watched the replay."""
    result, caution, sections = "No event was scored.", "", []
    if replay.summary["scored"]:
        scores, own = _scores(replay), load(replay.domain.report)
        baselines = [score for score in scores[1:] if score.name != "reference" and score.ratio > 0]
        best = max(baselines, key=lambda score: score.ratio, default=None)
        result, caution = _sentence(replay, scores[0], best), _caution(replay, best)
        sections = [
            _against_baselines(replay, scores),
            *_by_stream(replay),
            *(own(replay) if own else ()),
            # A domain's report may say which of its experts mix the others.
            *expert_sections(replay, history, getattr(inspect.getmodule(own), "MIXERS", ())),
        ]
    write_page(path, _title(replay), result, [*sections, _rejects(replay)], caution)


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
    mean_error: float
    ratio: float
    """Hedgerow's loss on those events, over this forecaster's."""


def rivals(replay: Replay) -> dict[str, str]:
    """The column of each baseline that was scored, and of the reference."""
    names = replay.summary["baselines"]
    return {name: name if name == "reference" else BASELINE + name for name in names}


def _scores(replay: Replay) -> list[Score]:
    """Hedgerow's, and then its rivals'. Something must have been scored."""
    summary, ours = replay.summary, replay.numbers("loss")
    scores = [
        Score(OURS, summary["scored"], summary["mean_loss"], summary["mean_absolute_error"], np.nan)
    ]
    for name, column in rivals(replay).items():
        common = np.count_nonzero(~np.isnan(ours + replay.losses(column)))
        mean, error = summary["baselines"][name], summary["baseline_absolute_errors"][name]
        ratio = summary["loss_ratios"].get(name, np.nan)
        scores.append(Score(name, int(common), mean, error, ratio))
    return scores


def _sentence(replay: Replay, ours: Score, best: Score | None) -> str:
    text = f"Over {ours.events:,} {replay.domain.noun}, the mean {replay.loss_name} was "
    text += format_cell(ours.mean_loss)
    if best is None:
        return f"{text}."
    return f"{text}: {_margin(best.ratio)} that of the best baseline ({best.name})."


def _margin(ratio: float) -> str:
    return f"{1 - ratio:.1%} less than" if ratio <= 1 else f"{ratio:.3g} times"


def _caution(replay: Replay, best: Score | None) -> str:
    """Says so if a few events make half of Hedgerow's loss, or of the best baseline's."""
    if best is None or best.events < 100:
        return ""
    ours, theirs = replay.numbers("loss"), replay.losses(rivals(replay)[best.name])
    common = ~np.isnan(ours + theirs)
    ours, theirs, few = ours[common], theirs[common], max(5, best.events // 1000)
    for name, loss in ((best.name, theirs), (OURS, ours)):
        worst = np.argpartition(loss, -few)[-few:]
        worst = worst[np.argsort(-loss[worst])]
        shares = loss[worst].cumsum() / loss.sum()
        if shares[-1] >= 0.5:
            count = int(np.argmax(shares >= 0.5)) + 1
            text = (
                f"Caution: {shares[count - 1]:.0%} of the loss of {name} comes from {count:,} of "
                f"the {best.events:,} {replay.domain.noun}."
            )
            mine, rest = (np.delete(each, worst[:count]).sum() for each in (ours, theirs))
            if rest:
                text += (
                    f" On the rest, Hedgerow's loss is {_margin(mine / rest)} that of {best.name}."
                )
            return text
    return ""


def _against_baselines(replay: Replay, results: list[Score]) -> Section:
    measures = (f"Mean {replay.loss_name}", "Mean absolute error", "Our loss over it")
    text = (
        "Every forecast was made before its outcome was seen. The last column divides Hedgerow's "
        "loss by the other's, on the events that both forecast, so below 1 Hedgerow did better."
    )
    return Section(
        "Against the baselines", text, table=Grid(("Forecaster", "Events", *measures), results)
    )


def _by_stream(replay: Replay) -> Iterator[Section]:
    field, ours = replay.domain.stream, replay.numbers("loss")
    encoded = replay.table[field].combine_chunks().dictionary_encode("encode")
    streams = encoded.indices.to_numpy()
    counts = np.bincount(streams, ours == ours).astype(int)
    if np.count_nonzero(counts) < 2:
        return
    busiest = np.argsort(-counts, kind="stable")[: min(STREAMS, np.count_nonzero(counts))]
    means = np.bincount(streams, np.nan_to_num(ours))[busiest] / counts[busiest]
    columns = [encoded.dictionary.take(busiest).to_pylist(), counts[busiest], means]
    for column in rivals(replay).values():
        theirs = replay.losses(column)
        common = ~np.isnan(ours + theirs)
        mine, total = (
            np.bincount(streams, np.where(common, x, 0))[busiest] for x in (ours, theirs)
        )
        columns.append(mine / np.where(total > 0, total, np.nan))
    text = (
        f"The figures above pool {np.count_nonzero(counts):,} {field}s, so those with the largest "
        f"losses count for most. These are the busiest {len(busiest)}, with Hedgerow's loss over "
        "each baseline's."
    )
    names = [f"Over {name}" for name in rivals(replay)]
    headings = (field.title(), "Events", f"Mean {replay.loss_name}", *names)
    yield Section(f"By {field}", text, table=Grid(headings, list(zip(*columns, strict=True))))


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
    reasons = reasons.with_columns(row=pl.Series(replay.log.locate(reasons["row"].to_list())))
    return Section(
        "Rejects", text, table=Grid(("Reason", "Rows", "First at", "Its detail"), reasons.rows())
    )
