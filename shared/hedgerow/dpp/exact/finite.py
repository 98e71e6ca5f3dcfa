"""The table of a problem whose variables each take finitely many values."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from hedgerow.dpp import limits
from hedgerow.dpp.exact.atoms import Atom, Tabulated
from hedgerow.dpp.exact.simplex import Table
from hedgerow.dpp.gambles import Gamble, Node, Variable
from hedgerow.dpp.pieces import NoOutcomeError, zero_divisor
from hedgerow.dpp.problem import Problem
from hedgerow.dpp.rational import ONE, ZERO, bits, sized

# The size of a table's numbers is judged from about this many, and as if it had this many rows.
_MEASURED, _FEWEST_ROWS = 7, 30
_FOLDS = {"+": np.add, "max": np.maximum, "min": np.minimum}
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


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
        if node.op in _FOLDS:
            return functools.reduce(_FOLDS[node.op], values)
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
                return np.where(_COMPARISONS[node.value](first, next(values)), ONE, ZERO)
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


def tabulate(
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
    table = Table(gambles, payoff, evaluate(likelihood, outcomes))
    return Tabulated(table, [Atom(outcome) for outcome in outcomes], "exact: finite space")
