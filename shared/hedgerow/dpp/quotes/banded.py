"""A chain as a banded linear program in floating point, which suggests hedges and distributions.

The unknowns are the call price C at zero and at each strike, the discount factor D, and the
state prices: the discounted probability of each atom, and a ray for mass that escapes to
infinity. Second differences of C are the state prices, and a put costs C(k) - C(0) + k D.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.dpp.exact import highs
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.quotes.sides import BID, Discount, Side
from hedgerow.errors import InputError

_MOST_ADDED_ATOMS = 600
# Quotes that agree with this much to spare, in strike gaps, agree beyond the solver's tolerance.
ROOM = 100 * highs.TOLERANCE


class Suggestion(NamedTuple):
    """State prices for the ray and then each atom, and a stake on each side."""

    masses: np.ndarray
    stakes: np.ndarray


class Layout:
    """The columns are C, D, the ray and the atoms. Money is counted in typical strike gaps."""

    def __init__(self, sides: Sequence[Side], discount: Discount) -> None:
        signs, calls, strikes, prices = (
            np.array(part, dtype=float) for part in zip(*sides, strict=True)
        )
        self.nodes = np.unique(np.append(strikes, 0.0))
        self.unit = float(np.median(np.diff(self.nodes))) if len(self.nodes) > 1 else 1.0
        self.signs, self.is_call, self.prices = signs, calls > 0, prices / self.unit
        self.node_of = np.searchsorted(self.nodes, strikes)
        self.count = len(self.nodes)
        self.discount_column, self.ray_column = self.count, self.count + 1
        self.discount = discount

    def column_bounds(self, extra: int = 0) -> highs.Bounds:
        lower = np.zeros(2 * self.count + 2 + extra)
        upper = np.full(len(lower), np.inf)
        lower[self.discount_column], upper[self.discount_column] = self.discount[:2]
        return lower, upper

    def curve_entries(self) -> list[highs.Entries]:
        """Row i: C bends by the mass at node i. Last row: C ends at the ray."""
        n, steep = self.count, self.unit / np.diff(self.nodes)
        node, one = np.arange(n), np.ones(n)
        return [
            (node[:-1], node[1:], steep),
            (node[1:], node[:-1], steep),
            (node, node, -np.append(steep, 0) - np.append(0, steep)),
            (node, self.ray_column + 1 + node, -one),
            (np.array([0, n, n]), np.array([n, n - 1, self.ray_column]), np.array([1.0, 1, -1])),
        ]

    def price_entries(
        self, rows: np.ndarray, nodes: np.ndarray, puts: np.ndarray
    ) -> list[highs.Entries]:
        """Makes each row the price of the call at its node, or of the put."""
        own = ~puts | (nodes > 0)
        puts = puts & own
        return [
            (rows[own], nodes[own], np.ones(own.sum())),
            (rows[puts], np.zeros(puts.sum(), dtype=int), -np.ones(puts.sum())),
            (
                rows[puts],
                np.full(puts.sum(), self.discount_column),
                self.nodes[nodes[puts]] / self.unit,
            ),
        ]

    def side_bounds(self) -> highs.Bounds:
        bids = self.signs == BID
        return np.where(bids, self.prices, -np.inf), np.where(bids, np.inf, self.prices)

    def model(
        self, columns: highs.Bounds, rows: highs.Bounds, entries: list[highs.Entries]
    ) -> highs.Model:
        """The rows of the curve, followed by these."""
        lower, upper = (np.append(np.zeros(self.count + 1), ends) for ends in rows)
        row, column, value = map(np.concatenate, zip(*self.curve_entries(), *entries, strict=True))
        return highs.model(columns, (lower, upper), (row, column, value))


class Banded:
    """The program in which a call's quotes bound its column, and a put's bound a row."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._narrowing = layout, 0.0
        self._puts, put_row = np.unique(layout.node_of[~layout.is_call], return_inverse=True)
        # Where each side's dual value is, among those of the columns C and then the put rows.
        self._place = layout.node_of.copy()
        self._place[~layout.is_call] = layout.count + put_row
        self._build()

    def _build(self) -> None:
        layout, n = self.layout, self.layout.count
        floor, cap = np.full(n + len(self._puts), -np.inf), np.full(n + len(self._puts), np.inf)
        bids, asks = layout.side_bounds()
        np.maximum.at(floor, self._place, bids)
        np.minimum.at(cap, self._place, asks)
        self._is_best = layout.prices == np.where(
            layout.signs == BID, floor[self._place], cap[self._place]
        )
        rows = n + 1 + np.arange(len(self._puts))
        entries = layout.price_entries(rows, self._puts, np.full(len(rows), True))
        self._model = layout.model(layout.column_bounds(), (floor[n:], cap[n:]), entries)
        self._quoted = floor, cap
        self.narrow(self._narrowing)
        self.atoms = layout.nodes
        # What one unit of each column is worth: of slope for the ray, and of mass for an atom.
        self._worth = np.append(layout.unit, np.ones(n))
        self.last: Suggestion | None = None

    def include(self, prices: np.ndarray) -> None:
        """Adds atoms. One between two nodes weighs on both, and one beyond the last on the ray."""
        layout, nodes = self.layout, self.layout.nodes
        # An atom far beyond the strikes would spoil the scaling of the queries that follow it.
        strays = set(self.atoms[self.atoms > 10 * nodes[-1]]).difference(prices)
        if strays or len(self.atoms) > layout.count + _MOST_ADDED_ATOMS:
            self._build()
        new = np.array(sorted(set(prices.tolist()).difference(self.atoms.tolist())))
        for price, left in zip(new, np.searchsorted(nodes, new) - 1, strict=True):
            if left == layout.count - 1:
                weights = [1, min((price - nodes[left]) / layout.unit, 1e300)]
            else:
                share = (price - nodes[left]) / (nodes[left + 1] - nodes[left])
                weights = [1 - share, share]
            rows = np.array([left, left + 1], dtype=np.int32)
            worth = 1 / max(1, *weights)
            self._model.addCol(0, 0, np.inf, 2, rows, -worth * np.array(weights))
            self._worth = np.append(self._worth, worth)
        self.atoms = np.append(self.atoms, new)
        if self.last:
            self.last = self.last._replace(masses=np.append(self.last.masses, np.zeros(len(new))))

    def has_room(self, deadline: Deadline) -> bool:
        """Whether the quotes would still agree if each were a little narrower."""
        self.narrow(ROOM)
        found = self.minimise(np.zeros(len(self.atoms) + 1), deadline)
        self.narrow(0)
        return isinstance(found, Suggestion)

    def narrow(self, amount: float) -> None:
        """Moves every quote inward from its price, in the solver's eyes only."""
        self._narrowing = amount
        n, floor, cap = self.layout.count, self._quoted[0] + amount, self._quoted[1] - amount
        places = np.arange(len(floor), dtype=np.int32)
        model: Any = self._model
        model.changeColsBounds(n, places[:n], floor[:n], cap[:n])
        model.changeRowsBounds(len(self._puts), places[n:] + 1, floor[n:], cap[n:])

    def minimise(self, costs: np.ndarray, deadline: Deadline) -> Suggestion | highs.Status:
        """`costs` are per unit of the ray, which is a slope, and then per unit of each atom."""
        layout, n = self.layout, self.layout.count
        if costs[0] < 0 and not (layout.is_call & (layout.signs != BID)).any():
            # Only a call's ask limits the ray.
            return highs.Status.kUnbounded
        scaled = np.append(np.zeros(n + 1), costs * self._worth)
        if not np.isfinite(scaled).all():
            return highs.Status.kUnknown
        size = np.abs(scaled).max() or 1.0
        status = highs.run(self._model, scaled / size, deadline)
        if status != highs.Status.kOptimal:
            return status
        solution = self._model.getSolution()
        masses = np.maximum(solution.col_value[n + 1 :], 0) * self._worth
        duals = np.array(
            solution.col_dual[:n] + (solution.row_dual[n + 1 :] if len(self._puts) else [])
        )
        stakes = duals[self._place] * layout.signs * self._is_best
        self.last = Suggestion(masses, np.where(stakes > 1e-13, stakes * size / layout.unit, 0))
        return self.last


def least_widening(
    layout: Layout, deadline: Deadline, *, evenly: bool
) -> tuple[np.ndarray, np.ndarray]:
    """How far the sides must move to end all arbitrage, and the stakes that show they must.

    Each moves by its own amount. Or all move `evenly`, and then they may also narrow a little.
    """
    sides = np.arange(len(layout.signs))
    rows, count = layout.count + 1 + sides, 1 if evenly else len(sides)
    lower, upper = layout.column_bounds(extra=count)
    first = len(lower) - count
    lower[first:] = -ROOM * evenly
    entries = layout.price_entries(rows, layout.node_of, ~layout.is_call)
    entries.append((rows, first + sides % count, layout.signs))
    model = layout.model((lower, upper), layout.side_bounds(), entries)
    costs = np.append(np.zeros(first), np.ones(count))
    if highs.run(model, costs, deadline) != highs.Status.kOptimal:
        raise InputError("the solver could not tell whether the quotes conflict")
    solution = model.getSolution()
    stakes = np.array(solution.row_dual[layout.count + 1 :]) * layout.signs
    return np.array(solution.col_value[first:]) * layout.unit, stakes
