"""A user's plain `Expert`, which the loop calls back in Python."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import proxy

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.compiled import tight
from hedgerow.engine.family import Family
from hedgerow.engine.fields import FIELD, field_table, pack
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    array_at,
    bind,
    invoke,
    location,
    truncate,
)
from hedgerow.engine.panels import panel
from hedgerow.engine.record import ENVELOPE, EventType, is_word
from hedgerow.engine.state import BLANK, Store, read, text_keys, write
from hedgerow.engine.state.index import find
from hedgerow.expert import Expert


class Consulted(Family):
    """If the expert can `save`, a row for each stream has what it last saved as its label.

    The label is brought up to date before the state is stored, and before the row goes into the
    journal at the start of an epoch. So a restore or a rewind has what the expert must go back to.
    """

    event, counted = ENVELOPE, True

    def __init__(
        self,
        expert: Expert,
        unit: float,
        store: Store,
        events: EventType,
        seen: Mapping[str, pa.DataType],
        forgotten: tuple[str, ...],
    ) -> None:
        self.name, self.priors, self._expert = expert.name, expert.prior * unit, expert
        self._store, self._stream, self._forgotten = store, events.domain.stream, forgotten
        self._fields = field_table({n: (type, events.offset(n) or 0) for n, type in seen.items()})
        self._packed, self._unsaved = Buffer(BYTE), set[str]()
        self._saved = store.table(f"expert {expert.name}", [("epoch", "i8")], labelled=True)
        self._saves = type(expert).save is not Expert.save
        if self._saves:
            weak = proxy(self)
            store.before_saving.append(lambda: weak.save())
            store.on_rewind.append(lambda stream: weak.restore(np.array([stream], np.uint64)))
            store.on_restore.append(lambda: weak.restore(weak._saved.keys[weak._saved.used()]))
        self.state = bind(
            fields=location(self._fields),
            count=len(seen),
            packed=self._packed,
            saved=self._saved,
            saves=self._saves,
            step=id(self),
            advice=0.0,
            outcome=0.0,
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        truncate(state.packed, 0)
        pack(array_at(state.fields, state.count, FIELD), address_of(event), state.packed, True)
        state.advice = np.nan
        # A forget, and the head of a wide ask, are nothing to forecast.
        if event.kind.size == 0 or event.part:
            invoke(state.step, "predict", 0)
        panel(out, event.stream_key)[0] = state.advice

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        state.outcome, key = event.outcome, event.stream_key
        if event.learns:
            starts = state.saves and read(state.saved, key).epoch != event.epoch + 1
            if starts:
                invoke(state.step, "save", 0)
            invoke(state.step, "teach", 0)
            if starts:
                write(state.saved, key, key).epoch = event.epoch + 1
        elif is_word(event.kind, "forget"):
            invoke(state.step, "forget", find(state.saved, key))

    def predict(self, _: int) -> None:
        advice = self._expert.predict(self._event())
        self.state["advice"] = math.nan if advice is None else advice

    def teach(self, _: int) -> None:
        event = self._event()
        stream = event[self._stream]
        self._expert.learn(event, float(self.state["outcome"]))
        if self._saves:
            self._unsaved.add(stream)

    def forget(self, row: int) -> None:
        """The copies that a rewind could bring back must forget too."""
        event, expert, journal = self._event(), self._expert, self._saved.journal
        stream, whom = event[self._stream], [event[name] for name in self._forgotten]
        expert.forget(*whom)
        if row == BLANK:
            return
        now = expert.save(stream)
        for copy in np.flatnonzero(journal.records["row"] == row).tolist() if journal else ():
            assert journal
            expert.restore(stream, journal.label(copy))
            expert.forget(*whom)
            journal.set_label(copy, expert.save(stream))
        expert.restore(stream, now)
        self._saved.set_label(row, now)

    def save(self, _: int = 0) -> None:
        streams = sorted(self._unsaved)
        for stream, row in zip(streams, self._saved.find(text_keys(streams)), strict=True):
            self._saved.set_label(row, self._expert.save(stream))
        self._unsaved.clear()

    def restore(self, streams: np.ndarray) -> None:
        names = self._store.streams.find(streams)
        for name, row in zip(names, self._saved.find(streams), strict=True):
            stream = self._store.streams.label(name).decode()
            self._expert.restore(stream, self._saved.label(row) if row else None)
            self._unsaved.discard(stream)

    def _event(self) -> dict[str, Any]:
        event = msgspec.msgpack.decode(self._packed.contents())
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            event["extra"] = msgspec.json.decode(event["extra"])
        return event
