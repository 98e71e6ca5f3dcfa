"""Bounds on P(S > c) at many thresholds, for calls and puts and for any range of rates.

Parity makes each put a call, once the forward F and the growth G = 1 / D are fixed. The quotes then
agree if no bid is above the convex hull of the asks. P(S > c) is the fall s of the call price at
c, where that price is v. So each bound is a linear program in (v, s, F, G), which a compiled dual
simplex method solves with the hull as its oracle. It only suggests a hedge, which fractions check.
"""

import math
from collections.abc import Sequence

import numpy as np
from gmpy2 import mpq

from hedgerow.compiled import kernel
from hedgerow.dpp.quotes.banded import StrikeGrid
from hedgerow.dpp.quotes.sides import BID, Side, payoffs, premium
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest

# The columns of a point: its price is (v, s, F, G, 1) times the first five.
_V, _S, _F, _G, _ONE, _STRIKE, _SIDE = range(7)
# Two asks and two bids, from F on: puts at strikes of zero and below are worthless, and the call
# at an infinite strike is worth at least nothing.
_STRUCTURE = np.array([[1, 0, 1, -1, -1], [1, 0, 0, 0, -1], [1, 0, 0, 0, -1], [0, 0, 0, 1e300, -1]])
_MOST_PIVOTS = 200
_TOLERANCE = 1e-10
# How far a proved bound may fall short of the solver's value.
_SLACK = 1e-8


def exceedance(grid: StrikeGrid, levels: Sequence[Rational], sign: int) -> list[Rational | None]:
    """Lower bounds on sign * P(S > c), and None where the suggestion proves too little."""
    strikes, is_put = grid.nodes[grid.node_of] / grid.unit, ~grid.is_call
    points = np.zeros((len(strikes) + 4, 7))
    points[4:, _F:] = np.c_[
        is_put, grid.prices, -strikes * is_put, strikes, np.arange(len(strikes))
    ]
    points[:4, _F:] = _STRUCTURE
    is_bid = np.append([False, False, True, True], grid.signs == BID)
    order = np.argsort(points[:, _STRIKE], kind="stable")
    bids, asks = points[order[is_bid[order]]], points[order[~is_bid[order]]]
    growths = grid.discount.growths
    scaled = np.array([max(nearest(c), 0) for c in levels]) / grid.unit
    values, staked, stakes = _solve(
        bids, asks, scaled, sign, *map(nearest, (growths[0], growths[-1]))
    )
    bounds: list[Rational | None] = []
    for c, value, places, amounts in zip(
        levels, values.tolist(), staked.tolist(), (stakes / grid.unit).tolist(), strict=True
    ):
        hedge: dict[Side, Rational] = {}
        for j, stake in zip(places, amounts, strict=True):
            if j >= 0 and 0 < stake < math.inf:
                hedge[grid.sides[j]] = hedge.get(grid.sides[j], ZERO) + mpq(stake)
        proved = sign * ONE if c < 0 else _proved(hedge, c, sign, growths)
        bounds.append(proved if c < 0 or proved >= value - _SLACK else None)
    return bounds


def _proved(
    hedge: dict[Side, Rational], c: Rational, sign: int, growths: list[Rational]
) -> Rational:
    """The least of sign * I(S > c) less the hedge. It is linear between these prices."""
    excess = payoffs(hedge, [])[1]
    for side in hedge:
        if excess > 0 and side.is_call and side.sign == BID:
            cut = min(excess, hedge[side])
            hedge[side], excess = hedge[side] - cut, excess - cut
    prices = sorted([ZERO, c, *(side.strike for side in hedge)])
    values = zip(prices, payoffs(hedge, prices)[0], strict=True)
    least = min(sign * (x > c or (x == c and sign < 0)) - value for x, value in values)
    return least + min(premium(hedge) * growth for growth in growths)


