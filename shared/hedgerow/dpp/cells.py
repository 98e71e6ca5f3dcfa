"""Cells: sets of outcomes given by a box and by the signs of polynomials."""

from __future__ import annotations

import math
from collections.abc import Set
from typing import NamedTuple

import numpy as np
from gmpy2 import is_square, isqrt, mpq, sign

from hedgerow.dpp.exact.simplex import Table, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import ONE, ZERO, Rational

# A place on the line: (x, 0) is x itself, and (x, -1) and (x, 1) are just below and just above.
# Tuple order is then the order of the line, and open and closed ends need no separate cases.
Place = tuple[Rational, int]
Interval = tuple[Place, Place]

BOTTOM: Place = (-math.inf, 0)
TOP: Place = (math.inf, 0)
ANY_SIGN = frozenset({-1, 0, 1})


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
        # Among several variables, x^2 = 1 stays an equation: n of them would make 2^n cells.
        is_equation = signs == {0} and monic.degree > 1 and len(self.box) > 1
        if (
            len(axes) == 1
            and not is_equation
            and (roots := _rational_roots(monic, axes[0])) is not None
        ):
            spans = _spans(roots, monic.degree, signs)
            parts = [self._within(axes[0], span) for span in spans]
        else:
            groups = [{-1}, {1}] if signs == {-1, 1} else [signs]
            parts = [self._signed(monic, group) for group in groups]
        return [part for part in parts if part and not part._is_surely_empty()]

    def meet(self, other: Cell) -> Cell | None:
        box = tuple(
            (max(a, c), min(b, d)) for (a, b), (c, d) in zip(self.box, other.box, strict=True)
        )
        cell = None if any(low > high for low, high in box) else Cell(box, self.signs)
        for polynomial, signs in other.signs.items():
            cell = cell and cell._signed(polynomial, signs)
        return cell if cell and (cell == self or not cell._is_surely_empty()) else None

    def _within(self, axis: int, span: Interval) -> Cell | None:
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
        table = Table(gambles, np.array([ZERO, -ONE, *rest]), np.array([ONE, ZERO, *rest]))
        return not minimise(table, Deadline()).value


def _rational_roots(monic: Polynomial, axis: int) -> list[Rational] | None:
    """All the real roots of a line or a parabola, unless they are irrational."""
    if monic.degree == 1:
        return [-monic.constant]
    if monic.degree > 2:
        return None
    vertex = -monic.coefficient(axis) / 2
    square = vertex**2 - monic.constant
    if square < 0:
        return []
    if not (is_square(square.numerator) and is_square(square.denominator)):
        return None
    reach = mpq(isqrt(square.numerator), isqrt(square.denominator))
    return [vertex - reach, vertex + reach]


def _spans(roots: list[Rational], degree: int, signs: Set[int]) -> list[Interval]:
    """The intervals on which a monic polynomial with these roots has one of the signs."""
    stretches, start, current = [], BOTTOM, (-1) ** degree
    for root in sorted(set(roots)):
        stretches += [(start, (root, -1), current), ((root, 0), (root, 0), 0)]
        start, current = (root, 1), current * (-1) ** roots.count(root)
    spans: list[Interval] = []
    adjoins = False
    for low, high, value in [*stretches, (start, TOP, current)]:
        if value in signs:
            spans.append((spans.pop()[0] if adjoins else low, high))
        adjoins = value in signs
    return spans
