"""Martingale optimal transport: the linear program over the prices x and y at two expiries.

A hedge holds options on each price, and from the first expiry some units d(x) of the underlying.
On each slab of a `Mesh`, d is linear. At any x the hedge's surplus is least on one of the mesh's
lines. Along a line it is quadratic in x, and nowhere negative if its three Bernstein coefficients
are not. Those coefficients are the program's columns.

HiGHS sees only the columns that pricing brings in. Every one is then checked in fractions.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hedgerow.dpp.cells import TOP, Cell
from hedgerow.dpp.exact import highs
from hedgerow.dpp.exact.simplex import Tableau
from hedgerow.dpp.exact.solve import as_fractions, proved_bound
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.quotes.banded import StrikeGrid
from hedgerow.dpp.quotes.mesh import Mesh, Plane, Slab, plane_of
from hedgerow.dpp.quotes.sides import NOTHING, Side, premium, spread_out
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest
from hedgerow.dpp.results import Bound
from hedgerow.dpp.sos.patches import Patch, stakeless_bound

METHOD = "martingale transport"
# In units of the payoff's scale: the reduced cost below which a column comes in, the room left for
# rounding where there is no weight, and the cost of breaking a quote.
_PRICED, _MARGIN, _BREACH = 1e-7, 3e-7, 1e5
_MOST_PRICINGS = 300
# Slabs are cut while that may gain this share of the scale, and a quote is brought in if it is
# broken by this share of a strike gap.
_TOLERANCE, _BROKEN = 1e-6, 1e-6
# The program starts with this many strikes of each expiry, and each round adds this many sides.
_FIRST_STRIKES, _ADDED_SIDES = 20, 24
# No round is started once the rounds so far have had this many segments.
_MOST_WORK, _MOST_ROUNDS = 15_000, 16


class Dated(NamedTuple):
    """The key of a stake on a quote. `number` is 1 or 2."""

    number: int
    side: Side


class Drift(NamedTuple):
    """The key of a stake on one of the carry's gambles, at the low or the high `end` of a slab."""

    slab: Slab
    end: int
    gamble: int


class Marginals:
    """For each expiry: the columns C, the total mass and 1 / D times it, and their rows."""

    def __init__(self, grids: Sequence[StrikeGrid]) -> None:
        self.grids, self.entries = grids, list[highs.Entries]()
        self.rows = self.columns = 0
        self.starts, side_rows = [], []
        for grid in grids:
            n, count = grid.count, len(grid.sides)
            sides, growths = n + 1 + np.arange(count), list(map(nearest, grid.discount.growths))
            r, c, v = highs.joined([*grid.side_entries(), (sides, n + 1, -grid.prices)])
            ends = n + 1 + count + np.arange(2)
            own = [
                *grid.curve_entries(),
                (r, c, v * grid.signs[r - n - 1]),
                (ends, [[n], [n + 1]], [[-growths[0], growths[-1]], [1, -1]]),
            ]
            r, c, v = highs.joined(own)
            self.entries.append((self.rows + r, self.columns + c, v))
            self.starts.append(self.rows)
            side_rows.append(self.rows + sides)
            self.rows, self.columns = self.rows + n + 3 + count, self.columns + n + 2
        self.side_rows = np.concatenate(side_rows)
        self.keys = [Dated(k, s) for k, each in enumerate(grids, start=1) for s in each.sides]

    def row_bounds(self, count: int) -> highs.Bounds:
        """The curves' rows are equations, and all others are at least zero."""
        upper = np.full(count, np.inf)
        for start, grid in zip(self.starts, self.grids, strict=True):
            upper[start : start + grid.count + 1] = 0
        return np.zeros(count), upper


