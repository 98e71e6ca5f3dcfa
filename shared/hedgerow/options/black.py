"""Black-Scholes prices."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.compiled import kernel, lanewise
from hedgerow.options.black_formula import moneyness, share
from hedgerow.options.black_inputs import (
    BLOCK,
    Dividends,
    Terms,
    as_columns,
    as_scalars,
    block_at,
    carry,
    is_plain,
    shaped,
    spot_and_payout,
)
from hedgerow.options.events import SECONDS_PER_YEAR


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
    style: ArrayLike = "european",
    dividends: Dividends = (),
) -> Any:
    """The price at a volatility. Arguments are as for `implied_vol`, of which this is the inverse.

    The price is NaN where an argument is missing or negative.

    >>> round(option_price(0.2, strike=100, years=1, is_call=True, spot=100, rate=0.05), 6)
    10.450584
    """
    spot, payout = spot_and_payout(forward, spot, rate, dividend_yield)
    arguments = is_call, vol, strike, years, spot, rate, payout
    if not is_plain(style, dividends):
        # American prices are built on this module.
        from hedgerow.options.american import convert, schedule

        paid = schedule(dividends, SECONDS_PER_YEAR)
        prices = convert(False, arguments, forward is not None, style, paid)[0]
        return shaped(prices, prices.shape)
    if scalars := as_scalars(*arguments):
        return _price_one(*scalars)
    shape, vols, terms = as_columns(*arguments)
    return shaped(_prices(vols, terms), shape)


@lanewise
def black_price(vol: float, strike: float, years: float, is_call: bool, forward: float) -> float:
    """The undiscounted price of one option, for use in other kernels."""
    return _undiscounted(vol, strike, years, is_call, forward, 0.0)


@lanewise
def _undiscounted(
    vol: float, strike: float, years: float, is_call: bool, forward: float, residue: float
) -> float:
    x = moneyness(strike, forward, residue)
    time_value = min(forward, strike) * share(x, vol * math.sqrt(years))
    gap = forward - strike + residue
    intrinsic = max(gap if is_call else -gap, 0.0)
    return intrinsic + time_value if (vol >= 0) & (years >= 0) & (x >= 0) else np.nan


@kernel
def _price_one(
    is_call: bool, vol: float, strike: float, years: float, spot: float, rate: float, payout: float
) -> float:
    forward, residue, discount = carry(spot, years, rate, payout)
    return discount * _undiscounted(vol, strike, years, is_call, forward, residue)


@kernel
def _prices(vols: np.ndarray, terms: Terms) -> np.ndarray:
    prices = np.empty(len(vols))
    for start in range(0, len(vols), BLOCK):
        vol, price = vols[start : start + BLOCK], prices[start : start + BLOCK]
        strike, years, is_call, forward, residue, discount = block_at(terms, start, len(vol))
        for i in range(len(vol)):
            price[i] = discount[i] * _undiscounted(
                vol[i], strike[i], years[i], is_call[i], forward[i], residue[i]
            )
    return prices
