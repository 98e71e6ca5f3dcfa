"""The quotes that stand on each contract, and the latest terms of each book."""

import math

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.record import is_word
from hedgerow.engine.state import Store, read, write
from hedgerow.options.implied_kernels import black_vol
from hedgerow.options.trades import MARK, MAX_VOL, MID

LIFE = 900.0
"""Seconds for which a quote stands, unless another replaces it."""

# In both, 0 stands for what the event lacked.
_LEVELS = dict.fromkeys(["time", "spot", "given_forward"], "f8")
QUOTE = structure(
    **_LEVELS, **dict.fromkeys(["expiry", "strike", "bid", "ask", "exercise"], "f8"), is_call="?"
)
MARKET = structure(
    **_LEVELS,
    **dict.fromkeys(["forward", "discount"], "f8"),
    trades="i8",
    **dict.fromkeys(["is_quoted", "is_american", "has_rate", "by_parity"], "?"),
)


class Quotes(Step):
    """Gives an event its best bid and ask, their volatilities, and the baselines mid and mark."""

    counted = True

    def __init__(self, store: Store) -> None:
        self.quotes, self.markets = store.table("quotes", QUOTE), store.table("markets", MARKET)
        # The time on each book's clock when an event last came from long before it.
        stragglers = store.table("stragglers", structure(clock="f8"))
        self.state = bind(quotes=self.quotes, markets=self.markets, stragglers=stragglers)

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        bid, ask, exercise, age = trade.bid, trade.ask, trade.exercise, 0.0
        if trade.mark > 0:
            trade[MARK] = _vol(trade, trade.mark - exercise)
        if not (_has_quotes(trade) or trade.is_quote):
            if not read(state.markets, trade.book).is_quoted:
                return
            quote = read(state.quotes, trade.contract)
            bid, ask, exercise = quote.bid, quote.ask, quote.exercise
            age = trade.time - quote.time
        if 0 < ask < math.inf and 0 <= age <= LIFE and not bid > ask:
            trade.best_bid, trade.best_ask, trade.quote_age = bid if bid > 0 else 0.0, ask, age
            trade.bid_vol, trade.ask_vol = _vol(trade, bid - exercise), _vol(trade, ask - exercise)
            trade[MID] = _vol(trade, (bid + ask) / 2 - exercise) if bid > 0 else math.nan

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if trade.owner == trade.stream_key:
            return
        market = write(state.markets, trade.book, trade.book)
        is_mark = trade.is_quote and not (_has_quotes(trade) or math.isnan(trade.mark))
        market.trades += trade.learns or is_mark
        if trade.style.size:
            market.is_american = is_word(trade.style, "american")
        is_late = market.discount > 0 and trade.time < market.time
        if is_late and market.time - trade.time > LIFE:
            # One such event is a straggler. A second shows that the clock had run ahead.
            straggler = write(state.stragglers, trade.book, trade.book)
            is_late = straggler.clock != market.time
            straggler.clock = market.time if is_late else 0.0
        if not is_late:
            _take_terms(market, trade)
        if is_mark:
            # It lists the contract, but says nothing of the bid and the ask.
            quote = write(state.quotes, trade.contract, trade.book)
            quote.expiry, quote.strike, quote.is_call = trade.expiry, trade.strike, trade.is_call
        elif _has_quotes(trade) or trade.is_quote:
            market.is_quoted, quote = True, write(state.quotes, trade.contract, trade.book)
            # A late quote must not replace a newer one, nor a mistyped time keep out the rest.
            if not 0 < quote.time - trade.time <= LIFE:
                quote.time, quote.expiry, quote.strike = trade.time, trade.expiry, trade.strike
                quote.spot, quote.given_forward = (
                    _or_zero(trade.spot),
                    _or_zero(trade.given_forward),
                )
                quote.bid, quote.ask = _or_zero(trade.bid), _or_zero(trade.ask)
                quote.exercise, quote.is_call = trade.exercise, trade.is_call


@formula
def _take_terms(market: Record, trade: Record) -> None:
    has_rate = not math.isnan(trade.rate) or trade.discount != 1
    forward, discount = trade.forward, trade.discount
    # A book of trades alone is fitted to their volatilities, and must keep to their terms.
    if market.has_rate and not has_rate and (trade.is_quote or market.is_quoted):
        left = (trade.expiry - trade.time) / (trade.expiry - market.time)
        has_rate, discount = True, market.discount**left
        if is_word(trade.forward_source, "spot"):
            is_carried = market.spot > 0 and market.forward > 0
            carry = (market.forward / market.spot) ** left if is_carried else 1 / discount
            forward = (trade.spot if is_carried else forward) * carry
    market.time, market.discount, market.has_rate = trade.time, discount, has_rate
    if forward > 0:
        market.forward, market.by_parity = forward, is_word(trade.forward_source, "parity")
    if trade.spot > 0 or trade.given_forward > 0:
        market.spot, market.given_forward = _or_zero(trade.spot), _or_zero(trade.given_forward)


@formula
def _has_quotes(trade: Record) -> bool:
    return trade.bid >= 0 or trade.ask >= 0


@formula
def _or_zero(value: float) -> float:
    return value if 0 < value < math.inf else 0.0


@formula
def _vol(trade: Record, price: float) -> float:
    vol = black_vol(price / trade.discount, trade.strike, trade.years, trade.is_call, trade.forward)
    return MAX_VOL if vol > MAX_VOL else vol
