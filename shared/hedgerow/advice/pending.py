"""Advice that waits for its outcome, whether that comes by `target` or at its `outcome_time`."""

import math
import weakref
from functools import partial

import numpy as np

from hedgerow.advice.experts import ADVICE
from hedgerow.aggregation.games import loaded_game, loss
from hedgerow.aggregation.registry import ExpertRegistry, expert_at
from hedgerow.aggregation.steps import ROUND, entries_of
from hedgerow.compiled import formula, tight
from hedgerow.engine.fields import FIELD, READER, field_table, pack, unpack
from hedgerow.engine.loop import PROGRAM, Loop, Step, forecast_and_learn
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    append_bytes,
    array_at,
    bind,
    copy,
    extend,
    items,
    record_at,
    truncate,
)
from hedgerow.engine.record import ITEM, refuse
from hedgerow.engine.state import Store, Table, pair, read, write
from hedgerow.engine.state.index import STORE, TRIAL, claim, find, label, records, set_label
from hedgerow.engine.state.migration import repack_labels

# `number` is the issuing event's place in its stream, from 1. The label holds the advice.
_TARGET = np.dtype([("number", "i8"), ("stream", "i8"), ("forecast", "f8")])
_TARGET_1 = np.dtype(
    {"names": ["number", "stream", "forecast"], "formats": ["i8", "i8", "f8"], "itemsize": 32}
)
_NOT_PENDING = "no advice is pending for the target: it was never given, is settled, or lapsed"
_EVENT = ADVICE.dtype


