"""The shape of a smile, and what a price is worth in volatility at a point on it."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.options.black import black_price
from hedgerow.options.experts.smile.state import BOWL, LEVEL, RIPPLES, SKEW, TWIST, WING_SKEW, WINGS
from hedgerow.options.implied_kernels import black_vol
from hedgerow.options.trades import MAX_VOL

LOG_MIN_VOL, LOG_MAX_VOL = math.log(1e-4), math.log(MAX_VOL)

# The wings begin this many widths from the forward.
BODY_WIDTH = 1.5
# Deep in the money, an error in the forward is no longer linear in volatility.
DELTA_CAP = 0.045


class Greeks(NamedTuple):
    """An option near its fair value. Prices are shares of the forward."""

    lift: float
    """What the least price adds to the log volatility."""
    price: float
    vega: float
    """The change in price per unit of log volatility."""
    leverage: float
    """The change in log volatility if the true forward is one width higher."""


@formula
def bounded(log_vol: float) -> float:
    """The nearest log volatility that the filter handles."""
    return min(max(log_vol, LOG_MIN_VOL), LOG_MAX_VOL)


@formula
def load_curve(loadings: np.ndarray, widths: float) -> None:
    """Set the curve's loadings at a strike that is `widths` above the forward.

    With x = widths / BODY_WIDTH, the body is a cubic in x/√(1 + x²), which is bounded, and the
    ripples are the next Chebyshev polynomials, less their values at the money. The wings are
    linear in ln √(1 + x²), as is the log volatility of options that all have one price.
    """
    x = widths / BODY_WIDTH
    side, wing = x / math.sqrt(1 + x * x), 0.5 * math.log(1 + x * x)
    loadings[LEVEL], loadings[SKEW] = 1.0, side
    loadings[BOWL], loadings[TWIST] = side * side, side * side * side
    loadings[WINGS], loadings[WING_SKEW] = wing, wing * side
    lower, upper = 2 * side * side - 1, side * (4 * side * side - 3)
    for ripple, at_the_money in enumerate((1.0, 0.0, -1.0, 0.0)):
        lower, upper = upper, 2 * side * upper - lower
        loadings[RIPPLES + ripple] = upper - at_the_money


@formula
def intrinsic(ratio: float, is_call: bool) -> float:
    """The intrinsic value at a strike of `ratio` times the forward."""
    return max(1 - ratio if is_call else ratio - 1, 0.0)


@formula
def time_value(vol: float, ratio: float, years: float) -> float:
    """The price of the option that is out of the money."""
    return black_price(vol, ratio, years, ratio >= 1, 1.0)


@formula
def greeks(
    log_vol: float, ratio: float, years: float, is_call: bool, width: float, least_price: float
) -> Greeks:
    """The Greeks at `log_vol`, or at the higher one whose time value is `least_price`."""
    vol, lift = math.exp(log_vol), 0.0
    value = time_value(vol, ratio, years)
    if value < least_price:
        floored = black_vol(least_price, ratio, years, ratio >= 1, 1.0)
        if floored > vol:
            vol, value = min(floored, MAX_VOL), least_price
            lift = math.log(vol) - log_vol
    total = vol * math.sqrt(years)
    d1 = total / 2 - math.log(ratio) / total
    density = math.exp(-d1 * d1 / 2) / math.sqrt(math.tau)
    sign = 1.0 if is_call else -1.0
    delta = math.erfc(-sign * d1 / math.sqrt(2)) / 2
    leverage = sign * delta / (density + DELTA_CAP * delta + 1e-12) * width / total
    return Greeks(lift, value + intrinsic(ratio, is_call), density * total + 1e-9, leverage)
