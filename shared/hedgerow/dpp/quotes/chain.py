"""The quotes on one underlying and expiry, as beliefs about its price S at that expiry."""

import copy
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hedgerow.dpp import inference, limits
from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.exact.tables import is_linear
from hedgerow.dpp.expectations import Query
from hedgerow.dpp.gambles import CERTAIN, Gamble, gamble, indicator, var
from hedgerow.dpp.inference import Goal
from hedgerow.dpp.language import Source, View
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.model import Model
from hedgerow.dpp.pieces import Problem, Splitter, Weighted
from hedgerow.dpp.quotes import slopes
from hedgerow.dpp.quotes.conflicts import LAST_DIGIT
from hedgerow.dpp.quotes.hedging import Hedger
from hedgerow.dpp.quotes.market import AMERICAN, Market
from hedgerow.dpp.quotes.sides import (
    LARGEST_PRICE,
    PRICE,
    Quote,
    Side,
    discount_for,
    spread_out,
)
from hedgerow.dpp.rational import ONE, ZERO, Rational, rational, round_down
from hedgerow.dpp.results import Bound, Status, SureLossError
from hedgerow.errors import InputError

if TYPE_CHECKING:
    from hedgerow.dpp.quotes.density import Density

# A solve grows with the square of the sides that bind, and a figure is hundreds of solves.
_SKETCH_STRIKES = 400
# Sums of squares, which a polynomial likelihood needs, take this many strikes.
_POLYNOMIAL_STRIKES = 40
# The probability that a figure leaves out on each side.
_TAIL = 0.005


class Quoted(Model):
    """What one expiry and two share: the variables are fixed, and views come on top of quotes."""

    def take(self, source: Source, deadline: Deadline) -> None:
        limits.within(
            len(self.accepted) + len(source.accepted),
            limits.VIEWS,
            "views, of which an equality is two",
        )
        self.problem(*source.variables.values())
        super().take(source, deadline)

    def problem(self, *query: Gamble) -> Problem:
        problem = super().problem(*self.variables.values(), *query)
        if len(problem.variables) > len(self.variables):
            names = " and ".join(self.variables)
            raise InputError(f"quotes say nothing about any variable but {names}")
        return problem


