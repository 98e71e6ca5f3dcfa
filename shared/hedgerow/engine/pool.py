"""The stage in which experts advise, and how their advice travels to an aggregator.

Between services, the column `advice:<family>` lists each event's panels. A panel has a `key`, its
members' `advice`, and any parts of its name that the event lacks. The list's item carries a
`Description` as JSON.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import array, ragged, starts_of, texts
from hedgerow.engine.consulting import Consulted
from hedgerow.engine.events import NUMBER
from hedgerow.engine.family import Family
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Loop, Step
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    array_at,
    bind,
    extend,
    items,
    location,
    record_at,
)
from hedgerow.engine.panels import (
    FAMILY,
    MAX_PARTS,
    Description,
    append_label,
    append_text,
    describe,
    family_text,
    last_panel,
    panel,
)
from hedgerow.engine.record import BASELINE, ENVELOPE, MAX_BASELINES, EventType
from hedgerow.engine.stage import LoopStage, Rows, inputs_of
from hedgerow.engine.state import Store
from hedgerow.errors import InputError
from hedgerow.expert import Expert

ADVICE = "advice:"
_WHOLE, _KEY, _NUMBER = np.dtype("i8"), np.dtype("u8"), np.dtype("f8")
_AWAKE = np.dtype([("index", "i8"), ("size", "i8"), ("advice", "f8")])
_NAMED = np.dtype([("key", "u8"), ("parts", "f8", (MAX_PARTS,))])


Recruit = Expert | Callable[[Store], Family]
"""A plain expert, or what makes a family that keeps its state in a store, such as its class."""


class PoolStage(LoopStage):
    """Families, whose advice will be merged, and baselines, which are only scored beside it."""

    seen: ClassVar[Mapping[str, pa.DataType]]
    """What a plain `Expert` is shown of an event."""
    forgotten: ClassVar[tuple[str, ...]] = ()
    """The fields that `Expert.forget` is given."""

    def seat(
        self, baselines: Sequence[Family], preset: Sequence[Family], recruits: Sequence[Recruit]
    ) -> None:
        """Add the pool to the stage's steps."""
        if len(baselines) > MAX_BASELINES:
            raise InputError(f"a domain may have at most {MAX_BASELINES} baselines")
        for place, baseline in enumerate(baselines):
            baseline.described().baseline = place
        unit = max(np.max(family.priors) for family in preset)
        theirs = [_made(r, self.state) for r in recruits if not isinstance(r, Expert)]
        theirs += [self._consulted(r, unit) for r in recruits if isinstance(r, Expert)]
        self.families = [family.described() for family in (*preset, *theirs)]
        for family in theirs:
            family.fallible = True
        names = [family.name for family in self.families]
        if len(set(names)) < len(names):
            raise InputError(f"each family of experts needs a name of its own: {names}")
        self.steps += [*baselines, *self.families]
        self.unsaved = [r.name for r in recruits if isinstance(r, Expert) and not r.can_be_undone()]
        added = {"part": pa.int64()} | {BASELINE + name: NUMBER for name in self.events.baselines}
        self.gives, self.columns = {**self.gives, **added}, (*self.columns, *added)

    def _consulted(self, expert: Expert, unit: float) -> Family:
        if not hasattr(expert, "name"):
            raise InputError("every expert needs a `name`")
        return Consulted(expert, unit, self.state, self.events, self.seen, self.forgotten)

    def senders(self) -> list[Step]:
        return [Sender(f.description, self.events) for f in self.families if f.description]


def _made(recruit: Any, store: Store) -> Family:
    if isinstance(recruit, type) and issubclass(recruit, Expert):
        raise InputError(f"pass an expert as an object, {recruit.__name__}(), not as its class")
    family = recruit(store)
    if not isinstance(family, Family):
        raise InputError(f"{recruit!r} is not an `Expert`, and makes no `Family`")
    if not hasattr(family.advise, "py_func"):
        raise InputError(f"the `advise` of {recruit!r} must be a static method that numba compiles")
    return family


def _own_parts(family: Description, events: EventType) -> list[str]:
    return [name for name in family.scope if events.offset(name) is None]


