"""Outcomes which show that a payoff has no finite bound, or that it goes negative.

A bound m with stakes y needs the slack, payoff - m weight - y . gambles, to be nowhere negative.
Along a ray the slack is a polynomial in the distance, so its top coefficient is at least zero.
That is linear in m and y, and so is its value at a point.

Suppose that a mixture of these has no weight, and no gamble below zero. If its payoff is negative,
no m and y will do. If its payoff is zero, so is each coefficient in it. The next coefficient of
each of those rays is then the top one, and joins the search.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from gmpy2 import mpq, sign
from scipy.optimize import minimize

from hedgerow.dpp.cells import Cell, Interval
from hedgerow.dpp.exact.simplex import Tableau, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial, Substitution
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest
from hedgerow.dpp.sos import scaling
from hedgerow.dpp.sos.patches import Patch, least_on_box
from hedgerow.dpp.sos.scaling import Frame

Path = list[Polynomial]

_MOST_TRIED = 400
_AROUND = [mpq(sixteenths, 16) for sixteenths in (0, -1, 1, -16, 16, -64, 64)]


def _stops(interval: Interval) -> list[Rational]:
    """A few coordinates in the interval or at its ends, the most ordinary first."""
    (low, _), (high, _) = interval
    if low == -math.inf and high == math.inf:
        return [mpq(k) for k in (0, 1, -1, 1000, -1000)]
    if low == -math.inf or high == math.inf:
        end, inward = (high, -1) if low == -math.inf else (low, 1)
        return [end + inward * mpq(step) for step in (1, 0, mpq(1, 1000), 1000, 10**6)]
    return [low + (high - low) * mpq(quarters, 4) for quarters in (2, 0, 4, 1, 3)]


def _directions(cell: Cell) -> Iterator[dict[int, int]]:
    """Steps along one open axis, two of them, or all."""
    ways = {
        axis: open_ways
        for axis, ends in enumerate(cell.box)
        if (open_ways := [int(sign(end)) for end, _ in ends if abs(end) == math.inf])
    }
    for count in sorted({1, 2, len(ways)} - {0}):
        for axes in itertools.combinations(ways, count):
            for steps in itertools.product(*(ways[axis] for axis in axes)):
                yield dict(zip(axes, steps, strict=True))


def _with_edges(path: Path, edges: Iterable[Polynomial]) -> Iterator[Path]:
    """The path, and the same moved onto or beside each edge of the form y = f(the others)."""
    yield path
    for edge in edges:
        for axis in edge.axes:
            slope = edge.coefficient(axis)
            if slope and sum(monomial[axis] > 0 for monomial in edge.terms) == 1:
                onto = path[axis] - Substitution(path)(edge).times(1 / slope)
                for aside in (ZERO, ONE, -ONE):
                    yield [*path[:axis], onto + Polynomial.number(1, aside), *path[axis + 1 :]]


def _ends_inside(path: Path, cell: Cell) -> bool:
    """The box counts as closed, since a polynomial's inequality holds in the limit too."""
    along = Substitution(path)
    return all(sign(along(p).leading) in signs for p, signs in cell.signs.items()) and all(
        along(p).leading >= 0 for p, _ in Cell(cell.box, {}).inequalities()
    )


def _rays(cell: Cell, valleys: Sequence[Polynomial] = ()) -> Iterator[Path]:
    """Straight paths, and those along the cell's edges or the zeros of the `valleys`."""
    edges = [*cell.signs, *valleys]
    starts = list(zip(*map(_stops, cell.box), strict=True))[:2]
    for steps, start in itertools.product(itertools.islice(_directions(cell), _MOST_TRIED), starts):
        line = [Polynomial.line(1, 0, x, mpq(steps.get(axis, 0))) for axis, x in enumerate(start)]
        yield from (path for path in _with_edges(line, edges) if _ends_inside(path, cell))


def _points(cell: Cell, frame: Frame | None = None) -> Iterator[Path]:
    """A grid over the box, or else around the centre of a frame."""
    stops = [_stops(interval) for interval in cell.box]
    if frame:
        stops = [[centre + scale * step for step in _AROUND] for centre, scale in frame]
    for point in itertools.islice(itertools.product(*map(dict.fromkeys, stops)), _MOST_TRIED):
        if _ends_inside(path := [Polynomial.number(1, x) for x in point], cell):
            yield path


# The coefficients of one power of the distance: in the payoff, the weight and each gamble.
Term = tuple[Rational, ...]
Expansion = tuple[Term, ...]

_MOST_PATHS = 400
_MOST_ROUNDS = 12


