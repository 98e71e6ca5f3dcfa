"""Checking a trade, and giving it its forward and its implied volatility."""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.events import FLAGGED, MAX_ASKED
from hedgerow.engine.loop import BLOCK, Step
from hedgerow.engine.native import Record, array_at, bind
from hedgerow.engine.record import (
    is_word,
    limit,
    limit_count,
    members,
    refuse,
    reject,
    reject_value,
    require,
    set_word,
)
from hedgerow.engine.state import Table, number_key, pair
from hedgerow.options.american import american_vol, on_forward, share_price
from hedgerow.options.dividends import dividends_of
from hedgerow.options.events import MAX_EXPIRIES, PLACEHOLDER_VOL, SECONDS_PER_YEAR
from hedgerow.options.implied_kernels import OK, STATUSES, discounted_vol, lanes, solve_lanes
from hedgerow.options.trades import MAX_VOL, TRADE, cash_price, pose

# A venue's volatility above this is in percent, and a rate above 1 likewise.
MAX_QUOTED_VOL = 10.0
MAX_YEARS = 100.0
_LEAST_VOL, _SMALLEST, _LARGEST = math.nextafter(PLACEHOLDER_VOL, 1), 1e-30, 1e30
_TRADE = TRADE.dtype
NO_LEVEL = "`spot` or `forward` is missing"
_NO_VOLATILITY = tuple(
    f"{start}the price {{value:g}} has none: {status}"
    for start in (FLAGGED, "")
    for status in STATUSES
)


class CheckTrade(Step):
    def __init__(self) -> None:
        self.state = bind(lanes=lanes(BLOCK), trades=np.zeros(BLOCK, np.int64))

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        trade.learns = not (math.isnan(trade.price) and math.isnan(trade.iv))
        trade.is_quote, is_dividend = is_word(trade.kind, "quote"), is_word(trade.kind, "dividend")
        trade.counts, trade.exercise = trade.learns or trade.is_quote or is_dividend, 0.0
        if not (is_dividend or math.isnan(trade.expiry)):
            trade.owner = pair(trade.stream_key, number_key(trade.expiry))
        trade.book = trade.owner
        trade.is_call = is_word(trade.type, "call")
        # A venue writes 0 where it has no mark, and a bad mark is no reason to lose the trade.
        trade.reference = min(trade.reference, MAX_VOL) if trade.reference > 0 else math.nan
        if trade.iv <= PLACEHOLDER_VOL and not math.isnan(trade.price):
            trade.iv = math.nan
        require(trade, "time", not math.isnan(trade.time))
        if is_dividend:
            require(trade, "ex_date", not math.isnan(trade.ex_date))
            require(trade, "dividend", not math.isnan(trade.dividend))
            limit(trade, "dividend", trade.dividend, 0.0, _LARGEST, "zero or more, and finite")
            if not math.isnan(trade.expiry):
                reject(trade, "malformed", "a dividend has an `ex_date`, and no `expiry`")
        else:
            _carry(trade)
            _check_terms(trade)
            if not (math.isnan(trade.ex_date) or trade.learns):
                reject(trade, "malformed", "`ex_date` is for the kind dividend")
        if trade.kind.size and trade.learns:
            reject(trade, "malformed", "an event with a `kind` has no price or iv")
        limit(
            trade, "iv", trade.iv, _LEAST_VOL, MAX_QUOTED_VOL, "a fraction above 0.0001, up to 10"
        )
        limit(trade, "price", trade.price, 0.0, _LARGEST, "positive and finite")
        if trade.learns and not math.isnan(trade.iv):
            trade.outcome = min(trade.iv, MAX_VOL)

    @staticmethod
    @tight
    def check_all(state: Record, block: Record) -> None:
        """Implied volatility is four times as fast in vector lanes. `ImpliedVol` may redo it."""
        trades, work, count = array_at(block.address, block.count, _TRADE), state.lanes, 0
        for place, trade in enumerate(trades):
            if trade.learns and math.isnan(trade.iv) and trade.given_forward > 0:
                pose(work, count, trade, trade.price, trade.discount)
                state.trades[count] = place
                count += 1
        solve_lanes(work, count)
        for lane in range(count):
            trades[state.trades[lane]].outcome = min(work.vol[lane], MAX_VOL)


@formula
def _carry(trade: Record) -> None:
    years = trade.years = (trade.expiry - trade.time) / SECONDS_PER_YEAR
    rate = 0.0 if math.isnan(trade.rate) else trade.rate
    growth = rate - (0.0 if math.isnan(trade.dividend_yield) else trade.dividend_yield)
    trade.discount = math.exp(-rate * years) if rate else 1.0
    if math.isnan(trade.given_forward):
        trade.forward = trade.spot * (math.exp(growth * years) if growth else 1.0)
        if trade.spot > 0:
            set_word(trade.forward_source, "spot")
    else:
        trade.forward = trade.given_forward
        set_word(trade.forward_source, "given")
    trade.carried = trade.forward


