"""One smooth distribution that fits the quotes. It is a model's, and no bound rests on it.

The density is a sum of hat functions, evenly spaced in u = asinh((S - centre) / scale). A quadratic
program makes it as smooth as it can be, and its prices as near the mids, while every price stays
within its quote and every view holds. Atoms are allowed, at a high cost, for quotes that leave no
room for a density.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from hedgerow.dpp.exact import highs
from hedgerow.dpp.expectations import Quantile, Query
from hedgerow.dpp.gambles import CERTAIN, Gamble, Node, evaluate
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Problem
from hedgerow.dpp.quotes.banded import StrikeGrid, Suggestion
from hedgerow.dpp.quotes.market import Market
from hedgerow.dpp.quotes.sides import ASK, Quote, is_quoted
from hedgerow.dpp.rational import nearest

_HATS, _CELLS_IN_A_HAT = 160, 4
# The grid reaches this far beyond the last strike, and this many scales above the centre.
_STRIKE_REACH, _SCALE_REACH = 1.25, 6
# Roughness counts for more in the tails, by this power of cosh(u), so that they stay thin.
_TAIL_POWER = 3
# The cost of a unit of mass in atoms, where a price at the edge of its quote costs about 1.
_ATOM_COST = 1e6
# The share of an American option's mid by which its European price may well be lower.
_EXERCISE_SHARE = 0.02
# An atom this many times further out than the grid stands for mass that escapes to infinity.
_FAR = 1e9
_NO_MASS = 1e-7
# Two densities are coupled on this many bins each, until they are missed by this much in all.
_BINS, _SINKHORN_STEPS, _COUPLED = 200, 1000, 1e-3


class Sample(NamedTuple):
    """The value of each variable at some outcomes, and their probabilities."""

    outcomes: dict[str, np.ndarray]
    masses: np.ndarray

    def values(self, gamble: Gamble, likelihood: Gamble) -> tuple[np.ndarray, np.ndarray]:
        """The gamble's possible values in order, and their probabilities once updated."""
        masses = self.masses * evaluate(likelihood, self.outcomes)
        values = evaluate(gamble, self.outcomes)[masses > 0]
        order = np.argsort(values, kind="stable")
        return values[order], masses[masses > 0][order] / masses.sum()

    def estimate(self, query: Query, likelihood: Gamble) -> float | None:
        values, masses = self.values(query.gamble, likelihood)
        if not len(values) or not np.isfinite(values).all():
            return None
        if isinstance(query, Quantile):
            return float(np.interp(nearest(query.level), masses.cumsum() - masses / 2, values))
        return float(values @ masses)


class Density(NamedTuple):
    """The probability of each cell between two `edges`, evenly spread, and that of any `atoms`."""

    edges: np.ndarray
    masses: np.ndarray
    atoms: np.ndarray
    atom_masses: np.ndarray

    def __call__(self, prices: np.ndarray) -> np.ndarray:
        """The density at these prices, without the atoms."""
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        return np.interp(prices, middles, self.masses / np.diff(self.edges), left=0, right=0)

    def sample(self, *gambles: Node) -> Sample:
        """The middles of small cells, none of which spans a number that the gambles mention."""
        cuts = np.clip(list(_numbers(*gambles)), self.edges[0], self.edges[-1])
        steps = np.linspace(0, len(self.edges) - 1, 4 * len(self.edges) - 3)
        edges = np.union1d(np.interp(steps, np.arange(len(self.edges)), self.edges), cuts)
        masses = np.diff(np.interp(edges, self.edges, np.append(0, self.masses.cumsum())))
        prices = np.append((edges[1:] + edges[:-1]) / 2, self.atoms)
        order = np.argsort(prices)
        return Sample({"S": prices[order]}, np.append(masses, self.atom_masses)[order])

    def misfit(self, market: Market) -> float:
        """The most by which a price lies beyond one of the market's sides, at the best end of D."""
        (outcomes, masses), grid = self.sample(), market.grid
        gains = outcomes["S"] - grid.nodes[grid.node_of, None]
        values = np.maximum(np.where(grid.is_call[:, None], gains, -gains), 0) @ masses
        costs = np.outer(list(map(nearest, market.discount.growths)), grid.prices * grid.unit)
        return float((grid.signs * (costs - values)).max(axis=1).min())


