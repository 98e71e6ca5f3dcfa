"""Checking a trade, and giving it its forward and its implied volatility."""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.events import MAX_ASKED
from hedgerow.engine.loop import BLOCK, Step
from hedgerow.engine.native import Record, array_at, bind
from hedgerow.engine.record import (
    is_word,
    limit,
    limit_count,
    members,
    reject,
    reject_value,
    require,
    set_word,
)
from hedgerow.engine.state import number_key, pair
from hedgerow.options.events import PLACEHOLDER_VOL
from hedgerow.options.implied_kernels import OK, STATUSES, discounted_vol, lanes, solve_lanes
from hedgerow.options.trades import MAX_VOL, SECONDS_PER_YEAR, TRADE

# A venue's volatility above this is in percent, and a rate above 1 likewise.
MAX_QUOTED_VOL = 10.0
MAX_YEARS = 100.0
_LEAST_VOL, _SMALLEST, _LARGEST = math.nextafter(PLACEHOLDER_VOL, 1), 1e-30, 1e30
_TRADE = TRADE.dtype
_NO_VOLATILITY = tuple(f"the price {{value:g}} has none: {status}" for status in STATUSES)


class CheckTrade(Step):
    """With `parity`, a price that came without a forward is left for that to imply."""

    def __init__(self, parity: bool) -> None:
        self.state = bind(parity=parity, lanes=lanes(BLOCK), trades=np.zeros(BLOCK, np.int64))

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        trade.counts = trade.learns = not (math.isnan(trade.price) and math.isnan(trade.iv))
        trade.owner = trade.book = pair(trade.stream_key, number_key(trade.expiry))
        trade.is_call = is_word(trade.type, "call")
        # A venue writes 0 where it has no mark, and a bad mark is no reason to lose the trade.
        trade.reference = min(trade.reference, MAX_VOL) if trade.reference > 0 else math.nan
        if trade.iv <= PLACEHOLDER_VOL and not math.isnan(trade.price):
            trade.iv = math.nan
        _carry(trade)
        _check_terms(trade)
        if trade.kind.size and trade.learns:
            reject(trade, "malformed", "an ask has no price or iv")
        limit(
            trade, "iv", trade.iv, _LEAST_VOL, MAX_QUOTED_VOL, "a fraction above 0.0001, up to 10"
        )
        limit(trade, "price", trade.price, 0.0, _LARGEST, "positive and finite")
        if trade.learns and not math.isnan(trade.iv):
            trade.outcome = min(trade.iv, MAX_VOL)

    @staticmethod
    @tight
    def check_all(state: Record, block: Record) -> None:
        """Implied volatility is four times as fast in vector lanes."""
        trades, work, count = array_at(block.address, block.count, _TRADE), state.lanes, 0
        for place, trade in enumerate(trades):
            if (
                trade.learns
                and math.isnan(trade.iv)
                and not (state.parity and needs_forward(trade))
            ):
                pose(work, count, trade, trade.price, trade.discount)
                state.trades[count] = place
                count += 1
        solve_lanes(work, count)
        for lane in range(count):
            _settle(trades[state.trades[lane]], work.vol[lane], work.status[lane])


@formula
def pose(work: Record, lane: int, trade: Record, price: float, discount: float) -> None:
    """Put a price of the trade's option in one of `lanes`."""
    work.price[lane], work.strike[lane], work.years[lane] = price, trade.strike, trade.years
    work.is_call[lane], work.forward[lane] = trade.is_call, trade.forward
    work.discount[lane] = discount


@formula
def needs_forward(trade: Record) -> bool:
    return math.isnan(trade.iv) and math.isnan(trade.given_forward)


@formula
def imply(trade: Record) -> None:
    """Work out the outcome from the price, or reject the trade."""
    vol, status = discounted_vol(
        trade.price, trade.strike, trade.years, trade.is_call, trade.forward, trade.discount
    )
    _settle(trade, vol, status)


@formula
def _settle(trade: Record, vol: float, status: int) -> None:
    if status == OK:
        trade.outcome = min(vol, MAX_VOL)
    else:
        reject_value(trade, "no volatility", _NO_VOLATILITY[status], "", trade.price)


@formula
def _carry(trade: Record) -> None:
    years = trade.years = (trade.expiry - trade.time) / SECONDS_PER_YEAR
    rate = 0.0 if math.isnan(trade.rate) else trade.rate
    growth = rate - (0.0 if math.isnan(trade.dividend_yield) else trade.dividend_yield)
    trade.discount = math.exp(-rate * years) if rate else 1.0
    if math.isnan(trade.given_forward):
        trade.forward = trade.spot * (math.exp(growth * years) if growth else 1.0)
        set_word(trade.forward_source, "spot")
    else:
        trade.forward = trade.given_forward
        set_word(trade.forward_source, "given")
    trade.carried = trade.forward


@formula
def _check_terms(trade: Record) -> None:
    is_smile = is_word(trade.kind, "smile")
    require(trade, "time", not math.isnan(trade.time))
    require(trade, "expiry", not math.isnan(trade.expiry))
    require(trade, "strike", is_smile or not math.isnan(trade.strike))
    require(trade, "type", is_smile or trade.type.size > 0)
    spot = trade.spot if math.isnan(trade.given_forward) else 1.0
    if math.isnan(spot):
        reject(trade, "missing value", "`spot` or `forward` is missing")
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
    if is_smile:
        limit_count(trade, "strikes", trade.strikes, MAX_ASKED)
        for strike in members(trade.strikes):
            if not _SMALLEST <= strike.value <= _LARGEST:
                reject_value(trade, "out of range", "a strike is {value:g}", "", strike.value)
