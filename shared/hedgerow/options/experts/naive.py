"""The usual method: the last volatility at the same strike, plain or smoothed."""

import numpy as np

from hedgerow.compiled import tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write
from hedgerow.options.ladder import rung_key

_LEVEL = np.dtype([("vol", "f8"), ("seen", "i8")])


class Naive(Family):
    """The last volatility at the trade's strike and expiry, or else in its expiry."""

    name = "naive"
    newest_weight = 1.0

    def __init__(self, store: Store) -> None:
        self.state = bind(
            strikes=store.table(f"{self.name} strikes", _LEVEL),
            books=store.table(f"{self.name} books", _LEVEL),
            newest_weight=self.newest_weight,
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        strike, book = read(state.strikes, rung_key(trade)), read(state.books, trade.book)
        advice = strike.vol if strike.seen else book.vol if book.seen else np.nan
        panel(out, trade.stream_key)[0] = advice

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        strike = write(state.strikes, rung_key(trade), trade.book)
        book = write(state.books, trade.book, trade.book)
        weight = state.newest_weight if strike.seen else 1.0
        strike.vol = (1 - weight) * strike.vol + weight * trade.outcome
        book.vol = trade.outcome
        strike.seen = book.seen = 1


class Smoothed(Naive):
    """An average of the strike's volatilities, with weights that halve at each trade."""

    name = "smoothed"
    newest_weight = 0.5
