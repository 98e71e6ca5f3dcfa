"""Advice that waits for its outcome, which comes by `target` or at its `outcome_time`.

An outcome that is known at once waits too, until its stream has an event of another time. So
events that share a time never learn from each other.
"""

import math
import weakref
from functools import partial

import numpy as np

from hedgerow.advice.distributions import append_memos, issued_loss
from hedgerow.advice.experts import ADVICE, CheckAdvice, horizon_key
from hedgerow.aggregation.games import capped, is_refused, loaded_game
from hedgerow.aggregation.registry import ExpertRegistry, expert_at
from hedgerow.aggregation.robust.records import CONTEXT, levels_of
from hedgerow.aggregation.steps import ROUND, entries_of
from hedgerow.compiled import formula, tight
from hedgerow.engine.fields import READER, field_table, pack, unpack
from hedgerow.engine.loop import PROGRAM, Loop, Step, forecast_and_learn
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    append_bytes,
    bind,
    copy,
    extend,
    items,
    record_at,
    truncate,
)
from hedgerow.engine.record import ITEM, members, refuse, set_text
from hedgerow.engine.state import Store, Table, pair, read, write
from hedgerow.engine.state.index import STORE, TRIAL, claim, find, label, records, set_label
from hedgerow.engine.state.migration import repack_labels

# `number` is the issuing event's place in its stream, from 1. The label holds the event, and then
# its memos. A target's row is that of its latest horizon, and `earlier` numbers the one before.
_TARGET = np.dtype(
    [("number", "i8"), ("stream", "i8"), ("forecast", "f8"), ("horizon", "u8"), ("earlier", "i8")]
)
_TARGET_1 = np.dtype(
    {"names": ["number", "stream", "forecast"], "formats": ["i8", "i8", "f8"], "itemsize": 32}
)
_NOT_PENDING = "no advice is pending for the target: it was never given, is settled, or lapsed"
_EVENT = ADVICE.dtype
_KEPT = ["advice", "outcome", "outcome_class", "series", "horizon"]
_KEPT += ["expert", "value", "quantile", "class"]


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
            fields=field_table({name: ADVICE.sent[name] for name in _KEPT}),
            packed=self._buffers[0],
            listed=self._buffers[1],
            reader=READER,
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if not (event.issues or event.settles) or event.target_key == 0:
            return
        target = read(state.targets, event.target_key)
        if event.settles and not _is_open(state, event, target):
            refuse(event, "unknown target", _NOT_PENDING)
        while event.issues and _is_open(state, event, target):
            if target.horizon == horizon_key(event):
                refuse(event, "repeated target", "the target is already pending at this horizon")
            target = read(state.targets, pair(event.target_key, target.earlier))


