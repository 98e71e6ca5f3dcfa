"""What programs and quotes share: views, updating, and the way from proved bounds to an answer."""

import copy
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from hedgerow.dpp import envelopes, inference, limits, quantiles
from hedgerow.dpp.exact.solve import Proof, in_round_lots
from hedgerow.dpp.expectations import Accepted, Quantile, Query
from hedgerow.dpp.gambles import CERTAIN, Event, Gamble, gamble, indicator, product
from hedgerow.dpp.inference import Goal
from hedgerow.dpp.language import Source, View, read_query, read_views
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Problem, curved_condition
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest, round_down
from hedgerow.dpp.results import (
    VIEW,
    Answer,
    Bound,
    Case,
    Certificate,
    SetAside,
    Stake,
    Status,
    SureLoss,
    SureLossError,
)
from hedgerow.errors import InputError

# An answer takes the status of the side that says least.
_WEAKEST_FIRST = ("undefined", "uncertified", "unbounded", "repaired", "certified", "exact")
_UNDEFINED = "The condition has upper probability zero, so nothing follows from it."


class Model(ABC):
    """Accepted gambles that can be asked about, on the outcomes at which all `events` hold.

    A stake's key is the place of its gamble in `accepted`, or whatever a subclass describes.
    """

    def __init__(
        self, variables: Mapping[str, Gamble], assumptions: list[str], degree: int | None = None
    ) -> None:
        self.variables, self.assumptions, self.degree = variables, assumptions, _checked(degree)
        self.accepted: list[Accepted] = []
        self.events: list[Event] = []
        self.likelihood = CERTAIN
        self.repairs: list[SetAside] = []

    @abstractmethod
    def solve(self, problem: Problem, goal: Goal, deadline: Deadline) -> list[Bound]:
        """`bounds`, for a problem with nothing curved in it."""

    @abstractmethod
    def find_sure_loss(self, problem: Problem, deadline: Deadline) -> Proof | None: ...

    def needs_envelopes(self, problem: Problem, goal: Goal) -> bool:
        return any(each.is_curved for each in (goal.gamble, *problem.gambles))

    def describe(self, key: Any) -> tuple[str, str]:
        """A staked gamble's text, and where it came from."""
        return str(self.accepted[key].gamble), self.accepted[key].source

    def trades(self, stakes: Mapping[Any, Rational]) -> tuple[Any, Any]:
        """A certificate's `hedge` and `rebalance`."""
        return None, None

    def estimate(self, query: Query, likelihood: Gamble, deadline: Deadline) -> float | None:
        return None

    def with_views(self, *views: View, seconds: float = limits.SECONDS) -> Self:
        """These beliefs and more: lines of the language, bounds on E and P, or events to assume."""
        updated = copy.copy(self)
        updated.believe(views, Deadline(seconds))
        return updated

    def believe(self, views: Iterable[View], deadline: Deadline) -> None:
        if views := [views] if isinstance(views, str) else list(views):
            source = read_views(views, self.variables)
            stated = dict.fromkeys(each.source.removeprefix(VIEW) for each in source.accepted)
            self.assumptions = [*self.assumptions, *(f"Your view: {text}" for text in stated)]
            self.take(source, deadline)

    def observe(self, evidence: Event | Gamble, seconds: float = limits.SECONDS) -> Self:
        """The beliefs after an event or a likelihood, by the generalised Bayes rule."""
        updated = copy.copy(self)
        updated._update(evidence, Deadline(seconds))
        return updated

    def take(self, source: Source, deadline: Deadline) -> None:
        """Adds the statements in place. Lists are replaced, since copies share them."""
        self.variables = source.variables
        self.accepted = self.accepted + source.accepted
        limits.within(len(self.accepted), limits.GAMBLES, "gambles")
        self.events = self.events + source.assumptions
        self.assumptions = self.assumptions + [f"assume {each}" for each in source.assumptions]
        problem = self.problem()
        if self.needs_envelopes(problem, Goal(CERTAIN)):
            # This looks for a sure loss each time that it refines the envelopes.
            self.bounds(Goal(CERTAIN, signs=[1]), deadline)
        elif loss := self.find_sure_loss(problem, deadline):
            raise self.sure_loss(loss)
        for evidence, where in source.observations:
            try:
                self._update(evidence, deadline)
            except limits.LimitError:
                raise
            except InputError as error:
                cause = str(error)
                cause = cause if cause.startswith(where) else f"{where}: {cause}"
                raise InputError(cause) from None

    def _update(self, evidence: Event | Gamble, deadline: Deadline) -> None:
        if isinstance(evidence, Event):
            factor, said = indicator(evidence), f"observe {evidence}"
        else:
            factor, said = gamble(evidence), f"observe likelihood {evidence}"
            inference.check_likelihood(factor, self.events, self.degree, deadline)
        self.likelihood = product(self.likelihood, _uncurved(factor))
        self.assumptions = [*self.assumptions, said]
        if _never_positive(*self.bounds(Goal(self.likelihood, signs=[-1]), deadline)):
            raise InputError(f"cannot {said}: the observations have upper probability zero")

    def problem(self, *query: Gamble) -> Problem:
        return Problem.over(self.events, [each.gamble for each in self.accepted], *query)

    def bounds(self, goal: Goal, deadline: Deadline) -> list[Bound]:
        problem = self.problem(goal.gamble, goal.likelihood)
        goal = goal._replace(degree=_checked(goal.degree) or self.degree)
        if not self.needs_envelopes(problem, goal):
            return self.solve(problem, goal, deadline)
        found: list[Bound] = []
        for sign in goal.signs:
            side = goal._replace(gamble=goal.gamble if sign > 0 else -goal.gamble, signs=[1])
            share = deadline.share(len(goal.signs) - len(found))
            found.append(envelopes.bound(self, problem, side, share))
        return found

    def read(self, query: str | Query) -> Query:
        if isinstance(query, str):
            return read_query(query, self.variables)
        if not isinstance(query, Query):
            raise InputError(f"a query is E(...), P(...) or Q(...), not {query}")
        return query

    def ask(
        self,
        query: str | Query,
        degree: int | None = None,
        seconds: float = limits.SECONDS,
        *,
        estimate: bool = True,
    ) -> Answer:
        """The lower and upper value of E(...), P(...) or Q(...), each with its certificate."""
        query, deadline = self.read(query), Deadline(seconds)
        condition = CERTAIN if query.given is None else _uncurved(indicator(query.given))
        likelihood, notes = product(condition, self.likelihood), []
        if likelihood is not CERTAIN:
            least, most = self.bounds(Goal(likelihood, degree=degree), deadline)
            if _never_positive(most):
                return self._undefined(query, most.method)
            notes = _regular_extension(least)
        goal = Goal(query.gamble, likelihood, degree)
        if isinstance(query, Quantile):
            low, high = quantiles.bounds(self, goal, query.level, deadline)
        else:
            low, high = self.bounds(goal, deadline)
        if low.value is not None and high.value is not None and low.value > -high.value:
            # Both are proved, so no distribution gives the likelihood a positive expectation.
            if not _close(low.value, -high.value):
                if likelihood is not CERTAIN or isinstance(query, Quantile):
                    return self._undefined(query, low.method)
                stakes = Counter(low.stakes) + Counter(high.stakes)
                raise self.sure_loss(Proof(low.value + high.value, stakes))
            notes.append("The beliefs conflict, but by no more than rounding error.")
            under, over = -high.value, -low.value
            low = low._replace(status="certified", value=under)
            high = high._replace(status="certified", value=over)
        if query.gamble.op == "I":
            low, high = _clipped(low, ZERO, ONE), _clipped(high, -ONE, ZERO)
        try:
            value = self.estimate(query, likelihood, deadline) if estimate else None
        except limits.TimeLimitError:
            value = None
            notes.append("There was no time left for an estimate.")
        return self._answer(query, low, high, notes, value)

    def stakes(self, stakes: Mapping[Any, Rational]) -> list[Stake]:
        return [Stake(*self.describe(key), nearest(y), str(y)) for key, y in stakes.items() if y]

    def sure_loss(self, loss: Proof, notes: Sequence[str] = ()) -> SureLossError:
        value, stakes = in_round_lots(loss)
        least, listed = round_down(value), self.stakes(stakes)
        portfolio, rebalance = self.trades(stakes)
        if not portfolio:
            return SureLossError(SureLoss(least, listed))
        if self.events:
            notes = [f"The gain is sure only if {' and '.join(map(str, self.events))}, as assumed."]
        trades = portfolio, least, self.assumptions, rebalance, list(notes)
        return SureLossError(SureLoss(least, listed, *trades))

    def _undefined(self, query: Query, method: str) -> Answer:
        side = Bound("undefined", method=method)
        return self._answer(query, side, side, [_UNDEFINED], None)

    def _answer(
        self, query: Query, low: Bound, high: Bound, notes: list[str], estimate: float | None
    ) -> Answer:
        lower, below = self._side(low, 1)
        upper, above = self._side(high, -1)
        status = min(below.status, above.status, key=_WEAKEST_FIRST.index)
        method = f"repaired: {low.method.removeprefix('exact: ')}" if self.repairs else low.method
        notes = list(dict.fromkeys([*notes, *low.notes, *high.notes]))
        for name, proof in (("lower", below), ("upper", above)):
            if proof.cases:
                notes.append(f"The {name} hedge is for the worst case: {proof.cases[0].when}.")
        if estimate is not None:
            # Its distribution fits the quotes only to within a solver's tolerance.
            estimate = max(estimate, -math.inf if lower is None else lower)
            estimate = min(estimate, math.inf if upper is None else upper)
        sides = lower, upper, status, method, below, above
        return Answer(query.text, *sides, self.assumptions, notes, estimate)

    def _side(self, bound: Bound, sign: int) -> tuple[float | None, Certificate]:
        if bound.value is None:
            return None, Certificate(bound.status)
        value = round_down(bound.value)
        if value == -math.inf:
            return None, Certificate("uncertified")
        status: Status = "repaired" if self.repairs else bound.status
        distribution = bound.distribution if bound.status == "exact" else None
        proof = str(sign * bound.value), self.stakes(bound.stakes), distribution
        cases = [Case(when, self.stakes(y), self.trades(y)[0]) for when, y in bound.cases.items()]
        certificate = Certificate(status, *proof, *self.trades(bound.stakes), cases or None)
        # Adding zero turns -0.0 into 0.0.
        return sign * value + 0.0, certificate


