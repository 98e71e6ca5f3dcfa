"""Cancelling and amending events.

Stages are deterministic, so undoing is replaying. The first stage keeps each stream's recent
events. To correct one, it sends a row of the kind `rewind`, which takes the stream back to the
start of that event's epoch in every stage, and then the corrected events, marked `silent`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from weakref import proxy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.compiled import tight
from hedgerow.engine.columns import lengths, present
from hedgerow.engine.decode import decode_packed
from hedgerow.engine.events import CORRECTIONS, REJECTS, TEXT
from hedgerow.engine.fields import FIELD, field_table, pack
from hedgerow.engine.loop import Step
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    array_at,
    bind,
    invoke,
    items,
    location,
    structure,
    truncate,
)
from hedgerow.engine.record import ENVELOPE, EventType, is_word
from hedgerow.engine.state import Store, Table, read, text_keys
from hedgerow.engine.state.index import append, records, set_label
from hedgerow.engine.state.store import EPOCH

_ENTRY = structure(stream="u8", serial="i8", id="u8")
_STALE_SHARE = 1 / 16
_UNKNOWN = (
    f"no event with this id is among the stream's last {EPOCH:,}. If it is older, replay a "
    "corrected log with --state, and load that with `hedgerow streams import`"
)
_NOTHING_NEW = "it gives no new value. To take one away, cancel the event and send it again"

Check = Callable[[pa.RecordBatch], pa.RecordBatch]
"""Gives the rejects among some events that need no state to be found."""


class History(Step):
    """Keeps each event that counts, as its user sent it, while its stream can go back to it.

    Where events have an owner that can be forgotten, they are erased with it.
    """

    event, counted = ENVELOPE, True

    def __init__(self, store: Store, events: EventType) -> None:
        self.table = store.table("(history)", _ENTRY, labelled=True, keyed=False)
        self._sweep = store.sweepers["(history)"] = partial(_sweep, proxy(store), self.table)
        self._fields, self._packed = field_table(events.sent), Buffer(BYTE, 1024)
        self.state = bind(
            history=self.table,
            streams=store.streams,
            fields=location(self._fields),
            count=len(self._fields),
            packed=self._packed,
            owned="forget" in events.domain.kinds,
            stale=0,
            step=id(self),
        )

    def sweep(self, _: int) -> None:
        self._sweep()
        self.state["stale"] = 0

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        # Now, since later steps may fill in fields that the event left out.
        if event.counts and event.epoch:
            truncate(state.packed, 0)
            pack(array_at(state.fields, state.count, FIELD), address_of(event), state.packed, False)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        stream = read(state.streams, event.stream_key)
        # A new epoch outdates an old one. A sweep passes over all streams, so it waits for enough.
        if stream.filled == 1 and event.epoch > 2 and not event.silent:
            state.stale += EPOCH
            if _STALE_SHARE * len(records(state.history)) < state.stale:
                invoke(state.step, "sweep", 0)
        if event.epoch and not is_word(event.kind, "forget"):
            row = append(state.history, event.owner if state.owned else event.stream_key)
            entry, packed = records(state.history)[row], items(state.packed)
            entry.stream, entry.id = event.stream_key, event.id.key
            entry.serial = stream.serial
            set_label(state.history, row, address_of(packed), len(packed))


def _sweep(store: Store, history: Table) -> None:
    rows = history.used()
    oldest = store.oldest_epochs(history.records["stream"][rows])
    history.erase(rows[history.headers["epoch"][rows] < oldest])


class Draft:
    """A stream's recent events, with the corrections that have yet to be replayed."""

    def __init__(self, store: Store, history: Table, events: EventType, stream: str) -> None:
        self._history, self._domain, self._stream = history, events.domain, stream
        key = text_keys([stream])
        rows = np.flatnonzero(history.records["stream"] == key)
        rows = rows[history.headers["epoch"][rows] >= store.oldest_epochs(key)]
        self._rows = rows[np.argsort(history.records["serial"][rows])]
        self._ids, self._kept = history.records["id"][self._rows], np.ones(len(rows), np.bool_)
        self._amended: dict[int, pa.RecordBatch] = {}
        self._first, self._cause = len(rows), 0

    def places(self, id: np.uint64) -> list[int]:
        return np.flatnonzero((self._ids == id) & self._kept).tolist()

    def events(self, places: list[int]) -> list[pa.RecordBatch]:
        """As they now stand, one to a batch."""
        stored = self._stored(np.array(places, np.int64))
        return [self._amended.get(place) or stored[k : k + 1] for k, place in enumerate(places)]

    def correct(self, places: list[int], row: int, amended: pa.RecordBatch | None) -> None:
        """Of events that share an id, a cancel takes all, and an amendment the last."""
        if amended is None:
            self._kept[places] = False
        else:
            self._amended[places[-1]] = amended
        self._first, self._cause = min(self._first, places[0]), row

    def replay(self) -> tuple[pa.RecordBatch, set[int]] | None:
        """The rows that put the stream right, and the numbers of those that are amendments."""
        if self._first == len(self._rows):
            return None
        epochs = self._history.headers["epoch"][self._rows].astype(np.int64)
        start = int(np.searchsorted(epochs, epochs[self._first]))
        places = start + np.flatnonzero(self._kept[start:])
        amended = {place: batch for place, batch in self._amended.items() if self._kept[place]}
        marker = {"row": -1, "kind": "rewind", self._domain.stream: self._stream}
        batches = [pa.RecordBatch.from_pylist([marker], self._domain.schema), self._stored(places)]
        order = np.arange(1 + len(places))
        order[1 + np.searchsorted(places, list(amended))] = len(order) + np.arange(len(amended))
        batch = pa.concat_batches([*batches, *amended.values()]).take(order)
        rows = batch["row"].to_numpy()
        batch = batch.set_column(0, "row", pa.array(np.where(rows < 0, self._cause, rows)))
        batch = batch.append_column("epoch", pa.array(epochs[np.append(start, places)]))
        silent = pa.array(np.ones(len(batch), np.int64))
        return batch.append_column("silent", silent), set(np.flatnonzero(rows >= 0).tolist())

    def _stored(self, places: np.ndarray) -> pa.RecordBatch:
        sizes, packed = self._history.labels(self._rows[places])
        batch = decode_packed(self._domain, len(sizes), packed.tobytes())
        return batch.set_column(0, "row", pa.array(np.full(len(places), -1)))


