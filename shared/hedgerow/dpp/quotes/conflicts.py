"""Quotes that conflict: the arbitrage that they allow, and the fewest to set aside."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import highspy
import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.cells import TOP
from hedgerow.dpp.exact import highs
from hedgerow.dpp.exact.solve import Proof, sure_loss
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.quotes.banded import ROOM, StrikeGrid
from hedgerow.dpp.quotes.sides import ASK, BID, Quote, Side, decimal, gains, is_quoted
from hedgerow.dpp.rational import ONE, ZERO
from hedgerow.errors import InputError

# A dual value or a widening below this, in typical strike gaps, is the solver's noise.
_NOISE = 1e-10
# Prices are read to 15 digits, so a gain below this share of the largest strike is no arbitrage.
LAST_DIGIT = mpq(1, 10**14)
# Among this few sides, the exact search takes them all.
_FEW_SIDES = 16
# The search for the fewest quotes ends at so many conflicts or rounds, and never by the clock.
_FEW_CONFLICTS, _ROUNDS = 100, 30


class Conflicts:
    """The program that widens the sides until they agree: all evenly, or each by its own amount.

    A quote is set aside by letting its sides widen for nothing.
    """

    def __init__(self, grid: StrikeGrid, deadline: Deadline) -> None:
        self.grid, self.deadline, n = grid, deadline, grid.count
        self._quotes = np.array([side.quote for side in grid.sides])
        sides = np.arange(len(self._quotes))
        lower, upper = grid.column_bounds(extra=1 + len(sides))
        lower[n + 1] = -ROOM
        widenings = (n + 1 + sides, [0 * sides + n + 1, n + 2 + sides], grid.signs)
        entries = [*grid.side_entries(), widenings]
        self._model: Any = grid.model((lower, upper), grid.side_bounds(), entries)
        rows, values = grid.atom_entries(np.append(grid.nodes, np.inf))
        atoms = highs.joined([(rows, np.arange(n + 1), values)])
        highs.add_columns(self._model, np.zeros(n + 1), atoms)

    def _widen(self, is_free: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The even widening and then each side's own, and the stakes that show they are needed."""
        n, count = self.grid.count, len(is_free)
        columns = n + 2 + np.arange(count, dtype=np.int32)
        self._model.changeColsBounds(count, columns, np.zeros(count), np.where(is_free, np.inf, 0))
        status = highs.run(self._model, np.append(np.zeros(n + 1), costs), self.deadline)
        if status != highs.Status.kOptimal:
            raise InputError("the solver could not tell whether the quotes conflict")
        solution = self._model.getSolution()
        stakes = np.array(solution.row_dual[n + 1 :]) * self.grid.signs
        return np.array(solution.col_value[n + 1 : n + 2 + count]), stakes

    def _suspects(self, aside: Collection[int]) -> tuple[list[Side], float]:
        """The sides of the portfolio that earns most per contract, and what it earns."""
        is_aside = np.isin(self._quotes, list(aside))
        widenings, stakes = self._widen(is_aside, np.append(1.0, 0 * is_aside))
        order = np.argsort(-stakes, kind="stable")
        is_staked = (stakes > _NOISE) | (len(stakes) <= _FEW_SIDES and widenings[0] < ROOM)
        return [self.grid.sides[j] for j in order[(is_staked & ~is_aside)[order]]], widenings[0]

    def arbitrage(self, aside: Collection[int] = ()) -> Proof | None:
        """HiGHS picks the sides, even at a tiny gain, and fractions prove it."""
        sides, growths = self._suspects(aside)[0], self.grid.discount.growths
        if not sides:
            return None
        places = [*sorted({(ZERO, 0)} | {(side.strike, 0) for side in sides}), TOP]
        weight = np.array(([ONE] * (len(places) - 1) + [ZERO]) * len(growths))
        table = np.array([gains({side: ONE}, places, growths) for side in sides])
        loss = sure_loss(table, weight, self.deadline)
        if loss is None or loss.value <= LAST_DIGIT * places[-2][0]:
            return None
        return Proof(loss.value, {sides[row]: y for row, y in loss.stakes.items()})

    def _conflict(self, aside: Collection[int]) -> list[int]:
        sides, gain = self._suspects(aside)
        if gain < ROOM:
            loss = self.arbitrage(aside)
            sides = list(loss.stakes) if loss else []
        return [side.quote for side in sides]

    def repair(self, quotes: Sequence[Quote]) -> tuple[set[int], bool]:
        """The quotes to set aside, and whether no fewer would do."""
        count = len(self._quotes)
        widenings, _ = self._widen(np.full(count, True), np.append(count + 1.0, np.ones(count)))
        enough = set(self._quotes[widenings[1:] > ROOM / 2 + widenings[0] + ROOM].tolist())
        while conflict := self._conflict(enough):
            enough.add(conflict[0])
        if len(enough) > _FEW_CONFLICTS:
            return enough, False
        return fewest(self._conflict, quotes, _ROUNDS, self.deadline, enough)


