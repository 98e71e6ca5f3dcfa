"""Splits a gamble into cells, on each of which it is one polynomial."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from hedgerow.dpp import limits
from hedgerow.dpp.cells import ANY_SIGN, BOTTOM, TOP, Cell, Interval, overlay
from hedgerow.dpp.gambles import SIGNS, Event, Gamble, Node, Variable
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import ONE, ZERO, Rational, sized
from hedgerow.errors import InputError

T = TypeVar("T")
Piece = tuple[Cell, Polynomial]


class Weighted(NamedTuple):
    """A piece of a query: `weight` is the likelihood, and `payoff` the gamble times it."""

    cell: Cell
    payoff: Polynomial
    weight: Polynomial


class NoOutcomeError(InputError):
    def __init__(self) -> None:
        super().__init__("the assumptions leave no possible outcome")


def counted(pieces: Iterable[T]) -> list[T]:
    listed = list(itertools.islice(pieces, limits.PIECES + 1))
    limits.within(len(listed), limits.PIECES, "pieces")
    return listed


def _intervals(variable: Variable) -> list[Interval]:
    if variable.values is not None:
        return [((value, 0), (value, 0)) for value in variable.values]
    low = BOTTOM if variable.lower is None else (variable.lower, 0)
    return [(low, TOP if variable.upper is None else (variable.upper, 0))]


class Splitter:
    """Evaluates expressions over these variables. An event's polynomial is 0 or 1."""

    def __init__(self, variables: Sequence[Variable], deadline: limits.Deadline) -> None:
        self.variables, self.deadline = variables, deadline
        self.arity = len(variables)
        self._axis = {variable.name: axis for axis, variable in enumerate(variables)}
        self._zero, self._one = (Polynomial.number(self.arity, value) for value in (ZERO, ONE))

    def domain(self, assumptions: Sequence[Event]) -> list[Cell]:
        choices = [_intervals(variable) for variable in self.variables]
        limits.within(math.prod(map(len, choices)), limits.PIECES, "pieces")
        cells = [Cell(box, {}) for box in itertools.product(*choices)]
        for assumption in assumptions:
            pieces = (piece for cell in cells for piece in self.split(assumption, cell))
            cells = counted(cell for cell, holds in pieces if holds.terms)
        if not cells:
            raise NoOutcomeError
        return cells

    def weighted(self, gamble: Gamble, likelihood: Gamble, cell: Cell) -> list[Weighted]:
        """The gamble is not evaluated where the likelihood is zero, so it may be undefined."""
        return counted(
            Weighted(part, value * weight, weight)
            for outer, weight in self.split(likelihood, cell)
            for part, value in (self.split(gamble, outer) if weight.terms else [(outer, weight)])
        )

    def split(self, node: Node, cell: Cell) -> list[Piece]:
        if node.op == "number":
            return [(cell, Polynomial.number(self.arity, node.value))]
        if node.op == "var":
            axis = self._axis[node.value.name]
            low, high = cell.box[axis]
            line = (low[0], ZERO) if low == high else (ZERO, ONE)
            return [(cell, Polynomial.line(self.arity, axis, *line))]
        if node.op == "lines":
            return self._lines(node, cell)
        if node.is_curved:
            raise curved_condition(node)
        if node.op == "+" and len(cell.free_axes) == 1:
            return self._sum(node.args, cell)
        if node.op in ("max", "min"):
            return counted(self._extreme(node, cell))
        pieces = self.split(node.args[0], cell)
        if len(node.args) == 1:
            return counted(part for piece in pieces for part in self._unary(node, *piece))
        for arg in node.args[1:]:
            self.deadline.check()
            pieces = counted(part for piece in pieces for part in self._step(node, arg, *piece))
        return pieces

    def _lines(self, node: Node, cell: Cell) -> list[Piece]:
        """An envelope, whose value is an intercept and a slope on each of some sorted intervals."""
        axis = self._axis[node.args[0].value.name]
        low, high = cell.box[axis]
        start = bisect_left(node.value, low, key=lambda piece: piece[0][1])
        stop = bisect_right(node.value, high, key=lambda piece: piece[0][0])
        return [
            (part, Polynomial.line(self.arity, axis, *line))
            for interval, line in node.value[start:stop]
            if (part := cell.within(axis, interval))
        ]

    def _sum(self, terms: Sequence[Node], cell: Cell) -> list[Piece]:
        """On a line, by halves, so that a portfolio of n options takes n log n steps."""
        if len(terms) == 1:
            return self.split(terms[0], cell)
        middle = len(terms) // 2
        left, right = self._sum(terms[:middle], cell), self._sum(terms[middle:], cell)
        return counted((part, a + b) for part, a, b in overlay(left, right, self.deadline))

    def _extreme(self, node: Node, cell: Cell) -> Iterator[Piece]:
        rows: list[tuple[Cell, tuple[Polynomial, ...]]] = [(cell, ())]
        for arg in node.args:
            rows = counted(
                (inner, (*values, value))
                for outer, values in rows
                for inner, value in self.split(arg, outer)
            )
        for outer, values in rows:
            winners = counted(self._winners(outer, values, ">" if node.op == "max" else "<"))
            yield from [(outer, winners[0][1])] if len(winners) == 1 else winners

    def _winners(self, cell: Cell, values: Sequence[Polynomial], beats: str) -> Iterator[Piece]:
        """Where each value beats all the others. The first wins a tie."""
        for i, value in enumerate(values):
            self.deadline.check()
            won = [cell]
            for j, other in enumerate(values):
                if j != i and won:
                    signs = SIGNS[beats if j < i else beats + "="]
                    won = counted(part for each in won for part in each.where(value - other, signs))
            yield from ((part, value) for part in won)

    def _unary(self, node: Node, cell: Cell, value: Polynomial) -> list[Piece]:
        match node.op:
            case "neg":
                return [(cell, -value)]
            case "not":
                return [(cell, self._one - value)]
            case "^":
                self.deadline.check()
                return [(cell, value**node.value)]
            case "abs":
                return _choose(cell, value, SIGNS[">="], value, -value)
        return [(cell, value)]

    def _step(self, node: Node, arg: Node, cell: Cell, left: Polynomial) -> list[Piece]:
        """Takes in one more operand, unless the result no longer depends on it."""
        if left.terms if node.op == "or" else node.op in ("and", "*") and not left.terms:
            return [(cell, left)]
        combine = self._binary(node)
        return [
            part for inner, right in self.split(arg, cell) for part in combine(inner, left, right)
        ]

    def _binary(self, node: Node) -> Callable[[Cell, Polynomial, Polynomial], list[Piece]]:
        match node.op:
            case "+":
                return lambda cell, a, b: [(cell, a + b)]
            case "*":
                return lambda cell, a, b: [(cell, _bounded(a * b))]
            case "/":
                return lambda cell, a, b: [(cell, _bounded(a.times(1 / _divisor(node, b))))]
            case "compare":
                signs = SIGNS[node.value]
                return lambda cell, a, b: _choose(cell, a - b, signs, self._one, self._zero)
        return lambda cell, _, b: [(cell, b)]


