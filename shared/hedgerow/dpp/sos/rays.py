"""Proves that there is no finite bound, by finding where the payoff outruns every gamble.

Along a ray every polynomial is one in the distance s. If the payoff falls like -s^k, the weight
grows more slowly, and no gamble falls as fast, then no stakes and no bound can stay below the
payoff. The same holds for the sum over two rays, in which odd powers can cancel.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from gmpy2 import mpq, sign

from hedgerow.dpp.cells import Interval
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial, Substitution
from hedgerow.dpp.rational import Rational
from hedgerow.dpp.sos.patches import Patch

_MOST_RAYS = 400
_MOST_PAIRED = 40


def _inside(interval: Interval, lean: int) -> Rational:
    (low, _), (high, _) = interval
    if low == -math.inf:
        return mpq(lean) if high == math.inf else high - 1
    return low + 1 if high == math.inf else (low + high) / 2


def _directions(patch: Patch) -> Iterator[dict[int, int]]:
    """Steps along one open axis, two of them, or all."""
    ways = {
        axis: open_ways
        for axis, ends in enumerate(patch.cell.box)
        if (open_ways := [int(sign(end)) for end, _ in ends if abs(end) == math.inf])
    }
    for count in sorted({1, 2, len(ways)} - {0}):
        for axes in itertools.combinations(ways, count):
            for steps in itertools.product(*(ways[axis] for axis in axes)):
                yield dict(zip(axes, steps, strict=True))


def _rays(patch: Patch) -> Iterator[list[Polynomial]]:
    """The payoff, the weight and the gambles along rays that end up in the patch."""
    for steps, lean in itertools.product(itertools.islice(_directions(patch), _MOST_RAYS), (0, 1)):
        along = Substitution(
            [
                Polynomial.line(1, 0, _inside(interval, lean), mpq(steps.get(axis, 0)))
                for axis, interval in enumerate(patch.cell.box)
            ]
        )
        if all(sign(along(p).leading) in signs for p, signs in patch.cell.signs.items()):
            yield [along(p) for p in (patch.payoff, patch.weight, *patch.gambles)]


def _escapes(ray: Sequence[Polynomial]) -> bool:
    payoff, weight, *gambles = ray
    if payoff.leading >= 0 or weight.degree >= payoff.degree:
        return False
    return all(g.degree < payoff.degree or g.leading > 0 for g in gambles)


def is_unbounded(patches: Sequence[Patch], deadline: Deadline) -> bool:
    rays = []
    for ray in itertools.islice((ray for patch in patches for ray in _rays(patch)), _MOST_RAYS):
        deadline.check()
        if _escapes(ray):
            return True
        rays.append(ray)
    pairs = itertools.combinations(rays[:_MOST_PAIRED], 2)
    return any(_escapes([a + b for a, b in zip(*pair, strict=True)]) for pair in pairs)
