"""Solves a table: exactly if it is small, and otherwise from a suggestion by HiGHS.

Only `proved_bound` has to be right.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.exact.simplex import Table, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest, simplest_near
from hedgerow.dpp.results import Status

# A bound is called exact if a distribution comes this near it, relative to the problem's scale.
TIGHT = 1e-10


class Proof(NamedTuple):
    value: Rational
    stakes: Mapping[int, Rational]


def proved_bound(table: Table, stakes: Mapping[int, Rational]) -> Proof | None:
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
    proof = proved_bound(table, dict(enumerate(guess)))
    if proof and proof.value >= hoped - slack:
        return proof
    solution = minimise(table, deadline)
    return proved_bound(table, solution.stakes) if solution.status == "optimal" else proof


def loss_table(gambles: np.ndarray, weight: np.ndarray) -> Table:
    """The table whose floor is the most that stakes of total 1 are sure to lose."""
    subsidy = np.full((len(gambles), 1), ONE)
    payoff = np.array([ZERO] * len(weight) + [ONE])
    return Table(np.hstack([gambles, subsidy]), payoff, np.append(weight, ZERO))


def in_round_lots(loss: Proof) -> Proof:
    """The same sure loss, with the largest stake scaled to 1."""
    largest = max(loss.stakes.values())
    return Proof(loss.value / largest, {row: y / largest for row, y in loss.stakes.items()})


# With more gambles than these, only those that HiGHS stakes on enter exact arithmetic.
_FEW_GAMBLES = 40


class Solved(NamedTuple):
    status: Status
    proof: Proof | None = None
    masses: Mapping[int, Rational | float] = {}


def solve(table: Table, deadline: Deadline) -> Solved:
    if len(table.gambles) > _FEW_GAMBLES and (solved := _suggested(table, deadline)):
        return solved
    solution = minimise(table, deadline)
    if solution.status != "optimal":
        return Solved("unbounded" if solution.status == "unbounded" else "undefined")
    proof = proved_bound(table, solution.stakes)
    return Solved("exact", proof, solution.masses) if proof else Solved("uncertified")


def sure_loss(gambles: np.ndarray, weight: np.ndarray, deadline: Deadline) -> Proof | None:
    proof = solve(loss_table(gambles, weight), deadline).proof
    return proof if proof and proof.value > 0 else None


def _suggested(table: Table, deadline: Deadline) -> Solved | None:
    from hedgerow.dpp.exact import highs

    try:
        matrix = np.vstack([table.gambles, table.weight, table.payoff]).astype(float)
    except OverflowError:
        return None
    sizes = np.abs(matrix).max(axis=1)
    sizes[sizes == 0] = 1
    # Rows are scaled to 1,000, so that the solver's absolute tolerance is a relative 1e-12.
    sizes /= 1000
    matrix /= sizes[:, None]
    count, atoms = table.gambles.shape
    rows = (
        np.append(np.zeros(count), 1 / sizes[-2]),
        np.append(np.full(count, np.inf), 1 / sizes[-2]),
    )
    row, column = np.nonzero(matrix[:-1])
    columns = np.zeros(atoms), np.full(atoms, np.inf)
    model = highs.model(columns, rows, (row, column, matrix[row, column]))
    status = highs.run(model, matrix[-1], deadline)
    if status != highs.Status.kOptimal:
        return Solved("unbounded") if status == highs.Status.kUnbounded else None
    solution = model.getSolution()
    duals, masses = np.array(solution.row_dual[:count]), np.array(solution.col_value)
    staked = np.flatnonzero(duals > 1e-13)
    hoped = matrix[-1] @ masses * sizes[-1]
    slack = TIGHT * max(np.abs(matrix[-1]) @ masses, 10) * sizes[-1]
    stakes = (duals * sizes[-1] / sizes[:count])[staked]
    proof = polished(
        table._replace(gambles=table.gambles[staked]), stakes, hoped, slack / 1000, deadline
    )
    if proof is None or abs(nearest(proof.value) - hoped) > slack:
        return None
    proof = Proof(proof.value, {int(staked[row]): y for row, y in proof.stakes.items()})
    return Solved("exact", proof, {int(j): masses[j] for j in np.flatnonzero(masses > 0)})
