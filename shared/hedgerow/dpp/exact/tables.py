"""The table of outcomes of a problem that is finite, or piecewise linear in one real variable.

A linear function is nowhere negative on an interval exactly when that holds at both ends, where
an open end counts as a one-sided limit and an infinite end as a slope. So the ends of the
pieces are all the atoms there need be.
"""

import functools
import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.dpp import limits
from hedgerow.dpp.cells import BOTTOM, TOP, Cell, Place
from hedgerow.dpp.exact.simplex import Tableau
from hedgerow.dpp.gambles import COMPARISONS, FOLDS, Gamble, Node, Variable
from hedgerow.dpp.pieces import NoOutcomeError, Piece, Problem, Region, Weighted, zero_divisor
from hedgerow.dpp.rational import ONE, ZERO, Rational, bits, nearest, sized
from hedgerow.dpp.results import Mass

_SIDES: dict[int, Any] = {-1: "below", 0: None, 1: "above"}


class Atom(NamedTuple):
    """An outcome, approached from one `side` along `axis`. If infinite there, it is a ray."""

    outcome: Any
    axis: int = 0
    side: int = 0

    @property
    def is_ray(self) -> bool:
        return len(self.outcome) > 0 and abs(self.outcome[self.axis]) == math.inf


class Tabulated(NamedTuple):
    table: Tableau
    atoms: list[Atom]


def distribution(names: Sequence[str], masses: Sequence[tuple[Atom, Rational]]) -> list[Mass]:
    """The masses as probabilities, before any updating."""
    total = sum(mass for atom, mass in masses if not atom.is_ray)
    listed = []
    for atom, mass in masses if total else ():
        share = nearest(mass / total)
        outcome = {
            n: nearest(x) for n, x in zip(names, atom.outcome, strict=True) if abs(x) != math.inf
        }
        if atom.is_ray:
            end: Any = "+inf" if atom.outcome[atom.axis] > 0 else "-inf"
            listed.append(Mass(outcome, 0.0, end, names[atom.axis], share))
        else:
            listed.append(
                Mass(outcome, share, _SIDES[atom.side], names[atom.axis] if atom.side else None)
            )
    return listed


def is_linear(pieces: Iterable[Piece | Weighted]) -> bool:
    return all(
        not cell.signs and len(cell.free_axes) <= 1 and all(p.degree <= 1 for p in polynomials)
        for cell, *polynomials in pieces
    )


def ends(cells: Iterable[Cell], axis: int) -> set[Place]:
    places = {place for cell in cells for place in cell.box[axis]}
    return places | {(ZERO, 0)} if places == {BOTTOM, TOP} else places


def sample(pieces: Iterable[Piece], axis: int, places: Sequence[Place]) -> np.ndarray:
    """A gamble's value at each sorted place, and its outward slope at an infinite one."""
    values = np.full(len(places), None)
    for cell, polynomial in pieces:
        low, high = cell.box[axis]
        start, stop = bisect_left(places, low), bisect_right(places, high)
        intercept, slope = polynomial.constant, polynomial.coefficient(axis)
        if low == BOTTOM:
            values[start], start = -slope, start + 1
        if high == TOP:
            values[stop - 1], stop = slope, stop - 1
        values[start:stop] = (
            [intercept + slope * x for x, _ in places[start:stop]] if slope else intercept
        )
    return values


def sample_query(
    query: Sequence[Weighted], axis: int, places: Sequence[Place]
) -> tuple[np.ndarray, np.ndarray]:
    payoff = sample(((piece.cell, piece.payoff) for piece in query), axis, places)
    return payoff, sample(((piece.cell, piece.weight) for piece in query), axis, places)


def on_a_line(regions: Sequence[Region], deadline: limits.Deadline) -> Tabulated | None:
    """None if some region has several real variables, or is not linear on its pieces."""
    if not all(len(region.cell.free_axes) <= 1 and is_linear(region.pieces) for region in regions):
        return None
    blocks = []
    atoms: list[Atom] = []
    for region in regions:
        axis = next(iter(region.cell.free_axes), 0)
        places = sorted(ends((piece[0] for piece in region.pieces), axis))
        entries = (len(atoms) + len(places)) * len(region.gambles)
        limits.within(entries, limits.TABLE_ENTRIES, "breakpoints times gambles")
        numbers = (p.largest for _, *polynomials in region.pieces for p in polynomials)
        sized(max([*numbers, *(x for x, _ in places if abs(x) != math.inf)], key=bits), entries)
        deadline.check()
        rows = [sample(pieces, axis, places) for pieces in region.gambles]
        block = np.array([*rows, *sample_query(region.query, axis, places)])
        fixed = [low[0] for low, _ in region.cell.box]
        kept = [j for j in range(len(places)) if not _repeats_its_point(block, places, j)]
        blocks.append(block[:, kept])
        atoms += [
            Atom((*fixed[:axis], places[j][0], *fixed[axis + 1 :]), axis, places[j][1])
            for j in kept
        ]
    whole = np.hstack(blocks)
    return Tabulated(Tableau(whole[:-2], whole[-2], whole[-1]), atoms)


