"""Natural extension: chooses the exact method if there is one, and sums of squares if not."""

from hedgerow.dpp.exact import tables
from hedgerow.dpp.exact.solve import Proof, Solved, solve, sure_loss
from hedgerow.dpp.exact.tables import Tabulated, distribution
from hedgerow.dpp.gambles import CERTAIN, Gamble
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.model import Bound, Bounds
from hedgerow.dpp.pieces import Problem, Region


def _prepare(
    problem: Problem, gamble: Gamble, likelihood: Gamble, deadline: Deadline
) -> Tabulated | list[Region]:
    if all(variable.values for variable in problem.variables):
        return tables.on_finite_outcomes(problem, gamble, likelihood, deadline)
    regions = problem.regions(gamble, likelihood, deadline)
    return tables.on_a_line(regions, deadline) or regions


def bounds(
    problem: Problem, gamble: Gamble, likelihood: Gamble, degree: int | None, deadline: Deadline
) -> Bounds:
    prepared = _prepare(problem, gamble, likelihood, deadline)
    if not isinstance(prepared, Tabulated):
        from hedgerow.dpp.sos import hierarchy

        return hierarchy.bounds(prepared, degree, deadline)
    table, atoms, method = prepared
    names = [variable.name for variable in problem.variables]

    def floor(solved: Solved) -> Bound:
        if solved.proof is None:
            return Bound(solved.status)
        masses = [(atoms[column], mass) for column, mass in sorted(solved.masses.items())]
        return Bound(solved.status, *solved.proof, distribution(names, masses))

    negative = table._replace(payoff=-table.payoff)
    return Bounds(floor(solve(table, deadline)), floor(solve(negative, deadline)), method)


def find_sure_loss(problem: Problem, degree: int | None, deadline: Deadline) -> Proof | None:
    """Stakes whose combination is at most -value everywhere, for a positive value."""
    prepared = _prepare(problem, CERTAIN, CERTAIN, deadline)
    if not isinstance(prepared, Tabulated):
        from hedgerow.dpp.sos import hierarchy

        return hierarchy.sure_loss(prepared, degree, deadline)
    return sure_loss(prepared.table.gambles, prepared.table.weight, deadline)


def goes_negative(problem: Problem, gamble: Gamble, deadline: Deadline) -> bool:
    """Whether a search finds an outcome at which the gamble is below zero."""
    from hedgerow.dpp.sos import counterexamples, patches

    regions = problem.regions(gamble, CERTAIN, deadline)
    return counterexamples.goes_negative(patches.patches_of(regions, deadline), deadline)