def _choose(
    cell: Cell, test: Polynomial, signs: set[int], then: Polynomial, otherwise: Polynomial
) -> list[Piece]:
    held = cell.where(test, signs)
    if not held:
        return [(cell, otherwise)]
    failed = cell.where(test, ANY_SIGN - signs)
    if not failed:
        return [(cell, then)]
    return [(part, then) for part in held] + [(part, otherwise) for part in failed]


def _bounded(polynomial: Polynomial) -> Polynomial:
    sized(polynomial.largest)
    return polynomial


def _divisor(node: Node, divisor: Polynomial) -> Rational:
    if not divisor.terms:
        raise zero_divisor(node)
    return divisor.constant


def curved_condition(node: Node) -> InputError:
    return InputError(
        f"{node} cannot be a condition, an assumption or a likelihood: these take no log, sqrt, "
        "exp or division by a real variable, so compare the variable itself with a number"
    )


def zero_divisor(node: Node) -> InputError:
    return InputError(f"{node.place}the divisor {node.args[1]} can be zero")


class Region(NamedTuple):
    """One cell of the possible outcomes, with the pieces of the query and of each gamble."""

    cell: Cell
    query: list[Weighted]
    gambles: list[list[Piece]]

    @property
    def pieces(self) -> list[Piece | Weighted]:
        return [*self.query, *(piece for pieces in self.gambles for piece in pieces)]


class Problem(NamedTuple):
    variables: Sequence[Variable]
    assumptions: Sequence[Event]
    gambles: Sequence[Gamble]

    @classmethod
    def over(
        cls, assumptions: Sequence[Event], gambles: Sequence[Gamble], *query: Gamble
    ) -> "Problem":
        """The problem in just the variables that are mentioned."""
        return cls(variables_of([*assumptions, *gambles, *query]), assumptions, gambles)

    def regions(
        self, gamble: Gamble, likelihood: Gamble, deadline: limits.Deadline
    ) -> list[Region]:
        splitter = Splitter(self.variables, deadline)
        regions, count = [], 0
        for cell in splitter.domain(self.assumptions):
            query = splitter.weighted(gamble, likelihood, cell)
            regions.append(Region(cell, query, [splitter.split(g, cell) for g in self.gambles]))
            count += len(query) + sum(map(len, regions[-1].gambles))
            limits.within(count, 50 * limits.PIECES, "pieces of all the gambles")
        return regions


def variables_of(nodes: Sequence[Node]) -> list[Variable]:
    named: dict[str, Variable] = {}
    for variable in frozenset[Variable]().union(*(node.variables for node in nodes)):
        if named.setdefault(variable.name, variable) != variable:
            raise InputError(f"two variables with different ranges are both called {variable.name}")
    limits.within(len(named), limits.VARIABLES, "variables")
    return [named[name] for name in sorted(named)]
