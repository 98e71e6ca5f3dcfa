"""Beliefs: the three operations of dual probabilistic programming."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from hedgerow.dpp import inference, limits
from hedgerow.dpp.expectations import Accepted, Statement, accepted
from hedgerow.dpp.gambles import CERTAIN, Event, Gamble, Node, event, gamble, indicator, product
from hedgerow.dpp.language import read_program
from hedgerow.dpp.model import Bounds, Model
from hedgerow.dpp.pieces import Problem
from hedgerow.errors import InputError

# How far below zero a likelihood's sum-of-squares bound may fall, as a share of its range.
_LIKELIHOOD_SLACK = 1e-6


class Beliefs(Model):
    """Accepted gambles, on the outcomes at which every event in `assume` holds.

    Raises `SureLossError` if some combination of them is found to lose whatever happens.

    >>> from hedgerow.dpp import E, P, var
    >>> x = var("x", lower=0)
    >>> answer = Beliefs([E(x) == 1]).ask(P(x >= 4))
    >>> answer.lower, answer.upper
    (0.0, 0.25)
    """

    def __init__(
        self,
        accept: Iterable[Gamble | Statement | Accepted] = (),
        assume: Iterable[Event] = (),
        *,
        degree: int | None = None,
        seconds: float = limits.SECONDS,
    ) -> None:
        self.accepted = [each for belief in accept for each in accepted(belief)]
        limits.within(len(self.accepted), limits.GAMBLES, "gambles")
        self._events = [event(each) for each in assume]
        self._degree = checked_degree(degree)
        problem = self._problem()
        self.variables = {v.name: Gamble("var", value=v) for v in problem.variables}
        self.assumptions = [f"assume {each}" for each in self._events]
        if loss := inference.find_sure_loss(problem, degree, limits.Deadline(seconds)):
            raise self.sure_loss(loss)

    def observe(self, evidence: Event | Gamble, seconds: float = limits.SECONDS) -> Beliefs:
        """The beliefs after an event or a likelihood, by the generalised Bayes rule."""
        deadline = limits.Deadline(seconds)
        if isinstance(evidence, Event):
            factor, said = indicator(evidence), f"observe {evidence}"
        else:
            factor, said = gamble(evidence), f"observe likelihood {evidence}"
            self._check_likelihood(factor, deadline)
        updated = copy.copy(self)
        updated.likelihood = product(self.likelihood, factor)
        updated.assumptions = [*self.assumptions, said]
        if self.bounds(updated.likelihood, CERTAIN, None, deadline).never_positive:
            raise InputError(f"cannot {said}: the observations have upper probability zero")
        return updated

    def bounds(
        self, gamble: Gamble, likelihood: Gamble, degree: int | None, deadline: limits.Deadline
    ) -> Bounds:
        problem = self._problem(gamble, likelihood)
        degree = checked_degree(degree) or self._degree
        return inference.bounds(problem, gamble, likelihood, degree, deadline)

    def describe(self, index: int) -> tuple[str, str]:
        return str(self.accepted[index].gamble), self.accepted[index].source

    def _problem(self, *query: Gamble) -> Problem:
        return Problem.over(self._events, [each.gamble for each in self.accepted], *query)

    def _is_plainly_nonnegative(self, node: Node, deadline: limits.Deadline) -> bool:
        """Whether it is a product of even powers and of linear parts that are never negative."""
        if node.op == "^" and node.value % 2 == 0:
            return True
        if node.op in ("*", "^"):
            return all(self._is_plainly_nonnegative(arg, deadline) for arg in node.args)
        if node.degree > 1:
            return False
        part = gamble(node)
        vacuous = Problem.over(self._events, [], part)
        least = inference.bounds(vacuous, part, CERTAIN, None, deadline).of_gamble.value
        return least is not None and least >= 0

    def _check_likelihood(self, factor: Gamble, deadline: limits.Deadline) -> None:
        if self._is_plainly_nonnegative(factor, deadline):
            return
        vacuous = Problem.over(self._events, [], factor)
        low, high, *_ = inference.bounds(vacuous, factor, CERTAIN, self._degree, deadline)
        size = 1 if high.value is None else abs(high.value)
        if low.value is not None and low.value >= 0:
            return
        if low.status in ("exact", "unbounded") or inference.goes_negative(
            vacuous, factor, deadline
        ):
            raise InputError(f"the likelihood {factor} is negative at some outcomes")
        if low.value is None or low.value < -_LIKELIHOOD_SLACK * size:
            raise InputError(f"the likelihood {factor} may be negative at some outcomes")


def checked_degree(degree: int | None) -> int | None:
    if degree is not None and not 1 <= degree <= limits.SOS_DEGREE:
        raise limits.LimitError(f"the degree must be from 1 to the limit of {limits.SOS_DEGREE}")
    return degree


def compile(text: str, degree: int | None = None, seconds: float = limits.SECONDS) -> Beliefs:
    """The beliefs that a program states, updated on all its observations.

    >>> coin = compile("var heads in {0, 1}\\n 1/4 <= P(heads = 1) <= 3/4")
    >>> coin.ask("E(4 * heads)").upper
    3.0
    """
    source, deadline = read_program(text), limits.Deadline(seconds)
    beliefs = Beliefs(source.accepted, source.assumptions, degree=degree, seconds=seconds)
    beliefs.variables = source.variables
    for evidence, where in source.observations:
        try:
            beliefs = beliefs.observe(evidence, deadline.left())
        except limits.LimitError:
            raise
        except InputError as error:
            cause = str(error)
            raise InputError(cause if cause.startswith(where) else f"{where}: {cause}") from None
    return beliefs
