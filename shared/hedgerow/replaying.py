"""Replaying a log through the stages."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.aggregation.games import Game, losses
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.atomic import locked
from hedgerow.domains import DOMAINS
from hedgerow.engine.columns import array, lengths
from hedgerow.engine.domain import Domain, load
from hedgerow.engine.events import ADVICE, FLAGGED, NUMBER, REJECTS
from hedgerow.engine.pool import Recruit
from hedgerow.engine.record import BASELINE
from hedgerow.engine.state.store import EPOCH
from hedgerow.errors import InputError
from hedgerow.files import Log, read_log
from hedgerow.files.log import is_correction
from hedgerow.files.sheet import as_frame
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings, parse_settings

# Large enough to hide Python's share of the work, and small enough to stay in the cache.
BATCH_ROWS = 32_768
BATCH_ADVICE = 175_000
"""The most pieces of users' own advice in a batch."""
_WIDE = ADVICE, pa.large_list(NUMBER)

Watch = Callable[[AggregatorStage, pa.RecordBatch], None]
"""Called with the aggregator and its forecasts after each batch. If it has a `rate`, the
aggregator's sampler keeps that share of the batch's steps for it."""


@dataclass(frozen=True)
class Replay:
    """The result of a replay."""

    log: Log
    pipeline: Pipeline
    """The stages as the log left them. After a replay through Kafka they have learned nothing."""
    table: pa.Table
    """One row for each accepted event, in replay order."""
    reject_table: pa.Table

    @property
    def domain(self) -> Domain:
        return DOMAINS[self.log.kind]

    @property
    def loss_name(self) -> str:
        return self.domain.loss or f"{self.pipeline.settings.loss} loss"

    @property
    def game(self) -> Game:
        return self.pipeline.aggregator.rule.game

    @property
    def has_one_game(self) -> bool:
        """Whether each loss is the `game`'s, on one forecast."""
        return True

    @property
    def used(self) -> pa.Table:
        """`table`, without the optional columns that no event used."""
        kept = [
            name
            for name, column in zip(self.table.column_names, self.table.columns, strict=True)
            if column.null_count < len(column) or name in ("row", "forecast", "outcome", "loss")
        ]
        return self.table.select(kept)

    @cached_property
    def forecasts(self) -> pl.DataFrame:
        """`used`, as a frame."""
        return as_frame(self.used)

    @cached_property
    def rejects(self) -> pl.DataFrame:
        """Each rejected event's row, reason and detail, followed by its own cells."""
        verdicts = pl.DataFrame(self.reject_table.select(["row", "reason", "detail"])).sort("row")
        cells = self.log.cells(verdicts["row"].to_numpy())
        return verdicts.hstack(cells.rename(lambda n: f"input {n}" if n in verdicts.columns else n))

    @cached_property
    def corrected(self) -> np.ndarray:
        """The places in `table` of the events that were later cancelled or amended."""
        corrects = is_correction(self.table)
        if not corrects.any():
            return np.zeros(0, np.int64)
        rows = pl.DataFrame(self.table.select([self.domain.stream, "id"]))
        rows = rows.with_columns(corrects=corrects).with_row_index()
        latest = pl.col("index").filter("corrects").max().over(self.domain.stream, "id")
        return rows.filter(pl.col("index") < latest, corrects=False)["index"].to_numpy()

    @cached_property
    def weights(self) -> pl.DataFrame:
        """Each expert's final weight and loss, and the regret against it beside the bound."""
        return pl.DataFrame(self.pipeline.aggregator.weights())

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Counts and mean losses. A baseline is scored on those events that the learner is."""
        ours = self.numbers("loss")
        scored = ours == ours
        outcomes = np.where(scored, self.numbers("outcome"), np.nan)
        columns = {
            name.removeprefix(BASELINE): name
            for name in self.table.column_names
            if name.startswith(BASELINE) or name == "reference"
        }
        rivals = {name: self.numbers(column) for name, column in columns.items()}
        means = {name: _mean(self.losses(column)[scored]) for name, column in columns.items()}
        summary = {
            "events": self.log.rows,
            "scored": int(scored.sum()),
            "rejected": len(self.reject_table),
            "skipped": sum(self.log.skipped.values()),
            "corrected": len(self.corrected),
            "mean_loss": _mean(ours),
            "baselines": {name: mean for name, mean in means.items() if mean is not None},
            # Ours over each baseline's, on the events that it has a forecast for.
            "loss_ratios": {
                name: (_mean(ours[f == f]) or 0.0) / mean
                for name, f in rivals.items()
                if (mean := means[name])
            },
            "mean_absolute_error": _mean(np.abs(self.numbers("forecast") - outcomes)),
            "baseline_absolute_errors": {
                name: _mean(np.abs(f - outcomes))
                for name, f in rivals.items()
                if means[name] is not None
            },
            "reject_reasons": dict(Counter(self.reject_table["reason"].to_pylist()).most_common()),
            "kind": self.log.kind,
            "preset": self.pipeline.settings.preset,
        }
        if {"low", "high", "flagged"} <= set(self.table.column_names):
            inside = (self.numbers("low") <= outcomes) & (outcomes <= self.numbers("high"))
            summary["coverage"] = _mean(inside[scored])
            unusable = pl.Series(self.reject_table["detail"]).str.starts_with(FLAGGED)
            summary["flagged"] = int(self.numbers("flagged").sum() + unusable.sum())
        return summary | (load(self.domain.measures)(self) if self.domain.measures else {})

    def check_usable(self) -> None:
        """Fail if most events were rejected: the file was then misread, or is the wrong one."""
        rejected, events = len(self.reject_table), len(self.log.events)
        if 2 * rejected <= events:
            return
        reason, count = next(iter(self.summary["reject_reasons"].items()))
        first = pl.DataFrame(self.reject_table).filter(reason=reason).row(0, named=True)
        cells = self.log.cells([first["row"]]).row(0, named=True)
        example = ", ".join(f"{name}={value}" for name, value in cells.items())
        (place,) = self.log.locate([first["row"]])
        raise InputError(
            f"{rejected:,} of {events:,} events were rejected, {count:,} as {reason!r}. "
            f"At {place}, {first['detail']}: {' '.join(example.split())[:300]}"
        )

    def numbers(self, name: str) -> np.ndarray:
        """A column of `table`, with NaN where it is missing. A corrected event has no loss."""
        values = array(self.table[name].combine_chunks())
        if name == "loss":
            values[self.corrected] = np.nan
        return values

    def losses(self, name: str) -> np.ndarray:
        """The loss on each event of the forecasts in a column."""
        return losses(self.game, self.numbers("outcome"), self.numbers(name))


def replay(
    source: Any,
    preset: str = "default",
    *,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    assume: Mapping[str, str] | None = None,
    state: str | Path | None = None,
    experts: Sequence[Recruit] = (),
    explain: bool = False,
    **settings: Any,
) -> Replay:
    """Forecast each event of a path, a frame, or a list of these, and then learn from it.

    `kind`, `columns` and `assume` are as for `read_log`. `state` is loaded if it exists, and saved
    at the end. `experts` join the preset's pool, and `explain` adds each forecast's leading
    experts. Other keywords are `Settings`.

    >>> log = pl.DataFrame({"student": ["a", "a"], "question": ["q1", "q2"], "correct": [1, 1]})
    >>> replay(log, preset="paper").forecasts["forecast"].round(3).to_list()
    [0.5, 0.567]
    """
    chosen = parse_settings(preset, settings)
    log = read_log(source, kind=kind, columns=columns, assume=assume)
    with resuming(log.kind, chosen, state, experts=experts, explain=explain) as pipeline:
        result = replay_log(log, pipeline, goes_on=state is not None)
        result.check_usable()
    return result


@contextmanager
def resuming(
    kind: str, settings: Settings, state: str | Path | None, **options: Any
) -> Iterator[Pipeline]:
    """The pipeline in a state file, or a new one if there is none yet. Success saves it there."""
    with nullcontext() if state is None else locked(state):
        if state is not None and Path(state).exists():
            pipeline = Pipeline.load(state, kind, settings, **options)
        else:
            pipeline = Pipeline(kind, settings, **options)
        yield pipeline
        if state is not None:
            pipeline.save(state)


def screened(log: Log, pipeline: Pipeline) -> Log:
    """The log as its domain would have it for this pipeline's game."""
    screen = load(DOMAINS[log.kind].screen)
    return screen(log, pipeline.aggregator.rule.game) if screen else log