@formula
def _check_terms(trade: Record) -> None:
    is_wide = is_word(trade.kind, "smile") or is_word(trade.kind, "surface")
    require(trade, "expiry", not math.isnan(trade.expiry) or is_word(trade.kind, "surface"))
    require(trade, "strike", is_wide or not math.isnan(trade.strike))
    require(trade, "type", is_wide or trade.type.size > 0)
    spot = trade.spot if math.isnan(trade.given_forward) else 1.0
    if math.isnan(spot) and trade.learns:
        reject(trade, "missing value", NO_LEVEL)
    if trade.type.size and not (trade.is_call or is_word(trade.type, "put")):
        reject(trade, "malformed", "`type` must be call or put")

    if trade.expiry <= trade.time:
        reject(trade, "expired", "`time` is not before `expiry`")
    limit(trade, "years to expiry", trade.years, 0.0, MAX_YEARS, "at most 100")
    limit(trade, "rate", trade.rate, -1.0, 1.0, "a fraction from -1 to 1")
    limit(trade, "dividend_yield", trade.dividend_yield, -1.0, 1.0, "a fraction from -1 to 1")
    limit(trade, "spot", spot, _SMALLEST, _LARGEST, "positive")
    limit(trade, "forward", trade.forward, _SMALLEST, _LARGEST, "positive and finite")
    limit(trade, "strike", trade.strike, _SMALLEST, _LARGEST, "positive and finite")
    if trade.is_quote:
        # A trade's own quotes are no reason to lose it: those that make no sense are left out.
        limit(trade, "bid", trade.bid, 0.0, _LARGEST, "zero or more, and finite")
        limit(trade, "ask", trade.ask, 0.0, _LARGEST, "zero or more, and finite")
        limit(trade, "mark", trade.mark, 0.0, _LARGEST, "zero or more, and finite")
    if is_wide:
        limit_count(trade, "strikes", trade.strikes, MAX_ASKED)
        limit_count(trade, "deltas", trade.deltas, MAX_ASKED)
        limit_count(trade, "expiries", trade.expiries, MAX_EXPIRIES)
        for strike in members(trade.strikes):
            if not _SMALLEST <= strike.value <= _LARGEST:
                reject_value(trade, "out of range", "a strike is {value:g}", "", strike.value)
        for delta in members(trade.deltas):
            if not 0 < abs(delta.value) < 1:
                detail = "a delta is {value:g}, not a fraction such as 0.25, or -0.25 for a put"
                reject_value(trade, "out of range", detail, "", delta.value)


class ImpliedVol(Step):
    """Works out a price's volatility, and what early exercise adds to it and to the quotes.

    A price that has none still counts for the steps before, since the forward may be to blame.
    """

    def __init__(self, dividends: Table) -> None:
        self.state = bind(dividends=dividends)

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        is_priced = trade.learns and math.isnan(trade.iv)
        if math.isnan(trade.forward):
            if not trade.kind.size:
                reject(trade, "missing value", NO_LEVEL)
            return
        vol, status, trade.premium = math.nan, OK, trade.price
        if is_word(trade.style, "american"):
            rate, spot = -math.log(trade.discount) / trade.years, trade.spot
            paid = dividends_of(state.dividends, trade)
            if not (spot > 0 or trade.given_forward > 0):
                spot = share_price(trade.forward, trade.years, rate, trade.time, paid)
            terms = trade.is_call, trade.strike, trade.years, trade.forward
            option = on_forward(*terms, spot, rate, trade.time, paid)
            quoted = trade.ask if trade.ask > 0 else trade.mark
            if 0 < trade.bid < trade.ask:
                quoted = (trade.bid + trade.ask) / 2
            if quoted > 0:
                trade.exercise = quoted - cash_price(trade, american_vol(quoted, option)[0])
            if is_priced:
                vol, status = american_vol(trade.price, option)
                trade.premium = cash_price(trade, vol)
        elif trade.forward == trade.given_forward and trade.outcome > 0:
            return
        elif is_priced:
            vol, status = discounted_vol(
                trade.price, trade.strike, trade.years, trade.is_call, trade.forward, trade.discount
            )
        if status != OK:
            is_inside = trade.bid <= trade.price <= trade.ask
            refuse(trade, "no volatility", _NO_VOLATILITY[status + len(STATUSES) * is_inside])
            trade.fault.value = trade.price
        elif is_priced:
            trade.outcome = min(vol, MAX_VOL)
