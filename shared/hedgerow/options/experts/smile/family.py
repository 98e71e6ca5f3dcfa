"""The smile filter as a family of experts."""

import math

from hedgerow.compiled import inline, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, address_of, bind, copy
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, number_key, pair, read, write
from hedgerow.options.experts.smile import step
from hedgerow.options.experts.smile.books import open_book
from hedgerow.options.experts.smile.curve import bounded
from hedgerow.options.experts.smile.state import BOOK, CONTRACT, STREAM, WINGS
from hedgerow.options.trades import MAX_VOL

_BOOK_BYTES, _CONTRACT_BYTES = BOOK.itemsize, CONTRACT.itemsize


class Smile(Family):
    """Each book's smile, filtered from all its trades.

    `fair` is the curve with the contract's own offset, `curve` is without it, and `carried` is the
    contract's last print moved by what its fair value has done since.
    """

    name = "smile"
    members = ("fair", "curve", "carried")

    def __init__(self, store: Store) -> None:
        self.state = bind(
            book=BOOK,
            contract=CONTRACT,
            forecast=step.FORECAST,
            in_place=False,
            streams=store.table("smile streams", STREAM),
            books=store.table("smile books", BOOK),
            contracts=store.table("smile contracts", CONTRACT),
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        signed_strike = trade.strike if trade.is_call else -trade.strike
        trade.contract = pair(trade.book, number_key(signed_strike))
        forecast, advice = state.forecast, panel(out, trade.stream_key)
        forecast.ratio = min(max(trade.strike / trade.forward, 1e-9), 1e9)
        # Forecasting moves the filter forward, so it works on copies unless `learn` must follow.
        state.in_place = trade.learns and out.sure
        if not state.in_place:
            state.book = read(state.books, trade.book)
            state.contract = read(state.contracts, trade.contract)
        book, contract = _working(state, trade)
        view = trade.filtered
        if book.trades == 0:
            return
        step.predict(read(state.streams, trade.stream_key), book, contract, trade, forecast)
        guesses = (forecast.fair, forecast.curve, forecast.fair + contract.residual)
        for member, log_vol in enumerate(guesses):
            advice[member] = trade.candidates[member] = min(math.exp(bounded(log_vol)), MAX_VOL)
        view.noise, view.scale = (
            math.sqrt(forecast.noise),
            math.sqrt(forecast.noise + forecast.doubt),
        )
        view.vega, view.leverage = forecast.vega * trade.forward, forecast.leverage
        view.wing, view.unrest, view.seconds = book.loadings[WINGS], book.unrest, forecast.seconds

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        stream = write(state.streams, trade.stream_key, trade.stream_key)
        book, contract = _working(state, trade)
        if book.trades == 0:
            log_vol, log_strike = bounded(math.log(trade.outcome)), math.log(state.forecast.ratio)
            open_book(book, stream, log_vol, log_strike, trade.years)
            book.times[:], book.log_forward = trade.time, math.log(trade.forward)
            step.predict(stream, book, contract, trade, state.forecast)
        step.learn(stream, book, contract, trade, state.forecast, trade.outcome)
        if not state.in_place:
            state.in_place = True
            kept_book, kept_contract = _working(state, trade)
            copy(address_of(kept_book), address_of(book), _BOOK_BYTES)
            copy(address_of(kept_contract), address_of(contract), _CONTRACT_BYTES)


@inline
def _working(state: Record, trade: Record) -> tuple[Record, Record]:
    book, contract = state.book, state.contract
    if state.in_place:
        book = write(state.books, trade.book, trade.book)
        contract = write(state.contracts, trade.contract, trade.book)
    return book, contract
