"""Queries on a chain that are not piecewise linear, such as a variance."""

from collections.abc import Sequence

from hedgerow.dpp import inference, limits
from hedgerow.dpp.cells import TOP
from hedgerow.dpp.gambles import Gamble, gamble, var
from hedgerow.dpp.model import Bound, Bounds
from hedgerow.dpp.pieces import Problem, Weighted
from hedgerow.dpp.quotes.sides import ASK, Discount, Side, spread_out

_STRIKES = 40


def _outruns_quotes(sides: Sequence[Side], query: Sequence[Weighted]) -> bool:
    """Whether no quote can limit the query's tail: a call's ask limits only a linear one."""
    tails = [p.payoff for p in query if p.weight.terms and p.cell.box[0][1] == TOP]
    is_capped = any(side.is_call and side.sign == ASK for side in sides)
    return not is_capped or all(tail.degree > 1 for tail in tails)


def bounds(
    sides: Sequence[Side],
    discount: Discount,
    payoff: Gamble,
    likelihood: Gamble,
    query: Sequence[Weighted],
    degree: int | None,
    deadline: limits.Deadline,
) -> Bounds:
    """Sums of squares on some of the quotes: leaving the others out can only widen a bound."""
    used, growths = spread_out(sides, _STRIKES), discount.growths
    growth = var("1/D", values=growths) if len(growths) > 1 else gamble(growths[0])
    problem = Problem.over([], [sides[j].gamble(growth) for j in used], payoff, likelihood)
    low, high, method, notes = inference.bounds(problem, payoff, likelihood, degree, deadline)
    if len(used) < len(sides):
        notes = [
            *notes,
            f"This query is not piecewise linear, so it uses {len(used)} of the prices.",
        ]
        if not _outruns_quotes(sides, query):
            # A quote that was left out may bound what the others do not.
            low, high = (Bound("uncertified") if f.value is None else f for f in (low, high))

    def renumbered(floor: Bound) -> Bound:
        return floor._replace(stakes={used[j]: stake for j, stake in floor.stakes.items()})

    return Bounds(renumbered(low), renumbered(high), method, notes)