class Transport:
    """The program for one mesh. Its unknowns are scaled so that the query's weight is 1.

    The `carry` is gambles that are accepted whatever x is, such as y - x and x - y.
    """

    def __init__(
        self,
        patches: Sequence[Patch],
        grids: Sequence[StrikeGrid],
        carry: Sequence[Plane],
        cuts: set[Rational],
    ) -> None:
        self.patches, self.grids, self.carry = patches, grids, carry
        self.mesh = mesh = Mesh(patches, grids, cuts)
        self._unit = grids[1].unit
        self._views = [
            [plane_of(g) for g in view] for view in zip(*(p.gambles for p in patches), strict=True)
        ]
        self._marginals = marginals = Marginals(grids)
        rows, width = marginals.rows, marginals.columns
        self._first_view = rows + 1
        self._first_drift = self._first_view + len(self._views)
        count = self._first_drift + 2 * len(mesh.slabs) * len(carry)
        lower, upper = marginals.row_bounds(count)
        lower[rows] = upper[rows] = 1
        # Two costly columns keep the program feasible: one breaks each quote and view, and the
        # other stands in for all the weight.
        breakable = np.append(
            self._marginals.side_rows, np.arange(self._first_view, self._first_drift)
        )
        fixed = [*marginals.entries, (breakable, width, 1), (rows, width + 1, 1)]
        columns = np.zeros(width + 2), np.full(width + 2, np.inf)
        self._model: Any = highs.model(columns, (lower, upper), highs.joined(fixed))
        self._fixed_costs = np.append(np.zeros(width), [_BREACH, _BREACH])
        self._columns = self._bernstein(rows, count)
        self._entered = np.empty(0, dtype=int)

    def _floats(self, planes: Sequence[Plane]) -> np.ndarray:
        """A ray's column is for a typical gap between strikes."""
        return self.mesh.values(planes, float, ray=self._unit)

    def _bernstein(self, weight_row: int, rows: int) -> Any:
        """The columns: the low end of every segment, then its high end, and then its middle."""
        mesh, segments = self.mesh, np.arange(len(self.mesh.slab))
        self._weight = self._floats([plane_of(patch.weight) for patch in self.patches])
        views = [self._floats(view) for view in self._views]
        self._view_sizes = np.array([np.abs(view).mean() or 1 for view in views])
        drifts = [self._floats([plane]) / self._unit for plane in self.carry]
        weighed = []
        for grid, values, count in zip(self.grids, (mesh.xs, mesh.ys), mesh.finite, strict=True):
            prices = values.astype(float)
            amounts = np.append(np.ones(count), self._unit * prices[count:])
            prices[count:] = np.inf
            places, shares = grid.atom_entries(prices)
            weighed.append((places, shares * amounts))

        def matrix(entries: list[highs.Entries]) -> Any:
            row, column, value = highs.joined(entries)
            return sparse.csc_array((value, (row, column)), (rows, len(segments)))

        def held(holding: int, end: int) -> list[highs.Entries]:
            first = self._first_drift + len(drifts) * mesh.holding[holding]
            return [(first + k, segments, drift[end]) for k, drift in enumerate(drifts)]

        def mass(end: int) -> Any:
            entries: list[highs.Entries] = [(weight_row, segments, self._weight[end])]
            for start, (places, shares), at in zip(
                self._marginals.starts, weighed, (mesh.x, mesh.y), strict=True
            ):
                entries.append((start + places[:, at[end]], segments, shares[:, at[end]]))
            for j, view in enumerate(views):
                entries.append((self._first_view + j, segments, view[end] / self._view_sizes[j]))
            return matrix(entries)

        low, high = mass(0), mass(1)
        middle = (low + high + matrix(held(0, 1) + held(1, 0))) / 2
        return sparse.hstack([low + matrix(held(0, 0)), high + matrix(held(1, 1)), middle], "csc")

    def bound(self, sign: int, deadline: Deadline) -> tuple[Bound, set[Rational]]:
        """A lower bound on the signed payoff, and the values of x at which cuts would raise it."""
        planes = [plane_of(patch.payoff.times(sign)) for patch in self.patches]
        ends = self._floats(planes)
        scale = max(self._unit * max(abs(nearest(p[1])), abs(nearest(p[2]))) for p in planes)
        scale = scale or np.abs(ends).max() or 1.0
        costs = np.append(ends, ends.mean(axis=0)) / scale
        is_weightless = np.append(self._weight == 0, (self._weight == 0).all(axis=0))
        status = highs.Status.kUnknown
        for margin in (_MARGIN, 0):
            status, reduced = self._generate(costs - margin * is_weightless, deadline)
            if status == highs.Status.kOptimal and (bound := self._proved(planes, scale)):
                return bound, self._cuts(reduced)
        is_unbounded = status == highs.Status.kUnbounded
        return Bound("unbounded" if is_unbounded else "uncertified", method=METHOD), set()

    def _generate(self, costs: np.ndarray, deadline: Deadline) -> tuple[highs.Status, np.ndarray]:
        """Column generation. Each round brings in the best of each slab and of each line."""
        groups = [np.tile(each, 3) for each in (self.mesh.slab, self.mesh.line)]
        reduced = costs
        for _ in range(_MOST_PRICINGS):
            if not len(self._entered):
                self._enter(self._near_the_diagonal())
            status = highs.run(
                self._model, np.append(self._fixed_costs, costs[self._entered]), deadline
            )
            if status != highs.Status.kOptimal:
                return status, reduced
            reduced = costs - self._columns.T @ np.array(self._model.getSolution().row_dual)
            reduced[self._entered] = np.maximum(reduced[self._entered], 0)
            wanted = np.flatnonzero(reduced < -_PRICED)
            if not len(wanted):
                break
            wanted = wanted[np.argsort(reduced[wanted])]
            best = (np.unique(group[wanted], return_index=True)[1] for group in groups)
            self._enter(wanted[np.union1d(*best)])
        return highs.Status.kOptimal, reduced

    def _near_the_diagonal(self) -> np.ndarray:
        """The first columns: at each node, those that are 1, 4, 16 ... lines from where y is x."""
        mesh = self.mesh
        heights = mesh.ys[: mesh.finite[1]].astype(float)
        steps = np.abs(mesh.y[0] - np.searchsorted(heights, mesh.xs.astype(float))[mesh.x[0]])
        return np.flatnonzero(np.isin(steps, [0, 1, 4, 16, 64, 256]) | ~mesh.is_point[0])

    def _enter(self, chosen: np.ndarray) -> None:
        block = self._columns[:, chosen].tocoo()
        highs.add_columns(self._model, np.zeros(len(chosen)), (block.row, block.col, block.data))
        self._entered = np.append(self._entered, chosen)

    def _proved(self, planes: list[Plane], scale: float) -> Bound | None:
        """The bound that the solver's stakes prove, in fractions."""
        mesh, duals = self.mesh, np.array(self._model.getSolution().row_dual) * scale
        keys: list[Any] = list(self._marginals.keys)
        units = [each.unit for each in self.grids for _ in each.sides]
        sizes = np.append(self._view_sizes, np.full(len(duals) - self._first_drift, self._unit))
        floats = np.append(
            duals[self._marginals.side_rows] / units, duals[self._first_view :] / sizes
        )
        exact = np.full(len(floats), ZERO)
        # Rounding leaves dust, which would lose without limit along a ray.
        staked = np.flatnonzero(floats > 1e-13 * max(scale / self._unit, floats.max()))
        exact[staked] = as_fractions(floats[staked], exact[staked], None)
        keys += [*range(len(self._views))]
        keys += itertools.starmap(
            Drift, itertools.product(mesh.slabs, (0, 1), range(len(self.carry)))
        )
        stakes = {keys[j]: exact[j] for j in staked}

        whole = np.array(planes, dtype=object)
        for j, view in enumerate(self._views):
            whole -= stakes.get(j, ZERO) * np.array(view, dtype=object)
        hedges: list[dict[Side, Rational]] = [{}, {}]
        for key in filter(lambda key: isinstance(key, Dated), stakes):
            hedges[key.number - 1][key.side] = stakes[key]
        for hedge, grid in zip(hedges, self.grids, strict=True):
            whole[:, 0] += min(premium(hedge) * growth for growth in grid.discount.growths)
        rest = (
            mesh.values(list(whole), object)
            - mesh.options(0, hedges[0])
            - mesh.options(1, hedges[1])
        )
        # What each holding gains is a plane too.
        count = 2 * len(mesh.slabs) * len(self.carry)
        held = exact[-count:].reshape(-1, len(self.carry)) @ np.array(self.carry, dtype=object)

        def gain(holding: int, end: int) -> np.ndarray:
            constant, on_x, on_y = held[mesh.holding[holding]].T
            gained = on_x * mesh.xs[mesh.x[end]] + on_y * mesh.ys[mesh.y[end]]
            return (
                gained + np.where(mesh.is_point[end], constant, ZERO) if constant.any() else gained
            )

        # The middle coefficient is doubled, as is its weight.
        middle = rest[0] + rest[1] - gain(0, 1) - gain(1, 0)
        surplus = np.concatenate([rest[0] - gain(0, 0), rest[1] - gain(1, 1), middle])
        weight = mesh.values([plane_of(patch.weight) for patch in self.patches], object)
        proof = proved_bound(
            Tableau(np.empty(0), surplus, np.append(weight, weight.sum(axis=0))), {}
        )
        return proof and Bound("certified", proof.value, stakes, method=METHOD)

    def _masses(self) -> np.ndarray:
        """Of the low end, the high end and the middle of each segment."""
        masses = np.zeros(3 * len(self.mesh.slab))
        masses[self._entered] = self._model.getSolution().col_value[len(self._fixed_costs) :]
        return masses.reshape(3, -1)

    def broken(self, axis: int, whole: StrikeGrid) -> list[Side]:
        """Between each two strikes in use, the bid and the ask that the solution breaks most."""
        mesh, grid, masses = self.mesh, self.grids[axis], self._masses()
        values, count = (mesh.xs, mesh.ys)[axis].astype(float), mesh.finite[axis]
        at = np.bincount(
            (mesh.x, mesh.y)[axis].ravel(), (masses[:2] + masses[2] / 2).ravel(), len(values)
        )
        held, strikes = np.flatnonzero(at[:count]), whole.nodes[whole.node_of, None]
        gains = np.where(whole.is_call[:, None], 1, -1) * (values[held] - strikes)
        escaped = self._unit * values[count:] @ at[count:]
        prices = np.maximum(gains, 0) @ at[held] + escaped * whole.is_call
        column = sum(each.count + 2 for each in self.grids[: axis + 1]) - 1
        growth = self._model.getSolution().col_value[column]
        breaches = whole.signs * (growth * whole.prices - prices / whole.unit)
        worst = np.argsort(-breaches)[: (breaches > _BROKEN * at[:count].sum()).sum()]
        gaps = 2 * np.searchsorted(grid.nodes, strikes[worst, 0]) + (whole.signs[worst] > 0)
        firsts = np.sort(np.unique(gaps, return_index=True)[1])
        return [whole.sides[j] for j in worst[firsts[:_ADDED_SIDES]]]

    def _cuts(self, reduced: np.ndarray) -> set[Rational]:
        """The middles of the slabs in which the hedge leaves most to spare between the ends."""
        low, high, _ = reduced.reshape(3, -1)
        spare = self._masses()[2] * (low + high) / 4
        gains = np.bincount(self.mesh.slab, spare, len(self.mesh.slabs))
        chosen = np.flatnonzero(gains > gains.sum() / len(gains) / 4)
        slabs = (self.mesh.slabs[j] for j in chosen if gains.sum() > _TOLERANCE)
        return {(low + high) / 2 for low, high, _ in slabs if high < math.inf}


