"""Bounds a piecewise-linear query on a chain: HiGHS picks the quotes, and fractions prove it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.exact import highs, tables
from hedgerow.dpp.exact.simplex import Table
from hedgerow.dpp.exact.solve import TIGHT, polished, solve
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.model import Bound
from hedgerow.dpp.pieces import Weighted
from hedgerow.dpp.quotes.banded import Banded, Layout, Suggestion
from hedgerow.dpp.quotes.sides import Discount, Side, tabulate
from hedgerow.dpp.rational import nearest
from hedgerow.dpp.results import Mass

_MOST_STEPS = 50
# Where HiGHS fails, a chain this small is solved in fractions. A larger one gets no stakes.
_FEW_SIDES = 60
# Less weight than this cannot be told from none, at the solver's tolerance.
_NO_WEIGHT = 1e-11
_CURVE_SLACK = 1e-7


class _Point(NamedTuple):
    """State prices, the row that each atom takes, and what they add up to."""

    masses: np.ndarray
    pieces: np.ndarray
    payoff: float
    weight: float


class _Sampled:
    """A query in floats, with a column for the ray and then each atom.

    The three rows are for the pieces that an atom can touch: from below, at it, and from above.
    """

    def __init__(self, query: Sequence[Weighted], banded: Banded) -> None:
        query = sorted(query, key=lambda piece: piece.cell.box[0])
        boxes = [piece.cell.box[0] for piece in query]
        ends = np.array([[nearest(x) if x != math.inf else x for x, _ in box] for box in boxes])
        banded.include(ends[np.isfinite(ends)])
        self.atoms = np.append(np.inf, banded.atoms)
        first = np.searchsorted(ends[:, 1], self.atoms)
        last = np.searchsorted(ends[:, 0], self.atoms, side="right") - 1
        touched = np.array([first, np.minimum(first + 1, last), last])

        sides = np.array([[side for _, side in box] for box in boxes])
        self.sides = ((ends[touched] == self.atoms[:, None]) * sides[touched]).sum(axis=2)
        lines = np.array(
            [[[nearest(f.constant), nearest(f.coefficient(0))] for f in p[1:]] for p in query]
        )
        ones, prices = np.append(0, np.ones(len(banded.atoms))), np.append(1, banded.atoms)
        self.payoff, self.weight = (
            lines[touched, k, 0] * ones + lines[touched, k, 1] * prices for k in (0, 1)
        )
        self.columns = np.arange(len(self.atoms))

    def cheapest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At a jump an atom takes the lower side. Where there is none it stays at the point."""
        nudged = values + 1e-13 * np.abs(values).max() * np.abs(self.sides)
        pieces = nudged.argmin(axis=0)
        return values[pieces, self.columns], pieces

    def point(self, masses: np.ndarray, pieces: np.ndarray) -> _Point:
        payoff, weight = (
            each[pieces, self.columns] @ masses for each in (self.payoff, self.weight)
        )
        return _Point(masses, pieces, float(payoff), float(weight))

    def size(self, point: _Point) -> float:
        """The scale against which an error in the point's value is measured."""
        gross = np.abs(self.payoff[point.pieces, self.columns]) @ point.masses / point.weight
        return float(max(gross, np.abs(self.payoff).max() / 100))

    def distribution(self, point: _Point) -> list[Mass]:
        shares = (point.masses / point.masses[1:].sum()).tolist()
        prices, sides = self.atoms.tolist(), self.sides[point.pieces, self.columns].tolist()
        masses = [
            Mass({"S": prices[j]}, shares[j], "above" if sides[j] > 0 else "below", "S")
            if sides[j]
            else Mass({"S": prices[j]}, shares[j])
            for j in np.argsort(self.atoms)[:-1].tolist()
            if shares[j] > 1e-15
        ]
        return masses + ([Mass({}, 0.0, "+inf", "S", shares[0])] if shares[0] > 1e-15 else [])


