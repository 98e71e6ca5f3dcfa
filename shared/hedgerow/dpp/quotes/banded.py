"""A chain as a banded linear program in floating point, which suggests hedges and distributions.

The unknowns are the call price C at zero and at each strike, the discount factor D, and the
state prices: the discounted probability of each atom, and a ray for mass that escapes to
infinity. Second differences of C are the state prices, and a put costs C(k) - C(0) + k D.

An atom is a complex number. Its real part is the price, and its imaginary part is -1 just below
that price and 1 just above. NumPy then sorts atoms in the order of the line.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.dpp.exact import highs
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Piece, Weighted
from hedgerow.dpp.quotes.sides import BID, Discount, Side
from hedgerow.dpp.rational import nearest

_MOST_SPARE_ATOMS = 600
# Quotes that agree with this much to spare, in strike gaps, agree beyond the solver's tolerance.
ROOM = 100 * highs.TOLERANCE


class Lines:
    """The linear polynomials of some pieces, in floats."""

    def __init__(self, pieces: Sequence[Piece | Weighted]) -> None:
        pieces = sorted(pieces, key=lambda piece: piece[0].box[0])
        self._ends = np.array(
            [
                [complex(x if x == math.inf else nearest(x), side) for x, side in piece[0].box[0]]
                for piece in pieces
            ]
        )
        lines = [[(nearest(f.constant), nearest(f.coefficient(0))) for f in p[1:]] for p in pieces]
        self._intercepts, self._slopes = np.array(lines).T

    def __call__(self, atoms: np.ndarray) -> np.ndarray:
        """A row for each polynomial: its value at each atom, or slope, or NaN off the pieces."""
        piece = np.searchsorted(self._ends[:, 0], atoms, side="right") - 1
        slopes = self._slopes[:, piece]
        values = self._intercepts[:, piece] + slopes * np.nan_to_num(atoms.real, posinf=0)
        values = np.where(np.isinf(atoms.real), slopes, values)
        return np.where((piece >= 0) & (atoms <= self._ends[piece, 1]), values, np.nan)

    def atoms(self) -> np.ndarray:
        """The ends of the pieces. An open end where nothing jumps is left to its point."""
        ends = self._ends.ravel()
        there, at_point = self(ends), self(ends.real + 0j)
        is_smooth = (np.abs(there - at_point) <= 1e-14 * np.abs(there)).all(axis=0)
        return np.where(is_smooth, ends.real, ends)


class StrikeGrid:
    """The columns C and D, and the rows that tie them to atoms. Money is in typical strike gaps."""

    def __init__(self, sides: Sequence[Side], discount: Discount) -> None:
        signs, calls, strikes, prices, _ = (
            np.array(part, dtype=float) for part in zip(*sides, strict=True)
        )
        self.nodes = np.unique(np.append(strikes, 0.0))
        gaps = np.diff(np.unique(np.append(strikes[signs != BID], self.nodes[[0, -1]])))
        self.unit = float(np.median(gaps)) if len(gaps) else 1.0
        self.signs, self.is_call, self.prices = signs, calls > 0, prices / self.unit
        self.node_of = np.searchsorted(self.nodes, strikes)
        self.count = len(self.nodes)
        """D's column, and the ray's row. The curve takes one more than this of both."""
        self.sides, self.discount = sides, discount

    def column_bounds(self, extra: int = 0) -> highs.Bounds:
        lower = np.zeros(self.count + 1 + extra)
        upper = np.full(len(lower), np.inf)
        lower[self.count], upper[self.count] = self.discount[:2]
        return lower, upper

    def curve_entries(self) -> list[highs.Entries]:
        """Row i: C bends by the mass at node i. Last row: C ends at the ray."""
        n, steep = self.count, self.unit / np.diff(self.nodes)
        node = np.arange(n)
        return [
            (node[:-1], node[1:], steep),
            (node[1:], node[:-1], steep),
            (node, node, -np.append(steep, 0) - np.append(0, steep)),
            ([0, n], [n, n - 1], 1),
        ]

    def atom_entries(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two rows that a unit of mass at each price weighs on, and by how much.

        One between two nodes weighs on both, and one beyond the last on the ray too.
        """
        left = np.searchsorted(self.nodes, prices, side="right") - 1
        gaps = np.append(np.diff(self.nodes), self.unit)[left]
        is_ray, share = np.isinf(prices), (prices - self.nodes[left]) / gaps
        near = np.where(left == self.count - 1, ~is_ray, 1 - share)
        far = np.where(is_ray, 1 / self.unit, np.minimum(share, 1e300))
        return np.array([left, left + 1]), -np.array([near, far])

    def price_entries(
        self, rows: np.ndarray, nodes: np.ndarray, puts: np.ndarray
    ) -> list[highs.Entries]:
        """Makes each row the price of the call at its node, or of the put."""
        own = ~puts | (nodes > 0)
        puts = puts & own
        strikes = self.nodes[nodes[puts]] / self.unit
        return [(rows[own], nodes[own], 1), (rows[puts], 0, -1), (rows[puts], self.count, strikes)]

    def side_entries(self) -> list[highs.Entries]:
        """A row for the price of each side, after the curve's rows."""
        rows = self.count + 1 + np.arange(len(self.signs))
        return self.price_entries(rows, self.node_of, ~self.is_call)

    def side_bounds(self) -> highs.Bounds:
        bids = self.signs == BID
        return np.where(bids, self.prices, -np.inf), np.where(bids, np.inf, self.prices)

    def model(
        self, columns: highs.Bounds, rows: highs.Bounds, entries: list[highs.Entries]
    ) -> highs.Model:
        """The rows of the curve, followed by these. It has no atoms yet."""
        lower, upper = (np.append(np.zeros(self.count + 1), ends) for ends in rows)
        return highs.model(columns, (lower, upper), highs.joined(self.curve_entries() + entries))


