"""Points of a cell, and paths in it that run to infinity, each as polynomials in a distance s."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from gmpy2 import mpq, sign

from hedgerow.dpp.cells import Cell, Interval
from hedgerow.dpp.polynomials import Polynomial, Substitution
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.dpp.sos.frames import Frame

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


def ends_inside(path: Path, cell: Cell) -> bool:
    """The box counts as closed, since a polynomial's inequality holds in the limit too."""
    along = Substitution(path)
    return all(sign(along(p).leading) in signs for p, signs in cell.signs.items()) and all(
        along(p).leading >= 0 for p, _ in Cell(cell.box, {}).inequalities()
    )


def rays(cell: Cell, valleys: Sequence[Polynomial] = ()) -> Iterator[Path]:
    """Straight paths, and those along the cell's edges or the zeros of the `valleys`."""
    edges = [*cell.signs, *valleys]
    starts = list(zip(*map(_stops, cell.box), strict=True))[:2]
    for steps, start in itertools.product(itertools.islice(_directions(cell), _MOST_TRIED), starts):
        line = [Polynomial.line(1, 0, x, mpq(steps.get(axis, 0))) for axis, x in enumerate(start)]
        yield from (path for path in _with_edges(line, edges) if ends_inside(path, cell))


def points(cell: Cell, frame: Frame | None = None) -> Iterator[Path]:
    """A grid over the box, or else around the centre of a frame."""
    stops = [_stops(interval) for interval in cell.box]
    if frame:
        stops = [[centre + scale * step for step in _AROUND] for centre, scale in frame]
    for point in itertools.islice(itertools.product(*map(dict.fromkeys, stops)), _MOST_TRIED):
        if ends_inside(path := [Polynomial.number(1, x) for x in point], cell):
            yield path
