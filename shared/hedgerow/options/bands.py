"""A band is the distance from the fair log volatility within which nine in ten prices lie.

The constants were chosen with `benchmarks/surface_coverage.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import kernel

_SPREAD_SHARE, _MISFIT_SHARE = 0.25, 1.8
"""At a quote, the band is these shares of its half-spread and of how far the mids near it stray."""
_NEIGHBOURS = np.exp(-(np.arange(-6, 7) ** 2) / 8)
_GAP_BAND, _WING_BAND = 0.015, 0.065
"""What it gains per width to the nearest strike, and per root of the widths beyond the last."""
_TERM_BAND = 0.2
"""The band for each e-fold of the time to expiry between an option and the nearest book."""
_AGE_BAND, _AGE_POWER = 0.35, 0.4
"""And for the time since that book's last event, over the time to expiry, to this power."""


class Bands(NamedTuple):
    """Linear in log strike between `strikes`, which are shares of the forward."""

    strikes: np.ndarray
    bands: np.ndarray

    def at(self, strikes: np.ndarray, width: float) -> np.ndarray:
        logs, seen = np.log(strikes), np.log(self.strikes)
        beyond = np.abs(logs - logs.clip(seen[0], seen[-1])) / width
        return np.interp(logs, seen, self.bands) + _WING_BAND * np.sqrt(beyond)


@kernel
def of_quotes(rows: np.ndarray, values: np.ndarray, width: float, least: float) -> Bands:
    """At each quoted strike and halfway to the next, from quoted time values and the fair ones."""
    strikes, spreads, misfits = np.empty((3, len(rows)))
    last = -1
    for i, (strike, bid, ask, _, spread) in enumerate(rows):
        is_new = i == 0 or strike != rows[i - 1, 0]
        last += is_new
        if is_new or spread < spreads[last]:
            misfit = spread * abs(2 * values[i] - bid - ask) / (ask - bid + least)
            strikes[last], spreads[last], misfits[last] = strike, spread, min(misfit, 1.0)
    count, reach = last + 1, len(_NEIGHBOURS) // 2
    places, bands = np.empty(2 * count - 1), np.empty(2 * count - 1)
    for i in range(count):
        first, end = max(i - reach, 0), min(i + reach + 1, count)
        weights = _NEIGHBOURS[first - i + reach : end - i + reach]
        misfit = (weights * misfits[first:end]).sum() / weights.sum()
        places[2 * i] = strikes[i]
        bands[2 * i] = _SPREAD_SHARE * spreads[i] + _MISFIT_SHARE * misfit
    for i in range(1, len(places), 2):
        places[i] = math.sqrt(places[i - 1] * places[i + 1])
        gap = math.log(places[i] / places[i - 1]) / width
        bands[i] = (bands[i - 1] + bands[i + 1]) / 2 + _GAP_BAND * gap
    return Bands(places, bands)


def widened(bands: np.ndarray, apart: float, passed: float) -> np.ndarray:
    """For an expiry `apart` e-folds from the book's, once the share `passed` of it has gone by."""
    unseen = math.hypot(_TERM_BAND * apart, _AGE_BAND * passed**_AGE_POWER)
    return np.hypot(bands, unseen).clip(1e-6, 1)