class Suggestion(NamedTuple):
    """A state price for each atom, and a stake on each side and then on each view."""

    masses: np.ndarray
    stakes: np.ndarray


class Banded:
    """The program in which a call's quotes bound its column, and a put's or a view's a row."""

    def __init__(self, grid: StrikeGrid, domain: Lines, views: Sequence[Lines]) -> None:
        self.grid, self.views = grid, views
        self._puts, put_row = np.unique(grid.node_of[~grid.is_call], return_inverse=True)
        # Where each side's dual value is, among those of the columns C and then the put rows.
        self._place = grid.node_of.copy()
        self._place[~grid.is_call] = grid.count + put_row
        atoms = np.concatenate([grid.nodes, *(each.atoms() for each in (domain, *views))])
        self._lasting = np.unique(atoms[np.isfinite(domain(atoms)[0])])
        typical = np.append(self._lasting[self._lasting.real <= 2 * grid.nodes[-1]], 0)
        sizes = [np.abs(np.nan_to_num(view(typical))).mean() for view in views]
        self._sizes = np.array([size or 1 for size in sizes])
        self._build()

    def _build(self) -> None:
        grid, n, extra = self.grid, self.grid.count, len(self.views)
        floor, cap = np.full(n + len(self._puts), -np.inf), np.full(n + len(self._puts), np.inf)
        bids, asks = grid.side_bounds()
        np.maximum.at(floor, self._place, bids)
        np.minimum.at(cap, self._place, asks)
        best = np.where(grid.signs == BID, floor[self._place], cap[self._place])
        self._is_best, self._quoted = grid.prices == best, (floor, cap)
        rows = n + 1 + np.arange(len(self._puts))
        entries = grid.price_entries(rows, self._puts, np.full(len(rows), True))
        bounds = np.append(floor[n:], np.zeros(extra)), np.append(cap[n:], np.full(extra, np.inf))
        self._model = grid.model(grid.column_bounds(), bounds, entries)
        self._narrow(0)
        # What one unit of each atom's column is worth: of slope for the ray, or else of mass.
        self.atoms, self._worth = np.empty(0, complex), np.empty(0)
        self.last: Suggestion | None = None
        self._add(self._lasting)

    def include(self, atoms: np.ndarray) -> None:
        # An atom far beyond the strikes would spoil the scaling of the queries that follow it.
        added = self.atoms[len(self._lasting) :]
        spare = set(added.tolist()).difference(atoms.tolist())
        reach = 10 * self.grid.nodes[-1]
        if len(spare) > _MOST_SPARE_ATOMS or any(atom.real > reach for atom in spare):
            self._build()
        new = set(atoms.tolist()).difference(self.atoms.tolist())
        self._add(np.sort(np.array(list(new), complex)))

    def _add(self, atoms: np.ndarray) -> None:
        rows, values = self.grid.atom_entries(atoms.real)
        worth, columns = 1 / np.abs(values).max(axis=0), np.arange(len(atoms))
        entries: list[highs.Entries] = [(rows, columns, values * worth)]
        first = self.grid.count + 1 + len(self._puts)
        for j, view in enumerate(self.views):
            entries.append((first + j, columns, view(atoms)[0] * worth / self._sizes[j]))
        highs.add_columns(self._model, np.zeros(len(atoms)), highs.joined(entries))
        self.atoms, self._worth = np.append(self.atoms, atoms), np.append(self._worth, worth)
        if self.last:
            self.last = self.last._replace(masses=np.append(self.last.masses, 0 * worth))

    def has_room(self, deadline: Deadline) -> bool:
        """Whether the quotes would still agree if each were a little narrower."""
        self._narrow(ROOM)
        found = self.minimise(np.zeros(len(self.atoms)), deadline)
        self._narrow(0)
        return isinstance(found, Suggestion)

    def _narrow(self, amount: float) -> None:
        n, floor, cap = self.grid.count, self._quoted[0] + amount, self._quoted[1] - amount
        places = np.arange(len(floor), dtype=np.int32)
        model: Any = self._model
        model.changeColsBounds(n, places[:n], floor[:n], cap[:n])
        model.changeRowsBounds(len(self._puts), places[n:] + 1, floor[n:], cap[n:])

    def minimise(self, costs: np.ndarray, deadline: Deadline) -> Suggestion | highs.Status:
        """`costs` are per unit of each atom, which for the ray is a slope."""
        grid, n = self.grid, self.grid.count
        is_capped = self.views or (grid.is_call & (grid.signs != BID)).any()
        if not is_capped and (costs[np.isinf(self.atoms.real)] < 0).any():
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
        duals = np.array(solution.col_dual[:n] + solution.row_dual[n + 1 :])
        on_sides = duals[self._place] * grid.signs * self._is_best
        stakes = np.append(on_sides, duals[n + len(self._puts) :])
        units = np.append(np.full(len(on_sides), grid.unit), self._sizes)
        self.last = Suggestion(masses, np.where(stakes > 1e-13, stakes * size / units, 0))
        return self.last
