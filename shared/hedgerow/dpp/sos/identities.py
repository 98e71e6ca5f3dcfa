"""The polynomial identities that certify a bound m, one on each patch:

    payoff - m weight - sum(stake * gamble) = sum(multiplier * b' G b) + sum(c * vanishing)

Each multiplier is nowhere negative on the patch, each vanishing polynomial is zero on it, and
each Gram matrix G is positive semidefinite. So the left side is nowhere negative on it.
`holds` checks this in exact arithmetic, and no solver is trusted past it.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Monomial, Polynomial, monomials
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.dpp.sos.patches import Patch
from hedgerow.dpp.sos.scaling import Frame, local, power_of_two, substitution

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


class Witness(NamedTuple):
    """A value for every unknown. `grams` and `factors` have one list for each identity."""

    bound: Rational
    stakes: Mapping[int, Rational]
    grams: list[list[np.ndarray]]
    factors: list[list[Rational]]


def is_semidefinite(gram: np.ndarray, deadline: Deadline) -> bool:
    """Symmetric elimination: no pivot may be negative, and a zero one needs a zero row."""
    if (gram != gram.T).any():
        return False
    while len(gram):
        deadline.check()
        pivot, row, gram = gram[0, 0], gram[0, 1:], gram[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        if pivot:
            gram = gram - np.outer(row / pivot, row)
    return True


def holds(identities: Sequence[Identity], witness: Witness, deadline: Deadline) -> bool:
    if any(stake < 0 for stake in witness.stakes.values()):
        return False
    for identity, grams, factors in zip(identities, witness.grams, witness.factors, strict=True):
        arity = identity.payoff.arity
        terms = [(witness.bound, identity.weight)]
        terms += [(stake, identity.gambles[j]) for j, stake in witness.stakes.items()]
        terms += zip(factors, identity.vanishing, strict=True)
        for (multiplier, basis), gram in zip(identity.squares, grams, strict=True):
            if not is_semidefinite(gram, deadline):
                return False
            for polynomial, row in zip(basis, gram, strict=True):
                combined = Polynomial.sum(arity, zip(row, basis, strict=True))
                terms.append((ONE, multiplier * polynomial * combined))
        if Polynomial.sum(arity, terms) != identity.payoff:
            return False
    return True


BOUND = 0


class System:
    """Unknown 0 is the bound. Then come the stakes on the `staked` gambles, and the rest.

    Two gambles that are each other's negative share one unknown of either sign.
    """

    def __init__(
        self, identities: Sequence[Identity], staked: Iterable[int], deadline: Deadline
    ) -> None:
        self.identities = identities
        self.count = 0
        self._equations: dict[tuple[int, Monomial], dict[int, Rational]] = {}
        self._unknown(enumerate(identity.weight for identity in identities))
        self.stakes: dict[int, int] = {}
        self.opposites: dict[int, int] = {}
        self._add_stakes(staked)
        self.grams: list[list[np.ndarray]] = []
        self.factors: list[list[int]] = []
        for patch, identity in enumerate(identities):
            deadline.check()
            self.grams.append([self._gram(patch, *square) for square in identity.squares])
            self.factors.append([self._unknown([(patch, p)]) for p in identity.vanishing])
            for monomial in identity.payoff.terms:
                self._equations.setdefault((patch, monomial), {})
        self.rows = list(self._equations.values())
        self.targets = [identities[i].payoff.terms.get(m, ZERO) for i, m in self._equations]

    def _unknown(self, effects: Iterable[tuple[int, Polynomial]]) -> int:
        for patch, polynomial in effects:
            for monomial, value in polynomial.terms.items():
                self._equations.setdefault((patch, monomial), {})[self.count] = value
        self.count += 1
        return self.count - 1

    def _add_stakes(self, staked: Iterable[int]) -> None:
        seen: dict[tuple[Polynomial, ...], int] = {}
        for j in staked:
            pieces = tuple(identity.gambles[j] for identity in self.identities)
            if (other := seen.get(tuple(-piece for piece in pieces))) is not None:
                self.opposites[other] = j
            elif pieces not in seen:
                seen[pieces], self.stakes[j] = j, self._unknown(enumerate(pieces))

    def _gram(self, patch: int, multiplier: Polynomial, basis: list[Polynomial]) -> np.ndarray:
        places = np.zeros((len(basis), len(basis)), dtype=int)
        for i, j in itertools.combinations_with_replacement(range(len(basis)), 2):
            effect = (basis[i] * basis[j] * multiplier).times(1 if i == j else 2)
            places[i, j] = places[j, i] = self._unknown([(patch, effect)])
        return places

    @property
    def one_sided(self) -> dict[int, int]:
        """The unknown of each gamble whose stake cannot be negative."""
        return {j: unknown for j, unknown in self.stakes.items() if j not in self.opposites}

    @property
    def cones(self) -> list[np.ndarray]:
        """The unknowns of each matrix that must be semidefinite. A stake is one of side 1."""
        stakes = [np.array([[unknown]]) for unknown in self.one_sided.values()]
        return stakes + [gram for grams in self.grams for gram in grams if len(gram)]

    def witness(self, values: np.ndarray) -> Witness:
        stakes = {}
        for j, unknown in self.stakes.items():
            if values[unknown] < 0 and j in self.opposites:
                stakes[self.opposites[j]] = -values[unknown]
            elif values[unknown]:
                stakes[j] = values[unknown]
        grams = [[values[places] for places in each] for each in self.grams]
        return Witness(values[BOUND], stakes, grams, [list(values[each]) for each in self.factors])
