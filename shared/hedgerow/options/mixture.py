"""One expiry's smile, as a positive mixture of lognormal laws for S/F at expiry.

Whatever its weights, such a mixture has no vertical, butterfly or parity arbitrage. Strikes and
prices here are shares of the forward, and a price is a *time value*: that of the option that is
out of the money, undiscounted.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import kernel, summing
from hedgerow.options.black import black_price

# The components lie at _CORE·sinh(u) widths, for evenly spaced u within ±_REACH. That is 22 widths,
# since in their last days options that far away still have a bid.
_CORE, _REACH = 1.6, 3.3
_FEWEST, _MOST = 36, 56
_MAX_WIDTH = 3.0
# The loss is flat within this share of a half-spread of the mid, with corners this round.
_FLAT, _ROUND = 0.8, 0.1
_CENTRING = 0.2
"""The weight of the squared distance from the mid, beside that of the distance outside."""
_JUNK = 1.5
"""A price this many half-spreads from the rest has half its weight."""
_PRIOR = 3.0
"""The weight of a smooth law with fat tails, which settles what the prices leave open."""
_OVERLAP = 0.7
"""A component's deviation, as a share of the distance to the next."""
_STEPS = 30


class Mixture(NamedTuple):
    """Component j has this weight and mean, and its logarithm this standard deviation."""

    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    def time_values(self, strikes: np.ndarray) -> np.ndarray:
        return _time_values(*self, strikes)

    def stretched(self, factor: float) -> "Mixture":
        """The law of X^factor, scaled to a mean of 1. A larger factor makes every option dearer."""
        logs = factor * np.log(self.means) + factor * (factor - 1) * self.deviations**2 / 2
        means = np.exp(np.maximum(logs - logs.max(), -600))
        return Mixture(self.weights, means / (self.weights @ means), factor * self.deviations)


