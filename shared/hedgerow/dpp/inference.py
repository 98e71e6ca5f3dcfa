"""Natural extension: chooses the exact method if there is one, and sums of squares if not."""

from collections.abc import Sequence
from typing import NamedTuple

from hedgerow.dpp.exact import tables
from hedgerow.dpp.exact.solve import Proof, solve, sure_loss
from hedgerow.dpp.exact.tables import Tabulated, distribution
from hedgerow.dpp.gambles import CERTAIN, Event, Gamble, Node
from hedgerow.dpp.gambles import gamble as as_gamble
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Problem, Region
from hedgerow.dpp.results import Bound
from hedgerow.errors import InputError

# How far below zero a likelihood's sum-of-squares bound may fall, as a share of its range.
_LIKELIHOOD_SLACK = 1e-6


class Goal(NamedTuple):
    """For each sign, a lower bound on E(sign * gamble * likelihood) / E(likelihood)."""

    gamble: Gamble
    likelihood: Gamble = CERTAIN
    degree: int | None = None
    signs: Sequence[int] = (1, -1)


def _is_finite(problem: Problem, *query: Gamble) -> bool:
    """Whether every outcome can be listed, and every gamble evaluated at it."""
    is_plain = all(each.is_step and not each.is_curved for each in (*problem.gambles, *query))
    is_plain &= not any(each.is_curved for each in problem.assumptions)
    return is_plain and all(variable.values for variable in problem.variables)


def _prepare(
    problem: Problem, gamble: Gamble, likelihood: Gamble, deadline: Deadline
) -> Tabulated | list[Region]:
    if _is_finite(problem, gamble, likelihood):
        return tables.on_finite_outcomes(problem, gamble, likelihood, deadline)
    regions = problem.regions(gamble, likelihood, deadline)
    return tables.on_a_line(regions, deadline) or regions


def bounds(problem: Problem, goal: Goal, deadline: Deadline) -> list[Bound]:
    gamble, likelihood, degree, signs = goal
    prepared = _prepare(problem, gamble, likelihood, deadline)
    if not isinstance(prepared, Tabulated):
        from hedgerow.dpp.sos import hierarchy

        return hierarchy.bounds(prepared, signs, degree, deadline)
    table, atoms = prepared
    names = [variable.name for variable in problem.variables]
    kind = "finite space" if _is_finite(problem, gamble, likelihood) else "piecewise linear"

    def bound(sign: int) -> Bound:
        solved = solve(table if sign > 0 else table._replace(payoff=-table.payoff), deadline)
        if solved.proof is None:
            return Bound(solved.status, method=f"exact: {kind}")
        masses = [(atoms[column], mass) for column, mass in sorted(solved.masses.items())]
        return Bound(solved.status, *solved.proof, distribution(names, masses), f"exact: {kind}")

    return list(map(bound, signs))


def find_sure_loss(problem: Problem, degree: int | None, deadline: Deadline) -> Proof | None:
    """Stakes whose combination is at most -value everywhere, for a positive value."""
    prepared = _prepare(problem, CERTAIN, CERTAIN, deadline)
    if not isinstance(prepared, Tabulated):
        from hedgerow.dpp.sos import hierarchy

        return hierarchy.sure_loss(prepared, degree, deadline)
    return sure_loss(prepared.table.gambles, prepared.table.weight, deadline)


def check_likelihood(
    factor: Gamble, assumptions: Sequence[Event], degree: int | None, deadline: Deadline
) -> None:
    """Refuses a likelihood that is, or may be, negative at some outcome."""
    if _is_plainly_nonnegative(factor, assumptions, deadline):
        return
    vacuous = Problem.over(assumptions, [], factor)
    low, high = bounds(vacuous, Goal(factor, degree=degree), deadline)
    size = 1 if high.value is None else abs(high.value)
    if low.value is not None and low.value >= 0:
        return
    if low.status in ("exact", "unbounded") or _goes_negative(vacuous, factor, deadline):
        raise InputError(f"the likelihood {factor} is negative at some outcomes")
    if low.value is None or low.value < -_LIKELIHOOD_SLACK * size:
        raise InputError(f"the likelihood {factor} may be negative at some outcomes")


def _is_plainly_nonnegative(node: Node, assumptions: Sequence[Event], deadline: Deadline) -> bool:
    """Whether it is a product of even powers and of linear parts that are never negative."""
    if node.op == "^" and node.value % 2 == 0:
        return True
    if node.op in ("*", "^"):
        return all(_is_plainly_nonnegative(arg, assumptions, deadline) for arg in node.args)
    if node.degree > 1:
        return False
    part = as_gamble(node)
    (least,) = bounds(Problem.over(assumptions, [], part), Goal(part, signs=[1]), deadline)
    return least.value is not None and least.value >= 0


def _goes_negative(problem: Problem, gamble: Gamble, deadline: Deadline) -> bool:
    from hedgerow.dpp.sos import counterexamples, patches

    regions = problem.regions(gamble, CERTAIN, deadline)
    return counterexamples.goes_negative(patches.patches_of(regions, deadline), deadline)