@kernel
def _solve(
    bids: np.ndarray, asks: np.ndarray, levels: np.ndarray, sign: int, least: float, most: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each level: the least sign * s, or NaN, and the sides of its hedge with their stakes."""
    values = np.full(len(levels), np.nan)
    staked, stakes = np.full((len(levels), 4, 3), -1), np.zeros((len(levels), 4, 3))
    points = np.zeros((len(asks) + 1, 7))
    prices, hull = np.empty(len(points)), np.empty(len(points), np.int64)
    cut, sides, shares = np.empty(5), np.empty(3, np.int64), np.empty(3)
    for t, c in enumerate(levels):
        # The call price at c is one more ask.
        own = np.searchsorted(asks[:, _STRIKE], c)
        points[:own], points[own], points[own + 1 :] = asks[:own], 0, asks[own:]
        points[own, _V], points[own, _STRIKE], points[own, _SIDE] = 1, c, -1
        # The first basis is v >= 0, s at its best, F >= 0 and G at its least. Tiny costs on the
        # other three keep the method from cycling.
        z = np.array([0.0, 0.0 if sign > 0 else 1.0, 0.0, least, 1.0])
        inverse = np.diag(np.array([1.0, sign, 1.0, 1.0]))
        duals = np.array([1e-12, 1.0, 0.7e-12, 0.3e-12])
        for _ in range(_MOST_PIVOTS):
            cut[:], sides[:], shares[:] = 0, -1, 0
            if z[_G] < least - 1e-14 or z[_G] > most + 1e-14:
                cut[_G], cut[_ONE] = (1.0, -least) if z[_G] < least else (-1.0, most)
            elif not _separate(bids, points, own, sign, z, prices, hull, cut, sides, shares):
                values[t] = sign * z[_S]
                break
            leaving = _pivot(cut, z, inverse, duals)
            if leaving < 0:
                break
            staked[t, leaving], stakes[t, leaving] = sides, shares
        for i in range(4):
            stakes[t, i] *= sign * inverse[_S, i]
    return values, staked.reshape(-1, 12), stakes.reshape(-1, 12)


@kernel
def _pivot(cut: np.ndarray, z: np.ndarray, inverse: np.ndarray, duals: np.ndarray) -> int:
    """Brings cut . z >= 0 into the basis, and returns the place that it takes, or -1."""
    row, leaving = np.zeros(4), -1
    for i in range(4):
        for k in range(4):
            row[i] += cut[k] * inverse[k, i]
        if row[i] > 1e-9 and (leaving < 0 or duals[i] * row[leaving] < duals[leaving] * row[i]):
            leaving = i
    if leaving >= 0:
        shortfall = -(cut * z).sum()
        inverse[:, leaving] /= row[leaving]
        duals[leaving] /= row[leaving]
        for i in range(4):
            z[i] += shortfall * inverse[i, leaving]
            if i != leaving:
                inverse[:, i] -= row[i] * inverse[:, leaving]
                duals[i] = max(duals[i] - row[i] * duals[leaving], 0.0)
    return leaving


@kernel
def _separate(
    bids: np.ndarray,
    asks: np.ndarray,
    own: int,
    sign: int,
    z: np.ndarray,
    prices: np.ndarray,
    hull: np.ndarray,
    cut: np.ndarray,
    sides: np.ndarray,
    shares: np.ndarray,
) -> bool:
    """Whether z breaks a constraint. If so, fills in the worst as a `cut`, and its sides."""
    strikes, count, c = asks[:, _STRIKE], 0, asks[own, _STRIKE]
    worst, bid, left, right = _TOLERANCE, -1, -1, -1
    for a in range(len(asks)):
        price = asks[a, _V] * z[_V] + asks[a, _F] * z[_F] + asks[a, _G] * z[_G] + asks[a, _ONE]
        prices[a], gap = price, strikes[a] - c
        # The line through (c, v) that falls by s passes below the asks on its side.
        if sign * gap > 0 and z[_V] - z[_S] * gap - price > worst * abs(gap):
            worst, left = (z[_V] - z[_S] * gap - price) / abs(gap), a
        # The lower convex hull, as far as it falls.
        if count and price >= prices[hull[count - 1]]:
            continue
        while count > 1:
            p, q = hull[count - 2], hull[count - 1]
            fall = (prices[p] - prices[q]) * (strikes[a] - strikes[q])
            if fall > (prices[q] - price) * (strikes[q] - strikes[p]):
                break
            count -= 1
        hull[count], count = a, count + 1
    corner, share = 0, 1.0
    for b in range(len(bids)):
        strike = bids[b, _STRIKE]
        while corner + 1 < count and strikes[hull[corner + 1]] <= strike:
            corner += 1
        p, q = hull[corner], hull[min(corner + 1, count - 1)]
        part = 1.0 if p == q else (strikes[q] - strike) / (strikes[q] - strikes[p])
        price = bids[b, _F] * z[_F] + bids[b, _G] * z[_G] + bids[b, _ONE]
        excess = price - part * prices[p] - (1 - part) * prices[q]
        if excess > worst:
            worst, bid, left, right, share = excess, b, p, q, part
    if bid >= 0:
        cut[:] = share * asks[left, :5] + (1 - share) * asks[right, :5] - bids[bid, :5]
        sides[0], sides[1], sides[2] = asks[left, _SIDE], asks[right, _SIDE], bids[bid, _SIDE]
        shares[0], shares[1], shares[2] = share, 1 - share, 1.0
    elif left >= 0:
        cut[:] = asks[left, :5]
        cut[_V], cut[_S], sides[0], shares[0] = -1.0, strikes[left] - c, asks[left, _SIDE], 1.0
    return left >= 0