@formula
def _is_open(state: Record, event: Record, target: Record) -> bool:
    age = read(state.streams, event.stream_key).count - target.number
    return target.number > 0 and age < state.patience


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
            # An item of a list takes at least two bytes.
            state.reader.items = address_of(extend(state.listed, len(stored) // 2))
            end = state.reader.at + len(stored)
            unpack(state.fields, address_of(event), state.reader)
            event.memos.address, event.memos.size = state.reader.at, end - state.reader.at


class Recheck(Step):
    """Voids a settlement that the stream's game cannot take, since its settings have changed.

    It still frees its target, but nobody is awake, and nothing is learned or scored.
    """

    def __init__(self, check: CheckAdvice) -> None:
        self.state = check.state

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if not event.settles:
            return
        game = loaded_game(state.game)
        is_void = is_refused(game, event.outcome, False)
        for item in members(event.advice):
            is_void |= state.needs_classes or is_refused(game, item.value, True)
        for item in members(event.value):
            is_void |= is_refused(game, item.value, True)
        is_void |= event.quantile.size > 0 and not state.takes_quantiles
        is_void |= event.classes.size > 0 and not state.takes_classes
        if is_void:
            event.advice.size = event.expert.size = event.outcome_class.size = event.memos.size = 0
            event.learns = False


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
        records(state.streams)[stream].count += not event.inner
        if not (event.issues or event.settles):
            return
        row = claim(state.targets, event.target_key, event.stream_key, 1)
        target, round = records(state.targets)[row], record_at(state.round, ROUND)
        context = record_at(round.context, CONTEXT)
        if event.issues:
            target.earlier = _move(state, event, row) if _is_open(state, event, target) else 0
            target.number, target.stream = records(state.streams)[stream].count, stream
            target.forecast, target.horizon = event.forecast, horizon_key(event)
            truncate(state.packed, 0)
            # The `advice` of a long table was only made from it.
            pack(state.fields[int(event.expert.size > 0) :], address_of(event), state.packed, False)
            append_memos(state.packed, context)
        else:
            event.forecast = _issued(round, context, target) if event.learns else math.nan
            target.number = target.stream = target.forecast = target.horizon = target.earlier = 0
            truncate(state.packed, 0)
        set_label(state.targets, row, address_of(items(state.packed)), len(items(state.packed)))

        today, event.loss = event.loss, math.nan
        if not math.isnan(event.outcome + event.forecast):
            event.loss = issued_loss(
                loaded_game(round.game), context, event.outcome, event.forecast
            )
        # What the issued forecast lost beyond today's is charged to the delay.
        if event.settles and not math.isnan(event.loss - today):
            for expert in entries_of(round).rows:
                expert_at(state, expert).delay += event.loss - today


@formula
def _issued(round: Record, context: Record, target: Record) -> float:
    """It may have been issued under other settings, and so lie outside today's game."""
    game = loaded_game(round.game)
    for level in levels_of(context):
        level.issued.forecast = capped(game, level.issued.forecast)
    return target.forecast if math.isnan(target.forecast) else capped(game, target.forecast)


@formula
def _move(state: Record, event: Record, row: int) -> int:
    """Set a target's pending advice aside, to make way for another horizon. Returns its number."""
    target, stored = records(state.targets)[row], label(state.targets, row)
    truncate(state.packed, 0)
    append_bytes(state.packed, address_of(stored), len(stored))
    moved = claim(state.targets, pair(event.target_key, target.number), event.stream_key, 1)
    records(state.targets)[moved] = target
    set_label(state.targets, moved, address_of(items(state.packed)), len(stored))
    return target.number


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

    def __init__(self, store: Store, targets: Targets, settling: Loop) -> None:
        held = store.table(
            "held outcomes", [*_HELD_1, ("left", "i8"), ("right", "i8")], _HELD_1, blanks=True
        )
        fields = [*_COUNT_1, ("first", "i8"), ("ties", "i8"), ("tie_time", "f8")]
        self._streams = streams = store.table("held counts", fields, _COUNT_1)
        store.migrations.append(partial(_link, held, streams))
        self._store, self._settling = store, settling
        self.state = bind(
            held=held,
            streams=streams,
            targets=targets.state["targets"],
            store=store,
            settling=settling.address,
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        key, stream, until = event.stream_key, read(state.streams, event.stream_key), event.time
        if stream.ties and event.time != stream.tie_time:
            # A later ask may yet be of the ties' time, and so cannot share this trial.
            until = event.time if event.time > stream.tie_time else math.inf
            _try_unless_counted(state, event, until)
            _settle_ties(state, event)
        while True:
            first = read(state.streams, key).first
            if first == 0 or not read(state.held, pair(key, first)).due <= event.time:
                break
            _try_unless_counted(state, event, until)
            held = write(state.held, pair(key, first), key)
            _settle(state, event, pair(key, first), held.outcome, False)
            write(state.streams, key, key).first = _merge(state.held, key, held.left, held.right)
            held.due = held.number = held.outcome = held.left = held.right = 0

        earlier = read(state.targets, event.target_key).earlier if event.settles else 0
        while earlier:
            target = pair(event.target_key, earlier)
            earlier = read(state.targets, target).earlier
            _settle(state, event, target, event.outcome, True)
        if event.tied:
            event.target_key = _tie_key(key, read(state.streams, key).ties)
        elif not math.isnan(event.due):
            event.target_key = pair(key, read(state.streams, key).count + 1)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        key = event.stream_key
        if event.tied:
            stream = write(state.streams, key, key)
            stream.ties, stream.tie_time = stream.ties + 1, event.time
        elif not math.isnan(event.due):
            stream, held = write(state.streams, key, key), write(state.held, event.target_key, key)
            stream.count += 1
            held.due, held.number, held.outcome = event.due, stream.count, event.outcome
            stream.first = _merge(state.held, key, stream.first, stream.count)

    def try_ties(self) -> None:
        """Learn the outcomes that wait only for another time, in a trial that the caller ends."""
        keys, store = self._streams.keys[self._streams.records["ties"] > 0], self._store
        if len(keys):
            for name in ("learners", "scores"):
                store.tables[name].grow(len(keys))
            names = store.streams.labels(store.streams.find(keys))
            _try_ties(self.state.reshape(1), np.zeros(1, _EVENT), keys, *names)


@formula
def _try_unless_counted(state: Record, event: Record, until: float) -> None:
    if not event.counts:
        store = record_at(state.store.control, STORE)
        store.epoch, store.tried_until, event.unfinished = TRIAL, until, True


@formula
def _tie_key(stream: np.uint64, place: int) -> np.uint64:
    return pair(pair(stream, 0), place)


@formula
def _settle_ties(state: Record, event: Record) -> None:
    key = event.stream_key
    for place in range(read(state.streams, key).ties):
        _settle(state, event, _tie_key(key, place), math.nan, False)
    write(state.streams, key, key).ties = 0


@tight
def _try_ties(
    states: np.ndarray, events: np.ndarray, keys: np.ndarray, sizes: np.ndarray, names: np.ndarray
) -> None:
    state, event, name = states[0], events[0], address_of(names)
    store = record_at(state.store.control, STORE)
    for k, key in enumerate(keys):
        store.epoch, store.stream, event.stream_key = TRIAL, key, key
        set_text(event.stream, name, sizes[k])
        _settle_ties(state, event)
        name += sizes[k]


@tight
def _settle(state: Record, event: Record, target: np.uint64, outcome: float, shared: bool) -> None:
    """Settle other advice than the event's own. Its outcome may be `shared` with the event."""
    settling = record_at(state.settling, PROGRAM)
    copy(settling.events, settling.blank, settling.size)
    settlement = record_at(settling.events, _EVENT)
    settlement.index, settlement.stream = event.index, event.stream
    settlement.owner = settlement.stream_key = event.stream_key
    settlement.target_key, settlement.outcome = target, outcome
    if shared:
        settlement.outcome_class = event.outcome_class
    settlement.counts = settlement.learns = settlement.settles = settlement.inner = True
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
