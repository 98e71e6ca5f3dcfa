"""A growing table of records, found by key, that knows which of its pages have changed."""

from collections.abc import Mapping

import msgspec
import numpy as np

from hedgerow.engine.state import index
from hedgerow.errors import InputError

BLANK = 0
"""The row of every unknown key. It stays all zeros, so zeros must mean "nothing seen yet"."""

PAGE_BYTES = 2048
_CACHE_LINE = 64


class Page(msgspec.Struct, array_like=True):
    """Consecutive rows as they are stored."""

    keys: bytes
    owners: bytes
    records: bytes
    labels: list[str | None]


class Table:
    """Records of one dtype. A row keeps its number until its owner is dropped.

    `records` is replaced when the table grows, so read it after calling `rows`.

    >>> table = Table(np.dtype([("count", "i8")]))
    >>> keys = np.array([7, 8, 7, 9], np.uint64)
    >>> table.rows(keys, owners=keys, create=np.array([True, True, True, False])).tolist()
    [1, 2, 1, 0]
    """

    def __init__(self, dtype: np.dtype, labelled: bool = False) -> None:
        self.page_rows = max(1, PAGE_BYTES // (dtype.itemsize + 16))
        self.records = np.zeros(self.page_rows, dtype)
        self.keys = np.zeros(self.page_rows, np.uint64)
        self.owners = np.zeros(self.page_rows, np.uint64)
        self.labels = np.empty(self.page_rows if labelled else 0, object)
        self._dirty = np.zeros(self.page_rows, np.bool_)
        # No row before the cursor is free, and the index has room for this many more keys.
        self._cursor, self._room = 0, 0
        self._reindex()

    def rows(
        self, keys: np.ndarray, owners: np.ndarray, create: np.ndarray, width: int = 1
    ) -> np.ndarray:
        """The row of each key, in order, or the first of its block of `width` rows.

        Where `create` holds, an unknown key gets zeroed rows that belong to its owner, and the
        caller may write to the rows. Elsewhere an unknown key gets `BLANK`.
        """
        rows = np.empty(len(keys), np.int32)
        done = 0
        while True:
            done, self._cursor, self._room = index.locate(
                self.index, self.keys, self.owners, self._dirty,
                keys, owners, create, width, self._cursor, self._room, rows, done,
            )  # fmt: skip
            if done == len(keys):
                return rows
            if self._room == 0:
                self._reindex()
            else:
                self._resize(2 * (len(self.keys) + width))

    def touch(self, rows: np.ndarray) -> None:
        """Note a write to rows that were reached by a stored row number, not through `rows`."""
        self._dirty[rows] = True
        self._dirty[BLANK] = False

    def used(self) -> np.ndarray:
        """The rows in use."""
        return np.flatnonzero(self.keys)[1:]

    def drop(self, owners: np.ndarray) -> None:
        """Erase every row of these owners."""
        self.erase(np.flatnonzero(np.isin(self.owners, owners)))

    def erase(self, rows: np.ndarray) -> None:
        """Erase these distinct rows, for later keys to reuse."""
        if len(rows) == 0:
            return
        self._room += index.remove(self.index, self.keys, rows.astype(np.int64))
        self._cursor = min(self._cursor, int(rows.min()))
        self.records[rows] = np.zeros((), self.records.dtype)
        self.keys[rows] = self.owners[rows] = 0
        if len(self.labels):
            self.labels[rows] = None
        self.touch(rows)

    def pages(self) -> dict[int, bytes]:
        """Every page with a row in use."""
        return {number: self._encode(number) for number in self._pages_of(self.used())}

    def changes(self) -> dict[int, bytes]:
        """The pages written since the last call. One with no row left in use is empty."""
        rows = np.flatnonzero(self._dirty)
        self._dirty[rows] = False
        return {number: self._encode(number) for number in self._pages_of(rows)}

    def restore(self, pages: Mapping[int, bytes]) -> None:
        """Load pages into an empty table."""
        self._resize((max(pages, default=0) + 1) * self.page_rows)
        for number, blob in pages.items():
            span = self._span(number)
            try:
                page = msgspec.msgpack.decode(blob, type=Page)
                self.keys[span] = np.frombuffer(page.keys, np.uint64)
                self.owners[span] = np.frombuffer(page.owners, np.uint64)
                self.records[span] = np.frombuffer(page.records, self.records.dtype)
                self.labels[span] = page.labels
            except (msgspec.DecodeError, ValueError) as error:
                raise InputError(f"a page of stored state is damaged: {error}") from error
        self._reindex()

    def _pages_of(self, rows: np.ndarray) -> list[int]:
        numbers = rows // self.page_rows
        return numbers[np.diff(numbers, prepend=-1) != 0].tolist()

    def _span(self, number: int) -> slice:
        return slice(number * self.page_rows, (number + 1) * self.page_rows)

    def _encode(self, number: int) -> bytes:
        span = self._span(number)
        owners = self.owners[span].tobytes()
        if owners.count(0) == len(owners):
            return b""
        keys, records = self.keys[span].tobytes(), self.records[span].tobytes()
        return msgspec.msgpack.encode(Page(keys, owners, records, self.labels[span].tolist()))

    def _resize(self, rows: int) -> None:
        rows += -rows % self.page_rows
        self.records, self.keys, self.owners, self._dirty = (
            _extended(array, rows) for array in (self.records, self.keys, self.owners, self._dirty)
        )
        if len(self.labels):
            self.labels = np.append(self.labels, np.empty(rows - len(self.labels), object))

    def _reindex(self) -> None:
        self.keys[BLANK] = index.TAKEN
        count = int(np.count_nonzero(self.keys > index.TAKEN))
        size = 1 << (3 * count + 255).bit_length()
        self.index = index.build(self.keys, size)
        self._room = size // 2 - count
        self._cursor = 0


def _extended(array: np.ndarray, rows: int) -> np.ndarray:
    # Fresh zeros take no memory until they are written to. Starting on a cache line keeps vector
    # loads from straddling two.
    size = rows * array.itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    memory = memory[-memory.ctypes.data % _CACHE_LINE :][:size]
    memory[: array.nbytes] = array.view(np.uint8)
    return memory.view(array.dtype)
