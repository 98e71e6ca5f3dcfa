"""Bounds a piecewise-linear query on a chain: HiGHS picks the quotes, and fractions prove it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow.dpp import limits
from hedgerow.dpp.cells import TOP
from hedgerow.dpp.exact import highs, tables
from hedgerow.dpp.exact.simplex import Tableau
from hedgerow.dpp.exact.solve import TIGHT, Proof, as_fractions, exactly, proved_bound, solve
from hedgerow.dpp.gambles import CERTAIN, Gamble
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Problem, Splitter, Weighted
from hedgerow.dpp.quotes.banded import Banded, Lines, StrikeGrid, Suggestion
from hedgerow.dpp.quotes.sides import PRICE, Side, gains
from hedgerow.dpp.rational import ONE, Rational, nearest
from hedgerow.dpp.results import Bound, Mass

_MOST_STEPS = 50
# Where HiGHS fails, a chain this small is solved in fractions. A larger one gets no stakes.
_FEW_SIDES = 60
# A proof that is nearly tight is made exact only if its table has at most this many entries.
_SMALL_TABLE = 5_000
# Less weight than this cannot be told from none, at the solver's tolerance.
_NO_WEIGHT = 1e-11
# The shares of the largest cost by which the outcomes of no weight are charged, in turn.
_MARGINS = (0, 1e-9, 1e-6)


class Hedger:
    """Quotes, and a problem's assumptions and gambles, which are piecewise linear in S.

    A stake's key is its side, or the place of its gamble in the problem. Each solve starts from
    the last one's basis, so one thread at a time may use this.
    """

    def __init__(self, grid: StrikeGrid, problem: Problem, deadline: Deadline) -> None:
        self.grid, self.problem, self.growths = grid, problem, grid.discount.growths
        regions = problem._replace(variables=[PRICE.value]).regions(CERTAIN, CERTAIN, deadline)
        self.cells = [region.cell for region in regions]
        each_view = zip(*(region.gambles for region in regions), strict=True)
        self.views = [[piece for pieces in view for piece in pieces] for view in each_view]
        self.keys: list[Any] = [*grid.sides, *range(len(self.views))]
        domain = Lines([piece for region in regions for piece in region.query])
        with np.errstate(all="ignore"):
            self.banded = Banded(grid, domain, list(map(Lines, self.views)))

    def pieces(self, payoff: Gamble, likelihood: Gamble, deadline: Deadline) -> list[Weighted]:
        splitter = Splitter([PRICE.value], deadline)
        return [p for cell in self.cells for p in splitter.weighted(payoff, likelihood, cell)]

    def bound(self, query: Sequence[Weighted], sign: int, deadline: Deadline) -> Bound:
        if sign < 0:
            query = [piece._replace(payoff=-piece.payoff) for piece in query]
        # Numbers beyond a float's range make the suggestion fail, which is allowed for below.
        with np.errstate(all="ignore"):
            for margin in _MARGINS:
                if bound := self._suggested(query, margin, deadline):
                    return bound
        is_small = len(self.keys) <= _FEW_SIDES
        keys = self.keys if is_small else []
        status, proof, _ = solve(self._table(query, [{key: ONE} for key in keys]), deadline)
        if proof:
            return Bound("certified", proof.value, {keys[j]: y for j, y in proof.stakes.items()})
        return Bound(status if is_small else "uncertified")

    def _suggested(
        self, query: Sequence[Weighted], margin: float, deadline: Deadline
    ) -> Bound | None:
        lines = Lines(query)
        self.banded.include(lines.atoms())
        payoff, weight = lines(self.banded.atoms)
        found = self._descend(payoff, weight, margin, deadline)
        if not isinstance(found, Suggestion):
            return Bound("unbounded") if found == highs.Status.kUnbounded and not margin else None
        masses, stakes = found
        hoped = payoff @ masses / (weight @ masses)
        gross = np.abs(payoff) @ masses / (weight @ masses)
        slack = TIGHT * max(gross, np.abs(payoff).max() / 100)
        staked = np.flatnonzero(stakes).tolist()
        if not np.isfinite([*stakes[staked], hoped, slack]).all():
            return None
        keys = [self.keys[j] for j in staked]
        proof = self._proof(query, keys, stakes[staked])
        pieces = len(query) + sum(map(len, self.views))
        is_small = len(keys) * (len(keys) + pieces) <= _SMALL_TABLE
        is_last_hope = proof is None and margin == _MARGINS[-1] and pieces < _FEW_SIDES
        # A bound that is shown with its certificate is worth finding to the last digit.
        is_short = proof is None or proof.value < hoped - slack / 1000
        if is_short and (is_small or is_last_hope):
            exact = exactly(self._table(query, [{key: ONE} for key in keys]), deadline)
            if exact:
                proof = Proof(exact.value, {keys[j]: y for j, y in exact.stakes.items()})
        if proof is None:
            return None
        is_tight = abs(nearest(proof.value) - hoped) <= 10 * slack
        return Bound("exact" if is_tight else "certified", *proof, self._distribution(masses))

    def _proof(
        self, query: Sequence[Weighted], keys: list[Any], stakes: np.ndarray
    ) -> Proof | None:
        """The bound that these stakes prove, once they are fractions."""
        tail = [piece for piece in query if piece.cell.box[0][1] == TOP]
        most = tail[0].payoff.coefficient(0) if tail and not tail[0].weight.degree else None
        slopes = np.array([self._far_slope(key) for key in keys], dtype=object)
        hedge = dict(zip(keys, as_fractions(stakes, slopes, most), strict=True))
        if any(stake < 0 for stake in hedge.values()):
            return None
        proof = proved_bound(self._table(query, [hedge]), {0: ONE})
        return proof and Proof(proof.value, hedge)

    def _far_slope(self, key: Side | int) -> Rational:
        if isinstance(key, Side):
            return key.sign * key.is_call * ONE
        return max(self.views[key], key=lambda piece: piece[0].box)[1].coefficient(0)

    def _table(self, query: Sequence[Weighted], hedges: list[Mapping[Any, Rational]]) -> Tableau:
        """The query and each hedge, at every place where one of them bends or jumps."""
        keys = {key for hedge in hedges for key in hedge}
        views = [piece for key in keys if isinstance(key, int) for piece in self.views[key]]
        strikes = ((key.strike, 0) for key in keys if isinstance(key, Side))
        possible = {k for k in strikes if any(c.box[0][0] <= k <= c.box[0][1] for c in self.cells)}
        places = sorted(tables.ends((piece[0] for piece in (*query, *views)), 0) | possible)
        repeats = len(self.growths)
        entries = len(hedges) * len(places) * repeats
        limits.within(entries, limits.TABLE_ENTRIES, "breakpoints times quotes in one hedge")
        rows = np.empty((len(hedges), len(places) * repeats), dtype=object)
        for row, hedge in zip(rows, hedges, strict=True):
            sides = {key: y for key, y in hedge.items() if isinstance(key, Side)}
            row[:] = gains(sides, places, self.growths)
            for j in hedge.keys() - sides.keys():
                row += np.tile(hedge[j] * tables.sample(self.views[j], 0, places), repeats)
        payoff, weight = (np.tile(v, repeats) for v in tables.sample_query(query, 0, places))
        return Tableau(rows, payoff, weight)

    def _descend(
        self, payoff: np.ndarray, weight: np.ndarray, margin: float, deadline: Deadline
    ) -> Suggestion | highs.Status:
        """Dinkelbach's method: the masses of least payoff / weight, and the stakes that show it.

        With a `margin`, the stakes have room for rounding at the outcomes of no weight.
        """
        last, is_ray = self.banded.last, np.isinf(self.banded.atoms.real)
        is_heavy = last and weight @ last.masses > 1e-3
        start = last if is_heavy else self.banded.minimise(-weight, deadline)
        if not isinstance(start, Suggestion) or not weight @ start.masses >= _NO_WEIGHT:
            return highs.Status.kUnknown
        masses, is_linear = start.masses, len(self.growths) == 1 and (weight == ~is_ray).all()
        for _ in range(_MOST_STEPS):
            ratio = payoff @ masses / (weight @ masses)
            costs = payoff - ratio * weight
            costs -= margin * np.abs(costs).max() * ((weight == 0) & ~is_ray)
            found = self.banded.minimise(costs, deadline)
            if not isinstance(found, Suggestion) or is_linear:
                return found
            seen = weight @ found.masses
            escaped = costs[is_ray] @ found.masses[is_ray]
            if seen < _NO_WEIGHT and escaped < -1e-9 * np.abs(costs).max():
                return highs.Status.kUnbounded
            if seen < _NO_WEIGHT or payoff @ found.masses / seen >= ratio - 1e-13 * abs(ratio):
                return Suggestion(masses, found.stakes)
            masses = found.masses
        return highs.Status.kUnknown

    def _distribution(self, masses: np.ndarray) -> list[Mass]:
        atoms = self.banded.atoms
        shares = masses / masses[np.isfinite(atoms.real)].sum()
        held = np.flatnonzero(shares > 1e-15)
        held = held[np.argsort(atoms[held])]
        return list(map(_mass, atoms[held].tolist(), shares[held].tolist()))


def _mass(atom: complex, share: float) -> Mass:
    if atom.real == np.inf:
        return Mass({}, 0.0, "+inf", "S", share)
    if atom.imag:
        return Mass({"S": atom.real}, share, "above" if atom.imag > 0 else "below", "S")
    return Mass({"S": atom.real}, share)
