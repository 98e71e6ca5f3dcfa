"""When a book counts as expired, and dropping its state once it does."""

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.batches import Columns
from hedgerow.engine.columns import seconds
from hedgerow.engine.state import Store

WITNESSES = 16
"""This many trades in a row must agree that a time has passed, so a mistyped one does nothing."""
GRACE = 86400.0
"""Seconds for which a book still takes late trades after its expiry."""

_CLOCK = np.dtype([("times", "f8", (WITNESSES,)), ("count", "i8"), ("horizon", "f8")])


class Clocks:
    """Each stream's horizon: books that expired before it take no more trades."""

    def __init__(self, store: Store) -> None:
        self._clocks = store.table("clocks", _CLOCK)

    def horizons(self, streams: np.ndarray, times: np.ndarray, learns: np.ndarray) -> np.ndarray:
        """The horizon as each event meets it."""
        rows = self._clocks.rows(streams, streams, learns)
        return _advance(self._clocks.records, rows, times, learns)


class Books:
    """The books of which a stage holds state."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._books = store.table("books", [("expiry", "f8"), ("stream", "i8")])
        self._streams = store.table("horizons", [("horizon", "f8")])

    def drop_expired(self, batch: Columns) -> None:
        """Call after each batch of the IV stage's rows.

        No later trade can belong to a dropped book, so the moment of the drop changes no result.
        """
        expiries, learns = seconds(batch["expiry"]), batch["outcome"] == batch["outcome"]
        self.note(batch["stream_key"], batch["owner"], expiries, batch["horizon"], learns)

    def note(
        self,
        streams: np.ndarray,
        books: np.ndarray,
        expiries: np.ndarray,
        horizons: np.ndarray,
        learns: np.ndarray,
    ) -> None:
        """Note these trades' books and horizons, and drop the books that are now behind one."""
        stream_rows = self._streams.rows(streams, streams, learns)
        rows = self._books.rows(books, books, learns)
        records = self._books.records, self._streams.records
        if _note(*records, rows, stream_rows, expiries, horizons, learns):
            expired = _expired(*records)
            if len(expired):
                self._store.drop(self._books.keys[expired])


@kernel
def _advance(
    clocks: np.ndarray, rows: np.ndarray, times: np.ndarray, learns: np.ndarray
) -> np.ndarray:
    horizons = np.empty(len(rows))
    for i in range(len(rows)):
        clock = clocks[rows[i]]
        horizons[i] = clock.horizon if clock.count >= WITNESSES else -np.inf
        if not learns[i]:
            continue
        clock.times[clock.count % WITNESSES] = times[i]
        clock.count += 1
        if clock.count % WITNESSES == 0:
            clock.horizon = max(horizons[i], clock.times.min() - GRACE)
    return horizons


@kernel
def _note(
    books: np.ndarray,
    streams: np.ndarray,
    rows: np.ndarray,
    stream_rows: np.ndarray,
    expiries: np.ndarray,
    horizons: np.ndarray,
    learns: np.ndarray,
) -> bool:
    """Returns whether any horizon moved."""
    moved = False
    for i in range(len(rows)):
        if learns[i]:
            books[rows[i]].expiry, books[rows[i]].stream = expiries[i], stream_rows[i]
            moved |= streams[stream_rows[i]].horizon != horizons[i]
            streams[stream_rows[i]].horizon = horizons[i]
    return moved


@kernel
def _expired(books: np.ndarray, streams: np.ndarray) -> np.ndarray:
    expired = np.zeros(len(books), np.bool_)
    for row in range(len(books)):
        book = books[row]
        expired[row] = book.stream != 0 and book.expiry < streams[book.stream].horizon
    return np.flatnonzero(expired)
