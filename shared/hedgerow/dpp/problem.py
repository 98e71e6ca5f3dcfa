"""A set of accepted gambles over a space of outcomes, as the methods of inference see it."""

from collections.abc import Sequence
from typing import NamedTuple

from hedgerow.dpp import limits
from hedgerow.dpp.cells import Cell
from hedgerow.dpp.gambles import Event, Gamble, Node, Variable
from hedgerow.dpp.pieces import Piece, Splitter, Weighted
from hedgerow.errors import InputError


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
