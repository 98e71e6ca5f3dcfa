"""The strikes of each book in order, each with its latest call and put."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.compiled import inline, kernel
from hedgerow.engine.state import BLANK, Store, combine, number_keys
from hedgerow.engine.state.keys import pair
from hedgerow.options.trades import Trades

# A rung is one strike. Rungs link to their neighbours by row, and BLANK ends the ladder.
# `number` counts the book's trades from 1; both arrays are indexed by `is_call`.
RUNG = np.dtype(
    [
        ("strike", "f8"),
        ("below", "i4"),
        ("above", "i4"),
        ("vol", "f8", (2,)),
        ("number", "i8", (2,)),
    ]
)
BOOK = np.dtype([("latest", "i8"), ("trades", "i8")])

# Strikes share a range if their bits agree but for the last so many.
_RANGES = (24, 28, 32, 36, 40, 44, 48)


class Shortcuts(NamedTuple):
    """Where to start looking for a new strike's place, which could be far from the latest rung.

    `hints` is a lossy hash table from a book and a range of strikes to a rung near that range. It
    is not stored, and no result depends on it.
    """

    hints: np.ndarray
    owners: np.ndarray
    """The book of each rung, to tell a hint that is stale or is another book's."""


class Ladders:
    """The tables behind the ladders. Kernels climb them with the functions below."""

    def __init__(self, store: Store, name: str) -> None:
        self.rungs = store.table(f"{name} strikes", RUNG)
        self.books = store.table(f"{name} books", BOOK)
        self._hints = np.zeros(1, np.int32)

    def shortcuts(self) -> Shortcuts:
        """For the rungs as `rows` left them."""
        if len(self._hints) < 2 * len(self.rungs.keys):
            self._hints = np.zeros(4 << len(self.rungs.keys).bit_length(), np.int32)
        return Shortcuts(self._hints, self.rungs.owners)

    def rows(self, trades: Trades) -> tuple[np.ndarray, np.ndarray]:
        """Each trade's book and rung. A new rung is not linked until its trade is recorded."""
        keys = combine(trades.book, number_keys(trades.strike))
        return (
            self.books.rows(trades.book, trades.book, trades.learns),
            self.rungs.rows(keys, trades.book, trades.learns),
        )

    def add(self, trades: Trades) -> None:
        """Note the strikes of trades."""
        book_rows, rows = self.rows(trades)
        records = self.books.records, self.rungs.records
        self.rungs.touch(_add(*records, self.shortcuts(), book_rows, rows, trades))

    def strikes(self, book: np.ndarray) -> np.ndarray:
        """The strikes of one book, ascending."""
        (row,) = self.books.rows(book, book, np.zeros(1, np.bool_))
        return _strikes(self.rungs.records, self.books.records[row]["latest"])


@kernel
def search(rungs: np.ndarray, shortcuts: Shortcuts, latest: Any, strike: float) -> tuple[int, int]:
    """The rungs just below and above a strike that has none, in the book of the rung `latest`."""
    hints, owners = shortcuts
    book, bits = owners[latest], np.float64(strike).view(np.uint64)
    slots = [pair(book, bits >> np.uint64(width)) % np.uint64(len(hints)) for width in _RANGES]
    start = latest
    for slot in slots:
        row = hints[slot]
        linked = owners[row] == book and rungs[row].strike > 0
        if linked and abs(rungs[row].strike - strike) < abs(rungs[start].strike - strike):
            start = row

    below, above = start, start
    while below != BLANK and rungs[below].strike > strike:
        below, above = rungs[below].below, below
    while above != BLANK and rungs[above].strike < strike:
        below, above = above, rungs[above].above
    for slot in slots:
        hints[slot] = max(below, above)
    return below, above


@inline
def link(rungs: np.ndarray, row: int, strike: float, below: int, above: int) -> None:
    """Put a new rung between its neighbours, whose rows the caller must `touch`."""
    rungs[row].strike, rungs[row].below, rungs[row].above = strike, below, above
    if below != BLANK:
        rungs[below].above = row
    if above != BLANK:
        rungs[above].below = row


@inline
def record(book: Any, rung: Any, row: int, side: np.int64, vol: float) -> None:
    """Learn a trade at a linked rung."""
    book.latest = row
    book.trades += 1
    rung.vol[side], rung.number[side] = vol, book.trades


@kernel
def _add(
    books: np.ndarray,
    rungs: np.ndarray,
    shortcuts: Shortcuts,
    book_rows: np.ndarray,
    rows: np.ndarray,
    trades: Trades,
) -> np.ndarray:
    relinked = np.zeros((len(rows), 2), np.int64)
    for i in range(len(rows)):
        row, strike = rows[i], trades.strike[i]
        if trades.learns[i] and rungs[row].strike != strike:
            below, above = search(rungs, shortcuts, books[book_rows[i]].latest, strike)
            link(rungs, row, strike, below, above)
            relinked[i, 0], relinked[i, 1] = below, above
            books[book_rows[i]].latest = row
    return relinked


@kernel
def _strikes(rungs: np.ndarray, row: Any) -> np.ndarray:
    while rungs[row].below != BLANK:
        row = rungs[row].below
    strikes = []
    while row != BLANK:
        strikes.append(rungs[row].strike)
        row = rungs[row].above
    return np.array(strikes)
