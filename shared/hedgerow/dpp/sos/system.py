"""The identities as linear equations, one for each monomial of each patch."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Monomial, Polynomial
from hedgerow.dpp.rational import ZERO, Rational
from hedgerow.dpp.sos.check import Witness
from hedgerow.dpp.sos.identities import Identity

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
