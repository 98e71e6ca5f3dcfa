"""P(S > c) under call quotes, with no solver.

The price curve C is convex, and -C' is a probability. So P(S > c) is at most the slope down to
C(c) from any ask on the left, and at least the slope from C(c) down to any ask on the right.
Both hold with any lower bound in place of C(c), and the best comes from continuing such a slope
past some bid. Floats choose the quotes. Each formula is valid for any choice, and is evaluated
in fractions.
"""

from collections.abc import Sequence

import numpy as np

from hedgerow.dpp.quotes.sides import ASK, BID, Side
from hedgerow.dpp.rational import ONE, ZERO, Rational

Points = tuple[list[Rational], list[Rational]]


def _floats(points: Points) -> np.ndarray:
    return np.array([[float(x) for x in part] for part in points])


def _slopes(floors: Points, asks: Points) -> Points:
    """Bounds on -C' at each strike of `floors`, at which C is at least the price beside it."""
    (strikes, prices), (ask_strikes, ask_prices) = _floats(floors), _floats(asks)
    if not len(ask_strikes):
        return [ZERO] * len(strikes), [ONE] * len(strikes)
    gaps = strikes[:, None] - ask_strikes
    with np.errstate(all="ignore"):
        slopes = (ask_prices - prices[:, None]) / gaps
    rights = np.where(gaps < 0, slopes, -np.inf).argmax(axis=1).tolist()
    lefts = np.where(gaps > 0, slopes, np.inf).argmin(axis=1).tolist()
    at, ask = asks
    least = [
        max(ZERO, (price - ask[a]) / (at[a] - k)) if at[a] > k else ZERO
        for k, price, a in zip(*floors, rights, strict=True)
    ]
    most = [
        min(ONE, (ask[a] - price) / (k - at[a])) if at[a] < k else ONE
        for k, price, a in zip(*floors, lefts, strict=True)
    ]
    return least, most


def _price_floors(thresholds: list[Rational], bids: Points, asks: Points) -> list[Rational]:
    if not bids[0]:
        return [ZERO] * len(thresholds)
    least, most = _slopes(bids, asks)
    strikes, prices = _floats(bids)
    gaps = strikes - np.array([float(c) for c in thresholds])[:, None]
    best = (prices + gaps * np.where(gaps > 0, *_floats((least, most)))).argmax(axis=1).tolist()
    at, bid = bids
    return [
        max(ZERO, bid[j] + (at[j] - c) * (least[j] if at[j] > c else most[j]))
        for c, j in zip(thresholds, best, strict=True)
    ]


def exceedance(calls: Sequence[Side], growth: Rational, thresholds: list[Rational]) -> Points:
    """The lower and upper probability of S > c at each threshold."""
    bids, asks = (
        (
            [s.strike for s in calls if s.sign == sign],
            [s.price * growth for s in calls if s.sign == sign],
        )
        for sign in (BID, ASK)
    )
    lower, upper = _slopes((thresholds, _price_floors(thresholds, bids, asks)), asks)
    return [ONE if c < 0 else p for c, p in zip(thresholds, lower, strict=True)], upper
