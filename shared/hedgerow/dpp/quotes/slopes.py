"""What convexity alone says about the prices of one type of option, with no solver.

The call price C is convex in the strike, and its fall, -C', is D times a probability. So from any
floor under C(k), the fall at k is at least that down to any ask on the right. Continued leftward,
that line is a floor under C again. A mirror image gives the same from the other side, and a put is
a call with its strike negated. All of it is in fractions, and holds for any choice of quotes.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hedgerow.dpp.quotes.sides import ASK, BID, Side
from hedgerow.dpp.rational import ONE, ZERO, Rational

Point = tuple[Rational, Rational]
"""A strike and a price. Lists of them are in the order of their strikes."""


def binding(sides: Sequence[Side], discount: Rational) -> list[Side]:
    """The sides that the others of their type do not imply, if D is at most `discount`."""
    kept = []
    for is_call in (True, False):
        bids, asks = (_points(sides, is_call, sign) for sign in (BID, ASK))
        points, hull = sorted(bids), _hull(sorted(asks))
        for _ in range(2):
            points = [point for point, _, is_own in _sweep(points, hull) if is_own][::-1]
            points, hull = _mirrored(points, discount), _mirrored(hull, discount)
        kept += [bids[point] for point in points] + [asks[point] for point in hull]
    return [sides[j] for j in sorted(kept)]


def exceedance(
    calls: Sequence[Side], discount: Rational, thresholds: list[Rational]
) -> list[list[Rational]]:
    """Lower bounds on P(S > c) at each threshold, and on its negative."""
    floors = [(c, ZERO) for c in thresholds] + list(_points(calls, True, BID))
    order = sorted(range(len(floors)), key=floors.__getitem__)
    hull = _hull(sorted(_points(calls, True, ASK)))
    points = [point for point, _, _ in _sweep([floors[j] for j in order], hull)][::-1]
    from_left = list(_sweep(_mirrored(points, discount), _mirrored(hull, discount)))
    points = _mirrored([point for point, _, _ in from_left][::-1], discount)
    from_right = list(_sweep(points, hull))[::-1]
    places = np.argsort(order)[: len(thresholds)].tolist()
    lower = [ONE if points[i][0] < 0 else from_right[i][1] / discount for i in places]
    return [lower, [from_left[i][1] / discount - 1 for i in places]]


def _points(sides: Sequence[Side], is_call: bool, sign: int) -> dict[Point, int]:
    return {
        (side.strike if is_call else -side.strike, side.price): j
        for j, side in enumerate(sides)
        if side.is_call == is_call and side.sign == sign
    }


def _mirrored(points: list[Point], discount: Rational) -> list[Point]:
    """The curve whose fall at -k is `discount` less this one's at k. It is its own inverse."""
    return [(-strike, price + discount * strike) for strike, price in reversed(points)]


def _fall(left: Point, right: Point) -> Rational:
    return (left[1] - right[1]) / (right[0] - left[0])


def _hull(asks: list[Point]) -> list[Point]:
    """The corners of the greatest convex curve under the asks."""
    hull: list[Point] = []
    for ask in asks:
        if hull and hull[-1][0] == ask[0]:
            continue
        while len(hull) > 1 and _fall(hull[-2], hull[-1]) <= _fall(hull[-1], ask):
            hull.pop()
        hull.append(ask)
    return hull


def _sweep(floors: list[Point], hull: list[Point]) -> Iterator[tuple[Point, Rational, bool]]:
    """From the right: each floor as those before raise it, its least fall, and if it was not."""
    corner, fall, last = len(hull) - 1, ZERO, None
    for point in reversed(floors):
        strike, price = point
        if last and (implied := last[1] + fall * (last[0] - strike)) >= price:
            yield (strike, implied), fall, False
            continue
        last = point
        if hull and hull[corner][0] > strike:
            fall = max(fall, _fall(point, hull[corner]))
            while corner and hull[corner - 1][0] > strike:
                if _fall(point, hull[corner - 1]) < _fall(point, hull[corner]):
                    break
                corner -= 1
                fall = max(fall, _fall(point, hull[corner]))
        yield point, fall, True
