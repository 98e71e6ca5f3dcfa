"""Checks a sum-of-squares certificate in exact arithmetic. No solver is trusted past this point."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import ONE, Rational
from hedgerow.dpp.sos.identities import Identity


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
