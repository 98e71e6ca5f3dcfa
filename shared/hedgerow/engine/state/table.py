"""A growing table of records, found by key, that knows which of its pages have changed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hedgerow.engine.columns import joined_spans, starts_of
from hedgerow.engine.native import aligned_zeros, handle, location
from hedgerow.engine.state import index
from hedgerow.engine.state.index import BLANK, ENTRY, HEADER, SPAN, TABLE, TAKEN

if TYPE_CHECKING:
    from hedgerow.engine.state.store import Store

PAGE_BYTES = 2048
JOURNAL = " (before)"
# Between events a table has room for this many more rows, or at least four large ones.
_HEADROOM, _HEADROOM_BYTES = 256, 65_536


class Rows(NamedTuple):
    """Rows apart from their table. Row i's label is the next `sizes[i]` bytes of `labels`."""

    numbers: np.ndarray
    headers: np.ndarray
    owners: np.ndarray
    records: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray


class Table:
    """Records of one dtype. A row keeps its number until it is erased.

    Kernels use the functions of `index` on its `handle`. Its arrays are replaced as it grows.
    """

    def __init__(
        self,
        store: "Store",
        dtype: np.dtype,
        *,
        labelled: bool = False,
        journaled: bool = True,
        keyed: bool = True,
        blocks: bool = False,
        blanks: bool = False,
        shared: bool = False,
        links: Mapping[str, str] = {},
    ) -> None:
        """With `blocks`, a key has several rows. With `blanks`, kernels free rows by zeroing them.

        The rows of a `shared` table serve every stream. `links` names the fields that hold row
        numbers, and the table of those rows.
        """
        self.dtype, self.labelled, self.journaled = dtype, labelled, journaled
        self.keyed, self.blocks, self.links = keyed, blocks, links
        self.shared, self.page_rows = shared, page_rows(dtype)
        self.journal: Table | None = None
        self._has_blanks = blanks
        self._store = store
        self._headroom = max(4, min(_HEADROOM, _HEADROOM_BYTES // dtype.itemsize))
        self._control = np.zeros((), TABLE)
        self.address = location(self._control)
        self.handle = handle(self.address, dtype)
        self._set(itemsize=dtype.itemsize, page_rows=self.page_rows, headroom=self._headroom)
        self._set(store=location(store.control), owner=id(self), journaled=journaled)
        self.records, self.headers = np.zeros(0, dtype), np.zeros(0, HEADER)
        self.owners, self.spans = np.zeros(0, np.uint64), np.zeros(0, SPAN)
        self._dirty, self._index = np.zeros(0, np.uint8), np.zeros(0, np.int32)
        self._resize(2 * self._headroom)
        self.grow(0)

    @property
    def keys(self) -> np.ndarray:
        return self.headers["key"]

    @property
    def crowded(self) -> bool:
        return bool(self._control["room"] < self._headroom)

    def used(self) -> np.ndarray:
        """The rows in use."""
        return np.flatnonzero(self.keys)[1:]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or `BLANK`."""
        rows = np.empty(len(keys), np.int64)
        index.find_rows(self.address, np.array(keys, np.uint64), rows)
        return rows

    def free_rows(self, count: int) -> np.ndarray:
        """Where `put` can add this many rows. It may be past the table's end."""
        end = int(np.flatnonzero(self.keys)[-1]) + 1
        holes = np.flatnonzero(self.keys[: 0 if self.blocks else end] == 0)[:count]
        return np.append(holes, end + np.arange(count - len(holes)))

    def owned_by(self, owners: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.owners, owners))

    def labels(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The size of each row's label, and their bytes end to end."""
        if not self.labelled:
            return np.zeros(0, np.int64), np.zeros(0, np.uint8)
        spans = self.spans[rows]
        return spans["size"], joined_spans(
            spans["start"] + location(self._store.heap.items), spans["size"]
        )

    def label(self, row: int) -> bytes:
        start, size = self.spans[row]
        return self._store.heap.items[start : start + size].tobytes()

    def set_label(self, row: int, label: bytes) -> None:
        """Relabel a row, in a way that cannot be undone."""
        self.spans[row] = self._store.heap.add(np.frombuffer(label, np.uint8)), len(label)
        self.touch(np.array([row]))

    def touch(self, rows: np.ndarray) -> None:
        """Note that Python has changed these rows."""
        self._dirty[rows // self.page_rows] = 1

    def erase(self, rows: np.ndarray) -> None:
        """Erase these distinct rows, for later keys to reuse. It cannot be undone."""
        if len(rows):
            index.erase_rows(self.address, rows.astype(np.int64))

    def blank(self, rows: np.ndarray, streams: np.ndarray, epochs: np.ndarray) -> None:
        """Erase rows as part of their streams' current epochs, which can be undone."""
        if len(rows):
            index.blank_rows(self.address, rows, streams, epochs)
            self.erase(self._without_copy(rows))
            self._has_blanks = True

    def rewind(self, stream: int, epoch: int) -> None:
        """Put back the stream's rows as they were before this epoch, if they then existed."""
        if self.journal:
            entries = self.journal.records
            places = np.flatnonzero((entries["stream"] == stream) & (entries["epoch"] >= epoch))
            index.undo_entries(self.address, places[np.argsort(~entries["epoch"][places])])

    def sweep(self) -> None:
        """Free the rows that hold only zeros. It must not happen during an event."""
        if self._has_blanks:
            blank = np.zeros(len(self.keys), np.bool_)
            index.mark_blanks(self.address, blank)
            self._sweep_journal()
            self.erase(self._without_copy(np.flatnonzero(blank)))

    def grow(self, rows: int) -> None:
        """Make room for this many more rows, besides the headroom."""
        wanted, used = rows + 2 * self._headroom - 1, self.keys != 0
        # Freed rows may lie too far apart to hold a block.
        taken = len(used) - int(used[::-1].argmax()) if self.blocks else int(used.sum())
        if len(used) - taken < max(wanted, len(used) // 4):
            self._resize(2 * taken + wanted)
        room = len(self.keys) - taken
        if self.keyed:
            keys = int(np.count_nonzero(self.keys > TAKEN))
            if len(self._index) // 2 - keys < max(wanted, keys // 4):
                self._reindex(keys + wanted)
            room = min(room, len(self._index) // 2 - keys)
        self._set(room=room)

    def grow_journal(self, rows: int) -> None:
        if self.journal is None:
            dtype = journal_type(self.dtype)
            self.journal = Table(
                self._store, dtype, labelled=self.labelled, journaled=False, keyed=False
            )
            self._set(journal=self.journal.address)
        self._sweep_journal()
        self.journal.grow(rows)

    def take(self, rows: np.ndarray) -> Rows:
        records = _whole(self.records)[rows].view(self.dtype)
        return Rows(rows, self.headers[rows], self.owners[rows], records, *self.labels(rows))

    def put(self, rows: Rows) -> None:
        """Fill rows that are free."""
        if len(rows.numbers) == 0:
            return
        self._resize(max(len(self.keys), int(rows.numbers.max()) + 1))
        numbers = rows.numbers
        self.headers[numbers], self.owners[numbers] = rows.headers, rows.owners
        _whole(self.records)[numbers] = _whole(rows.records)
        if self.labelled:
            starts = self._store.heap.add(rows.labels) + starts_of(rows.sizes)[:-1]
            self.spans["start"][numbers], self.spans["size"][numbers] = starts, rows.sizes
        self.headers[BLANK], self._has_blanks = (TAKEN, 0), self.journaled
        self._reindex(int(np.count_nonzero(self.keys > TAKEN)) + 2 * self._headroom)
        self.grow(0)

    def pages(self) -> dict[int, bytes]:
        """Every page with a row in use."""
        numbers = self.used() // self.page_rows
        return {n: self._encode(n) for n in numbers[np.diff(numbers, prepend=-1) != 0].tolist()}

    def changes(self) -> dict[int, bytes]:
        """The pages written since the last call. One with no row left in use is empty."""
        numbers = np.flatnonzero(self._dirty)
        self._dirty[numbers] = 0
        return {number: self._encode(number) for number in numbers.tolist()}

    def _encode(self, number: int) -> bytes:
        """Headers, owners and records; then any labels' sizes, and their bytes."""
        span = slice(number * self.page_rows, (number + 1) * self.page_rows)
        headers = self.headers[span].tobytes()
        if len(headers) - headers.count(0) == (number == 0):
            return b""
        labels = self.labels(np.arange(span.start, span.stop)) if self.labelled else ()
        rest = self.owners[span], _whole(self.records)[span], *labels
        return b"".join((headers, *(part.tobytes() for part in rest)))

    def _without_copy(self, rows: np.ndarray) -> np.ndarray:
        """A row that the journal may put back must keep its place."""
        return rows[~np.isin(rows, self.journal.records["row"])] if self.journal else rows

    def _sweep_journal(self) -> None:
        if self.journal is None:
            return
        places = self.journal.used()
        streams, epochs = (self.journal.records[name][places] for name in ("stream", "epoch"))
        self.journal.erase(places[epochs < self._store.oldest_epochs(streams)])

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            self._control[name] = value

    def _resize(self, rows: int) -> None:
        rows += -rows % self.page_rows
        if rows <= len(self.keys):
            return
        self.records, self.headers, self.owners = (
            _extended(array, rows) for array in (self.records, self.headers, self.owners)
        )
        self._dirty = _extended(self._dirty, rows // self.page_rows)
        if self.labelled:
            self.spans = _extended(self.spans, rows)
            self._set(labels=location(self.spans))
        self.headers[BLANK] = TAKEN, 0
        self._set(records=location(self.records), headers=location(self.headers), rows=rows)
        self._set(owners=location(self.owners), dirty=location(self._dirty))

    def _reindex(self, keys: int) -> None:
        self._index = np.zeros(1 << (3 * keys).bit_length(), np.int32)
        self._set(index=location(self._index), slots=len(self._index), last_key=0)
        index.fill_index(self.address)


def journal_type(dtype: np.dtype) -> np.dtype:
    return np.dtype([*ENTRY.descr, ("record", dtype)])


def page_rows(dtype: np.dtype) -> int:
    return max(1, PAGE_BYTES // (dtype.itemsize + 16))


def decode_pages(pages: Mapping[int, bytes], dtype: np.dtype, labelled: bool) -> Rows:
    """The rows of a table's pages, free ones included."""
    count = page_rows(dtype)
    fields = {"headers": HEADER, "owners": "u8", "records": f"V{dtype.itemsize}", "sizes": "i8"}
    page = np.dtype([(n, t, (count * (labelled or n != "sizes"),)) for n, t in fields.items()])
    views = [memoryview(page) for page in pages.values()]
    fixed = np.frombuffer(b"".join(view[: page.itemsize] for view in views), page, len(views))
    labels = np.frombuffer(b"".join(view[page.itemsize :] for view in views), np.uint8)
    if len(labels) != fixed["sizes"].sum():
        raise ValueError("it is not as long as its rows")
    headers, owners, records, sizes = (fixed[name].ravel() for name in fields)
    return Rows(row_numbers(pages, count), headers, owners, records.view(dtype), sizes, labels)


def row_numbers(pages: Mapping[int, bytes], count: int) -> np.ndarray:
    return (np.fromiter(pages, np.int64)[:, None] * count + np.arange(count)).ravel()


def _whole(records: np.ndarray) -> np.ndarray:
    """NumPy would copy a record field by field, which is slow, and leaves junk in its padding."""
    return records.view(f"V{records.itemsize}")


def _extended(array: np.ndarray, rows: int) -> np.ndarray:
    # Fresh zeros take no memory until they are written to.
    larger = aligned_zeros(rows, array.dtype)
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return larger