def bound(
    patches: Sequence[Patch],
    grids: Sequence[StrikeGrid],
    carry: Sequence[Plane],
    sign: int,
    deadline: Deadline,
) -> Bound:
    """Each round cuts slabs finer, and brings in the quotes that the last solution broke."""
    used = [spread_out(grid.sides, _FIRST_STRIKES) for grid in grids]
    least = stakeless_bound([patch._replace(payoff=patch.payoff.times(sign)) for patch in patches])
    best = Bound("uncertified" if least is None else "certified", least, method=METHOD)
    cuts, work = set[Rational](), 0
    for _ in range(_MOST_ROUNDS):
        some = [StrikeGrid(sides, each.discount) for sides, each in zip(used, grids, strict=True)]
        program = Transport(patches, some, carry, cuts)
        found, wanted = program.bound(sign, deadline)
        if best.value is None or (found.value is not None and found.value > best.value):
            best = found
        broken = [program.broken(axis, whole) for axis, whole in enumerate(grids)]
        work += len(program.mesh.slab)
        if not (wanted or any(broken)) or found.value is None:
            return best
        if work > _MOST_WORK:
            break
        used = [list(dict.fromkeys(old + new)) for old, new in zip(used, broken, strict=True)]
        # Quotes matter more than cuts, which would use up the work.
        cuts |= set() if any(broken) else wanted
    note = "The hedge is the best on a coarse grid, so the true bound may be a little tighter."
    return best._replace(notes=[note])