def fit(strikes: np.ndarray, bids: np.ndarray, asks: np.ndarray, width: float) -> Mixture:
    """The mixture whose time values lie between as many bids and asks as they can.

    `strikes` ascend, and may repeat. `width` is about vol·√years at the money.
    """
    places, spacing, prior = _grid(min(max(len(strikes) // 3, _FEWEST), _MOST))
    width = min(width, _MAX_WIDTH)
    means = np.exp(width * places - width * width / 2)
    prior = prior / np.maximum(means, 1)
    weights = _solve(means, width * spacing, prior / prior.sum(), strikes, bids, asks, width)
    weights /= weights.sum()
    return Mixture(weights, means / (weights @ means), width * spacing)


@cache
def _grid(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each component's place and deviation in widths, and its weight under a law with fat tails."""
    grid, step = np.linspace(-_REACH, _REACH, count, retstep=True)
    places, spacing = _CORE * np.sinh(grid), _CORE * step * np.cosh(grid)
    return places, _OVERLAP * spacing, spacing / (1 + places**2 / 3) ** 2.5


@kernel
def _add(total: np.ndarray, weight: float, mean: float, size: float, strikes: np.ndarray) -> None:
    for i in range(len(strikes)):
        total[i] += weight * black_price(size, strikes[i], 1.0, strikes[i] >= 1, mean)


@kernel
def _time_values(
    weights: np.ndarray, means: np.ndarray, deviations: np.ndarray, strikes: np.ndarray
) -> np.ndarray:
    total = np.zeros(len(strikes))
    for j in range(len(weights)):
        _add(total, weights[j], means[j], deviations[j], strikes)
    return total


@kernel
def _solve(
    means: np.ndarray,
    deviations: np.ndarray,
    prior: np.ndarray,
    strikes: np.ndarray,
    bids: np.ndarray,
    asks: np.ndarray,
    width: float,
) -> np.ndarray:
    """Minimise Σ loss(price) - μ Σ prior·ln(weight) by primal-dual Newton steps, as μ falls.

    With r the distance from the mid in half-spreads, the loss is a rounded |r - FLAT| + |r + FLAT|
    and a little of r². Two further rows hold the total weight and the mean at 1.
    """
    size, count, distinct = len(means), len(strikes), 0
    rows, levels = np.empty(count, np.int64), np.empty(count)
    for i in range(count):
        distinct += i == 0 or strikes[i] != strikes[i - 1]
        rows[i], levels[distinct - 1] = distinct - 1, strikes[i]
    design = np.zeros((size, distinct + 2))
    weights, slack, step = prior.copy(), np.empty(size), np.empty(size)
    barrier, firmness = 100 * _PRIOR, 1e9
    for j in range(size):
        _add(design[j], 1.0, means[j], deviations[j], levels[:distinct])
        design[j, distinct], design[j, distinct + 1], slack[j] = (
            1.0,
            (means[j] - 1) / width,
            barrier,
        )
    prices, slopes, bends = np.zeros(distinct + 2), np.empty(distinct + 2), np.empty(distinct + 2)
    moves, duals, hessian = np.empty(distinct + 2), np.zeros((count, 2)), np.empty((size, size))
    _combine(design, weights, prices)

    for iteration in range(_STEPS):
        slopes[:], bends[:distinct], bends[distinct:] = 0.0, 0.0, firmness
        slopes[distinct] = firmness * (prices[distinct] - 1)
        slopes[distinct + 1] = firmness * prices[distinct + 1]
        for i in range(count):
            scale = 2 / (asks[i] - bids[i])
            r = (prices[rows[i]] - bids[i]) * scale - 1
            bend = _CENTRING / math.sqrt(1 + r * r)
            slope, trust = bend * r, 1 / (1 + abs(r) / _JUNK) if iteration > 5 else 1.0
            for side in range(2):
                gap = r + _FLAT * (2 * side - 1)
                inverse = 1 / math.sqrt(gap * gap + _ROUND * _ROUND)
                slope += gap * inverse
                bend += (1 - duals[i, side] * gap * inverse) * inverse
            slopes[rows[i]] += trust * slope * scale
            bends[rows[i]] += trust * bend * scale * scale
        for j in range(size):
            step[j] = barrier * prior[j] / weights[j]
            hessian[j, j] = slack[j] / weights[j]
        _newton(design, slopes, bends, hessian, step)

        length, change = 1.0, 0.0
        for j in range(size):
            if not math.isfinite(step[j]):
                return weights
            length = min(length, 0.95 * weights[j] / max(-step[j], 1e-300))
        for j in range(size):
            wanted = (barrier * prior[j] - slack[j] * step[j]) / weights[j]
            slack[j] = max(wanted, 0.1 * slack[j])
            weights[j] += length * step[j]
        _combine(design, step, moves)
        for i in range(count):
            scale = 2 / (asks[i] - bids[i])
            r, move = (prices[rows[i]] - bids[i]) * scale - 1, length * moves[rows[i]] * scale
            change = max(change, abs(move) / (1 + abs(r)))
            for side in range(2):
                gap = r + _FLAT * (2 * side - 1)
                inverse = 1 / math.sqrt(gap * gap + _ROUND * _ROUND)
                dual = (gap + (1 - duals[i, side] * gap * inverse) * move) * inverse
                duals[i, side] = min(max(dual, -0.99), 0.99)
        for row in range(len(prices)):
            prices[row] += length * moves[row]
        if barrier == _PRIOR and length == 1 and change < 0.05:
            break
        barrier = max(barrier * (1 - 0.7 * length), _PRIOR)
    return weights


@summing
def _combine(design: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    total[:] = 0.0
    for j in range(len(weights)):
        for row in range(len(total)):
            total[row] += weights[j] * design[j, row]


@summing
def _newton(
    design: np.ndarray, slopes: np.ndarray, bends: np.ndarray, lower: np.ndarray, step: np.ndarray
) -> None:
    """Solve (A·bends·A' + diag(lower))·x = step - A·slopes into `step`, by Cholesky's method."""
    size, rows = design.shape
    bent = np.empty(rows)
    for a in range(size):
        rest, own = step[a], lower[a, a]
        for row in range(rows):
            bent[row] = bends[row] * design[a, row]
            rest -= slopes[row] * design[a, row]
        for b in range(a + 1):
            total = 0.0
            for row in range(rows):
                total += bent[row] * design[b, row]
            floor = 1e-14 * total
            for c in range(b):
                total -= lower[a, c] * lower[b, c]
            if b < a:
                lower[a, b] = total * lower[b, b]
                rest -= lower[a, b] * step[b]
            else:
                # The diagonal is kept as its reciprocal.
                lower[a, a] = 1 / math.sqrt(max(total, floor) + own)
        step[a] = rest * lower[a, a]
    for a in range(size - 1, -1, -1):
        step[a] *= lower[a, a]
        solved = step[a]
        for b in range(a):
            step[b] -= lower[a, b] * solved
