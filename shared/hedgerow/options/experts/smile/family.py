"""The smile filter as a family of experts."""

import math
from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store, combine, number_keys
from hedgerow.family import Family, Panels
from hedgerow.options.experts.smile.books import open_book
from hedgerow.options.experts.smile.curve import bounded
from hedgerow.options.experts.smile.state import BOOK, CONTRACT, SOURCES, STATES, STREAM, WINGS
from hedgerow.options.experts.smile.step import Trade, learn, predict
from hedgerow.options.trades import MAX_VOL, Trades

# What the filter knew of each trade, for later families. Sizes are shares of the volatility.
VIEW = np.dtype(
    [
        ("noise", "f8"),  # the size of a print's error about the true fair value
        ("scale", "f8"),  # the size of its error about the filter's
        ("vega", "f8"),  # the price of a unit of log volatility
        ("leverage", "f8"),
        ("wing", "f8"),
        ("unrest", "f8"),
        ("seconds", "f8"),
    ]
)


class Smile(Family[Trades]):
    """Each book's smile, filtered from all its trades.

    `fair` is the curve with the contract's own offset, `curve` is without it, and `carried` is the
    contract's last print moved by what its fair value has done since.
    """

    name = "smile"
    members = ("fair", "curve", "carried")

    def __init__(self, store: Store) -> None:
        self._streams = store.table("smile streams", STREAM)
        self._books = store.table("smile books", BOOK)
        self._contracts = store.table("smile contracts", CONTRACT)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        signed_strikes = np.where(events.is_call, events.strike, -events.strike)
        keys = combine(events.book, number_keys(signed_strikes))
        streams = self._streams.rows(events.stream, events.stream, events.learns)
        books = self._books.rows(events.book, events.book, events.learns)
        contracts = self._contracts.rows(keys, events.book, events.learns)
        advice, views = np.full((len(keys), len(self.members)), np.nan), np.zeros(len(keys), VIEW)
        _filter(
            events, keys, self._streams.records, streams, self._books.records, books,
            self._contracts.records, contracts, advice, views,
        )  # fmt: skip
        return Panels.one_each(events.stream, advice, view=views, contract=keys)


@kernel
def _filter(
    trades: Trades,
    keys: np.ndarray,
    streams: np.ndarray,
    stream_rows: np.ndarray,
    books: np.ndarray,
    book_rows: np.ndarray,
    contracts: np.ndarray,
    contract_rows: np.ndarray,
    advice: np.ndarray,
    views: np.ndarray,
) -> None:
    parts, link = np.empty(SOURCES), np.empty(STATES)
    spare_book, spare_contract = np.empty(1, BOOK), np.empty(1, CONTRACT)
    for i in range(len(keys)):
        stream, book = streams[stream_rows[i]], books[book_rows[i]]
        contract = contracts[contract_rows[i]]
        ratio = min(max(trades.strike[i] / trades.forward[i], 1e-9), 1e9)
        trade = Trade(
            keys[i], trades.time[i], trades.years[i], ratio, trades.is_call[i], trades.forward[i]
        )
        if not trades.learns[i]:
            if book.trades == 0:
                continue
            # Forecasting moves the filter forward, so an ask works on copies.
            spare_book[0], spare_contract[0] = book, contract
            book, contract = spare_book[0], spare_contract[0]
        elif book.trades == 0:
            open_book(book, stream, bounded(math.log(trades.vol[i])), math.log(ratio), trade.years)
            book.times[:], book.log_forward = trade.time, math.log(trade.forward)

        forecast = predict(stream, book, contract, trade, parts, link)
        if book.trades > 0:
            guesses = (forecast.fair, forecast.curve, forecast.fair + contract.residual)
            for member, log_vol in enumerate(guesses):
                advice[i, member] = min(math.exp(bounded(log_vol)), MAX_VOL)
            view, option = views[i], forecast.option
            view.noise = math.sqrt(forecast.noise)
            view.scale = math.sqrt(forecast.noise + forecast.doubt)
            view.vega, view.leverage = option.vega * trade.forward, option.leverage
            view.wing = book.loadings[WINGS]
            view.unrest, view.seconds = book.unrest, forecast.seconds
        if trades.learns[i]:
            learn(stream, book, contract, trade, forecast, trades.vol[i])