def coupled(near: Density, far: Density) -> Sample | None:
    """The martingale of greatest entropy with these marginals, whose carry is their means' ratio.

    Sinkhorn's method, with a Newton step on each row's tilt. None if it finds no such martingale.
    """
    (x, first), (y, second) = _binned(near), _binned(far)
    carry = (y @ second) / (x @ first)
    moves = y - carry * x[:, None]
    moves /= np.abs(moves).mean()
    logs = np.tile(np.log(second), (len(x), 1))
    for _ in range(_SINKHORN_STEPS):
        rows = np.exp(logs - logs.max(axis=1, keepdims=True))
        rows /= rows.sum(axis=1, keepdims=True)
        drifts, reached = (rows * moves).sum(axis=1), first @ rows
        if np.abs(reached - second).sum() + first @ np.abs(drifts) < _COUPLED:
            outcomes = {"S1": np.repeat(x, len(y)), "S2": np.tile(y, len(x))}
            return Sample(outcomes, (first[:, None] * rows).ravel())
        spreads = (rows * moves**2).sum(axis=1) + 1e-12
        logs += (
            np.log(second / (reached + 1e-300)) - np.clip(drifts / spreads, -1, 1)[:, None] * moves
        )
    return None


def _binned(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the probability of each of some bins, which hold less in the tails."""
    outcomes, masses = density.sample()
    angles = np.arccos(np.clip(1 - 2 * masses.cumsum(), -1, 1)) / np.pi
    bins = np.clip((angles * _BINS).astype(int), 1, _BINS - 2)
    held, sums = np.bincount(bins, masses), np.bincount(bins, masses * outcomes["S"])
    return sums[held > 1e-12] / held[held > 1e-12], held[held > 1e-12]


def _numbers(*nodes: Node) -> Iterator[float]:
    """The sizes of the numbers in some expressions, which is where they mostly jump or bend."""
    for node in nodes:
        yield from [abs(nearest(node.value))] if node.op == "number" else _numbers(*node.args)


def fit(market: Market, problem: Problem, deadline: Deadline) -> Density | None:
    """None if the solver finds none."""
    grid, banded = market.grid, market.hedger.banded
    found = banded.minimise(np.zeros(len(banded.atoms)), deadline)
    if not isinstance(found, Suggestion):
        return None
    centre, scale = _location(grid, banded.atoms.real, found.masses)
    marks = np.array(list(_numbers(*problem.assumptions, *problem.gambles)))
    top = max(_STRIKE_REACH * grid.nodes[-1], centre + _SCALE_REACH * scale)
    knots = np.linspace(np.arcsinh(-centre / scale), np.arcsinh((top - centre) / scale), _HATS)
    even = centre + scale * np.sinh(np.linspace(knots[0], knots[-1], _HATS * _CELLS_IN_A_HAT))
    edges = np.unique(np.concatenate([grid.nodes, even[1:], marks[marks < top]]))
    atoms = np.unique(np.concatenate([grid.nodes, marks, [_FAR * top]]))
    prices = np.append((edges[1:] + edges[:-1]) / 2, atoms)

    # The mass that each unknown, a hat's height or an atom, puts at each of the prices.
    worth = np.minimum(1, grid.unit / np.maximum(atoms - grid.nodes[-1], grid.unit))
    hats = _hats(np.arcsinh((edges - centre) / scale), knots)
    is_possible = np.prod([evaluate(e, {"S": prices}) for e in (CERTAIN, *problem.assumptions)], 0)
    masses = sparse.block_diag([hats, sparse.diags_array(worth)], format="csr")
    masses = sparse.diags_array(is_possible) @ masses
    views = [np.nan_to_num(evaluate(g, {"S": prices}), posinf=0, neginf=0) for g in problem.gambles]
    views = [view / (np.abs(view[: len(edges) - 1]).mean() or 1) for view in views]
    solution = _solve(market.quotes, grid, prices, masses, views, knots, deadline)
    if solution is None:
        return None
    solution[_HATS:] *= solution[_HATS:] > _NO_MASS
    cells, held = np.split(masses @ solution, [len(edges) - 1])
    total = cells.sum() + held.sum()
    return Density(edges, cells / total, atoms[held > 0], held[held > 0] / total)


def _location(grid: StrikeGrid, atoms: np.ndarray, masses: np.ndarray) -> tuple[float, float]:
    """A rough centre and scale, from the quartiles of any distribution that fits the quotes."""
    order = np.argsort(atoms)[:-1]
    below = masses[order].cumsum()
    quartiles = atoms[order][np.searchsorted(below, below[-1] * np.array([0.25, 0.5, 0.75]))]
    low, centre, high = np.clip(quartiles, grid.nodes[:2][-1], grid.nodes[-1])
    return centre, max(high - low, grid.unit)


def _hats(edges: np.ndarray, knots: np.ndarray) -> Any:
    """The mass that a hat of height 1 at each knot puts in each cell."""
    place = np.interp((edges[1:] + edges[:-1]) / 2, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(int), len(knots) - 2)
    shares = np.array([1 + left - place, place - left]) * np.diff(edges)
    return _matrix([(np.arange(len(place)), [left, left + 1], shares)], (len(place), len(knots)))


def _matrix(entries: list[highs.Entries], shape: tuple[int, int]) -> Any:
    row, column, value = highs.joined(entries)
    return sparse.csr_array((value, (row, column)), shape)


def _mids(quotes: Sequence[Quote], grid: StrikeGrid) -> tuple[np.ndarray, np.ndarray]:
    """For each side, the mid that its price is drawn to, and how hard."""
    mids, pulls = np.zeros((2, len(grid.sides)))
    for j, side in enumerate(grid.sides):
        _, _, bid, ask, style, _ = quotes[side.quote]
        is_own = side.quote >= 0 and (side.sign == ASK or style != "american")
        if is_own and bid and ask and is_quoted(bid) and is_quoted(ask):
            mids[j] = (bid + ask) / 2 / grid.unit
            doubt = (ask - bid) / 2 / grid.unit + (style == "american") * _EXERCISE_SHARE * mids[j]
            pulls[j] = 1 / max(doubt, 1e-3) ** 2
    return mids, pulls


def _solve(
    quotes: Sequence[Quote],
    grid: StrikeGrid,
    prices: np.ndarray,
    masses: Any,
    views: list[np.ndarray],
    knots: np.ndarray,
    deadline: Deadline,
) -> np.ndarray | None:
    """The heights and atoms. The other unknowns are the curve's, and each price less its mid."""
    n, count, size = grid.count, len(grid.sides), masses.shape[1]
    entries = grid.curve_entries() + grid.side_entries()
    curve = _matrix(entries, (n + 1 + count, n + 1))
    rows, values = grid.atom_entries(prices)
    weighs = _matrix([(rows, np.arange(len(prices)), values)], (n + 1, len(prices))) @ masses
    mids, pulls = _mids(quotes, grid)
    discount = _matrix([([0, 1], n, [-1, 1])], (2, n + 1))
    least, most = map(nearest, grid.discount[:2])
    # Equations come first. Then each row is at most its target.
    blocks = [
        ([curve[: n + 1], weighs, None], np.zeros(n + 1)),
        ([curve[n + 1 :], None, -sparse.eye_array(count)], mids),
        ([None, None, sparse.diags_array(-grid.signs)], grid.signs * (mids - grid.prices)),
        ([discount, None, None], np.array([-least, most])),
        ([None, -sparse.eye_array(size), None], np.zeros(size)),
        *(
            ([None, sparse.csr_array(np.clip(-view[None] @ masses, -1e6, 1e6)), None], [0])
            for view in views
        ),
    ]
    matrix = sparse.block_array([row for row, _ in blocks], format="csc")
    targets = np.concatenate([target for _, target in blocks])

    step, thin = knots[1] - knots[0], np.minimum(np.cosh(knots) ** _TAIL_POWER, 1e6)
    bends = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(_HATS - 2, _HATS)) / step**2
    rough = bends.T @ sparse.diags_array(thin[1:-1]) @ bends
    smooth = step * (rough + sparse.diags_array(thin))
    # Where the quotes leave the rate open, it is drawn towards zero.
    on_curve = np.append(np.zeros(n), 10 / max(most - least, 1e-3) ** 2)
    costs = [sparse.diags_array(on_curve), smooth, sparse.csr_array((size - _HATS,) * 2)]
    quadratic = sparse.block_diag([*costs, sparse.diags_array(pulls)], format="csc")
    linear = [
        -on_curve * min(most, max(least, 1)),
        np.zeros(_HATS),
        np.full(size - _HATS, _ATOM_COST),
    ]

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.time_limit = False, 1, deadline.left()
    equations = n + 1 + count
    cones = [clarabel.ZeroConeT(equations), clarabel.NonnegativeConeT(len(targets) - equations)]
    program = sparse.triu(quadratic, format="csc"), np.concatenate([*linear, np.zeros(count)])
    solution = clarabel.DefaultSolver(*program, matrix, targets, cones, settings).solve()
    # A search that stalls is good enough if it fits the quotes.
    is_solved = solution.status == clarabel.SolverStatus.Solved
    if not is_solved and not solution.r_prim < 1e-6:
        return None
    return np.maximum(solution.x[n + 1 : n + 1 + size], 0)