class Chain(Quoted):
    """Raises `SureLossError` with the arbitrage if the quotes conflict, unless told to repair them.

    Without a `rate`, the bounds hold for every rate from -2% to 20% over the `days` to expiry.
    `dividends` is the most cash that the underlying pays until then. No bound uses `forward`.

    >>> chain = Chain([(100, "call", 8, 9), (110, "call", 2, 3)])
    >>> chain.ask("P(S > 100)").lower
    0.5
    """

    def __init__(
        self,
        quotes: Iterable[Quote | tuple],
        *,
        days: float | None = None,
        rate: float | None = None,
        dividends: float | None = None,
        spot: float | None = None,
        repair: bool = False,
        views: Iterable[View] = (),
        forward: float | None = None,
        title: str = "",
        assumptions: Sequence[str] = (),
        seconds: float = limits.SECONDS,
    ) -> None:
        super().__init__({"S": PRICE}, [])
        for name, amount in (("dividends", dividends), ("spot", spot)):
            if amount is not None and not 0 <= amount <= LARGEST_PRICE:
                raise InputError(f"{name} must be from 0 to {LARGEST_PRICE:g}, not {amount:g}")
        self.quotes, self.discount = _checked(quotes), discount_for(days, rate)
        self.days, self.forward, self.title, self.given = days, forward, title, list(assumptions)
        deadline, self._has_curved_views = Deadline(seconds), False
        self.market = Market(self.quotes, self.discount, dividends, spot, deadline)
        if loss := self.market.loss:
            hint = [AMERICAN] if self.market.may_be_american(deadline) else []
            if not repair:
                self.assumptions = [*self.given, *self.market.assumptions]
                raise self.sure_loss(loss, hint)
            self.market, self.given = self.market.repaired(deadline), self.given + hint
        self.assumptions = [*self.given, *self.market.assumptions]
        self.repairs = self.market.repairs
        # The program for the latest problem, and the density once it is fitted.
        self._hedger, self._fitted = self.market.hedger, list["Density | None"]()
        self._cases: list[Chain] = []
        if not self._is_dense:
            self._cases = list(map(self._on, self.market.cases(deadline)))
        self.believe(views, deadline)

    @property
    def sides(self) -> list[Side]:
        return self.market.sides

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing but the quotes."""
        return not self.accepted and not self.events and self.likelihood is CERTAIN

    @property
    def _is_dense(self) -> bool:
        return len(self.sides) > 4 * _SKETCH_STRIKES

    def curve(
        self, thresholds: Iterable[float], seconds: float = limits.SECONDS
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper P(S > c) at each threshold c, certified as `ask`'s bounds are."""
        levels, deadline = [rational(c) for c in thresholds], Deadline(seconds)
        limits.within(len(levels), limits.THRESHOLDS, "thresholds")
        chains = self._cases if self.is_plain and self._cases else [self]
        curves = (chain._curves(levels, deadline) for chain in chains)
        lower, upper = (map(min, zip(*side, strict=True)) for side in zip(*curves, strict=True))
        # Quotes that conflict by less than the solver's tolerance can make the two cross.
        pairs = list(zip(lower, map(operator.neg, upper), strict=True))
        return (
            np.clip([round_down(min(pair)) for pair in pairs], 0, 1),
            np.clip([0.0 - round_down(-max(pair)) for pair in pairs], 0, 1),
        )

    def density(self, seconds: float = limits.SECONDS) -> "Density | None":
        """One smooth distribution that fits the quotes and the views, before any updating."""
        # Imported here because the bounds alone need no SciPy.
        from hedgerow.dpp.quotes.density import fit

        if not self._fitted:
            problem, deadline = self.problem(), Deadline(seconds)
            found = fit(self.market, problem, deadline)
            if found and self._cases:
                # The bounds allow only for distributions that fit one of the cases.
                nearest = min((case.market for case in self._cases), key=found.misfit)
                found = fit(nearest, problem, deadline)
            self._fitted = [found]
        return self._fitted[0]

    def bulk(self) -> tuple[float, float]:
        """The range in which P(S > c) moves, as far as a little beyond the strikes."""
        strikes = [quote.strike for quote in self.quotes if quote.is_priced]
        margin = (np.ptp(strikes) or strikes[0] or 1) / 20
        low, high = max(min(strikes) - margin, 0), max(strikes) + margin
        if density := self.density():
            prices, masses = density.sample().values(PRICE, self.likelihood)
            first, last = (
                np.interp([_TAIL, 1 - _TAIL], masses.cumsum(), prices) if len(prices) else (0, 0)
            )
            if max(first, low) < min(last, high):
                return max(first, low), min(last, high)
        return low, high

    def sketch(self) -> "Chain":
        """The chain itself or, if it is very dense, a quicker one with slightly wider bounds."""
        if not self._is_dense:
            return self
        sketch = self._on(self.market.thinned(spread_out(self.sides, _SKETCH_STRIKES)))
        said = f"The curves use {_SKETCH_STRIKES} of the strikes, which can only widen them."
        sketch.assumptions = [*self.assumptions, said]
        return sketch

    def take(self, source: Source, deadline: Deadline) -> None:
        self._fitted = []
        if not all(event.degree <= 1 for event in source.assumptions):
            raise InputError("an assumption on quotes compares S with numbers, as S <= 5000 does")
        gambles = (each.gamble for each in source.accepted)
        self._has_curved_views |= not all(_is_linear(each, deadline) for each in gambles)
        cases, self._cases, loss = self._cases, [], None
        for case in () if self._has_curved_views else map(copy.copy, cases):
            case.assumptions = self.assumptions
            try:
                # Each query brings its likelihood, so a case needs no updating.
                case.take(replace(source, observations=[]), deadline)
                self._cases.append(case)
            except SureLossError as error:
                loss = error
                loss.proof.notes.append(f"This is if {case.market.when}. Each other case has one.")
        super().take(source, deadline)
        if loss and not self._cases:
            raise loss

    def bounds(self, goal: Goal, deadline: Deadline) -> list[Bound]:
        found = super().bounds(goal, deadline)
        if self._cases and goal.likelihood.is_step and _is_linear(goal.gamble, deadline):
            sides = (goal._replace(signs=[sign]) for sign in goal.signs)
            return [self._by_cases(*each, deadline) for each in zip(sides, found, strict=True)]
        return found

    def needs_envelopes(self, problem: Problem, goal: Goal) -> bool:
        if goal.gamble.is_curved or self._has_curved_views:
            return True
        return goal.likelihood.is_step and not _is_linear(goal.gamble, Deadline(limits.SECONDS))

    def solve(self, problem: Problem, goal: Goal, deadline: Deadline) -> list[Bound]:
        hedger = self._hedger_for(problem, deadline)
        query = hedger.pieces(goal.gamble, goal.likelihood, deadline)
        if is_linear(query):
            return [hedger.bound(query, sign, deadline) for sign in goal.signs]
        return self._by_squares(problem, goal, deadline)

    def find_sure_loss(self, problem: Problem, deadline: Deadline) -> Proof | None:
        if self._hedger_for(problem, deadline).banded.has_room(deadline):
            return None

        def loss(earlier: Problem, accepted: Gamble) -> Proof | None:
            (most,) = self.solve(earlier, Goal(accepted, signs=[-1]), deadline)
            is_loss = most.value is not None and most.value > LAST_DIGIT
            return Proof(most.value, most.stakes) if is_loss else None

        # The quotes agree, so some statement is the first that they and the others rule out.
        # An assumption says that what pays only where it fails is worthless.
        for j, event in enumerate(problem.assumptions):
            earlier = problem._replace(assumptions=problem.assumptions[:j], gambles=[])
            if found := loss(earlier, -indicator(~event) * (1 + PRICE)):
                return found
        for j, view in enumerate(problem.gambles):
            if found := loss(problem._replace(gambles=problem.gambles[:j]), view):
                return Proof(found.value, {**found.stakes, j: ONE})
        return None

    def estimate(self, query: Query, likelihood: Gamble, deadline: Deadline) -> float | None:
        density = self.density(deadline.seconds)
        return density and density.sample(query.gamble, likelihood).estimate(query, likelihood)

    def describe(self, key: Any) -> tuple[str, str]:
        return self.market.describe(key) if isinstance(key, Side) else super().describe(key)

    def trades(self, stakes: Mapping[Any, Rational]) -> tuple[Any, Any]:
        staked = ((key, y) for key, y in stakes.items() if isinstance(key, Side) and y)
        legs = [leg for side, y in staked for leg in self.market.legs(side, y)]
        return sorted(legs, key=lambda leg: (leg.strike, leg.type)), None

    def _on(self, market: Market) -> "Chain":
        chain = copy.copy(self)
        chain.market, chain.discount, chain._hedger = market, market.discount, market.hedger
        chain._fitted = []
        return chain

    def _by_cases(self, goal: Goal, whole: Bound, deadline: Deadline) -> Bound:
        """The worst case's bound, unless the one hedge for them all proves as much."""
        found = []
        for case in self._cases:
            (bound,) = case.bounds(goal, deadline)
            if bound.value is None or (whole.value is not None and bound.value <= whole.value):
                return whole
            found.append((bound.value, case.market.when, bound))
        found.sort()
        return found[0][2]._replace(cases={when: bound.stakes for _, when, bound in found})

    def _curves(self, levels: list[Rational], deadline: Deadline) -> list[list[Rational]]:
        if self.is_plain and len(self.discount.growths) == 1 and all(s.is_call for s in self.sides):
            return slopes.exceedance(self.sides, self.discount.most, levels)
        return [self._curve(levels, sign, deadline) for sign in (1, -1)]

    def _curve(self, levels: list[Rational], sign: int, deadline: Deadline) -> list[Rational]:
        """Lower bounds on sign * P(S > c)."""
        known: list[Rational | None] = [None] * len(levels)
        if self.is_plain:
            # Imported here because no single query needs numba.
            from hedgerow.dpp.quotes.curves import exceedance

            known = exceedance(self.market.grid, levels, sign)
        for j in (j for j, value in enumerate(known) if value is None):
            goal = Goal(indicator(levels[j] < PRICE), self.likelihood, signs=[sign])
            (bound,) = self.bounds(goal, deadline)
            known[j] = min(ZERO, sign) if bound.value is None else bound.value
        return known

    def _by_squares(self, problem: Problem, goal: Goal, deadline: Deadline) -> list[Bound]:
        """Sums of squares on some of the quotes: leaving the others out can only widen a bound."""
        used, growths = spread_out(self.sides, _POLYNOMIAL_STRIKES), self.discount.growths
        growth = var("1/D", values=growths) if len(growths) > 1 else gamble(growths[0])
        gambles = [*problem.gambles, *(side.gamble(growth) for side in used)]
        keys = [*range(len(problem.gambles)), *used]
        whole = Problem.over(problem.assumptions, gambles, goal.gamble, goal.likelihood)
        found = []
        for bound in inference.bounds(whole, goal, deadline):
            if len(used) < len(self.sides):
                note = f"The condition is not linear, so this uses {len(used)} of the prices."
                # A quote that was left out may bound what the others do not.
                status: Status = "uncertified" if bound.value is None else "certified"
                bound = bound._replace(status=status, notes=[*bound.notes, note])
            found.append(bound._replace(stakes={keys[j]: y for j, y in bound.stakes.items()}))
        return found

    def _hedger_for(self, problem: Problem, deadline: Deadline) -> Hedger:
        """The last one serves again if its problem has the very same statements."""

        def statements(each: Problem) -> list[int]:
            return list(map(id, (*each.assumptions, *each.gambles)))

        if statements(problem) != statements(self._hedger.problem):
            self._hedger = Hedger(self.market.grid, problem, deadline)
        return self._hedger


def _checked(rows: Iterable[Quote | tuple]) -> list[Quote]:
    quotes = [Quote(*row) for row in rows]
    for number, quote in enumerate(quotes, start=1):
        if fault := quote.fault:
            raise InputError(f"quote {number}: {fault}")
    limits.within(len({quote.strike for quote in quotes}), limits.STRIKES, "strikes")
    return quotes


def pieces_of(payoff: Gamble, likelihood: Gamble, deadline: Deadline) -> list[Weighted]:
    splitter = Splitter([PRICE.value], deadline)
    return splitter.weighted(payoff, likelihood, *splitter.domain([]))


def _is_linear(each: Gamble, deadline: Deadline) -> bool:
    if each.is_curved or each.degree <= 1:
        return not each.is_curved
    return is_linear(pieces_of(each, CERTAIN, deadline))
