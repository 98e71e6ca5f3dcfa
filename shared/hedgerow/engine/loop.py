"""The event loop: compiled once, for any domain, and for one event or a million.

It takes each event through a list of *steps*. Every step advises before any learns, so an event
that is rejected, or that makes a step raise while it advises, changes nothing. The loop calls
steps by their addresses, so each compiles apart.
"""

import ctypes
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula, tight
from hedgerow.engine.events import reject_for
from hedgerow.engine.fields import FIELD, Inputs, gather, scatter
from hedgerow.engine.native import (
    Buffer,
    Record,
    address_of,
    aligned_zeros,
    array_at,
    bind,
    call,
    entry_point,
    extend,
    handle,
    items,
    location,
    record_at,
    structure,
    truncate,
)
from hedgerow.engine.panels import BALLOT, PANEL, CompiledFamily, Description
from hedgerow.engine.record import ENVELOPE, FAULT, blank

BLOCK = 32
"""Events that are read and checked before the first of them is forecast."""
EVENTS = structure(address="i8", count="i8")

_CALL = structure(
    function="i8", state="i8", family="i8", baseline="i8", position="i8", counted="?", always="?"
)
_CALLS = structure(address="i8", count="i8")
_REJECT = structure(index="i8", fault=FAULT)
PROGRAM = structure(
    **dict.fromkeys(["checking", "checking_all", "prefetching", "advising", "learning"], _CALLS),
    out=BALLOT,
    block=EVENTS,
    events="i8",
    size="i8",  # of an event
    blank="i8",
    rejects=handle(0, _REJECT).dtype,
)


class Step:
    """One thing that is done to each event, as a pair of kernels on the record `state`.

    `advise(state, event, out)` reads tables, and may fill fields of the event, add advice to `out`,
    or reject the event. `learn(state, event)` writes to tables. Either may be left out.
    `prefetch(state, event)` may `warm` the rows that they will need, and a check may have a
    kernel `check_all(state, block)` for work that is quicker on several `EVENTS` at once.
    """

    state: np.ndarray = bind()
    advise: Any = None
    learn: Any = None
    prefetch: Any = None
    check_all: Any = None

    event: ClassVar[np.dtype | None] = None
    """`ENVELOPE`, for a step that serves every domain."""
    counted: ClassVar[bool] = False
    """Whether it learns from every event that counts, even one that teaches the experts nothing."""
    always: ClassVar[bool] = False
    """Whether it also advises on rows that are no events, such as a correction's receipt."""
    fallible: bool = False
    """Whether `learn` may raise. Then it runs first."""
    description: Description | None = None
    """Of the advice that it gives."""
    baseline: int = -1
    """If its advice is only scored, its place among the baselines."""

    def begin(self, batch: pa.RecordBatch) -> None:
        """Called before each batch."""

    def finish(self, _: int = 0) -> None:
        """Called after each batch, and after a single event that is `unfinished`."""

    def columns(
        self, inputs: Inputs, rows: dict[str, pa.Array], accepted: np.ndarray | slice
    ) -> dict[str, pa.Array]:
        """What it adds to the `rows` that the batch's `accepted` events become."""
        return {}


class Reject(NamedTuple):
    place: int
    reason: str
    detail: str


