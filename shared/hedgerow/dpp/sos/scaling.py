"""Chooses coordinates in which a solver sees numbers near 1.

Any choice gives a valid certificate. A poor one gives a loose bound, or none.
"""

import contextlib
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.cells import Cell
from hedgerow.dpp.polynomials import Monomial, Polynomial, Substitution
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest
from hedgerow.dpp.sos.patches import Patch, smooth_gambles


class Axis(NamedTuple):
    """A variable is centre + scale * u."""

    centre: Rational
    scale: Rational


Frame = list[Axis]


def power_of_two(size: Rational) -> Rational:
    """A power of two near `size`, which keeps the exact arithmetic short."""
    size = mpq(size)
    if not size:
        return ONE
    return mpq(2) ** (size.numerator.bit_length() - size.denominator.bit_length())


def substitution(frame: Frame) -> Substitution:
    return Substitution([Polynomial.line(len(frame), i, *axis) for i, axis in enumerate(frame)])


def local(frame: Frame, cell: Cell) -> Frame:
    """The frame moved into a cell: no wider than it, and as wide as it is far away."""
    moved = []
    for (centre, scale), ((low, _), (high, _)) in zip(frame, cell.box, strict=True):
        nearest_point = min(max(centre, low), high)
        reach = max(scale, abs(nearest_point - centre))
        if high - low <= 4 * reach:
            moved.append(Axis((low + high) / 2, (high - low) / 2))
        else:
            moved.append(Axis(nearest_point, power_of_two(reach)))
    return moved


def candidates(patches: Sequence[Patch]) -> list[Frame]:
    """A frame from the stated moments, then one from the places where things change sign."""
    arity = len(patches[0].cell.box)
    gambles = list(dict.fromkeys(g for patch in patches for g in patch.gambles))
    smooth = list(smooth_gambles(patches).values())
    others = list(dict.fromkeys(p for patch in patches for p in (patch.payoff, *patch.cell.signs)))
    means = [_mean(smooth, axis) for axis in range(arity)]
    origin = [ZERO if mean is None else mean for mean in means]
    by_moments, by_landmarks = [], []
    for axis, mean in enumerate(means):
        ends = {end for patch in patches for end, _ in patch.cell.box[axis] if abs(end) != math.inf}
        marks = _roots(gambles, axis, origin) | {nearest(end) for end in ends}
        wide = _spanning(marks | _roots(others, axis, origin))
        by_landmarks.append(wide)
        by_moments.append(
            _from_moments(smooth, axis, mean) or (_spanning(marks) if len(marks) > 1 else wide)
        )
    return [by_moments] if by_moments == by_landmarks else [by_moments, by_landmarks]


def _mean(gambles: Iterable[Polynomial], axis: int) -> Rational | None:
    """The middle of the range that linear gambles allow for the variable's expectation."""
    lines = [g for g in gambles if g.axes == [axis] and g.degree == 1]
    lows = [-g.constant / g.leading for g in lines if g.leading > 0]
    highs = [-g.constant / g.leading for g in lines if g.leading < 0]
    ends = ([max(lows)] if lows else []) + ([min(highs)] if highs else [])
    return sum(ends) / len(ends) if ends else None


def _from_moments(gambles: Iterable[Polynomial], axis: int, mean: Rational | None) -> Axis | None:
    """The narrowest spread about the mean that a cap on a higher moment implies."""
    found = []
    for gamble in gambles:
        if gamble.axes == [axis] and gamble.degree % 2 == 0 and gamble.leading < 0:
            top = gamble.degree
            vertex = -gamble.coefficient(axis, top - 1) / (top * gamble.leading)
            centre = vertex if mean is None else mean
            shifted = substitution([Axis(centre, ONE)] * gamble.arity)(gamble)
            # With no room left for any spread, a narrow frame suits the point mass that remains.
            room = shifted.constant or shifted.largest / 2**40
            found += [
                Axis(centre, power_of_two(nearest(abs(room / term)) ** (1 / power)))
                for power in range(2, top + 1)
                if (term := shifted.coefficient(axis, power))
            ]
    return min(found, key=lambda each: each.scale, default=None)


def _roots(polynomials: Iterable[Polynomial], axis: int, origin: list[Rational]) -> set[float]:
    """Where each polynomial is zero or nearly so, along one axis through the origin."""
    along = substitution(
        [Axis(ZERO, ONE) if i == axis else Axis(x, ZERO) for i, x in enumerate(origin)]
    )
    marks: set[float] = set()
    for polynomial in map(along, polynomials):
        if polynomial.degree:
            powers = range(polynomial.degree, -1, -1)
            monic = [nearest(polynomial.coefficient(axis, k) / polynomial.leading) for k in powers]
            with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
                roots = np.roots(monic)
                marks.update(x for x in (roots.real + roots.imag).tolist() if abs(x) < 1e150)
    return marks


def _spanning(marks: set[float]) -> Axis:
    middle = statistics.median(marks or [0.0])
    spread = statistics.median_high([abs(mark - middle) for mark in marks] or [0.0])
    scale = power_of_two(spread or abs(middle))
    return Axis(round(mpq(middle) / scale * 16) * scale / 16, scale)


Recipe = dict[int, Rational]


class Centred:
    """`patches` has the new gambles. Each that changed has a recipe in terms of the old ones."""

    def __init__(self, patches: Sequence[Patch], frame: Frame) -> None:
        smooth, centred = smooth_gambles(patches), substitution(frame)
        index = {gamble: j for j, gamble in smooth.items()}
        self._opposite = {j: index[-g] for j, g in smooth.items() if -g in index}
        self._recipes: dict[int, Recipe] = {}
        pivots: list[tuple[Monomial, Polynomial, Recipe]] = []
        for j in sorted(smooth, key=lambda j: (j not in self._opposite, smooth[j].degree)):
            if j in self._recipes:
                continue
            rest, recipe = centred(smooth[j]), {j: ONE}
            for monomial, pivot, ingredients in pivots:
                if factor := rest.terms.get(monomial, ZERO) / pivot.terms[monomial]:
                    rest -= pivot.times(factor)
                    for k, amount in ingredients.items():
                        recipe[k] = recipe.get(k, ZERO) - factor * amount
            self._recipes[j] = recipe
            if j in self._opposite and rest.degree:
                pivots.append((_highest(rest), rest, recipe))
                self._recipes[self._opposite[j]] = {k: -amount for k, amount in recipe.items()}
        new = {
            j: Polynomial.sum(len(frame), ((amount, smooth[k]) for k, amount in recipe.items()))
            for j, recipe in self._recipes.items()
        }
        self.patches = [
            patch._replace(gambles=tuple(new.get(j, g) for j, g in enumerate(patch.gambles)))
            for patch in patches
        ]

    def original_stakes(self, stakes: Mapping[int, Rational]) -> Recipe:
        """The same combination, as stakes that are all positive on the old gambles."""
        net: Recipe = defaultdict(lambda: ZERO)
        for j, stake in stakes.items():
            for k, amount in self._recipes.get(j, {j: ONE}).items():
                net[k] += stake * amount
        positive: Recipe = defaultdict(lambda: ZERO)
        for k, stake in net.items():
            if stake:
                positive[k if stake > 0 else self._opposite[k]] += abs(stake)
        return dict(positive)


def _highest(polynomial: Polynomial) -> Monomial:
    return max(polynomial.terms, key=lambda powers: (sum(powers), abs(polynomial.terms[powers])))
