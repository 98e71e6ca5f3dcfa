"""Implied volatility of one option and of a batch, from the same three steps.

The steps are `_pose`, `first_guess` and `improve`. A batch takes each in a loop of its own, which
vectorises. No option's result depends on its neighbours.
"""

import math

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.fastmath import EPSILON, SMALLEST_NORMAL, fma, lanewise, log_ratio
from hedgerow.options.black_inputs import Options
from hedgerow.options.black_inverse import first_guess, improve

STATUSES = (
    "ok",
    "missing value",
    "invalid value",
    "expired",
    "below intrinsic",
    "no time value",
    "above the maximum",
)
OK, MISSING, INVALID, EXPIRED, BELOW_INTRINSIC, NO_TIME_VALUE, ABOVE_MAXIMUM = range(len(STATUSES))

# Options solved together: few enough for the first-level cache.
BLOCK = 256
MAX_STEPS = 40
# A price this close to a bound, relatively, is taken to be on it.
ROUNDING = 2 * EPSILON


@lanewise
def _rounding_of_difference(a: float, b: float) -> float:
    """What a - b loses when it is rounded."""
    return (a - (a - b)) - b if a >= b else a - ((a - b) + b)


@lanewise
def _margins(
    price: float, strike: float, is_call: bool, forward: float, residue: float, discount: float
) -> tuple[float, float, float]:
    """How far a price is above its floor and below its ceiling, and the floor's uncertainty.

    Both are small differences of large numbers, so they are taken without rounding on the way.
    """
    received, paid = (forward, strike) if is_call else (strike, forward)
    gap = received - paid
    gap_residue = _rounding_of_difference(received, paid) + (residue if is_call else -residue)
    in_the_money = gap + gap_residue > 0.0
    time_value = fma(-discount, gap, price) - discount * gap_residue if in_the_money else price
    headroom = fma(discount, received, -price) + (discount * residue if is_call else 0.0)
    # 100.3 - 100 is not 0.3 in binary, and the difference is no time value.
    noise = ROUNDING * discount * received if in_the_money else 0.0
    return time_value, headroom, noise


@lanewise
def _pose(
    price: float,
    strike: float,
    years: float,
    is_call: bool,
    forward: float,
    residue: float,
    discount: float,
) -> tuple[int, float, float, float, float, bool]:
    """An option's status, and the terms `x, part, whole, mean, upper` of its equation."""
    time_value, headroom, noise = _margins(price, strike, is_call, forward, residue, discount)
    x = abs(log_ratio(forward, strike) + residue / forward)
    whole = discount * min(forward, strike)
    mean = discount * math.sqrt(forward) * math.sqrt(strike)

    # Later tests overrule earlier ones.
    status = ABOVE_MAXIMUM if headroom <= ROUNDING * price else OK
    status = NO_TIME_VALUE if time_value <= noise else status
    status = BELOW_INTRINSIC if time_value < -noise else status
    status = EXPIRED if years <= 0.0 else status
    usable = (whole > 0.0) & (discount > 0.0) & (abs(price) + abs(years) + mean < np.inf)
    status = status if usable else INVALID
    missing = (price != price) | (strike != strike) | (years != years) | (forward != forward)
    status = MISSING if missing | (discount != discount) else status

    part = min(time_value, headroom) if status == OK else np.nan
    return status, x, part, whole, mean, headroom < time_value


@lanewise
def _annualised(s: float, done: bool, years: float) -> float:
    """NaN unless s was found, and is large enough for a double to hold all its digits."""
    return s / math.sqrt(years) if done & (s >= SMALLEST_NORMAL) else np.nan


@kernel
def black_vol(price: float, strike: float, years: float, is_call: bool, forward: float) -> float:
    """The volatility of one undiscounted price, or NaN, for use in other kernels."""
    _, x, part, whole, mean, upper = _pose(price, strike, years, is_call, forward, 0.0, 1.0)
    s, done = first_guess(x, part, whole, mean, upper), False
    for _ in range(MAX_STEPS):
        s, done = improve(s, x, part, whole, upper)
        if done:
            break
    return _annualised(s, done, years)


@kernel
def solve(price: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Each option's volatility and status."""
    strike, years, is_call, forward, residue, discount = options
    vol, status = np.empty(len(price)), np.empty(len(price), np.uint8)
    size = min(len(price), BLOCK)
    x, part, whole, mean, s = (
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size),
    )
    upper, done = np.empty(size, np.bool_), np.empty(size, np.bool_)
    for start in range(0, len(price), BLOCK):
        count = min(BLOCK, len(price) - start)
        for i in range(count):
            # Unsigned, so that numba adds no test for a negative index.
            j = np.uint64(start + i)
            status[j], x[i], part[i], whole[i], mean[i], upper[i] = _pose(
                price[j], strike[j], years[j], is_call[j], forward[j], residue[j], discount[j]
            )
        for i in range(count):
            s[i], done[i] = first_guess(x[i], part[i], whole[i], mean[i], upper[i]), False
        for _ in range(MAX_STEPS):
            unfinished = 0
            for i in range(count):
                better, last = improve(s[i], x[i], part[i], whole[i], upper[i])
                s[i] = s[i] if done[i] else better
                done[i] |= last
                unfinished += not done[i]
            if not unfinished:
                break
        for i in range(count):
            j = np.uint64(start + i)
            vol[j] = _annualised(s[i], done[i], years[j])
            status[j] = INVALID if (status[j] == OK) & np.isnan(vol[j]) else status[j]
    return vol, status
