"""The table of a problem that is piecewise linear in one real variable.

A linear function is nowhere negative on an interval exactly when that holds at both ends, where
an open end counts as a one-sided limit and an infinite end as a slope. So the ends of the
pieces are all the atoms there need be.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from hedgerow.dpp import limits
from hedgerow.dpp.cells import BOTTOM, TOP, Cell, Place
from hedgerow.dpp.exact.atoms import Atom, Tabulated
from hedgerow.dpp.exact.simplex import Table
from hedgerow.dpp.pieces import Piece, Weighted
from hedgerow.dpp.problem import Region
from hedgerow.dpp.rational import ZERO, bits, sized

METHOD = "exact: piecewise linear"


def is_linear(pieces: Iterable[Piece | Weighted]) -> bool:
    return all(
        not cell.signs and len(cell.free_axes) <= 1 and all(p.degree <= 1 for p in polynomials)
        for cell, *polynomials in pieces
    )


def ends(cells: Iterable[Cell], axis: int) -> set[Place]:
    places = {place for cell in cells for place in cell.box[axis]}
    return places | {(ZERO, 0)} if places == {BOTTOM, TOP} else places


def sample(pieces: Iterable[Piece], axis: int, places: Sequence[Place]) -> np.ndarray:
    """A gamble's value at each sorted place, and its outward slope at an infinite one."""
    values = np.full(len(places), None)
    for cell, polynomial in pieces:
        low, high = cell.box[axis]
        start, stop = bisect_left(places, low), bisect_right(places, high)
        intercept, slope = polynomial.constant, polynomial.coefficient(axis)
        if low == BOTTOM:
            values[start], start = -slope, start + 1
        if high == TOP:
            values[stop - 1], stop = slope, stop - 1
        values[start:stop] = (
            [intercept + slope * x for x, _ in places[start:stop]] if slope else intercept
        )
    return values


def sample_query(
    query: Sequence[Weighted], axis: int, places: Sequence[Place]
) -> tuple[np.ndarray, np.ndarray]:
    payoff = sample(((piece.cell, piece.payoff) for piece in query), axis, places)
    return payoff, sample(((piece.cell, piece.weight) for piece in query), axis, places)


def tabulate(regions: Sequence[Region], deadline: limits.Deadline) -> Tabulated | None:
    """None if some region has several real variables, or is not linear on its pieces."""
    if not all(len(region.cell.free_axes) <= 1 and is_linear(region.pieces) for region in regions):
        return None
    blocks = []
    atoms: list[Atom] = []
    for region in regions:
        axis = next(iter(region.cell.free_axes), 0)
        places = sorted(ends((piece[0] for piece in region.pieces), axis))
        entries = (len(atoms) + len(places)) * len(region.gambles)
        limits.within(entries, limits.TABLE_ENTRIES, "breakpoints times gambles")
        numbers = (p.largest for _, *polynomials in region.pieces for p in polynomials)
        sized(max([*numbers, *(x for x, _ in places if abs(x) != math.inf)], key=bits), entries)
        deadline.check()
        rows = [sample(pieces, axis, places) for pieces in region.gambles]
        block = np.array([*rows, *sample_query(region.query, axis, places)])
        fixed = [low[0] for low, _ in region.cell.box]
        kept = [j for j in range(len(places)) if not _repeats_its_point(block, places, j)]
        blocks.append(block[:, kept])
        atoms += [
            Atom((*fixed[:axis], places[j][0], *fixed[axis + 1 :]), axis, places[j][1])
            for j in kept
        ]
    whole = np.hstack(blocks)
    return Tabulated(Table(whole[:-2], whole[-2], whole[-1]), atoms, METHOD)


def _repeats_its_point(block: np.ndarray, places: Sequence[Place], column: int) -> bool:
    """Whether this is a one-sided limit at which nothing jumps."""
    x, side = places[column]
    point = column - side
    if not side or not 0 <= point < len(places) or places[point] != (x, 0):
        return False
    return bool((block[:, column] == block[:, point]).all())
