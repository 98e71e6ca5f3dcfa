"""The plane of the prices x and y at two expiries, cut into segments of lines.

The values of x are cut into slabs. Within a slab, the strikes of y and the edges of the query are
lines that do not cross. So at any x, a query less a portfolio is linear in y between those lines.
"""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.dpp import limits
from hedgerow.dpp.cells import Cell
from hedgerow.dpp.enclosures import Line
from hedgerow.dpp.exact import highs
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.quotes.banded import StrikeGrid
from hedgerow.dpp.quotes.sides import Side, payoffs
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.dpp.sos.patches import Patch

Plane = tuple[Rational, Rational, Rational]
"""A constant, and the coefficients of x and y."""


class Slab(NamedTuple):
    """From `low` up to `high`. A corner of the query is a slab of its own, and not in the next."""

    low: Rational
    high: Rational
    is_open: bool


def plane_of(polynomial: Polynomial) -> Plane:
    return polynomial.constant, polynomial.coefficient(0), polynomial.coefficient(1)


def _edges(cell: Cell) -> Iterator[tuple[Line, int, bool]]:
    """The lines that bound y, each with 1 if y is above it or else -1, and whether strictly."""
    for polynomial, is_strict in cell.inequalities():
        constant, on_x, on_y = plane_of(polynomial)
        if on_y:
            yield (-constant / on_y, -on_x / on_y), 1 if on_y > 0 else -1, is_strict


def _crossings(first: Sequence[Line], second: Sequence[Line]) -> set[Rational]:
    pairs = itertools.product(first, second)
    return {(c - a) / (b - d) for (a, b), (c, d) in pairs if b != d}


class Mesh:
    """The segments: each is one line within one slab, on or inside one patch of the query.

    `x` and `y` are for the two ends of each segment. They index `xs` and `ys`, where the finite
    values come first and then the directions of rays.
    """

    def __init__(
        self, patches: Sequence[Patch], grids: Sequence[StrikeGrid], cuts: set[Rational]
    ) -> None:
        near, far = ({ZERO, *(side.strike for side in each.sides)} for each in grids)
        edges = list({line for patch in patches for line, _, _ in _edges(patch.cell)})
        self._sloped = sorted(line for line in edges if line[1])
        self._levels = sorted(far | {level for level, slope in edges if not slope})
        lines = [*((level, ZERO) for level in self._levels), *self._sloped]
        corners = {x for patch in patches for x, _ in patch.cell.box[0]} | _crossings(edges, edges)
        corners = {x for x in corners if 0 <= x < math.inf}
        nodes = near | corners | cuts | _crossings(self._sloped, lines)
        nodes = sorted(x for x in nodes if x >= 0)  # type: ignore[assignment]
        limits.within(len(nodes) * len(lines), limits.JOINT_SEGMENTS, "pairs of breakpoints")
        spans = [(i, i) for i, x in enumerate(nodes) if x in corners]
        spans = sorted(spans + [(i, i + 1) for i in range(len(nodes))])
        ends = [*nodes, math.inf]
        self.slabs = [Slab(ends[i], ends[j], i < j and ends[i] in corners) for i, j in spans]
        blocks = [
            (number, slab, held)
            for number, patch in enumerate(patches)
            for slab, held in self._lines_in(patch.cell, len(lines))
        ]
        self.patch, self.slab, self.line = highs.joined(blocks)
        self.line = self.line.astype(int)

        sloped = [[max(a + b * x, ZERO) for a, b in self._sloped] for x in nodes]
        heights = sorted({*self._levels, *itertools.chain(*sloped)})
        place = {y: index for index, y in enumerate(heights)}
        self.finite = len(nodes), len(heights)
        self.xs = np.array([*nodes, ONE, ZERO], dtype=object)
        self.ys = np.array([*heights, *(slope for _, slope in lines), ONE], dtype=object)
        # The place of y for each line, and then for the ray straight up, at each node and beyond.
        table = np.empty((len(nodes) + 1, len(lines) + 1), dtype=int)
        table[:-1, : len(self._levels)] = [place[y] for y in self._levels]
        table[:-1, len(self._levels) : -1] = [[place[y] for y in row] for row in sloped]
        table[-1], table[:, -1] = len(heights) + np.arange(len(lines) + 1), len(self.ys) - 1
        node = np.array(spans).T[:, self.slab]
        self.x = np.where(self.line == len(lines), len(nodes) + 1, node)
        self.y = table[node, self.line]
        self.is_point = self.x < len(nodes)
        # The holding at each end of each segment. It is constant on a corner and on the last slab.
        is_wide = np.array([slab.low < slab.high < math.inf for slab in self.slabs])
        self.holding = np.array([2 * self.slab, 2 * self.slab + is_wide[self.slab]])

    def _lines_in(self, cell: Cell, ray: int) -> Iterator[tuple[int, list[int]]]:
        edges, (first, last) = list(_edges(cell)), cell.box[0]
        for index, (low, high, _) in enumerate(self.slabs):
            x = low + 1 if high == math.inf else (low + high) / 2
            if not first <= (x, 0) <= last:
                continue
            places = [((a + b * x, side * is_strict), side) for (a, b), side, is_strict in edges]
            bottom = max(place for place, side in places if side > 0)
            top = min((place for place, side in places if side < 0), default=(math.inf, 0))
            if bottom <= top:
                held = list(
                    range(bisect_left(self._levels, bottom[0]), bisect_right(self._levels, top[0]))
                )
                for j, (a, b) in enumerate(self._sloped, start=len(self._levels)):
                    held += [j] * (bottom[0] <= a + b * x <= top[0])
                yield index, held + [ray] * (top[0] == math.inf)

    def values(self, planes: Sequence[Plane], kind: type, ray: float = 1) -> np.ndarray:
        """Each patch's plane, or the only one, at both ends of each segment."""
        constant, on_x, on_y = np.array(planes, dtype=object).astype(kind).T[:, :, None]
        of_x, of_y = on_x * self.xs.astype(kind), on_y * self.ys.astype(kind)
        of_x[:, : self.finite[0]] += constant
        patch = self.patch if len(planes) > 1 else 0
        values = of_x[patch, self.x] + of_y[patch, self.y]
        return values if ray == 1 else np.where(self.is_point, values, ray * values)

    def options(self, axis: int, hedge: dict[Side, Rational]) -> np.ndarray:
        """What options on x, or on y, pay at both ends of each segment."""
        places, count = (self.xs, self.ys)[axis], self.finite[axis]
        values, slope = payoffs(hedge, places[:count])
        return np.array([*values, *(slope * places[count:])], dtype=object)[(self.x, self.y)[axis]]
