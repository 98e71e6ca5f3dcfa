"""Bounds on a quantile, by bisection on certified bounds on a probability.

Q(g, p) is the least c with P(g <= c) >= p. It is at least c if the lower P(g >= c) is above
1 - p, and at most c if the lower P(g <= c) is at least p.
"""

import math
from typing import TYPE_CHECKING

from hedgerow.dpp.gambles import indicator
from hedgerow.dpp.inference import Goal
from hedgerow.dpp.limits import Deadline, TimeLimitError
from hedgerow.dpp.rational import ZERO, Rational, rational
from hedgerow.dpp.results import Bound

if TYPE_CHECKING:
    from hedgerow.dpp.model import Model

_FARTHEST = 10**30
# The search ends within this share of the quantile, or the second if a probability is not exact.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-9, 1e-4


def bounds(model: "Model", goal: Goal, level: Rational, deadline: Deadline) -> list[Bound]:
    """Lower bounds on the quantile and on its negative. Each has the stakes of its probability."""

    def side(sign: int, deadline: Deadline) -> Bound:
        best, failed, is_exact = Bound("unbounded"), None, True
        trial: Rational | None = ZERO
        while trial is not None:
            event = goal.gamble >= trial if sign > 0 else goal.gamble <= -trial
            try:
                (found,) = model.bounds(goal._replace(gamble=indicator(event), signs=[1]), deadline)
            except TimeLimitError:
                if best.value is None:
                    raise
                note = "The time limit ended the search for the quantile."
                return best._replace(status="certified", notes=[note])
            chance, is_exact = found.value or ZERO, is_exact and found.status == "exact"
            if chance > 1 - level if sign > 0 else chance >= level:
                best = found._replace(value=trial, distribution=None)
            else:
                best, failed = best._replace(method=found.method), trial
            trial = _next(best.value, failed, _TOLERANCE if is_exact else _ROUGH_TOLERANCE)
        if best.value is None:
            return best._replace(status="unbounded" if is_exact else "uncertified")
        return best._replace(status="exact" if is_exact and failed is not None else "certified")

    return [side(1, deadline.share(2)), side(-1, deadline)]


def _next(proved: Rational | None, failed: Rational | None, tolerance: float) -> Rational | None:
    """The level to try. It is a round number, so that a quantile that is one is found exactly."""
    if proved is None or failed is None:
        outward = 10 * (proved or failed or 0) or rational(-1 if proved is None else 1)
        return outward if abs(outward) <= _FARTHEST else None
    width = failed - proved
    if width <= tolerance * max(abs(proved), abs(failed), tolerance):
        return None
    step = rational(10) ** math.floor(math.log10(width / 2))
    return round((proved + failed) / 2 / step) * step
