"""Implied volatility of one option and of a batch, from the same three steps.

The steps are `_pose`, `first_guess` and `improve`. A batch takes each in a loop of its own, which
vectorises. No option's result depends on its neighbours.
"""

import math

import numpy as np

from hedgerow.compiled import formula, kernel, lanewise
from hedgerow.engine.native import Record, structure
from hedgerow.fastmath import EPSILON, SMALLEST_NORMAL, fma
from hedgerow.options.black_formula import moneyness
from hedgerow.options.black_inputs import BLOCK, Terms, block_at, carry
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

# Ample: of three million prices, out to the ends of the range, none took more than three.
MAX_STEPS = 8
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
    x = moneyness(strike, forward, residue)
    whole = discount * min(forward, strike)
    mean = discount * math.sqrt(forward) * math.sqrt(strike)

    # Later tests overrule earlier ones.
    status = ABOVE_MAXIMUM if headroom <= ROUNDING * price else OK
    status = NO_TIME_VALUE if time_value <= noise else status
    status = BELOW_INTRINSIC if time_value < -noise else status
    status = EXPIRED if years <= 0.0 else status
    usable = (whole > 0.0) & (discount > 0.0) & (abs(price) + abs(years) + mean < np.inf)
    status = status if usable else INVALID
    # An infinite time at no interest gives a NaN forward, though nothing is missing.
    unknown_carry = np.isnan(forward + discount) & (abs(years) != np.inf)
    status = MISSING if np.isnan(price) | np.isnan(strike) | unknown_carry else status

    part = min(time_value, headroom) if status == OK else np.nan
    return status, x, part, whole, mean, headroom < time_value


@lanewise
def _annualised(s: float, years: float, status: int) -> tuple[float, int]:
    """The volatility and the final status. A subnormal s has lost digits, and is refused."""
    found = s >= SMALLEST_NORMAL
    return s / math.sqrt(years) if found else np.nan, status if found | (status != OK) else INVALID


@kernel
def _converge(s: float, x: float, part: float, whole: float, upper: bool) -> float:
    for _ in range(MAX_STEPS):
        s, done = improve(s, x, part, whole, upper)
        if done:
            return s
    return np.nan


@kernel
def solve_one(
    is_call: bool,
    price: float,
    strike: float,
    years: float,
    spot: float,
    rate: float,
    payout: float,
) -> tuple[float, int]:
    """One option's volatility and status."""
    return _solve(price, strike, years, is_call, *carry(spot, years, rate, payout))


@lanewise
def discounted_vol(
    price: float, strike: float, years: float, is_call: bool, forward: float, discount: float
) -> tuple[float, int]:
    """The same from a forward and a discount factor, for use in other kernels."""
    return _solve(price, strike, years, is_call, forward, 0.0, discount)


@kernel
def _solve(
    price: float,
    strike: float,
    years: float,
    is_call: bool,
    forward: float,
    residue: float,
    discount: float,
) -> tuple[float, int]:
    status, x, part, whole, mean, upper = _pose(
        price, strike, years, is_call, forward, residue, discount
    )
    s = _converge(first_guess(x, part, whole, mean, upper), x, part, whole, upper)
    return _annualised(s, years, status)


@lanewise
def black_vol(price: float, strike: float, years: float, is_call: bool, forward: float) -> float:
    """The volatility of one undiscounted price, or NaN, for use in other kernels."""
    return discounted_vol(price, strike, years, is_call, forward, 1.0)[0]


def lanes(count: int) -> np.dtype:
    """A record for solving this many options side by side: their terms, working and results."""
    numbers = "price strike years forward residue discount x part whole mean s vol".split()  # noqa: SIM905
    # As wide as the numbers, or LLVM cannot tell that the arrays do not overlap.
    flags = dict.fromkeys(["is_call", "upper", "done", "status"], "i8")
    return structure(**{n: (t, count) for n, t in (dict.fromkeys(numbers, "f8") | flags).items()})


_BLOCK = lanes(BLOCK)


@formula
def solve_lanes(work: Record, n: int) -> None:
    """The `vol` and `status` of the first n options in a record of `lanes`."""
    price, strike, years, is_call = work.price, work.strike, work.years, work.is_call
    forward, residue, discount, vol, status = (
        work.forward,
        work.residue,
        work.discount,
        work.vol,
        work.status,
    )
    x, part, whole, mean, s = work.x, work.part, work.whole, work.mean, work.s
    upper, done = work.upper, work.done
    for i in range(n):
        status[i], x[i], part[i], whole[i], mean[i], upper[i] = _pose(
            price[i], strike[i], years[i], is_call[i] > 0, forward[i], residue[i], discount[i]
        )
    for i in range(n):
        s[i] = first_guess(x[i], part[i], whole[i], mean[i], upper[i] > 0)
    for i in range(n):
        s[i], done[i] = improve(s[i], x[i], part[i], whole[i], upper[i] > 0)
    # One step is enough for all but the options with a large total volatility.
    for i in range(n):
        if not done[i]:
            s[i] = _converge(s[i], x[i], part[i], whole[i], upper[i] > 0)
    for i in range(n):
        vol[i], status[i] = _annualised(s[i], years[i], status[i])


@kernel
def solve(price: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Each option's volatility and status."""
    vol, status = np.empty(len(price)), np.empty(len(price), np.uint8)
    work = np.empty(1, _BLOCK)
    for start in range(0, len(price), BLOCK):
        block, count = work[0], min(BLOCK, len(price) - start)
        options, prices = block_at(terms, start, count), price[start:]
        for i in range(count):
            block.price[i], block.strike[i], block.years[i] = (
                prices[i],
                options.strike[i],
                options.years[i],
            )
            block.is_call[i], block.forward[i] = options.is_call[i], options.forward[i]
            block.residue[i], block.discount[i] = options.residue[i], options.discount[i]
        solve_lanes(block, count)
        vols, statuses = vol[start:], status[start:]
        for i in range(count):
            vols[i], statuses[i] = block.vol[i], block.status[i]
    return vol, status