class Hedger:
    """Each solve starts from the last one's basis, so one thread at a time may use this."""

    def __init__(self, sides: Sequence[Side], discount: Discount) -> None:
        self.sides, self.growths = sides, discount.growths
        self.banded = Banded(Layout(sides, discount))

    def floor(self, query: Sequence[Weighted], deadline: Deadline, witness: bool = True) -> Bound:
        # Numbers beyond a float's range make the suggestion fail, which is allowed for below.
        with np.errstate(all="ignore"):
            if floor := self._suggested(query, deadline, witness):
                return floor
        is_small = len(self.sides) <= _FEW_SIDES
        status, proof, _ = solve(self.table(query, range(len(self.sides) * is_small)), deadline)
        if proof:
            return Bound("certified", *proof)
        return Bound(status if is_small else "uncertified")

    def _suggested(
        self, query: Sequence[Weighted], deadline: Deadline, witness: bool
    ) -> Bound | None:
        sampled = _Sampled(query, self.banded)
        found = self._descend(sampled, deadline)
        if not isinstance(found, tuple):
            return Bound("unbounded") if found == highs.Status.kUnbounded else None
        point, stakes = found
        staked, hoped = np.flatnonzero(stakes).tolist(), point.payoff / point.weight
        slack = TIGHT * sampled.size(point)
        if not np.isfinite([*stakes[staked], hoped, slack]).all():
            return None
        # A bound that is shown with its certificate is worth finding to the last digit.
        enough = slack / 1000 if witness else _CURVE_SLACK
        proof = polished(self.table(query, staked), stakes[staked], hoped, enough, deadline)
        if proof is None:
            return None
        hedge = {staked[row]: stake for row, stake in proof.stakes.items()}
        if abs(nearest(proof.value) - hoped) > 10 * slack:
            return Bound("certified", proof.value, hedge)
        return Bound("exact", proof.value, hedge, sampled.distribution(point) if witness else None)

    def table(self, query: Sequence[Weighted], staked: Sequence[int]) -> Table:
        sides = [self.sides[j] for j in staked]
        places = sorted(
            tables.ends((p.cell for p in query), 0) | {(side.strike, 0) for side in sides}
        )
        payoff, weight = (
            np.tile(v, len(self.growths)) for v in tables.sample_query(query, 0, places)
        )
        return Table(tabulate(sides, places, self.growths), payoff, weight)

    def _descend(
        self, sampled: _Sampled, deadline: Deadline
    ) -> tuple[_Point, np.ndarray] | highs.Status:
        """Dinkelbach's method: the point of least payoff / weight, and the stakes that show it."""
        costs, pieces = sampled.cheapest(-sampled.weight)
        last = self.banded.last
        is_heavy = last and sampled.point(last.masses, pieces).weight > 1e-3
        start = last if is_heavy else self.banded.minimise(costs, deadline)
        if not isinstance(start, Suggestion):
            return highs.Status.kUnknown
        point = sampled.point(start.masses, pieces)
        if point.weight < _NO_WEIGHT:
            return highs.Status.kUnknown
        is_linear = len(self.growths) == 1 and (sampled.weight[:, 1:] == 1).all()
        for _ in range(_MOST_STEPS):
            ratio = point.payoff / point.weight
            costs, pieces = sampled.cheapest(sampled.payoff - ratio * sampled.weight)
            found = self.banded.minimise(costs, deadline)
            if not isinstance(found, Suggestion):
                return found
            trial = sampled.point(found.masses, pieces)
            if is_linear:
                return trial, found.stakes
            if (
                trial.weight < _NO_WEIGHT
                and costs[0] * found.masses[0] < -1e-9 * np.abs(costs).max()
            ):
                return highs.Status.kUnbounded
            if trial.weight < _NO_WEIGHT or trial.payoff / trial.weight >= ratio - 1e-13 * abs(
                ratio
            ):
                return point, found.stakes
            point = trial
        return highs.Status.kUnknown
