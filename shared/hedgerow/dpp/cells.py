"""Cells: sets of outcomes given by a box and by the signs of polynomials."""

from __future__ import annotations

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple, TypeVar

import numpy as np
from gmpy2 import mpq, sign

from hedgerow.dpp.exact.simplex import Tableau, minimise
from hedgerow.dpp.limits import SOS_DEGREE, Deadline
from hedgerow.dpp.polynomials import Polynomial, Root, real_roots
from hedgerow.dpp.rational import ONE, ZERO, Rational, bits

# A place on the line: (x, 0) is x itself, and (x, -1) and (x, 1) are just below and just above.
# Tuple order is then the order of the line, and open and closed ends need no separate cases.
Place = tuple[Rational, int]
Interval = tuple[Place, Place]

A = TypeVar("A")
B = TypeVar("B")

BOTTOM: Place = (-math.inf, 0)
TOP: Place = (math.inf, 0)
ANY_SIGN = frozenset({-1, 0, 1})
# Isolating roots cannot be interrupted, so the degree times the coefficients' bits is capped.
_MOST_BITS = 1_500


class Cell(NamedTuple):
    """The outcomes in `box` at which each polynomial in `signs` has one of its listed signs."""

    box: tuple[Interval, ...]
    signs: dict[Polynomial, frozenset[int]]

    @property
    def free_axes(self) -> list[int]:
        return [axis for axis, (low, high) in enumerate(self.box) if low != high]

    def where(self, polynomial: Polynomial, signs: Set[int]) -> list[Cell]:
        """The parts of the cell on which the polynomial has one of these signs."""
        axes = polynomial.axes
        if not axes:
            return [self] if sign(polynomial.constant) in signs else []
        if polynomial.leading < 0:
            signs = {-each for each in signs}
        monic = polynomial.times(1 / polynomial.leading)
        roots = _separate_roots(monic, axes[0]) if len(axes) == 1 else None
        # Among several variables, x^2 = 1 stays an equation: n of them would make 2^n cells.
        if roots is None or (signs == {0} and len(roots) > 1 and len(self.box) > 1):
            groups = [{-1}, {1}] if signs == {-1, 1} else [signs]
            parts = [self._signed(monic, group) for group in groups]
        else:
            parts = []
            for span, found, is_exact in _spans(roots, monic.degree, signs):
                part = self.within(axes[0], span)
                parts.append(part if is_exact or not part else part._signed(monic, found))
        return [part for part in parts if part and not part._is_surely_empty()]

    def meet(self, other: Cell) -> Cell | None:
        box = tuple(
            (max(a, c), min(b, d)) for (a, b), (c, d) in zip(self.box, other.box, strict=True)
        )
        cell = None if any(low > high for low, high in box) else Cell(box, self.signs)
        for polynomial, signs in other.signs.items():
            cell = cell and cell._signed(polynomial, signs)
        return cell if cell and (cell == self or not cell._is_surely_empty()) else None

    def within(self, axis: int, span: Interval) -> Cell | None:
        low, high = max(self.box[axis][0], span[0]), min(self.box[axis][1], span[1])
        box = (*self.box[:axis], (low, high), *self.box[axis + 1 :])
        return Cell(box, self.signs) if low <= high else None

    def _signed(self, monic: Polynomial, signs: Set[int]) -> Cell | None:
        left = self.signs.get(monic, ANY_SIGN) & signs
        return Cell(self.box, {**self.signs, monic: frozenset(left)}) if left else None

    def inequalities(self) -> list[tuple[Polynomial, bool]]:
        """Polynomials that are nowhere negative on the cell, and whether each is positive."""
        arity = len(self.box)
        found = [
            (Polynomial.line(arity, axis, -inward * end, mpq(inward)), side != 0)
            for axis, ends in enumerate(self.box)
            for inward, (end, side) in zip((1, -1), ends, strict=True)
            if abs(end) != math.inf
        ]
        for polynomial, signs in self.signs.items():
            found += [(polynomial.times(s), 0 not in signs) for s in (1, -1) if -s not in signs]
        return found

    def _is_surely_empty(self) -> bool:
        """Whether the linear conditions contradict one another, strictness included.

        The linear program seeks a point at which every strict one holds with room to spare.
        """
        if not any(polynomial.degree == 1 for polynomial in self.signs):
            return False
        axes = range(len(self.box))
        rows = [
            [p.constant, mpq(-strict), *(s * p.coefficient(a) for a in axes for s in (1, -1))]
            for p, strict in self.inequalities()
            if p.degree == 1
        ]
        rest = [ZERO] * (2 * len(axes))
        gambles = np.array([*rows, [ONE, -ONE, *rest]])
        table = Tableau(gambles, np.array([ZERO, -ONE, *rest]), np.array([ONE, ZERO, *rest]))
        return not minimise(table, Deadline()).value


def overlay(
    first: Sequence[tuple[Cell, A]], second: Sequence[tuple[Cell, B]], deadline: Deadline
) -> Iterator[tuple[Cell, A, B]]:
    """Where the cells of two partitions meet. Only those near along one axis are compared."""
    axis = next((axis for cell, _ in second for axis in cell.free_axes), 0)
    ordered = sorted(second, key=lambda piece: piece[0].box[axis][0])
    lows = [cell.box[axis][0] for cell, _ in ordered]
    highs = list(itertools.accumulate((cell.box[axis][1] for cell, _ in ordered), max))
    for cell, a in first:
        deadline.check()
        low, high = cell.box[axis]
        for other, b in ordered[bisect_left(highs, low) : bisect_right(lows, high)]:
            if both := cell.meet(other):
                yield both, a, b


class _Span(NamedTuple):
    """An interval, and the signs that it is for. One that is not exact holds a little more."""

    interval: Interval
    signs: Set[int]
    is_exact: bool


def _separate_roots(monic: Polynomial, axis: int) -> Sequence[Root] | None:
    """The real roots in order, unless they are too costly or too close to tell apart."""
    if monic.degree == 1:
        return [Root(-monic.constant, -monic.constant, 1)]
    if (
        monic.degree > SOS_DEGREE
        or monic.degree * max(map(bits, monic.terms.values())) > _MOST_BITS
    ):
        return None
    roots = real_roots(monic, axis)
    return roots if all(a.high < b.low for a, b in itertools.pairwise(roots)) else None


def _spans(roots: Sequence[Root], degree: int, signs: Set[int]) -> list[_Span]:
    """The intervals on which a monic polynomial with these roots has one of the signs."""
    stretches, start, current, was_exact = [], BOTTOM, (-1) ** degree, True
    for low, high, multiplicity in roots:
        is_exact = low == high
        stretches.append(_Span((start, (high, -1)), {current}, was_exact and is_exact))
        stretches.append(_Span(((low, 0), (high, 0)), {0}, is_exact))
        start, current, was_exact = (low, 1), current * (-1) ** multiplicity, is_exact
    stretches.append(_Span((start, TOP), {current}, was_exact))
    spans = []
    for is_wanted, run in itertools.groupby(stretches, lambda stretch: stretch.signs <= signs):
        if is_wanted:
            intervals, found, exact = zip(*run, strict=True)
            spans.append(
                _Span((intervals[0][0], intervals[-1][1]), set().union(*found), all(exact))
            )
    return spans
