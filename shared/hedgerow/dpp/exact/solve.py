"""Solves a table: exactly if it is small, and otherwise from a suggestion by HiGHS."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.exact.certify import TIGHT, Proof, loss_table, polished, proved_floor
from hedgerow.dpp.exact.simplex import Table, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import Rational, nearest
from hedgerow.dpp.results import Status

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
    proof = proved_floor(table, solution.stakes)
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
