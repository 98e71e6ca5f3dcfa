"""A 90% interval for each volatility forecast, calibrated online.

The half-width is a spread times a factor. The factor's logarithm rises after each miss and falls
after each hit, in the ratio 9 to 1 (adaptive conformal inference). While it stays within a range,
the misses come to 10% of the trades, however those are generated.
"""

import math

import numpy as np

from hedgerow.compiled import tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.state import Store, read, write
from hedgerow.options.trades import MAX_VOL

MISSES = 0.1
FIRST_FACTOR = 1.645
# A trade is flagged when it lies this many half-widths from the forecast.
FAR = 4.0
_STEP = 0.03
_MAX_LOG_FACTOR = 12.0
# Where no expert gives a spread: a fading mean of the errors, from this part of the forecast.
_FIRST_SPREAD, _FADING = 0.05, 0.03

_STREAM = np.dtype([("log_factor", "f8"), ("error", "f8"), ("count", "i8")])


class Intervals(Step):
    """Sets `low` and `high` before each outcome is seen, and then whether it is `flagged`."""

    def __init__(self, store: Store) -> None:
        self.state = bind(streams=store.table("intervals", _STREAM), usual=0.0, half_width=0.0)

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        if math.isnan(trade.forecast):
            return
        stream = read(state.streams, trade.stream_key)
        state.usual = stream.error if stream.count else _FIRST_SPREAD * trade.forecast
        spread = max(trade.spread if trade.spread > 0 else state.usual, 1e-6)
        state.half_width = FIRST_FACTOR * math.exp(stream.log_factor) * spread
        trade.low = max(trade.forecast - state.half_width, 0.0)
        trade.high = min(trade.forecast + state.half_width, MAX_VOL)

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if math.isnan(trade.forecast):
            return
        stream = write(state.streams, trade.stream_key, trade.stream_key)
        error, usual, half_width = (
            abs(trade.outcome - trade.forecast),
            state.usual,
            state.half_width,
        )
        trade.flagged = error > FAR * half_width
        stream.count += 1
        # Longer steps at first, when the factor may be far from where it belongs.
        step = max(_STEP, 1 / math.sqrt(stream.count + 3))
        moved = stream.log_factor + step * ((error > half_width) - MISSES)
        stream.log_factor = min(max(moved, -_MAX_LOG_FACTOR), _MAX_LOG_FACTOR)
        fading = max(_FADING, 1 / (stream.count + 1))
        stream.error = usual + fading * (min(error, FAR * half_width) - usual)
