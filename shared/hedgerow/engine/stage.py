"""Stages: the contract with whatever hosts one, and running those that are made of steps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.engine.admission import Enter, Envelope, Handover
from hedgerow.engine.columns import lengths
from hedgerow.engine.corrections import Corrections
from hedgerow.engine.domain import DROPPED
from hedgerow.engine.events import DEFAULT_STREAM, REJECTS, TEXT
from hedgerow.engine.fields import Inputs, Outputs, Place
from hedgerow.engine.loop import Loop, Step
from hedgerow.engine.record import EventType
from hedgerow.engine.repeats import Repeats
from hedgerow.engine.state import Store, text_keys
from hedgerow.engine.state.streams import copy_streams, reset_streams

Rows = dict[str, pa.Array]
"""Columns of equal length, by name."""

Piece = tuple[Rows, pa.RecordBatch]
"""What some of a batch becomes, and its rejects."""
NO_REJECTS = pa.RecordBatch.from_pylist([], schema=REJECTS)
KEY = pa.uint64()
AMENDED = 2
"""The `silent` of a replayed event that has just been amended. That of the others is 1."""


class Output(NamedTuple):
    """What a stage makes of a batch. `rejects` has the schema `events.REJECTS`."""

    rows: pa.RecordBatch
    rejects: pa.RecordBatch


class State(Protocol):
    """State as named parts, so that a checkpoint can write only those that changed."""

    def snapshot(self) -> dict[str, bytes]:
        """Every part."""

    def changes(self) -> dict[str, bytes]:
        """The parts that changed since the last call. An empty part is to be deleted."""

    def restore(self, parts: Mapping[str, bytes]) -> None:
        """Load parts into a stage that has seen no event."""


class Stage(Protocol):
    """A deterministic step over any number of streams that share their settings.

    Results do not depend on where batches are cut, nor on the other streams in a batch.
    """

    @property
    def state(self) -> State:
        """All that the stage remembers."""

    def process(self, batch: pa.RecordBatch) -> Output:
        """Take the next events, in order."""


class LoopStage:
    """A stage that is a list of steps on one store. It runs alone, or `Chained` to others."""

    events: ClassVar[EventType]
    is_first: ClassVar[bool] = False
    """Whether its events come from users, and so must be checked."""
    lapses: ClassVar[bool] = False
    """Of a first stage: whether the services may free a stream that has been silent for months."""
    spreads: ClassVar[bool] = False
    """Whether it spreads each wide ask over rows, with `parts`."""
    envelope: ClassVar[tuple[str, ...]] = (
        "row",
        "id",
        "kind",
        "time",
        "stream_key",
        "owner",
        "epoch",
        "silent",
    )
    """The columns that every stage hands on to the next."""
    gives: Mapping[str, pa.DataType] = {}
    """The fields that its steps work out."""
    columns: tuple[str, ...] = ()
    """Those of the rows that it makes. Any that no stage `gives` comes from the input."""
    optional: tuple[str, ...] = ()
    """Those of them that the next stage can do without, if they are empty."""
    unsaved: Sequence[str] = ()
    """Its experts that cannot go back to what they knew."""

    def __init__(self, *checks: Step) -> None:
        self.state = Store()
        self.checks: list[Step] = (
            [Envelope(self.events), *checks] if self.is_first else [Handover()]
        )
        self.corrections = None
        if self.is_first and self.events.domain.replayable:
            self.corrections = Corrections(self.state, self.events)
        self.enter = Enter(self.state, self.corrections is not None)
        self.steps: list[Step] = [
            self.enter,
            *([self.corrections.history] if self.corrections else []),
        ]
        self.words = {
            "stream": self.events.domain.stream,
            "kinds": str(list(self.events.domain.kinds)),
        }
        """What the details of its rejects may name."""
        if self.is_first:
            self.steps.append(Repeats(self.state))
            self.gives = {"stream_key": KEY, "owner": KEY, **self.gives}
            self.gives |= dict.fromkeys(["epoch", "silent"], pa.int64())
        self._alone: dict[tuple, Chained] = {}

    def process(self, batch: pa.RecordBatch) -> Output:
        shape = self.shape(batch)
        if shape not in self._alone:
            self._alone = {shape: Chained([self], self.receivers(shape))}
        return self._alone[shape].process([self], batch)

    def check(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The rejects among these events that need no state to be found."""
        loop = self._checking
        batch = with_streams(batch, self.events.domain.stream)
        inputs = inputs_of(self.events, batch, from_users=True)
        loop.run(len(batch), inputs.table, inputs.table[:0])
        return _rejects(self, loop, batch)[0]

    def reset(self, *streams: str) -> None:
        """Erase all that is known of these streams."""
        reset_streams(self.state, text_keys(list(streams)))

    def adopt(self, other: Self, *streams: str, same_settings: bool = True) -> None:
        """Replace streams with another stage's. Under other settings, keep what still applies."""
        left_out = None if same_settings else self.outdated(other)
        copy_streams(other.state, self.state, text_keys(list(streams)), left_out)

    def outdated(self, other: Self) -> set[str]:
        """The tables of a stage with other settings that mean nothing under this one's."""
        return {"(history)"}

    @cached_property
    def _checking(self) -> Loop:
        return Loop(self.events.dtype, self.checks, ())

    def begin(self) -> None:
        """Called before each batch."""

    def shape(self, batch: pa.RecordBatch) -> tuple:
        """What its `receivers` must know of a batch."""
        return ()

    def receivers(self, shape: tuple) -> list[Step]:
        """Steps that read what the stage before it left in a batch, besides the event's fields."""
        return []

    def senders(self) -> list[Step]:
        """Steps that write the same for the stage after it."""
        return []

    def parts(self, ask: pa.RecordBatch, event: np.void) -> Rows:
        """The columns in which a wide ask's further rows differ from it."""
        raise NotImplementedError

    def published(self, rows: Rows) -> Rows:
        """Its last word on the rows that it makes."""
        return rows