class Loop:
    """Steps, linked for events of one dtype. The `checks` read no state and learn nothing."""

    def __init__(
        self,
        event: np.dtype,
        checks: Sequence[Step],
        steps: Sequence[Step],
        times: frozenset[str] = frozenset(),
    ) -> None:
        self.steps, self._event = [*checks, *steps], event
        self.events = aligned_zeros(BLOCK, event)
        self._families = {
            family: CompiledFamily(family, event, times)
            for family in filter(None, {step.description for step in steps})
        }
        self._positions = {step: position for position, step in enumerate(steps)}
        self._panels, self._advice, self._rejects = Buffer(PANEL), Buffer("f8"), Buffer(_REJECT)
        self._calls = [
            self._link(checks, "advise", BALLOT),
            self._link(checks, "check_all"),
            self._link(steps, "prefetch"),
            self._link(steps, "advise", BALLOT),
            self._link(sorted(steps, key=lambda step: not step.fallible), "learn"),
        ]
        self._program = np.zeros((), PROGRAM)
        self._program[()] = (
            *((location(calls), len(calls)) for calls in self._calls),
            (0, self._panels.handle, self._advice.handle, not any(step.fallible for step in steps)),
            (location(self.events), 0),
            *(location(self.events), event.itemsize, location(blank(event))),
            self._rejects.handle,
        )
        self.address = location(self._program)

    def run(self, count: int, inputs: np.ndarray, outputs: np.ndarray) -> np.void:
        """Take a batch's events, from one table of fields and into another. Returns the last."""
        self._rejects.clear()
        try:
            _run(
                self.address, count, location(inputs), len(inputs), location(outputs), len(outputs)
            )
        finally:
            self.finish()
        return self.events[(count - 1) % BLOCK]

    def finish(self) -> None:
        for step in self.steps:
            step.finish()

    def rejects(self, words: Mapping[str, str]) -> list[Reject]:
        """Those of the last batch, in order."""
        return [
            Reject(index, *verdict(fault, words)) for index, fault in self._rejects.items.tolist()
        ]

    def _link(self, steps: Sequence[Step], kernel: str, *more: np.dtype) -> np.ndarray:
        calls = [
            (
                _entry_point(
                    function,
                    step.state.dtype,
                    EVENTS if kernel == "check_all" else step.event or self._event,
                    *more,
                ),
                location(step.state),
                self._families[step.description].address if step.description else 0,
                *(step.baseline, self._positions.get(step, 0), step.counted, step.always),
            )
            for step in steps
            if (function := getattr(step, kernel))
        ]
        return np.array(calls, _CALL)


_entry_point = cache(entry_point)


def verdict(fault: tuple, words: Mapping[str, str]) -> tuple[str, str]:
    """The reason and the detail that a `FAULT` stands for."""
    *constants, value, (_, address, size) = fault
    reason, detail, field = (ctypes.string_at(at).decode() if at else "" for at in constants)
    text = ctypes.string_at(address, size).decode()
    if not reason:
        return reject_for(text)
    return reason, detail.format(field=field, value=value, text=text, **words)


@formula
def _calls(calls: Record) -> np.ndarray:
    return array_at(calls.address, calls.count, _CALL)


@formula
def check(program: Record, count: int) -> None:
    """Check the first `count` of the program's events."""
    for k in range(count):
        event = record_at(program.events + k * program.size, ENVELOPE)
        for step in _calls(program.checking):
            call(step.function, (step.state, address_of(event), address_of(program.out)))
            if event.rejected or event.passes:
                break
    program.block.count = count
    for step in _calls(program.checking_all):
        call(step.function, (step.state, address_of(program.block)))


@formula
def _prefetch(program: Record, address: int) -> None:
    event = record_at(address, ENVELOPE)
    if not (event.rejected or event.passes):
        for step in _calls(program.prefetching):
            call(step.function, (step.state, address))


@formula
def forecast_and_learn(program: Record, event: Record) -> None:
    """Take an event that has passed its checks through the steps."""
    out, reached = program.out, math.inf
    truncate(out.panels, 0)
    truncate(out.advice, 0)
    for step in _calls(program.advising):
        if event.passes and not step.always:
            continue
        out.family = step.family
        call(step.function, (step.state, address_of(event), address_of(out)))
        if step.baseline >= 0 and len(items(out.advice)):
            event.baselines[step.baseline] = items(out.advice)[0]
            truncate(out.panels, 0)
            truncate(out.advice, 0)
        if event.rejected:
            reached = step.position
            break
    if event.counts:
        for step in _calls(program.learning):
            if (event.learns or step.counted) and step.position <= reached:
                call(step.function, (step.state, address_of(event)))


@tight
def _run(address: int, count: int, inputs: int, reads: int, outputs: int, writes: int) -> None:
    program = record_at(address, PROGRAM)
    start, size = program.events, program.size
    fields, written = array_at(outputs, writes, FIELD), 0
    for first in range(0, count, BLOCK):
        block = min(BLOCK, count - first)
        gather(array_at(inputs, reads, FIELD), program.blank, first, block, start, size)
        for k in range(block):
            record_at(start + k * size, ENVELOPE).index = first + k
        check(program, block)
        run = 0  # where the latest run of accepted events starts
        for k in range(block):
            if k + 1 < block:
                _prefetch(program, start + (k + 1) * size)
            event = record_at(start + k * size, ENVELOPE)
            if not event.rejected:
                forecast_and_learn(program, event)
            if event.rejected:
                reject = extend(program.rejects, 1)[0]
                reject.index, reject.fault = event.index, event.fault
                scatter(fields, written, k - run, start + run * size, size)
                written, run = written + k - run, k + 1
        scatter(fields, written, block - run, start + run * size, size)
        written += block - run
