"""The steps that every stage starts with: checking an event's envelope, and entering its stream."""

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.events import DEFAULT_STREAM, MAX_NAME
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Buffer, Record, bind, extend, invoke, items, location, record_at
from hedgerow.engine.record import (
    ENVELOPE,
    EventType,
    is_word,
    limit_length,
    reject,
    reject_value,
    set_word,
)
from hedgerow.engine.state import Store, read, text_keys, write
from hedgerow.engine.state.index import STORE, claim, end_trial, records, set_label, warm
from hedgerow.engine.state.store import EPOCH

_MOST_KINDS = 16


class Envelope(Step):
    """The first check of an event that a user sent."""

    event = ENVELOPE

    def __init__(self, events: EventType) -> None:
        kinds = text_keys(["", *events.domain.kinds])
        self.state = bind(kinds=np.resize(kinds, _MOST_KINDS))

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if event.stream.size == 0:
            set_word(event.stream, DEFAULT_STREAM)
        event.owner = event.stream_key = event.stream.key
        event.counts = event.learns = event.outcome == event.outcome
        if event.problem.size and reject(event, "", ""):
            event.fault.text = event.problem
        if event.kind.size and not _passes(event):
            known = False
            for kind in state.kinds:
                known |= event.kind.key == kind
            if not known:
                reject(event, "malformed", "`kind` must be one of {kinds}, or absent")
        if event.stream.size > 4 * MAX_NAME:
            detail = "`{stream}` is over {value:,.0f} characters"
            reject_value(event, "too large", detail, "", float(MAX_NAME))
        limit_length(event, "id", event.id, MAX_NAME)


class Handover(Step):
    """Takes the place of the checks, for an event that an earlier stage has accepted."""

    event = ENVELOPE

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        event.learns = event.outcome == event.outcome
        event.counts = event.learns or is_word(event.kind, "forget")
        _passes(event)


@formula
def _passes(event: Record) -> bool:
    """A correction's row is only a receipt, and a rewind concerns only the stores."""
    is_correction = is_word(event.kind, "cancel") or is_word(event.kind, "amend")
    if is_correction or (event.silent and is_word(event.kind, "rewind")):
        event.passes, event.counts, event.learns, event.outcome = True, False, False, np.nan
    return event.passes


class Enter(Step):
    """Makes a store ready for an event, and keeps its lists of streams and owners.

    An event of the kind `forget` erases its owner. That takes a pass over all the state, so it
    waits for the end of the batch, or for the owner's next event.
    """

    event, counted, always = ENVELOPE, True, True

    def __init__(self, store: Store, is_first: bool) -> None:
        self._store, self._forgotten = store, Buffer(np.uint64)
        self.state = bind(
            store=store,
            streams=store.streams,
            owners=store.owners,
            forgotten=self._forgotten,
            sets_epochs=is_first,
            step=id(self),
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        store = record_at(state.store.control, STORE)
        if len(items(store.tried)):
            # A run of asks can share one trial, as long as time goes forward.
            goes_on = event.stream_key == store.stream and event.time >= store.tried_until
            if event.counts or store.crowded or not goes_on:
                end_trial(store)
        if len(items(state.forgotten)) and read(state.owners, event.owner).forgotten:
            invoke(state.step, "finish", 0)
        if store.crowded:
            invoke(store.owner, "make_room", 0)
        if state.sets_epochs and not event.silent:
            stream = read(state.streams, event.stream_key)
            # Until an event has an id there is nothing to correct, and so no history to keep.
            if stream.epoch or event.id.size:
                event.epoch = stream.latest + (stream.filled % EPOCH == 0)
        store.epoch, store.stream = event.epoch, event.stream_key
        if event.passes and event.silent:
            invoke(state.step, "rewind", 0)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        row = claim(state.streams, event.stream_key, event.stream_key, 1)
        stream = records(state.streams)[row]
        if stream.serial == 0:
            set_label(state.streams, row, event.stream.address, event.stream.size)
        stream.serial += 1
        if not event.silent:
            stream.events += 1
            if event.epoch:
                stream.filled = 1 + stream.filled * (event.epoch == stream.latest)
            elif stream.epoch:
                # This event is not kept, so there is no going back past it.
                stream.latest, stream.filled = stream.latest + 2, 0
        stream.epoch, stream.latest = event.epoch, max(stream.latest, event.epoch)
        if event.owner != event.stream_key and read(state.owners, event.owner).stream == 0:
            write(state.owners, event.owner, event.owner).stream = event.stream_key
        if is_word(event.kind, "forget"):
            write(state.owners, event.owner, event.owner).forgotten = event.unfinished = True
            extend(state.forgotten, 1)[0] = event.owner

    @staticmethod
    @tight
    def prefetch(state: Record, event: Record) -> None:
        warm(state.owners, event.owner)

    def rewind(self, _: int) -> None:
        self.finish()
        self._store.rewind(int(self._store.control["stream"]), int(self._store.control["epoch"]))

    def finish(self, _: int = 0) -> None:
        if self._store.tried.control["used"]:
            _end_trial(location(self._store.control))
        if self._forgotten.control["used"]:
            self._store.drop(self._forgotten.items)
            self._forgotten.clear()


@tight
def _end_trial(store: int) -> None:
    end_trial(record_at(store, STORE))
