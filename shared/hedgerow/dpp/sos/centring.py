"""Turns raw moments into central ones, exactly.

Far from the origin, the gambles of E(x^2) = a and E(x^3) = b are almost multiples of that of
E(x) = m, and a solver loses what sets them apart. A gamble that is accepted together with its
negative may be added to any other in any amount, so those common parts can be taken out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from hedgerow.dpp.polynomials import Monomial, Polynomial
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.dpp.sos.frames import Frame, substitution
from hedgerow.dpp.sos.patches import Patch, smooth_gambles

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
