"""A 90% interval for each volatility forecast, calibrated online.

The half-width is a spread times a factor. The factor's logarithm rises after each miss and falls
after each hit, in the ratio 9 to 1 (adaptive conformal inference). While it stays within a range,
the misses come to 10% of the trades, however those are generated.
"""

import math

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store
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


class Intervals:
    def __init__(self, store: Store) -> None:
        self._streams = store.table("intervals", _STREAM)

    def around(
        self, streams: np.ndarray, forecasts: np.ndarray, outcomes: np.ndarray, spreads: np.ndarray
    ) -> dict[str, np.ndarray]:
        """`low` and `high`, set before each outcome is seen, and whether it is `flagged`."""
        rows = self._streams.rows(streams, streams, ~np.isnan(forecasts + outcomes))
        low, high, flagged = _calibrate(self._streams.records, rows, forecasts, outcomes, spreads)
        return {"low": low, "high": high, "flagged": flagged}


@kernel
def _calibrate(
    streams: np.ndarray,
    rows: np.ndarray,
    forecasts: np.ndarray,
    outcomes: np.ndarray,
    spreads: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high = np.full(len(rows), np.nan), np.full(len(rows), np.nan)
    flagged = np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        if math.isnan(forecasts[i]):
            continue
        stream = streams[rows[i]]
        usual = stream.error if stream.count else _FIRST_SPREAD * forecasts[i]
        spread = max(spreads[i] if spreads[i] > 0 else usual, 1e-6)
        half_width = FIRST_FACTOR * math.exp(stream.log_factor) * spread
        low[i], high[i] = (
            max(forecasts[i] - half_width, 0.0),
            min(forecasts[i] + half_width, MAX_VOL),
        )
        if math.isnan(outcomes[i]):
            continue

        error = abs(outcomes[i] - forecasts[i])
        flagged[i] = error > FAR * half_width
        stream.count += 1
        # Longer steps at first, when the factor may be far from where it belongs.
        step = max(_STEP, 1 / math.sqrt(stream.count + 3))
        moved = stream.log_factor + step * ((error > half_width) - MISSES)
        stream.log_factor = min(max(moved, -_MAX_LOG_FACTOR), _MAX_LOG_FACTOR)
        fading = max(_FADING, 1 / (stream.count + 1))
        stream.error = usual + fading * (min(error, FAR * half_width) - usual)
    return low, high, flagged