def _checked(degree: int | None) -> int | None:
    if degree is not None and not 1 <= degree <= limits.SOS_DEGREE:
        raise limits.LimitError(f"the degree must be from 1 to the limit of {limits.SOS_DEGREE}")
    return degree


def _uncurved(likelihood: Gamble) -> Gamble:
    if likelihood.is_curved:
        raise curved_condition(likelihood)
    return likelihood


def _never_positive(of_negative: Bound) -> bool:
    return of_negative.value is not None and of_negative.value >= 0


def _clipped(bound: Bound, least: Rational, most: Rational) -> Bound:
    """A bound on a gamble that lies in this range. Its least value needs no stakes."""
    if bound.value is None or bound.value < least:
        status: Status = "exact" if bound.status == "exact" else "certified"
        return bound._replace(status=status, value=least, stakes={}, cases={})
    return bound._replace(value=min(bound.value, most))


def _close(a: Rational, b: Rational) -> bool:
    return abs(a - b) <= 1e-9 * max(abs(a), abs(b), 1)


def _regular_extension(evidence: Bound) -> list[str]:
    if evidence.value is not None and evidence.value > 0:
        return []
    verb = "is" if evidence.status == "exact" else "may be"
    return [
        f"The condition's lower probability {verb} zero, so this is the regular extension: "
        "the bounds over the distributions that give it a positive probability."
    ]