def _repeats_its_point(block: np.ndarray, places: Sequence[Place], column: int) -> bool:
    """Whether this is a one-sided limit at which nothing jumps."""
    x, side = places[column]
    point = column - side
    if not side or not 0 <= point < len(places) or places[point] != (x, 0):
        return False
    return bool((block[:, column] == block[:, point]).all())


# The size of a table's numbers is judged from about this many, and as if it had this many rows.
_MEASURED, _FEWEST_ROWS = 7, 30


class _Evaluator:
    """Evaluates an expression at many outcomes, which are the rows of an array."""

    def __init__(self, names: Sequence[str], entries: int, deadline: limits.Deadline) -> None:
        self.names, self.entries, self.deadline = names, entries, deadline

    def __call__(self, node: Node, outcomes: np.ndarray) -> np.ndarray:
        self.deadline.check()
        values = self._values(node, outcomes)
        for value in values[:: len(values) // _MEASURED + 1]:
            sized(value, self.entries)
        return values

    def _values(self, node: Node, outcomes: np.ndarray) -> np.ndarray:
        if node.op == "number":
            return np.full(len(outcomes), node.value)
        if node.op == "var":
            return outcomes[:, self.names.index(node.value.name)]
        if node.op in ("*", "and"):
            return self.product(node.args, outcomes)
        if node.op == "or":
            return 1 - self.product([Node("not", (arg,)) for arg in node.args], outcomes)
        values = (self(arg, outcomes) for arg in node.args)
        if node.op in FOLDS:
            return functools.reduce(FOLDS[node.op], values)
        first = next(values)
        match node.op:
            case "neg":
                return -first
            case "not":
                return 1 - first
            case "abs":
                return np.abs(first)
            case "^":
                sized(max(first, key=bits, default=ONE) ** node.value, self.entries)
                return first**node.value
            case "compare":
                return np.where(COMPARISONS[node.value](first, next(values)), ONE, ZERO)
            case "/":
                if not (divisor := next(values)).all():
                    raise zero_divisor(node)
                return first / divisor
        return first

    def product(self, factors: Sequence[Node], outcomes: np.ndarray) -> np.ndarray:
        """A factor is not evaluated where an earlier one is zero, so it may be undefined there."""
        product = np.full(len(outcomes), ONE)
        for factor in factors:
            live = np.flatnonzero(product)
            product[live] *= self(factor, outcomes if len(live) == len(product) else outcomes[live])
        return product


def on_finite_outcomes(
    problem: Problem, gamble: Gamble, likelihood: Gamble, deadline: limits.Deadline
) -> Tabulated:
    choices = [variable.values or () for variable in problem.variables]
    count = math.prod(map(len, choices))
    limits.within(count, limits.FINITE_OUTCOMES, "outcomes")
    limits.within(count * len(problem.gambles), limits.TABLE_ENTRIES, "outcomes times gambles")
    names = [variable.name for variable in problem.variables]
    evaluate = _Evaluator(names, count * max(len(problem.gambles), _FEWEST_ROWS), deadline)
    everything = np.array(list(itertools.product(*choices)), dtype=object)
    possible = np.flatnonzero(evaluate.product(problem.assumptions, everything))
    if not len(possible):
        raise NoOutcomeError
    outcomes, grid = everything[possible], np.arange(count).reshape(list(map(len, choices)))

    @functools.cache
    def alike(variables: frozenset[Variable]) -> tuple[np.ndarray, np.ndarray]:
        """An outcome for each value of these variables, and the one that each possible one has."""
        face = grid[tuple(slice(None if v in variables else 1) for v in problem.variables)]
        return np.unique(np.broadcast_to(face, grid.shape).ravel()[possible], return_inverse=True)

    gambles = np.empty((len(problem.gambles), len(outcomes)), dtype=object)
    for row, each in zip(gambles, problem.gambles, strict=True):
        distinct, like = alike(each.variables)
        row[:] = evaluate(each, everything[distinct])[like]
    payoff = evaluate.product([likelihood, gamble], outcomes)
    table = Tableau(gambles, payoff, evaluate(likelihood, outcomes))
    return Tabulated(table, [Atom(outcome) for outcome in outcomes])
