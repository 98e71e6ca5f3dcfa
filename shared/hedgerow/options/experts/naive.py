"""The usual method: the last volatility at the same strike, plain or smoothed."""

from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store, combine, number_keys
from hedgerow.family import Family, Panels
from hedgerow.options.trades import Trades

_LEVEL = np.dtype([("vol", "f8"), ("seen", "i8")])


class Naive(Family[Trades]):
    """The last volatility at the trade's strike and expiry, or else in its expiry."""

    name = "naive"
    newest_weight = 1.0

    def __init__(self, store: Store) -> None:
        self._strikes = store.table(f"{self.name} strikes", _LEVEL)
        self._books = store.table(f"{self.name} books", _LEVEL)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        keys = combine(events.book, number_keys(events.strike))
        rows = self._strikes.rows(keys, events.book, events.learns)
        book_rows = self._books.rows(events.book, events.book, events.learns)
        advice = _advise(
            self._strikes.records, self._books.records, rows, book_rows, events, self.newest_weight
        )
        return Panels.one_each(events.stream, advice)


class Smoothed(Naive):
    """An average of the strike's volatilities, with weights that halve at each trade."""

    name = "smoothed"
    newest_weight = 0.5


@kernel
def _advise(
    strikes: np.ndarray,
    books: np.ndarray,
    rows: np.ndarray,
    book_rows: np.ndarray,
    trades: Trades,
    newest_weight: float,
) -> np.ndarray:
    advice = np.empty(len(rows))
    for i in range(len(rows)):
        strike, book = strikes[rows[i]], books[book_rows[i]]
        advice[i] = strike.vol if strike.seen else book.vol if book.seen else np.nan
        if trades.learns[i]:
            weight = newest_weight if strike.seen else 1.0
            strike.vol = (1 - weight) * strike.vol + weight * trades.vol[i]
            book.vol = trades.vol[i]
            strike.seen = book.seen = 1
    return advice