class Corrections:
    """Judges corrections, and holds them until their stream is next needed."""

    def __init__(self, store: Store, events: EventType) -> None:
        self.history = History(store, events)
        self.refusal: str | None = None
        """Why none can be taken, if so."""
        self.drafts: dict[str, Draft] = {}
        self._store, self._events = store, events

    def pieces(self, batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, list[str] | None]]:
        """The batch in order: runs of corrections, with None, and runs of other events.

        Those come with the streams that must be replayed first.
        """
        if batch["kind"].null_count == len(batch) and not self.drafts:
            yield batch, []
            return
        is_correction = pc.and_(pc.is_in(batch["kind"], _KINDS), batch["problem"].is_null())
        start, streams = 0, batch[self._events.domain.stream]
        for corrects, run in groupby(is_correction.to_pylist()):
            size = len(list(run))
            named = streams[start : start + size].unique().to_pylist()
            yield (
                batch[start : start + size],
                None if corrects else [s for s in named if s in self.drafts],
            )
            start += size
        if start == 0:
            yield batch, []

    def take(self, batch: pa.RecordBatch, check: Check) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        """Note a run of corrections. Returns those that are accepted, and the rejects."""
        streams, keys = batch[self._events.domain.stream].to_pylist(), text_keys(batch["id"])
        verdicts: dict[int, tuple[str, str]] = {}
        # Amendments are checked together, but one must see an earlier one to the same event.
        together: dict[tuple[str, int], int] = {}
        for place, event in enumerate(zip(streams, keys.tolist(), strict=True)):
            if event in together:
                verdicts |= self._take(batch, together, check)
                together = {}
            together[event] = place
        verdicts |= self._take(batch, together, check)

        rejects = [
            (batch["row"][place].as_py(), streams[place], batch["id"][place].as_py(), *verdict)
            for place, verdict in sorted(verdicts.items())
        ]
        columns = [list(column) for column in zip(*rejects, strict=True)] or [[]] * len(REJECTS)
        accepted = np.delete(np.arange(len(batch)), list(verdicts))
        return batch.take(accepted), pa.record_batch(columns, schema=REJECTS)

    def _take(
        self, batch: pa.RecordBatch, corrections: dict[tuple[str, int], int], check: Check
    ) -> dict[int, tuple[str, str]]:
        start = min(corrections.values())
        batch = batch[start : start + len(corrections)]
        kinds, rows, named = (
            batch["kind"].to_pylist(),
            batch["row"].to_pylist(),
            lengths(batch["id"]),
        )
        values = batch.drop_columns(["row", "id", "kind", self._events.domain.stream])
        changes = np.any([present(column) for column in values.columns], axis=0)
        verdicts: dict[int, tuple[str, str]] = {}
        amendments: dict[str, dict[int, list[int]]] = {}
        for k, (stream, id) in enumerate(corrections):
            if stream not in self.drafts:
                self.drafts[stream] = Draft(self._store, self.history.table, self._events, stream)
            places = self.drafts[stream].places(np.uint64(id))
            if not named[k]:
                verdicts[k] = "missing value", "`id` is missing"
            elif self.refusal:
                verdicts[k] = "settings", self.refusal
            elif not places:
                verdicts[k] = "unknown id", _UNKNOWN
            elif kinds[k] == "cancel":
                self.drafts[stream].correct(places, rows[k], None)
            elif not changes[k]:
                verdicts[k] = "missing value", _NOTHING_NEW
            else:
                amendments.setdefault(stream, {})[k] = places

        for stream, targets in amendments.items():
            draft, order = self.drafts[stream], list(targets)
            before = pa.concat_batches(draft.events([places[-1] for places in targets.values()]))
            after = _amended(before, batch.take(order), self._events.domain.outcomes)
            for reject in check(after.set_column(0, "row", pa.array(order))).to_pylist():
                verdicts[reject["row"]] = reject["reason"], reject["detail"]
            for place, k in enumerate(order):
                if k not in verdicts:
                    draft.correct(targets[k], rows[k], after[place : place + 1])
        return {start + k: verdict for k, verdict in verdicts.items()}


_KINDS = pa.array(CORRECTIONS, TEXT)


def _amended(
    before: pa.RecordBatch, changes: pa.RecordBatch, outcomes: tuple[str, ...]
) -> pa.RecordBatch:
    """A field that is given replaces the old one, and any outcome replaces all the old outcomes."""
    given = {name: changes[name].is_valid() for name in before.schema.names}
    given["kind"] = pa.repeat(False, len(before))
    any_outcome = pa.array(np.any([given[name] for name in outcomes], axis=0))
    given |= dict.fromkeys(outcomes, any_outcome)
    columns = [pc.if_else(new, changes[name], before[name]) for name, new in given.items()]
    return pa.RecordBatch.from_arrays(columns, schema=before.schema)