class Targets(Step):
    """Refuses to issue a target that is pending, or to settle one that is not."""

    def __init__(self, store: Store, patience: int) -> None:
        links = {"stream": "event counts"}
        targets = store.table(
            "pending", _TARGET, _TARGET_1, labelled=True, blanks=True, links=links
        )
        streams = store.table("event counts", [("count", "i8")])
        store.sweepers["pending"] = partial(
            _sweep, weakref.proxy(store), targets, streams, patience
        )
        store.migrations.append(partial(repack_labels, targets, _as_fields))
        self._buffers = Buffer(BYTE), Buffer(ITEM)
        self.state = bind(
            targets=targets,
            streams=streams,
            patience=patience,
            field=field_table({"advice": ADVICE.sent["advice"]})[0],
            packed=self._buffers[0],
            listed=self._buffers[1],
            reader=READER,
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if not (event.issues or event.settles) or event.target_key == 0:
            return
        number = read(state.targets, event.target_key).number
        is_open = (
            number > 0 and read(state.streams, event.stream_key).count - number < state.patience
        )
        if event.issues and is_open:
            refuse(event, "repeated target", "the target is already pending")
        elif event.settles and not is_open:
            refuse(event, "unknown target", _NOT_PENDING)


class Recall(Step):
    """Gives a settlement the advice that was issued for its target."""

    def __init__(self, targets: Targets) -> None:
        self.state = targets.state

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if event.settles:
            stored = label(state.targets, find(state.targets, event.target_key))
            truncate(state.packed, 0)
            truncate(state.listed, 0)
            append_bytes(state.packed, address_of(stored), len(stored))
            state.reader.at = address_of(items(state.packed))
            # An expert's name and advice take at least two bytes.
            state.reader.items = address_of(extend(state.listed, len(stored) // 2))
            unpack(array_at(address_of(state.field), 1, FIELD), address_of(event), state.reader)


class Issued(Step):
    """Keeps the forecast that was issued, and scores that when its target is settled."""

    counted = True

    def __init__(self, targets: Targets, registry: ExpertRegistry) -> None:
        shared = {name: targets.state[name] for name in targets.state.dtype.names or ()}
        self.state = bind(**shared, experts=registry.state["experts"], round=registry.round.address)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        stream = claim(state.streams, event.stream_key, event.stream_key, 1)
        records(state.streams)[stream].count += 1
        if not (event.issues or event.settles):
            return
        row = claim(state.targets, event.target_key, event.stream_key, 1)
        target, round = records(state.targets)[row], record_at(state.round, ROUND)
        truncate(state.packed, 0)
        if event.issues:
            target.number, target.stream = records(state.streams)[stream].count, stream
            target.forecast = event.forecast
            pack(
                array_at(address_of(state.field), 1, FIELD), address_of(event), state.packed, False
            )
        else:
            event.forecast = target.forecast
            target.number = target.stream = target.forecast = 0
        set_label(state.targets, row, address_of(items(state.packed)), len(items(state.packed)))

        today, event.loss = event.loss, math.nan
        if not math.isnan(event.outcome + event.forecast):
            event.loss = loss(loaded_game(round.game), event.outcome, event.forecast)
        # What the issued forecast lost beyond today's is charged to the delay.
        if event.settles and not math.isnan(event.loss - today):
            for expert in entries_of(round).rows:
                expert_at(state, expert).delay += event.loss - today


def _sweep(store: Store, targets: Table, streams: Table, patience: int) -> None:
    numbers = targets.records["number"]
    age = streams.records["count"][targets.records["stream"]] - numbers
    lapsed = np.flatnonzero((numbers > 0) & (age >= patience))
    targets.blank(lapsed, targets.owners[lapsed], store.epochs(targets.owners[lapsed]))


def _as_fields(advice: list[dict] | None) -> dict:
    return {"advice": {item["expert"]: item["value"] for item in advice or ()}}


# Each stream's held outcomes are a skew heap, the earliest first. They link by their numbers.
_HELD_1 = [("due", "f8"), ("number", "i8"), ("outcome", "f8")]
_COUNT_1 = [("count", "i8")]


class Schedule(Step):
    """Holds each outcome until its stream has an event at or after its time, and then settles it.

    An ask is answered as if that had happened, but leaves the outcome held.
    """

    counted = True

    def __init__(self, store: Store, settling: Loop) -> None:
        held = store.table(
            "held outcomes", [*_HELD_1, ("left", "i8"), ("right", "i8")], _HELD_1, blanks=True
        )
        streams = store.table("held counts", [*_COUNT_1, ("first", "i8")], _COUNT_1)
        store.migrations.append(partial(_link, held, streams))
        self._settling = settling
        self.state = bind(held=held, streams=streams, store=store, settling=settling.address)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        key, store = event.stream_key, record_at(state.store.control, STORE)
        while True:
            first = read(state.streams, key).first
            if first == 0 or not read(state.held, pair(key, first)).due <= event.time:
                break
            if not event.counts:
                store.epoch, store.tried_until, event.unfinished = TRIAL, event.time, True
            held = write(state.held, pair(key, first), key)
            _settle(record_at(state.settling, PROGRAM), event, pair(key, first), held.outcome)
            write(state.streams, key, key).first = _merge(state.held, key, held.left, held.right)
            held.due = held.number = held.outcome = held.left = held.right = 0
        if not math.isnan(event.due):
            event.target_key = pair(key, read(state.streams, key).count + 1)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        if not math.isnan(event.due):
            key = event.stream_key
            stream, held = write(state.streams, key, key), write(state.held, event.target_key, key)
            stream.count += 1
            held.due, held.number, held.outcome = event.due, stream.count, event.outcome
            stream.first = _merge(state.held, key, stream.first, stream.count)


@formula
def _settle(settling: Record, event: Record, target: np.uint64, outcome: float) -> None:
    copy(settling.events, settling.blank, settling.size)
    settlement = record_at(settling.events, _EVENT)
    settlement.index, settlement.stream = event.index, event.stream
    settlement.owner = settlement.stream_key = event.stream_key
    settlement.target_key, settlement.outcome = target, outcome
    settlement.counts = settlement.learns = settlement.settles = True
    settlement.silent = event.silent or not event.counts
    forecast_and_learn(settling, settlement)


@formula
def _merge(table: Record, stream: np.uint64, one: int, other: int) -> int:
    """Join two heaps along their right spines, swapping each node's children. Returns the top."""
    top = parent = 0
    while True:
        a, b = read(table, pair(stream, one)), read(table, pair(stream, other))
        if one == 0 or (other != 0 and (b.due, other) < (a.due, one)):
            one, other = other, one
        if parent:
            write(table, pair(stream, parent), stream).left = one
        top = top or one
        if other == 0:
            return top
        node = write(table, pair(stream, one), stream)
        parent, one, node.right = one, node.right, node.left


def _link(held: Table, streams: Table) -> None:
    """Format 1 kept no order. A chain of left children is a heap."""
    rows = held.used()
    rows = rows[
        np.lexsort((held.records["number"][rows], held.records["due"][rows], held.owners[rows]))
    ]
    owners, numbers = held.owners[rows], held.records["number"][rows]
    held.records["left"][rows[:-1]] = numbers[1:] * (owners[1:] == owners[:-1])
    keys, firsts = np.unique(owners, return_index=True)
    streams.records["first"][streams.find(keys)] = numbers[firsts]
