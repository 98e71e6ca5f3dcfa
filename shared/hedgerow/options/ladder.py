"""The strikes of each book in order, each with its latest call and put."""

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Buffer, Record, bind, invoke, items
from hedgerow.engine.state import BLANK, Store, number_key, pair, read, write
from hedgerow.engine.state.index import claim, owner_of, records, touch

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


class Ladders(Step):
    """Notes each strike that trades. Families that climb a ladder of their own build on its state.

    `hints` says where to start looking for a new strike's place, which could be far from the latest
    rung. It is a lossy hash table from a book and a range of strikes to a rung near that range. It
    is not stored, and no result depends on it.
    """

    def __init__(self, store: Store, name: str, **more: object) -> None:
        links = {"below": f"{name} strikes", "above": f"{name} strikes"}
        self._rungs = store.table(f"{name} strikes", RUNG, links=links)
        books = store.table(f"{name} books", BOOK, links={"latest": f"{name} strikes"})
        self._hints = Buffer(np.int32)
        self.state = bind(
            rungs=self._rungs, books=books, hints=self._hints, ladders=id(self), **more
        )

    def widen(self, rungs: int) -> None:
        hints = np.zeros(4 << rungs.bit_length(), np.int32)
        self._hints.replace(hints, len(hints))

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if read(state.rungs, rung_key(trade)).strike != trade.strike:
            add_rung(state, trade)

    def strikes(self, book: np.uint64) -> np.ndarray:
        """The strikes of one book, ascending."""
        strikes = self._rungs.records["strike"][self._rungs.owners == book]
        return np.sort(strikes[strikes > 0])


@formula
def rung_key(trade: Record) -> np.uint64:
    return pair(trade.book, number_key(trade.strike))


@formula
def search(state: Record, trade: Record) -> tuple[int, int]:
    """The rungs just below and above a strike that has none."""
    rungs, strike, bits = records(state.rungs), trade.strike, number_key(trade.strike)
    if len(items(state.hints)) < 2 * len(rungs):
        invoke(state.ladders, "widen", len(rungs))
    hints, start = items(state.hints), read(state.books, trade.book).latest
    for width in _RANGES:
        row = hints[pair(trade.book, bits >> np.uint64(width)) % np.uint64(len(hints))]
        linked = owner_of(state.rungs, row) == trade.book and rungs[row].strike > 0
        if linked and abs(rungs[row].strike - strike) < abs(rungs[start].strike - strike):
            start = row

    below, above = start, start
    while below != BLANK and rungs[below].strike > strike:
        below, above = rungs[below].below, below
    while above != BLANK and rungs[above].strike < strike:
        below, above = above, rungs[above].above
    for width in _RANGES:
        hints[pair(trade.book, bits >> np.uint64(width)) % np.uint64(len(hints))] = max(
            below, above
        )
    return below, above


@formula
def add_rung(state: Record, trade: Record) -> None:
    """Put the trade's strike between its neighbours."""
    below, above = search(state, trade)
    row, rungs = claim(state.rungs, rung_key(trade), trade.book, 1), records(state.rungs)
    rungs[row].strike, rungs[row].below, rungs[row].above = trade.strike, below, above
    if below != BLANK:
        touch(state.rungs, below, 1)
        rungs[below].above = row
    if above != BLANK:
        touch(state.rungs, above, 1)
        rungs[above].below = row
    write(state.books, trade.book, trade.book).latest = row
