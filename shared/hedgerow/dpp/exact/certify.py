"""Turns a solver's suggestion into a bound. Only `proved_floor` has to be right."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.exact.simplex import Table, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import ONE, ZERO, Rational, simplest_near

# A bound is called exact if a distribution comes this near it, relative to the problem's scale.
TIGHT = 1e-10


class Proof(NamedTuple):
    value: Rational
    stakes: Mapping[int, Rational]


def proved_floor(table: Table, stakes: Mapping[int, Rational]) -> Proof | None:
    """The largest m for which payoff - m weight >= stakes @ gambles in every column."""
    if any(stake < 0 for stake in stakes.values()):
        return None
    surplus = table.payoff
    for row, stake in stakes.items():
        surplus = surplus - stake * table.gambles[row]
    weighed = table.weight > 0
    if not weighed.any():
        return None
    value = (surplus[weighed] / table.weight[weighed]).min()
    holds = (surplus[~weighed] >= value * table.weight[~weighed]).all()
    return Proof(value, stakes) if holds else None


def polished(
    table: Table, stakes: np.ndarray, hoped: float, slack: float, deadline: Deadline
) -> Proof | None:
    """The best proof from a table of the gambles that a float solver staked on.

    Optimal stakes are mostly simple fractions. Where guessing them falls more than `slack` short
    of the solver's value, the exact simplex method finds them.
    """
    guess = np.array([simplest_near(stake, 1e-12 * stake) for stake in stakes], dtype=object)
    if len(guess) and not table.weight[-1]:
        # The last atom is a ray, where the least excess of slope would spoil the whole proof.
        slopes = guess * table.gambles[:, -1]
        if (excess := slopes.sum() - table.payoff[-1]) > 0 and slopes.any():
            row = np.abs(slopes).argmax()
            guess[row] -= excess / table.gambles[row, -1]
    proof = proved_floor(table, dict(enumerate(guess)))
    if proof and proof.value >= hoped - slack:
        return proof
    solution = minimise(table, deadline)
    return proved_floor(table, solution.stakes) if solution.status == "optimal" else proof


def loss_table(gambles: np.ndarray, weight: np.ndarray) -> Table:
    """The table whose floor is the most that stakes of total 1 are sure to lose."""
    subsidy = np.full((len(gambles), 1), ONE)
    payoff = np.array([ZERO] * len(weight) + [ONE])
    return Table(np.hstack([gambles, subsidy]), payoff, np.append(weight, ZERO))


def in_round_lots(loss: Proof) -> Proof:
    """The same sure loss, with the largest stake scaled to 1."""
    largest = max(loss.stakes.values())
    return Proof(loss.value / largest, {row: y / largest for row, y in loss.stakes.items()})
