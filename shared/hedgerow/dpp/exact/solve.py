"""Solves a table: exactly if it is small, and otherwise from a suggestion by HiGHS.

Only `proved_bound` has to be right.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.exact.simplex import Tableau, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest, simplest_near
from hedgerow.dpp.results import Status

# A bound is called exact if a distribution comes this near it, relative to the problem's scale.
TIGHT = 1e-10


class Proof(NamedTuple):
    value: Rational
    stakes: Mapping[Any, Rational]


def proved_bound(table: Tableau, stakes: Mapping[int, Rational]) -> Proof | None:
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


def as_fractions(stakes: np.ndarray, slopes: np.ndarray, most: Rational | None) -> np.ndarray:
    """A solver's stakes as fractions, with `stakes @ slopes` at `most` if there is a limit.

    Optimal stakes are mostly simple fractions, but many would have a long common denominator.
    The limit is for a ray, where the least excess of slope would spoil the whole proof.
    """
    tolerance = 1e-12 if len(stakes) <= _FEW_GAMBLES else 0
    exact = [simplest_near(y, tolerance * y) if tolerance else mpq(y) for y in stakes.tolist()]
    guess = np.array(exact, dtype=object)
    if most is not None and len(guess):
        parts = guess * slopes
        if (excess := parts.sum() - most) > 0 and parts.any():
            row = np.abs(parts).argmax()
            guess[row] -= excess / slopes[row]
    return guess


def exactly(table: Tableau, deadline: Deadline) -> Proof | None:
    solution = minimise(table, deadline)
    return proved_bound(table, solution.stakes) if solution.status == "optimal" else None


def loss_table(gambles: np.ndarray, weight: np.ndarray) -> Tableau:
    """The table whose floor is the most that stakes of total 1 are sure to lose."""
    subsidy = np.full((len(gambles), 1), ONE)
    payoff = np.array([ZERO] * len(weight) + [ONE])
    return Tableau(np.hstack([gambles, subsidy]), payoff, np.append(weight, ZERO))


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


def solve(table: Tableau, deadline: Deadline) -> Solved:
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


def _suggested(table: Tableau, deadline: Deadline) -> Solved | None:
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
    table = table._replace(gambles=table.gambles[staked])
    most = None if table.weight[-1] else table.payoff[-1]
    proof = proved_bound(table, dict(enumerate(as_fractions(stakes, table.gambles[:, -1], most))))
    if proof is None or proof.value < hoped - slack / 1000:
        proof = exactly(table, deadline) or proof
    if proof is None or abs(nearest(proof.value) - hoped) > slack:
        return None
    proof = Proof(proof.value, {int(staked[row]): y for row, y in proof.stakes.items()})
    return Solved("exact", proof, {int(j): masses[j] for j in np.flatnonzero(masses > 0)})
