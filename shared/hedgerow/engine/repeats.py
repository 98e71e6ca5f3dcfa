"""Finding events that repeat a recent id of their stream."""

from functools import partial

import numpy as np

from hedgerow.compiled import tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.record import ENVELOPE, reject
from hedgerow.engine.state import Store, Table, pair, read, write
from hedgerow.engine.state.index import claim, records, warm
from hedgerow.engine.state.store import EPOCH

WINDOW = 100_000
_REPEATED = f"the id is among its stream's last {WINDOW:,}"


class Repeats(Step):
    """Remembers each stream's last `WINDOW` ids. An event that is rejected uses up none."""

    event, counted = ENVELOPE, True

    def __init__(self, store: Store) -> None:
        streams = store.table("id counts", [("count", "i8")])
        ids = store.table(
            "ids", [("number", "i8"), ("stream", "i8")], links={"stream": "id counts"}
        )
        store.sweepers["ids"] = partial(_sweep, streams, ids)
        self.state = bind(streams=streams, ids=ids)

    @staticmethod
    @tight
    def prefetch(state: Record, event: Record) -> None:
        if event.id.size:
            warm(state.ids, pair(event.stream_key, event.id.key))

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if event.counts and event.id.size:
            number = read(state.ids, pair(event.stream_key, event.id.key)).number
            if number and read(state.streams, event.stream_key).count - number < WINDOW:
                reject(event, "repeated id", _REPEATED)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        if event.id.size and not event.rejected:
            row = claim(state.streams, event.stream_key, event.stream_key, 1)
            stream = records(state.streams)[row]
            stream.count += 1
            seen = write(state.ids, pair(event.stream_key, event.id.key), event.stream_key)
            seen.number, seen.stream = stream.count, row


def _sweep(streams: Table, ids: Table) -> None:
    """Free the ids that would not count even if their stream went back as far as it can."""
    age = streams.records["count"][ids.records["stream"]] - ids.records["number"]
    ids.erase(np.flatnonzero(age >= WINDOW + 2 * EPOCH))