class Chained:
    """Consecutive stages in one loop, with nothing written out between them."""

    def __init__(self, stages: Sequence[LoopStage], receivers: Sequence[Step] = ()) -> None:
        first, last, events = stages[0], stages[-1], stages[0].events
        steps = [*receivers, *(step for stage in stages for step in stage.steps), *last.senders()]
        self.loop = Loop(events.dtype, first.checks, steps, events.times)
        given = {name: type for stage in stages for name, type in stage.gives.items()}
        self.places: dict[str, Place] = {
            name: (given[name], events.offset(name) or 0) for name in last.columns if name in given
        }
        self._outputs = Outputs(self.places)
        self.begun: dict[str, tuple[pa.RecordBatch, set[int]] | None] = {}
        """Each stream's replay that a step has raised in. Only it has the rest of the events."""
        unsaved = [name for stage in stages for name in stage.unsaved]
        if first.corrections and unsaved:
            first.corrections.refusal = (
                f"the expert {unsaved[0]!r} needs `save` and `restore` for this"
            )

    def process(self, stages: Sequence[LoopStage], batch: pa.RecordBatch) -> Output:
        """`stages` are those that it was made of. It does not keep them, since they may keep it."""
        first = stages[0]
        if first.is_first:
            batch = with_streams(batch, first.events.domain.stream)
        for stage in stages:
            stage.begin()
        pieces = list(
            self._corrected(stages, batch) if first.corrections else self._widened(stages, batch)
        )
        rows, rejects = pieces[0]
        if len(pieces) > 1:
            rows = {name: pa.concat_arrays([piece[name] for piece, _ in pieces]) for name in rows}
            rejects = pa.concat_batches([rejects for _, rejects in pieces])
        rows = stages[-1].published(rows)
        return Output(pa.RecordBatch.from_arrays(list(rows.values()), names=list(rows)), rejects)

    def _corrected(self, stages: Sequence[LoopStage], batch: pa.RecordBatch) -> Iterator[Piece]:
        """Corrections wait for their stream's next event, so that many cost one replay."""
        corrections = stages[0].corrections
        assert corrections
        yield from self._replayed(stages, list(self.begun))
        for piece, due in corrections.pieces(batch):
            if due is None:
                accepted, rejects = corrections.take(piece, stages[0].check)
                yield self._run(stages, accepted)[0], rejects
            else:
                yield from self._replayed(stages, due)
                yield from self._widened(stages, piece)
        yield from self._replayed(stages, list(corrections.drafts))

    def _replayed(self, stages: Sequence[LoopStage], streams: list[str]) -> Iterator[Piece]:
        assert stages[0].corrections
        drafts = stages[0].corrections.drafts
        for stream in streams:
            replay = self.begun[stream] = self.begun.get(stream) or drafts[stream].replay()
            pieces = [self._replay(stages, *replay)] if replay else []
            del drafts[stream], self.begun[stream]
            yield from pieces

    def _replay(
        self, stages: Sequence[LoopStage], batch: pa.RecordBatch, amendments: set[int]
    ) -> Piece:
        silent = np.ones(len(batch), np.int64)
        silent[list(amendments)] = AMENDED
        batch = batch.drop_columns("silent").append_column("silent", pa.array(silent))
        rows, rejects, _ = self._run(stages, batch)
        # Only an amendment that now fails is news.
        places = (reject.place for reject in self.loop.rejects(stages[0].words))
        rejects = rejects.filter(pa.array([p in amendments for p in places], pa.bool_()))
        details = pa.array([detail + DROPPED for detail in rejects["detail"].to_pylist()], TEXT)
        return rows, rejects.set_column(REJECTS.get_field_index("detail"), "detail", details)

    def _widened(self, stages: Sequence[LoopStage], batch: pa.RecordBatch) -> Iterator[Piece]:
        """A wide ask is spread over further rows, which depend on the state as the ask finds it."""
        spreader = next((stage for stage in stages if stage.spreads), None)
        if spreader is None or batch["kind"].null_count == len(batch):
            yield self._run(stages, batch)[:2]
            return
        is_wide = pc.is_in(batch["kind"], pa.array(spreader.events.domain.wide_kinds, TEXT))
        ends = (np.flatnonzero(is_wide) + 1).tolist()
        batch = batch.append_column("part", pa.array(np.zeros(len(batch), np.int64)))
        parts = batch[:0]
        for count, (start, end) in enumerate(pairwise([0, *ends, len(batch)])):
            rows, rejects, event = self._run(stages, pa.concat_batches([parts, batch[start:end]]))
            parts = batch[:0]
            if count < len(ends) and not event["rejected"]:
                parts = _spread(batch[end - 1 : end], spreader.parts(batch[end - 1 : end], event))
            yield rows, rejects

    def _run(
        self, stages: Sequence[LoopStage], batch: pa.RecordBatch
    ) -> tuple[Rows, pa.RecordBatch, np.void]:
        inputs = inputs_of(stages[0].events, batch, stages[0].is_first)
        outputs = self._outputs
        outputs.begin(len(batch))
        for step in self.loop.steps:
            step.begin(batch)
        event = self.loop.run(len(batch), inputs.table, outputs.table)
        rejects, accepted = _rejects(stages[0], self.loop, batch)

        made, sent = outputs.columns(len(batch) - len(rejects)), set(batch.schema.names)
        kept = pa.array(accepted) if len(rejects) else None
        rows = {}
        for name in stages[-1].columns:
            if name in made:
                rows[name] = made[name]
            elif name in sent:
                rows[name] = batch[name].filter(kept) if len(rejects) else batch[name]
        for step in self.loop.steps:
            rows |= step.columns(inputs, rows, accepted)
        return rows, rejects, event