def fewest(
    conflict_in: Callable[[Collection[int]], list[int]],
    quotes: Sequence[Quote],
    rounds: int,
    deadline: Deadline,
    enough: set[int] | None = None,
) -> tuple[set[int], bool]:
    """The fewest quotes that end all conflict, stalest first, and whether no fewer would do.

    `conflict_in` names quotes that conflict while those it is given are set aside. Every repair
    takes a quote from each conflict. So the cheapest set that meets all the conflicts found so far
    is the best repair as soon as it leaves no other: this is the implicit hitting set method.
    """
    costs, conflicts, chosen = _costs(quotes), list[list[int]](), set[int]()
    counts: Counter[int] = Counter()

    def cost(aside: set[int]) -> float:
        return costs[list(aside)].sum()

    for _ in range(rounds):
        trial = set(chosen)
        while conflict := conflict_in(trial):
            conflicts.append(conflict)
            counts.update(set(conflict))
            trial.add(max(conflict, key=counts.__getitem__))
        enough = trial if enough is None else min(enough, trial, key=cost)
        if len(conflicts) > _FEW_CONFLICTS:
            break
        chosen = _hitting_set(conflicts, costs, deadline)
        if cost(chosen) >= cost(enough):
            return enough, True
    assert enough is not None
    for quote in sorted(enough, key=lambda quote: -costs[quote]):
        if not conflict_in(enough - {quote}):
            enough = enough - {quote}
    return enough, len(enough) <= len(chosen)


def _costs(quotes: Sequence[Quote]) -> np.ndarray:
    """Nearly equal costs of setting each quote aside: least for the oldest, and then the dearest.

    An option deep in the money trades least, and its twin out of the money says as much.
    """

    def freshness(j: int) -> tuple[float, float]:
        quote = quotes[j]
        price = max(filter(is_quoted, (quote.bid, quote.ask)), key=float, default=0.0)  # type: ignore[arg-type]
        return quote.time.timestamp() if quote.time else -np.inf, -(price or 0)

    ranks = np.argsort(sorted(range(len(quotes)), key=freshness))
    return _FEW_CONFLICTS * len(quotes) + ranks.astype(float)


def _hitting_set(conflicts: list[list[int]], costs: np.ndarray, deadline: Deadline) -> set[int]:
    if not conflicts:
        return set()
    members = sorted({quote for conflict in conflicts for quote in conflict})
    rows = [(i, np.searchsorted(members, list(set(each))), 1) for i, each in enumerate(conflicts)]
    count, ones = len(members), np.ones(len(conflicts))
    model: Any = highs.model(
        (np.zeros(count), np.ones(count)), (ones, ones * np.inf), highs.joined(rows)
    )
    whole = np.full(count, highspy.HighsVarType.kInteger)
    model.changeColsIntegrality(count, np.arange(count, dtype=np.int32), whole)
    model.setOptionValue("solver", "choose")
    highs.run(model, costs[members], deadline)
    deadline.check()
    return {q for q, x in zip(members, model.getSolution().col_value, strict=True) if x > 0.5}


def crossed_americans(quotes: Sequence[Quote]) -> list[tuple[Side, Side]]:
    """The bid and ask of each American contract that can be sold for more than it costs."""
    return [
        (
            Side(BID, q.type == "call", decimal(q.strike), decimal(q.bid), number),
            Side(ASK, q.type == "call", decimal(q.strike), decimal(q.ask), number),
        )
        for number, q in enumerate(quotes)
        if q.style == "american" and q.bid and q.ask and q.bid > q.ask
        if decimal(q.bid) > decimal(q.ask)
    ]
