"""The strikes of each book in order, each with its latest call and put."""

from typing import Any

import numpy as np

from hedgerow.compiled import inline, kernel
from hedgerow.options.trades import Trades
from hedgerow.state import BLANK, Store, combine, number_keys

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


class Ladders:
    """The tables behind the ladders. Kernels climb them with the functions below."""

    def __init__(self, store: Store, name: str) -> None:
        self.rungs = store.table(f"{name} strikes", RUNG)
        self.books = store.table(f"{name} books", BOOK)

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
        self.rungs.touch(_add(self.books.records, self.rungs.records, book_rows, rows, trades))

    def strikes(self, book: np.ndarray) -> np.ndarray:
        """The strikes of one book, ascending."""
        (row,) = self.books.rows(book, book, np.zeros(1, np.bool_))
        return _strikes(self.rungs.records, self.books.records[row]["latest"])


@inline
def neighbours(rungs: np.ndarray, book: Any, row: Any, strike: float) -> tuple[int, int]:
    """The rungs just below and above a strike, whether or not it has a rung of its own."""
    if rungs[row].strike == strike:
        return np.int64(rungs[row].below), np.int64(rungs[row].above)  # type: ignore[return-value]
    below, above = book.latest, book.latest
    while below != BLANK and rungs[below].strike > strike:
        below, above = rungs[below].below, below
    while above != BLANK and rungs[above].strike < strike:
        below, above = above, rungs[above].above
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
    books: np.ndarray, rungs: np.ndarray, book_rows: np.ndarray, rows: np.ndarray, trades: Trades
) -> np.ndarray:
    relinked = np.zeros((len(rows), 2), np.int64)
    for i in range(len(rows)):
        row, strike = rows[i], trades.strike[i]
        if trades.learns[i] and rungs[row].strike != strike:
            below, above = neighbours(rungs, books[book_rows[i]], row, strike)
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
