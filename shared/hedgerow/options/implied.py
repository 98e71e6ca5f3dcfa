"""Implied volatility: the inverse of the Black-Scholes price."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.errors import InputError
from hedgerow.options.black_inputs import (
    Dividends,
    as_columns,
    as_scalars,
    is_plain,
    shaped,
    spot_and_payout,
)
from hedgerow.options.events import SECONDS_PER_YEAR
from hedgerow.options.implied_kernels import INVALID, STATUSES, solve, solve_one

__all__ = ["INVALID", "STATUSES", "implied_vol", "implied_vol_and_status"]


def implied_vol(
    price: ArrayLike,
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
    """The volatility at which an option has this price, or NaN if there is none.

    Arguments are scalars or arrays that broadcast together. Give `forward` or `spot`. The price
    is discounted at `rate`, and a spot grows at `rate - dividend_yield`, both continuously.
    `style` may be "american". `dividends` are in cash, as pairs of years from now and amount.

    >>> round(implied_vol(3, strike=60, years=0.25, is_call=True, spot=60, rate=0.02), 6)
    0.238689
    >>> implied_vol([15, 25], strike=80, years=1, is_call=True, forward=100).round(4)
    array([   nan, 0.3527])
    """
    terms = forward, spot, rate, dividend_yield, style, dividends
    return _invert(is_call, price, strike, years, *terms)[0]


def implied_vol_and_status(
    price: ArrayLike,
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
) -> tuple[Any, Any]:
    """`implied_vol`, and for each price an index into `STATUSES` that says why it has none.

    >>> vol, status = implied_vol_and_status(15, strike=80, years=1, is_call=True, forward=100)
    >>> vol, STATUSES[status]
    (nan, 'below intrinsic')
    """
    terms = forward, spot, rate, dividend_yield, style, dividends
    return _invert(is_call, price, strike, years, *terms)


def _invert(
    is_call: ArrayLike,
    price: ArrayLike,
    strike: ArrayLike,
    years: ArrayLike,
    forward: ArrayLike | None,
    spot: ArrayLike | None,
    rate: ArrayLike,
    dividend_yield: ArrayLike,
    style: ArrayLike,
    dividends: Dividends,
) -> tuple[Any, Any]:
    spot, payout = spot_and_payout(forward, spot, rate, dividend_yield)
    arguments = is_call, price, strike, years, spot, rate, payout
    plain = is_plain(style, dividends)
    if plain and (scalars := as_scalars(*arguments)) and abs(scalars[-2]) <= 1 >= abs(scalars[-1]):
        return solve_one(*scalars)
    shape, prices, terms = as_columns(*arguments)
    if plain:
        vol, status = solve(prices, terms)
    # A rate of 5 was meant as 5%, and would give a wrong volatility.
    for name, given, rates in (
        ("rate", rate, terms.rate),
        ("dividend_yield", payout, terms.payout),
    ):
        if np.fmax.reduce(rates, initial=0) > 1 or np.fmin.reduce(rates, initial=0) < -1:
            if np.ndim(given) == 0:
                raise InputError(
                    f"{name} is a fraction from -1 to 1, such as 0.05, not {rates[0]:g}"
                )
            if plain:
                vol[np.abs(rates) > 1], status[np.abs(rates) > 1] = np.nan, INVALID
    if not plain:
        from hedgerow.options.american import convert, schedule

        paid = schedule(dividends, SECONDS_PER_YEAR)
        vol, status = convert(True, arguments, forward is not None, style, paid)
        shape = vol.shape
    return shaped(vol, shape), shaped(status, shape)
