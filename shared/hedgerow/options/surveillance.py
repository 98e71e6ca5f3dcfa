"""A 90% interval for each forecast, and how far outside it a trade falls.

The half-width is a spread times a factor. The factor's logarithm rises after each miss and falls
after each hit, in the ratio 9 to 1 (adaptive conformal inference). While it stays within a range,
the misses come to 10% of the trades, however those are generated.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.state import Store, read, write
from hedgerow.options.black_formula import normal_pdf
from hedgerow.options.trades import MAX_VOL, cash_price, held

MISSES = 0.1
NORMAL_QUANTILE = 1.645
"""The half-width of a normal law's 90% interval."""
_MAX_LOG_FACTOR, _LEAST_SPREAD, _ROUNDING, _SMALL_GAP = 12.0, 1e-6, 1e-9, 0.03


class Parameters(NamedTuple):
    far: float = 4.0  # half-widths, past which a trade may be flagged
    near_ticks: float = 1.5  # within which none is: a tick from the price nearest the forecast
    step: float = 0.03  # of the factor's logarithm, once it has settled
    # Where no expert gives a spread, it is a fading mean of the errors.
    first_spread: float = 0.05  # as a share of the forecast
    fading: float = 0.03
    # A flagged trade must not widen its contract's interval, which would hide the next.
    watched_trades: float = 5.0
    watched_room: float = 1.25  # times the half-width that it had
    watched_seconds: float = 1800.0  # in which the square of that room doubles


_STREAM = np.dtype([("log_factor", "f8"), ("error", "f8"), ("count", "i8")])
_WATCH = structure(forecast="f8", half_width="f8", time="f8", trades="f8")


class Intervals(Step):
    """Sets `low` and `high` before each outcome is seen, and then its severity and `flagged`."""

    def __init__(self, store: Store) -> None:
        self.state = bind(
            parameters=held(Parameters()),
            streams=store.table("intervals", _STREAM),
            watches=store.table("watched contracts", _WATCH),
            usual=0.0,
            half_width=0.0,
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        if math.isnan(trade.forecast):
            return
        p, stream = state.parameters, read(state.streams, trade.stream_key)
        state.usual = stream.error if stream.count else p.first_spread * trade.forecast
        spread = max(trade.spread if trade.spread > 0 else state.usual, _LEAST_SPREAD)
        state.half_width = NORMAL_QUANTILE * math.exp(stream.log_factor) * spread
        watch = read(state.watches, trade.contract)
        if watch.trades > 0:
            room = p.watched_room * math.sqrt(1 + abs(trade.time - watch.time) / p.watched_seconds)
            state.half_width = min(state.half_width, room * watch.half_width)
        trade.low = max(trade.forecast - state.half_width, 0.0)
        trade.high = min(trade.forecast + state.half_width, MAX_VOL)

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if math.isnan(trade.forecast):
            return
        p, error, half_width = (
            state.parameters,
            abs(trade.outcome - trade.forecast),
            state.half_width,
        )
        trade.severity_widths = error / half_width
        if trade.tick > 0:
            trade.severity_ticks = _price_gap(trade) / trade.tick
        is_far = error > p.far * half_width
        if read(state.watches, trade.contract).trades > 0:
            watch = write(state.watches, trade.contract, trade.book)
            watch.trades -= 1
            # If bad prints have dragged the forecast, a return to the old one is no outlier.
            is_far &= abs(trade.outcome - watch.forecast) > p.far * half_width
        trade.flagged = is_far and not (trade.severity_ticks <= p.near_ticks or _is_inside(trade))
        if trade.flagged and read(state.watches, trade.contract).trades <= 0:
            watch = write(state.watches, trade.contract, trade.book)
            watch.forecast, watch.half_width = trade.forecast, half_width
            watch.time, watch.trades = trade.time, p.watched_trades

        stream = write(state.streams, trade.stream_key, trade.stream_key)
        stream.count += 1
        # Longer steps at first, when the factor may be far from where it belongs.
        step = max(p.step, 1 / math.sqrt(stream.count + 3))
        moved = stream.log_factor + step * ((error > half_width) - MISSES)
        stream.log_factor = min(max(moved, -_MAX_LOG_FACTOR), _MAX_LOG_FACTOR)
        fading = max(p.fading, 1 / (stream.count + 1))
        stream.error = state.usual + fading * (min(error, p.far * half_width) - state.usual)


@formula
def _price_gap(trade: Record) -> float:
    """Between the outcome and the forecast. For a small gap, vega is as good, and far quicker."""
    gap, root = abs(trade.outcome - trade.forecast), math.sqrt(trade.years)
    if gap > _SMALL_GAP * trade.forecast:
        return abs(cash_price(trade, trade.outcome) - cash_price(trade, trade.forecast))
    total = (trade.outcome + trade.forecast) / 2 * root
    d1 = math.log(trade.forward / trade.strike) / total + total / 2
    return gap * trade.discount * trade.forward * root * normal_pdf(d1)


@formula
def _is_inside(trade: Record) -> bool:
    paid = trade.price if trade.price > 0 else cash_price(trade, trade.outcome) + trade.exercise
    return trade.best_bid * (1 - _ROUNDING) <= paid <= trade.best_ask * (1 + _ROUNDING)