def _spread(ask: pa.RecordBatch, parts: Rows) -> pa.RecordBatch:
    count = len(next(iter(parts.values())))
    parts["part"], first = pa.array(np.arange(1, count + 1)), pa.array(np.zeros(count, np.int64))
    for field in ask.schema:
        if field.name not in parts:
            is_list = pa.types.is_large_list(field.type)
            parts[field.name] = (
                pa.nulls(count, field.type) if is_list else ask[field.name].take(first)
            )
    return pa.RecordBatch.from_pydict(parts, ask.schema)


def with_streams(batch: pa.RecordBatch, column: str) -> pa.RecordBatch:
    names, default = batch[column], pa.scalar(DEFAULT_STREAM, TEXT)
    if names.null_count == len(names):
        names = pa.repeat(default, len(names))
    elif np.count_nonzero(unnamed := lengths(names) == 0):
        names = pc.if_else(unnamed, default, names)
    return batch.set_column(batch.schema.get_field_index(column), column, names)


def inputs_of(events: EventType, batch: pa.RecordBatch, from_users: bool = False) -> Inputs:
    fields = _fields_among(events, tuple(batch.schema.names), from_users)
    return Inputs((name, batch.column(place), offset) for name, place, offset in fields)


@lru_cache(maxsize=256)
def _fields_among(
    events: EventType, names: tuple[str, ...], from_users: bool
) -> list[tuple[str, int, int]]:
    """The name, the place and the offset in the record of each column that is a field."""
    sent = events.sent if from_users else {}
    offsets = (sent[name][1] if name in sent else events.offset(name) for name in names)
    return [(names[place], place, offset) for place, offset in enumerate(offsets) if offset]


def _rejects(
    stage: LoopStage, loop: Loop, batch: pa.RecordBatch
) -> tuple[pa.RecordBatch, np.ndarray | slice]:
    """The rejects of the batch that a loop has just run, and where its other events are."""
    rejects = loop.rejects(stage.words)
    if not rejects:
        return NO_REJECTS, slice(None)
    places, reasons, details = map(list, zip(*rejects, strict=True))
    origins = (batch[name].take(places) for name in ("row", stage.events.domain.stream, "id"))
    accepted = np.ones(len(batch), np.bool_)
    accepted[places] = False
    return pa.record_batch([*origins, reasons, details], schema=REJECTS), accepted
