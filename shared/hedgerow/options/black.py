"""Black-Scholes prices of European options."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.compiled import kernel
from hedgerow.fastmath import lanewise, log_ratio
from hedgerow.options.black_formula import share
from hedgerow.options.black_inputs import Options, flatten, shaped


def option_price(
    vol: ArrayLike,
    *,
    strike: ArrayLike,
    years: ArrayLike,
    is_call: ArrayLike,
    forward: ArrayLike | None = None,
    spot: ArrayLike | None = None,
    rate: ArrayLike = 0.0,
    dividend_yield: ArrayLike = 0.0,
) -> Any:
    """The price at a volatility. Arguments are as for `implied_vol`, of which this is the inverse.

    The price is NaN where an argument is missing or negative.

    >>> round(option_price(0.2, strike=100, years=1, is_call=True, spot=100, rate=0.05), 6)
    10.450584
    """
    shape, vols, options = flatten(
        "vol", vol, strike, years, is_call, forward, spot, rate, dividend_yield
    )
    return shaped(_prices(vols, options), shape)


@lanewise
def black_price(vol: float, strike: float, years: float, is_call: bool, forward: float) -> float:
    """The undiscounted price of one option, for use in other kernels."""
    moneyness = abs(log_ratio(forward, strike))
    time_value = min(forward, strike) * share(moneyness, vol * math.sqrt(years))
    intrinsic = max(forward - strike if is_call else strike - forward, 0.0)
    return intrinsic + time_value if (vol >= 0) & (years >= 0) & (moneyness >= 0) else np.nan


@kernel
def _prices(vol: np.ndarray, options: Options) -> np.ndarray:
    strike, years, is_call, forward, _, discount = options
    prices = np.empty(len(vol))
    for i in range(len(vol)):
        prices[i] = discount[i] * black_price(vol[i], strike[i], years[i], is_call[i], forward[i])
    return prices
