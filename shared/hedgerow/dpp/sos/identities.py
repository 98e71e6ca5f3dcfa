"""The polynomial identities that certify a bound m, one on each patch:

    payoff - m weight - sum(stake * gamble) = sum(multiplier * b' G b) + sum(c * vanishing)

Each multiplier is nowhere negative on the patch, each vanishing polynomial is zero on it, and
each Gram matrix G is positive semidefinite. So the left side is nowhere negative on it.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial, monomials
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.dpp.sos.frames import Frame, local, power_of_two, substitution
from hedgerow.dpp.sos.patches import Patch

# Up to this many inequalities, their products in pairs are multipliers too.
_MOST_PAIRED = 8


class Square(NamedTuple):
    """multiplier * b' G b, for the basis b."""

    multiplier: Polynomial
    basis: list[Polynomial]


class Identity(NamedTuple):
    """One patch in its own coordinates, divided by a positive number to bring it near 1."""

    payoff: Polynomial
    weight: Polynomial
    gambles: list[Polynomial]
    squares: list[Square]
    vanishing: list[Polynomial]


class Units(NamedTuple):
    """The identities are for (payoff - offset * weight) / payoff unit, and so on."""

    offset: Rational
    payoff: Rational
    weight: Rational
    gambles: list[Rational]


def _conditions(patch: Patch) -> tuple[list[Polynomial], list[Polynomial]]:
    """What is nowhere negative on the patch, and what is zero on it."""
    zero = [p for p, signs in patch.cell.signs.items() if signs == {0}]
    listed = [p for p, _ in patch.cell.inequalities()]
    # An equation, or a variable fixed at a point, is listed with both signs.
    positive = [p for p in listed if -p not in listed]
    pairs = [
        a * b
        for a, b in itertools.combinations(positive, 2)
        if len(positive) <= _MOST_PAIRED or (len(a.axes) == 1 and a.axes == b.axes)
    ]
    return positive + pairs, zero


class Size(NamedTuple):
    side: int
    """Of the largest Gram matrix."""
    unknowns: int
    pairs: int
    """Of unknowns within one Gram matrix. The solver stores a number for each."""


def size(patches: Sequence[Patch], degree: int) -> Size:
    """The size of the semidefinite program, with nothing built."""
    sides, factors = [], 0
    for patch in patches:
        count = len(patch.cell.free_axes)
        positive, zero = _conditions(patch)
        spare = [degree] + [degree - p.degree for p in positive if p.degree <= degree]
        sides += [math.comb(count + each // 2, count) for each in spare]
        factors += sum(math.comb(count + degree - p.degree, count) for p in zero)
    entries = [side * (side + 1) // 2 for side in sides]
    return Size(max(sides), sum(entries) + factors, sum(count**2 for count in entries))


def _unit(pieces: Sequence[Polynomial], home: int) -> Rational:
    """The size of a gamble near the centre: far pieces count by their slopes alone."""
    slopes = [abs(value) for p in set(pieces) for powers, value in p.terms.items() if any(powers)]
    return power_of_two(
        max([*slopes, pieces[home].largest] if slopes else [p.largest for p in pieces])
    )


def units_of(patches: Sequence[Patch], frame: Frame) -> Units:
    def distance(index: int) -> Rational:
        box = patches[index].cell.box
        ends = zip(frame, box, strict=True)
        return sum(abs(min(max(c, low), high) - c) / s for (c, s), ((low, _), (high, _)) in ends)

    everywhere = range(len(patches))
    home = min(everywhere, key=distance)
    seen = min((i for i in everywhere if patches[i].weight.terms), key=distance, default=home)
    there = substitution(local(frame, patches[seen].cell))
    payoff, weight = there(patches[seen].payoff), there(patches[seen].weight)
    heaviest = max(weight.terms, key=lambda powers: abs(weight.terms[powers]), default=None)
    offset = ZERO if heaviest is None else payoff.terms.get(heaviest, ZERO) / weight.terms[heaviest]
    centred = substitution(frame)

    def unit(pieces: Sequence[Polynomial], index: int) -> Rational:
        images = {p: centred(p) for p in set(pieces)}
        return _unit([images[p] for p in pieces], index)

    return Units(
        offset,
        unit([patch.payoff - patch.weight.times(offset) for patch in patches], seen),
        unit([patch.weight for patch in patches], seen),
        [unit(pieces, home) for pieces in zip(*(patch.gambles for patch in patches), strict=True)],
    )


def identity_of(
    patch: Patch, frame: Frame, units: Units, degree: int, deadline: Deadline
) -> Identity:
    deadline.check()
    moved = substitution(local(frame, patch.cell))
    arity, axes = len(frame), patch.cell.free_axes
    raw = [patch.payoff - patch.weight.times(units.offset), patch.weight, *patch.gambles]
    sizes = [units.payoff, units.weight, *units.gambles]
    terms = [moved(p).times(1 / size) for p, size in zip(raw, sizes, strict=True)]
    shrink = 1 / power_of_two(max(term.largest for term in terms))
    payoff, weight, *gambles = (term.times(shrink) for term in terms)
    positive, zero = ([_near_one(moved(p)) for p in group] for group in _conditions(patch))
    squares = [
        Square(p, monomials(arity, axes, (degree - p.degree) // 2))
        for p in [Polynomial.number(arity, ONE), *positive]
        if p.terms and p.degree <= degree
    ]
    vanishing = [p * m for p in zero if p.terms for m in monomials(arity, axes, degree - p.degree)]
    return Identity(payoff, weight, gambles, squares, vanishing)


def _near_one(polynomial: Polynomial) -> Polynomial:
    return polynomial.times(1 / power_of_two(polynomial.largest))