class Sender(Step):
    """Writes one family's panels as a column."""

    event, always = ENVELOPE, True

    def __init__(self, family: Description, events: EventType) -> None:
        self.description: Description = family
        self._parts = _own_parts(family, events)
        fields = {"key": pa.uint64(), "advice": pa.list_(NUMBER, len(family.members))}
        item = pa.struct(fields | dict.fromkeys(self._parts, NUMBER))
        about = {"family": msgspec.json.encode(family)}
        self._type = pa.large_list(pa.field("item", item, metadata=about))
        self._buffers = Buffer(_WHOLE), Buffer(_NAMED), Buffer(_NUMBER)
        self.state = bind(**dict(zip(("counts", "panels", "advice"), self._buffers, strict=True)))

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        count, members = 0, record_at(out.family, FAMILY).members
        for given in items(out.panels):
            if given.family == out.family:
                count += 1
                named, advice = extend(state.panels, 1)[0], extend(state.advice, members)
                named.key, named.parts[0], named.parts[1] = (
                    given.key,
                    given.parts[0],
                    given.parts[1],
                )
                for member in range(members):
                    advice[member] = items(out.advice)[given.first + member]
        extend(state.counts, 1)[0] = count

    def begin(self, batch: pa.RecordBatch) -> None:
        for buffer in self._buffers:
            buffer.clear()

    def columns(self, inputs: Inputs, rows: Rows, accepted: np.ndarray | slice) -> Rows:
        counts, panels, advice = (buffer.items for buffer in self._buffers)
        size, advised = len(panels), self._type.value_type.field("advice").type
        own = (panels["parts"][:, k] for k in range(len(self._parts)))
        keys, cells, *parts = (pa.array(each.copy()) for each in (panels["key"], advice, *own))
        fields = [keys, pa.Array.from_buffers(advised, size, [None], 0, 0, [cells]), *parts]
        listed = pa.Array.from_buffers(self._type.value_type, size, [None], 0, 0, fields)
        buffers = [None, pa.py_buffer(starts_of(counts))]
        column = pa.Array.from_buffers(self._type, len(counts), buffers, 0, 0, [listed])
        return {ADVICE + self.description.name: column}


def families_in(schema: pa.Schema) -> tuple[Description, ...]:
    columns = (field.type for field in schema if field.name.startswith(ADVICE))
    return tuple(describe(column.value_field.metadata[b"family"]) for column in columns)


class Receiver(Step):
    """Gives again the advice that a `Sender` wrote."""

    event = ENVELOPE

    def __init__(self, family: Description, events: EventType) -> None:
        self.description: Description = family
        self._parts = _own_parts(family, events)
        self.state = bind(starts=0, keys=0, advice=0, parts=np.zeros(MAX_PARTS, np.int64))

    def begin(self, batch: pa.RecordBatch) -> None:
        starts, panels = ragged(batch[ADVICE + self.description.name])
        fields = dict(zip(panels.type.names, panels.flatten(), strict=True))
        advice = array(fields["advice"].flatten())
        parts = [array(fields[name]).astype(_NUMBER, copy=False) for name in self._parts]
        self._arrays = starts, array(fields["key"]).astype(_KEY, copy=False), advice, *parts
        addresses = [*map(location, self._arrays), *[0] * (MAX_PARTS - len(parts))]
        self.state[()] = *addresses[:3], addresses[3:]

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        first, end = array_at(state.starts + 8 * event.index, 2, _WHOLE)
        for place in range(first, end):
            advice = panel(out, array_at(state.keys, end, _KEY)[place])
            for member in range(len(advice)):
                advice[member] = _number(state.advice, place * len(advice) + member)
            added = last_panel(out)
            added.item = place - first
            for k in range(MAX_PARTS):
                added.parts[k] = _number(state.parts[k], place) if state.parts[k] else 0.0


@formula
def _number(address: int, place: int) -> float:
    return array_at(address, place + 1, _NUMBER)[place]


class Names(Step):
    """Lists every awake expert."""

    event = ENVELOPE

    def __init__(self) -> None:
        self.names, self.awake = Buffer(BYTE), Buffer(_AWAKE)
        self.state = bind(names=self.names, awake=self.awake)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        for given in items(out.panels):
            family = record_at(given.family, FAMILY)
            for member, advice in enumerate(items(out.advice)[given.first :][: family.members]):
                if not math.isnan(advice):
                    start = len(items(state.names))
                    append_text(state.names, family_text(family, 1))
                    append_label(state.names, event, given)
                    append_text(state.names, family_text(family, 2 + member))
                    awake = extend(state.awake, 1)[0]
                    awake.index, awake.advice = event.index, advice
                    awake.size = len(items(state.names)) - start


def awake_advice(events: EventType, batch: pa.RecordBatch) -> list[dict[str, float]]:
    """For each of a pool's rows, the advice of every awake expert, by name."""
    receivers, listed = [Receiver(family, events) for family in families_in(batch.schema)], Names()
    for receiver in receivers:
        receiver.begin(batch)
    inputs = inputs_of(events, batch)
    loop = Loop(events.dtype, (), [*receivers, listed], events.times)
    loop.run(len(batch), inputs.table, inputs.table[:0])
    names = texts(listed.awake.items["size"], listed.names.items).to_pylist()
    advice: list[dict[str, float]] = [{} for _ in range(len(batch))]
    for name, (index, _, value) in zip(names, listed.awake.items.tolist(), strict=True):
        advice[index][name] = value
    return advice