def _expansions(
    patches: Sequence[Patch], walk: Callable[[Patch], Iterator[Path]], deadline: Deadline
) -> Iterator[Expansion]:
    """For each path, its terms that are not all zero, from the highest power down."""
    walked = ((patch, path) for patch in patches for path in walk(patch))
    for patch, path in itertools.islice(walked, _MOST_PATHS):
        deadline.check()
        along = list(map(Substitution(path), (patch.payoff, patch.weight, *patch.gambles)))
        powers = sorted({power for p in along for (power,) in p.terms}, reverse=True)
        if powers:
            yield tuple(tuple(p.coefficient(0, power) for p in along) for power in powers)


def _weightless_mixture(
    terms: Sequence[Term], counted: Sequence[Rational], deadline: Deadline
) -> list[Term]:
    """The terms of a mixture with no weight, gain or losing gamble, whose `counted` sum is 1."""
    payoff, weight, *gambles = np.array(terms, dtype=object).T
    rows = np.array([-payoff, weight, -weight, *gambles])
    table = Tableau(rows, np.full(len(terms), ZERO), np.array(counted, dtype=object))
    return [terms[column] for column in minimise(table, deadline).masses]


def _along_valleys(patch: Patch) -> Iterator[Path]:
    """Rays on which the payoff or a gamble is level across one axis, as (x - 2y)^2 is on x = 2y."""
    polynomials = dict.fromkeys([patch.payoff, *patch.gambles])
    slopes = dict.fromkeys(p.derivative(axis) for p in polynomials for axis in p.axes)
    valleys = [slope for slope in slopes if len(slope.axes) > 1]
    return _rays(patch.cell, valleys) if valleys else iter(())


def is_unbounded(patches: Sequence[Patch], deadline: Deadline) -> bool:
    rays = list(_expansions(patches, lambda patch: _rays(patch.cell), deadline))
    if not rays:
        return False
    weightless = [patch for patch in patches if not patch.weight.terms]
    points = list(_expansions(weightless, lambda patch: _points(patch.cell), deadline))
    if _outruns(rays, points, deadline):
        return True
    frame = scaling.candidates(patches)[0]
    points += _expansions(weightless, lambda patch: _points(patch.cell, frame), deadline)
    return _outruns([*rays, *_expansions(patches, _along_valleys, deadline)], points, deadline)


def _outruns(rays: list[Expansion], points: list[Expansion], deadline: Deadline) -> bool:
    known = dict.fromkeys(point for (point,) in points)
    for _ in range(_MOST_ROUNDS):
        known |= dict.fromkeys(ray[0] for ray in rays)
        terms = list(known)
        if _weightless_mixture(terms, [-term[0] for term in terms], deadline):
            return True
        with_more = {ray[0] for ray in rays if len(ray) > 1}
        counted = [ONE if term in with_more else ZERO for term in terms]
        if not (vanishing := set(_weightless_mixture(terms, counted, deadline))):
            break
        rays = [ray[1:] if ray[0] in vanishing and len(ray) > 1 else ray for ray in rays]
    return False


_MOST_STARTS = 25


def _at(point: np.ndarray) -> Path:
    return [Polynomial.number(1, mpq(x)) for x in point]


def _valleys(patch: Patch, deadline: Deadline) -> Iterator[Path]:
    """Points spread over the patch, each with the local minimum that it leads to."""
    scaled = patch.payoff.times(1 / patch.payoff.largest)
    box = [(float(low), float(high)) for (low, _), (high, _) in patch.cell.box]

    def height(point: np.ndarray) -> float:
        # Summed in fractions, because near a zero the terms cancel.
        deadline.check()
        is_finite = np.isfinite(point).all()
        return nearest(Substitution(_at(point))(scaled).constant) if is_finite else np.inf

    starts = list(_points(patch.cell))
    yield from starts
    for start in starts[:: len(starts) // _MOST_STARTS + 1]:
        first = np.array([nearest(x.constant) for x in start])
        options = {"ftol": 0, "gtol": 0, "maxiter": 25, "maxfun": 200}
        with np.errstate(all="ignore"):
            found = minimize(height, first, method="L-BFGS-B", bounds=box, options=options).x
        if np.isfinite(found).all() and _ends_inside(_at(found), patch.cell):
            yield _at(found)


def goes_negative(patches: Sequence[Patch], deadline: Deadline) -> bool:
    """True is proved. False says only that no such outcome was found."""
    return any(
        Substitution(point)(patch.payoff).constant < 0
        for patch in patches
        if (least := least_on_box(patch.payoff, patch.cell)) is None or least < 0
        for point in _valleys(patch, deadline)
    )
