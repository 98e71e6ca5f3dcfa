"""Finding events that repeat a recent id of their stream."""

from functools import partial

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import (
    Buffer,
    Record,
    address_of,
    bind,
    invoke,
    items,
    structure,
)
from hedgerow.engine.native import prefetch as fetch
from hedgerow.engine.record import ENVELOPE, reject
from hedgerow.engine.state import Store, Table, combine, pair, read
from hedgerow.engine.state.index import claim, records
from hedgerow.engine.state.store import EPOCH

WINDOW = 100_000
_REPEATED = f"the id is among its stream's last {WINDOW:,}"

# The keys of consecutive ids, of which the first is number `before` + 1 in its stream.
_WIDTH, _STRIDE = 30, 32
_BLOCK = structure(before="i8", stream="i8", keys=("u8", _WIDTH))
_LINKS = {"stream": "id counts"}


class Repeats(Step):
    """Remembers each stream's last `WINDOW` ids. An event that is rejected uses up none.

    The ids are stored in order, at eight bytes each. A hash index of them is not stored, but made
    when needed. Its entries are the place of an id, below as many bits of its key as there is room
    for. They are only hints, so a rewind or an erasure can leave them be.
    """

    event, counted = ENVELOPE, True

    def __init__(self, store: Store) -> None:
        streams = store.table("id counts", [("count", "i8")])
        self._blocks, self._index = (
            store.table("id blocks", _BLOCK, links=_LINKS),
            Buffer(np.uint32),
        )
        self.state = bind(
            streams=streams,
            blocks=self._blocks,
            index=self._index,
            rows=0,
            places=0,
            room=0,
            step=id(self),
        )
        one_each = store.table("ids", [("number", "i8"), ("stream", "i8")], links=_LINKS)
        store.migrations.append(partial(_gather_into_blocks, one_each, self._blocks))
        store.sweepers["id blocks"] = partial(_sweep, streams, self._blocks)
        store.on_restore.append(partial(self.state.__setitem__, "room", 0))

    def reindex(self, rows: int) -> None:
        count = int(np.count_nonzero(self._blocks.records["keys"]))
        index = np.zeros(1 << (2 * count + 1024).bit_length(), np.uint32)
        self._index.replace(index, len(index))
        self.state["rows"], self.state["room"] = rows, 3 * len(index) // 4
        self.state["places"] = (1 << (rows * _STRIDE).bit_length()) - 1
        _enter_all(self.state[()])

    @staticmethod
    @tight
    def prefetch(state: Record, event: Record) -> None:
        if event.id.size and state.room:
            index = items(state.index)
            fetch(address_of(index) + 4 * _home(index, pair(event.stream_key, event.id.key)))

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if not (event.counts and event.id.size):
            return
        blocks, key = records(state.blocks), pair(event.stream_key, event.id.key)
        if state.room == 0 or state.rows != len(blocks):
            invoke(state.step, "reindex", len(blocks))
        index, count = items(state.index), read(state.streams, event.stream_key).count
        slot = _home(index, key)
        while index[slot]:
            if index[slot] & ~state.places == _tag(state, key):
                row, place = divmod(index[slot] & state.places, _STRIDE)
                if blocks[row].keys[place] == key and count - blocks[row].before - place <= WINDOW:
                    reject(event, "repeated id", _REPEATED)
            slot = (slot + 1) & (len(index) - 1)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        if event.id.size and not event.rejected:
            stream_row = claim(state.streams, event.stream_key, event.stream_key, 1)
            stream = records(state.streams)[stream_row]
            place = stream.count % _WIDTH
            before, key = stream.count - place, pair(event.stream_key, event.id.key)
            row = claim(state.blocks, pair(event.stream_key, before), event.stream_key, 1)
            block = records(state.blocks)[row]
            block.before, block.stream, block.keys[place] = before, stream_row, key
            stream.count += 1
            _enter(state, key, row, place)


@formula
def _home(index: np.ndarray, key: np.uint64) -> int:
    return np.int64(key & np.uint64(len(index) - 1))  # type: ignore[return-value]


@formula
def _tag(state: Record, key: np.uint64) -> int:
    return np.int64(key >> np.uint64(31)) & 0xFFFFFFFF & ~state.places


@formula
def _enter(state: Record, key: np.uint64, row: int, place: int) -> None:
    index = items(state.index)
    slot = _home(index, key)
    while index[slot]:
        slot = (slot + 1) & (len(index) - 1)
    index[slot] = _tag(state, key) | row * _STRIDE + place
    state.room -= 1


@tight
def _enter_all(state: Record) -> None:
    for row, block in enumerate(records(state.blocks)):
        for place, key in enumerate(block.keys):
            if key:
                _enter(state, key, row, place)


def _sweep(streams: Table, blocks: Table) -> None:
    """Free the ids that would not count even if their stream went back as far as it can."""
    age = streams.records["count"][blocks.records["stream"]] - blocks.records["before"] - _WIDTH
    blocks.erase(np.flatnonzero(age >= WINDOW + 2 * EPOCH))


def _gather_into_blocks(one_each: Table, blocks: Table) -> None:
    """Format 1 had a row for each id."""
    rows = one_each.used()
    rows = rows[one_each.records["number"][rows] > 0]
    ids, owners = one_each.records[rows], one_each.owners[rows]
    places = (ids["number"] - 1) % _WIDTH
    before = ids["number"] - 1 - places
    keys, firsts, of_id = np.unique(combine(owners, before), return_index=True, return_inverse=True)
    made = blocks.take(np.zeros(len(keys), np.int64))._replace(numbers=blocks.free_rows(len(keys)))
    made.headers["key"], made.owners[:] = keys, owners[firsts]
    made.records["before"], made.records["stream"] = before[firsts], ids["stream"][firsts]
    made.records["keys"][of_id, places] = one_each.keys[rows]
    blocks.put(made)
    one_each.erase(one_each.used())
