"""Natural extension: chooses the exact method if there is one, and sums of squares if not."""

from hedgerow.dpp.answering import Floor, Floors
from hedgerow.dpp.exact import finite, line
from hedgerow.dpp.exact.atoms import Tabulated, distribution
from hedgerow.dpp.exact.certify import Proof
from hedgerow.dpp.exact.solve import Solved, solve, sure_loss
from hedgerow.dpp.gambles import CERTAIN, Gamble
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.problem import Problem, Region


def _prepare(
    problem: Problem, gamble: Gamble, likelihood: Gamble, deadline: Deadline
) -> Tabulated | list[Region]:
    if all(variable.values for variable in problem.variables):
        return finite.tabulate(problem, gamble, likelihood, deadline)
    regions = problem.regions(gamble, likelihood, deadline)
    return line.tabulate(regions, deadline) or regions


def floors(
    problem: Problem, gamble: Gamble, likelihood: Gamble, degree: int | None, deadline: Deadline
) -> Floors:
    prepared = _prepare(problem, gamble, likelihood, deadline)
    if not isinstance(prepared, Tabulated):
        from hedgerow.dpp.sos import hierarchy

        return hierarchy.floors(prepared, degree, deadline)
    table, atoms, method = prepared
    names = [variable.name for variable in problem.variables]

    def floor(solved: Solved) -> Floor:
        if solved.proof is None:
            return Floor(solved.status)
        masses = [(atoms[column], mass) for column, mass in sorted(solved.masses.items())]
        return Floor(solved.status, *solved.proof, distribution(names, masses))

    negative = table._replace(payoff=-table.payoff)
    return Floors(floor(solve(table, deadline)), floor(solve(negative, deadline)), method)


def find_sure_loss(problem: Problem, degree: int | None, deadline: Deadline) -> Proof | None:
    """Stakes whose combination is at most -value everywhere, for a positive value."""
    prepared = _prepare(problem, CERTAIN, CERTAIN, deadline)
    if not isinstance(prepared, Tabulated):
        from hedgerow.dpp.sos import hierarchy

        return hierarchy.sure_loss(prepared, degree, deadline)
    return sure_loss(prepared.table.gambles, prepared.table.weight, deadline)


def goes_negative(problem: Problem, gamble: Gamble, deadline: Deadline) -> bool:
    """Whether a search finds an outcome at which the gamble is below zero."""
    from hedgerow.dpp.sos import dips, patches

    regions = problem.regions(gamble, CERTAIN, deadline)
    return dips.goes_negative(patches.patches_of(regions, deadline), deadline)
