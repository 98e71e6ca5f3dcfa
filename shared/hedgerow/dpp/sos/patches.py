"""Cuts the outcomes into patches, on each of which every gamble is one polynomial."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hedgerow.dpp import limits
from hedgerow.dpp.cells import Cell, overlay
from hedgerow.dpp.pieces import Region, counted
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import ZERO, Rational


class Patch(NamedTuple):
    cell: Cell
    payoff: Polynomial
    weight: Polynomial
    gambles: tuple[Polynomial, ...]

    @property
    def polynomials(self) -> list[Polynomial]:
        return [self.payoff, self.weight, *self.gambles, *self.cell.signs]


def patches_of(regions: Sequence[Region], deadline: limits.Deadline) -> list[Patch]:
    patches: list[Patch] = []
    for region in regions:
        parts = [Patch(*piece, ()) for piece in region.query]
        for pieces in region.gambles:
            met = overlay([(part.cell, part) for part in parts], pieces, deadline)
            parts = counted(
                Patch(cell, part.payoff, part.weight, (*part.gambles, value))
                for cell, part, value in met
            )
            size = (len(patches) + len(parts)) * len(region.gambles)
            limits.within(size, limits.SOS_PIECES_TIMES_GAMBLES, "pieces times gambles")
        patches = counted(patches + parts)
    return patches


def smooth_gambles(patches: Sequence[Patch]) -> dict[int, Polynomial]:
    """The gambles that are the same polynomial on every patch."""
    columns = enumerate(zip(*(patch.gambles for patch in patches), strict=True))
    return {j: column[0] for j, column in columns if len(set(column)) == 1}


def _product(a: Rational, b: Rational) -> Rational:
    return a * b if a and b else ZERO


def _ranges(cell: Cell) -> list[list[Rational]]:
    """The ends of each variable, drawn in by linear conditions: p + q <= 1 and q >= 0 cap p."""
    ranges = [[low, high] for (low, _), (high, _) in cell.box]
    lines = [p for p, _ in cell.inequalities() if p.degree == 1 and len(p.axes) > 1]
    for line in lines * 2:
        slopes = {axis: line.coefficient(axis) for axis in line.axes}
        for axis, slope in slopes.items():
            rest = [max(a * end for end in ranges[i]) for i, a in slopes.items() if i != axis]
            if math.inf not in rest:
                end, (low, high) = -(line.constant + sum(rest)) / slope, ranges[axis]
                ranges[axis] = [max(low, end), high] if slope > 0 else [low, min(high, end)]
    return ranges


def least_on_box(polynomial: Polynomial, cell: Cell) -> Rational | None:
    """A lower bound by interval arithmetic, or None if that gives no finite one."""
    total, ranges = ZERO, _ranges(cell)
    for monomial, coefficient in polynomial.terms.items():
        span = [coefficient, coefficient]
        for power, (low, high) in zip(monomial, ranges, strict=True):
            if power:
                reach = [low**power, high**power, *([ZERO] if low < 0 < high else [])]
                products = [_product(a, b) for a in span for b in reach]
                span = [min(products), max(products)]
        if span[0] == -math.inf:
            return None
        total += span[0]
    return total


def _least_on_cell(polynomial: Polynomial, cell: Cell) -> Rational | None:
    """The best bound after taking away a multiple of one inequality, as from x + y on x + y > 1."""
    edges = (p for p, _ in cell.inequalities() if len(p.axes) > 1 or p.degree > 1)
    shares = ((polynomial.terms.get(max(p.terms), ZERO) / p.leading, p) for p in edges)
    rests = [polynomial, *(polynomial - p.times(share) for share, p in shares if share > 0)]
    floors = (least_on_box(rest, cell) for rest in rests)
    return max((floor for floor in floors if floor is not None), default=None)


def stakeless_bound(patches: Sequence[Patch]) -> Rational | None:
    """A lower bound that needs no gamble and no solver, such as 0 for a probability."""
    weighed = [patch for patch in patches if patch.weight.terms]
    floors: list[Rational] = [
        _least_on_cell(patch.payoff.over(patch.weight), patch.cell) for patch in weighed
    ]
    return None if any(floor is None for floor in floors) else min(floors, default=None)