def arbitrage(grids: Sequence[StrikeGrid], carry: Sequence[Plane], deadline: Deadline) -> Bound:
    """A lower bound on the payoff zero, from the quotes that most break the convex order.

    By Jensen's inequality, a later option is worth at least the earlier one at the strike that
    the carry takes to its own. That needs only the marginals, so this sees all the quotes.
    """
    (cash, low, _), (_, high, _) = carry
    near, far = grids
    strikes = [(far.nodes + nearest(cash)) / nearest(-low), far.nodes / nearest(high)]
    strikes = [np.array([float(f"{k:.7g}") for k in each]) for each in strikes]
    markers = [NOTHING._replace(strike=k) for k in np.concatenate(strikes)]
    near = StrikeGrid([*near.sides, *markers], near.discount)
    marginals, count = Marginals([near, far]), far.count
    entries, rows = marginals.entries, marginals.rows + np.arange(2 * count)
    is_put = np.arange(2 * count) >= count
    scales = np.where(is_put, nearest(high), nearest(-low)) * near.unit / far.unit
    nodes = np.searchsorted(near.nodes, np.concatenate(strikes))
    r, c, v = highs.joined(near.price_entries(rows, nodes, is_put))
    entries.append((r, c, -v * scales[r - rows[0]]))
    r, c, v = highs.joined(far.price_entries(rows, np.tile(np.arange(count), 2), is_put))
    entries += [(r, c + near.count + 2, v), (marginals.side_rows, marginals.columns, 1)]
    # The later mean is at most what the carry allows.
    entries.append((rows[-1] + 1, [0, near.count + 2], [scales[-1], -1]))
    lower, upper = np.zeros(marginals.columns + 1), np.full(marginals.columns + 1, np.inf)
    totals = [near.count, marginals.columns - 2]
    lower[totals] = upper[totals] = 1
    model = highs.model((lower, upper), marginals.row_bounds(rows[-1] + 2), highs.joined(entries))
    for start, grid in zip(marginals.starts, (near, far), strict=True):
        places, shares = grid.atom_entries(np.append(grid.nodes, np.inf))
        atoms = highs.joined([(start + places, np.arange(grid.count + 1), shares)])
        highs.add_columns(model, np.zeros(grid.count + 1), atoms)
    highs.run(model, np.append(np.zeros(marginals.columns), 1), deadline)
    if model.getObjectiveValue() < _BROKEN:
        return Bound("certified", ZERO)
    duals = np.array(model.getSolution().row_dual)[marginals.side_rows]
    staked = [
        key for key, y in zip(marginals.keys, duals, strict=True) if y > 1e-9 and key.side.price
    ]
    used = [[side for k, side in staked if k == number] or [NOTHING] for number in (1, 2)]
    cuts = {x for side in used[1] for x in ((side.strike + cash) / -low, side.strike / high)}
    some = [StrikeGrid(sides, each.discount) for sides, each in zip(used, grids, strict=True)]
    everywhere = Cell((((ZERO, 0), TOP),) * 2, {})
    nothing = Patch(everywhere, Polynomial.number(2, ZERO), Polynomial.number(2, ONE), ())
    found = Transport([nothing], some, carry, cuts).bound(1, deadline)[0]
    # The marginals conflict, so a proof that fails on these few quotes is sought on them all.
    return found if found.value and found.value > 0 else bound([nothing], grids, carry, 1, deadline)