def replay_log(
    log: Log,
    pipeline: Pipeline,
    watchers: Sequence[Watch] = (),
    batch_rows: int = BATCH_ROWS,
    goes_on: bool = False,
) -> Replay:
    """Run a log that has been read. No result depends on `batch_rows`.

    If the pipeline `goes_on` afterwards, it keeps what it needs to correct the latest events.
    """
    log = screened(log, pipeline)
    mappings = (c for column in log.events.columns if column.type in _WIDE for c in column.chunks)
    widest = max((lengths(chunk).max(initial=1) for chunk in mappings), default=1)
    batch_rows = max(1, min(batch_rows, BATCH_ADVICE // widest))
    empty = pa.RecordBatch.from_pylist([], schema=log.events.schema)
    outputs, first = [], _first_corrigible(log, goes_on)
    batches = [(False, batch) for batch in log.events[:first].to_batches(batch_rows)]
    batches += [(True, batch) for batch in log.events[first:].to_batches(batch_rows)]
    for corrigible, batch in batches or [(True, empty)]:
        pipeline.keep_history(corrigible)
        pipeline.aggregator.sample_rate = max((getattr(w, "rate", 0) for w in watchers), default=0)
        try:
            outputs.append(pipeline.process(batch))
        finally:
            pipeline.keep_history(True)
        for watch in watchers:
            watch(pipeline.aggregator, outputs[-1].rows)
    rows, rejects = zip(*outputs, strict=True)
    return load(DOMAINS[log.kind].results)(
        log, pipeline, pa.Table.from_batches(rows), pa.Table.from_batches(rejects, REJECTS)
    )


def _first_corrigible(log: Log, goes_on: bool) -> int:
    """The first event that a correction could reach. Keeping those before it would be wasted."""
    events, domain = log.events, DOMAINS[log.kind]
    if is_correction(events).any():
        return 0
    if not goes_on:
        return len(events)
    # Twice the window, to allow for events that are rejected.
    counting = ["kind", *domain.outcomes, *domain.holds]
    given = pl.DataFrame(events.select([domain.stream, *counting])).with_row_index()
    given = given.filter(pl.any_horizontal(pl.col(counting).is_not_null()))
    lasts = given.group_by(domain.stream).agg(pl.col("index").tail(2 * EPOCH).first())
    return int(lasts["index"].min() or 0)  # type: ignore[arg-type]


def _mean(values: np.ndarray) -> float | None:
    present = values[values == values]
    return float(present.mean()) if len(present) else None
