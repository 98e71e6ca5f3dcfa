"""The simplex method in exact arithmetic, for the one linear program that inference needs.

    minimise payoff . q   subject to   gambles @ q >= 0,   weight . q = 1,   q >= 0

Its dual is the paper's: the largest m for which payoff - m weight >= stakes @ gambles.
"""

import heapq
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import ONE, ZERO, Rational

# How many columns join the working set when none in it improves the solution.
_INTAKE = 30


class Tableau(NamedTuple):
    """Arrays of rationals, with a column for each atom and a row of `gambles` for each gamble."""

    gambles: np.ndarray
    payoff: np.ndarray
    weight: np.ndarray


class Solution(NamedTuple):
    status: Literal["optimal", "infeasible", "unbounded"]
    value: Rational | None = None
    stakes: Mapping[int, Rational] = {}
    masses: Mapping[int, Rational] = {}


class _Basis:
    """Columns are the atoms, then a slack for each gamble. The last row starts on an artificial."""

    def __init__(self, table: Tableau, deadline: Deadline) -> None:
        rows, atoms = table.gambles.shape
        self.inverse = np.where(np.eye(rows + 1, dtype=bool), -ONE, ZERO)
        self.inverse[-1, -1] = ONE
        self.columns = np.hstack([np.vstack([table.gambles, table.weight]), self.inverse])
        self.artificial = atoms + rows
        self.members = list(range(atoms, self.artificial + 1))
        self.working = list(range(atoms, self.artificial))
        self.deadline = deadline

    def prices(self, costs: np.ndarray) -> np.ndarray:
        basic = costs[self.members]
        rows = np.flatnonzero(basic)
        return basic[rows] @ self.inverse[rows] if len(rows) else np.full(len(basic), ZERO)

    def entering(self, costs: np.ndarray) -> int | None:
        prices = self.prices(costs)
        rows = np.flatnonzero(prices)
        if self.working:
            block = self.columns[rows[:, None], self.working]
            reduced = costs[self.working] - prices[rows] @ block
            if reduced[best := reduced.argmin()] < 0:
                return self.working[best]
        reduced = costs[:-1] - prices[rows] @ self.columns[rows, :-1]
        negative = np.flatnonzero(reduced < 0).tolist()
        improving = heapq.nsmallest(_INTAKE, negative, key=reduced.__getitem__)
        self.working += improving
        return improving[0] if improving else None

    def leaving(self, direction: np.ndarray) -> int | None:
        """The lexicographic ratio test, which cannot cycle however degenerate the problem is."""
        tied = np.flatnonzero(direction > 0)
        for column in range(-1, len(direction) - 1):
            if len(tied) <= 1:
                break
            ratios = self.inverse[tied, column] / direction[tied]
            # A slack enters its row with a minus sign, which reverses the order in its column.
            tied = tied[ratios == (ratios.min() if column == -1 else ratios.max())]
        return int(tied[0]) if len(tied) else None

    def descend(self, costs: np.ndarray) -> bool:
        """Pivots to the optimum. False if the cost falls without end."""
        while (column := self.entering(costs)) is not None:
            self.deadline.check()
            direction = self.inverse @ self.columns[:, column]
            if (row := self.leaving(direction)) is None:
                return False
            pivot_row = self.inverse[row] / direction[row]
            rows, columns = np.flatnonzero(direction), np.flatnonzero(pivot_row)
            self.inverse[np.ix_(rows, columns)] -= np.outer(direction[rows], pivot_row[columns])
            self.inverse[row], self.members[row] = pivot_row, column
        return True


def minimise(table: Tableau, deadline: Deadline) -> Solution:
    rows, atoms = table.gambles.shape
    basis = _Basis(table, deadline)
    basis.descend(np.array([ZERO] * (atoms + rows) + [ONE]))
    # Every other row has a zero right-hand side, so the artificial is either 1 or gone.
    if basis.artificial in basis.members:
        return Solution("infeasible")
    costs = np.concatenate([table.payoff, [ZERO] * (rows + 1)])
    if not basis.descend(costs):
        return Solution("unbounded")
    *prices, value = basis.prices(costs)
    stakes = {row: price for row, price in enumerate(prices) if price}
    levels = zip(basis.members, basis.inverse[:, -1], strict=True)
    return Solution("optimal", value, stakes, {int(j): q for j, q in levels if j < atoms and q})
