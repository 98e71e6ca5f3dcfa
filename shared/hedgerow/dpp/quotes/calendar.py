"""The quotes on two expiries, as beliefs about the prices S1 and S2 that a martingale joins."""

import math
from collections.abc import Collection, Iterable, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

from gmpy2 import mpq
from msgspec.structs import replace

from hedgerow.dpp import limits
from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.expectations import Query
from hedgerow.dpp.gambles import CERTAIN, Gamble, evaluate, gamble, indicator, var
from hedgerow.dpp.inference import Goal
from hedgerow.dpp.language import View
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Problem
from hedgerow.dpp.quotes import transport
from hedgerow.dpp.quotes.chain import Chain, Quoted
from hedgerow.dpp.quotes.conflicts import fewest
from hedgerow.dpp.quotes.density import Sample, coupled, fit
from hedgerow.dpp.quotes.market import Market
from hedgerow.dpp.quotes.mesh import Plane
from hedgerow.dpp.quotes.sides import PRICE, SPOT, decimal
from hedgerow.dpp.quotes.transport import Dated, Drift
from hedgerow.dpp.rational import ONE, ZERO, Rational, digits, nearest, show
from hedgerow.dpp.results import Bound
from hedgerow.dpp.sos.patches import patches_of
from hedgerow.errors import InputError

_REPAIR_ROUNDS = 5
# The share of the price by which the estimate's carry may miss the assumed one.
_DRIFT = 1e-4
_DUST = 1e-6


class Calendar(Quoted):
    """Two chains on one underlying, the earlier first. Queries are piecewise linear in S1 and S2.

    Raises `SureLossError` if there is an arbitrage between them, unless told to repair it.

    >>> near = Chain([(100, "call", 4, 4.2), (110, "call", 1, 1.1)])
    >>> far = Chain([(100, "call", 6, 6.3), (110, "call", 2.5, 2.7)])
    >>> round(Calendar(near, far).ask("E(max(S2 - S1, 0))").lower, 4)
    1.8
    """

    def __init__(
        self,
        near: Chain,
        far: Chain,
        *,
        repair: bool = False,
        views: Iterable[View] = (),
        title: str = "",
        seconds: float = limits.SECONDS,
    ) -> None:
        super().__init__({name: var(name, lower=0) for name in ("S1", "S2")}, [])
        days = [chain.days for chain in (near, far) if chain.days is not None]
        if len(days) == 1 or (days and days[0] >= days[1] and any(days)):
            raise InputError("give the earlier expiry first, and the days to both or to neither")
        if not (near.is_plain and far.is_plain):
            raise InputError("state views on S1 and S2 for the two expiries together")
        self.title, self._given = title, (near.given, far.given)
        self._fitted: list[Sample | None] = []
        deadline, count = Deadline(seconds), len(near.quotes)

        def conflict_in(aside: Collection[int]) -> list[int]:
            own = [j for j in aside if j < count], [j - count for j in aside if j >= count]
            markets = near.market.without(own[0], deadline), far.market.without(own[1], deadline)
            self._join(*markets)
            loss = self.find_sure_loss(self.problem(), deadline)
            keys = sorted(loss.stakes, key=lambda key: -loss.stakes[key]) if loss else []
            sides = (key for key in keys if isinstance(key, Dated) and key.side.quote != SPOT)
            return [side.quote + count * (number - 1) for number, side in sides]

        # The carry is fixed first, or a repair could end a conflict by loosening the forwards.
        self.carry, self._carry_said = _carry(near.market, far.market, deadline)
        self._join(near.market, far.market)
        if loss := self.find_sure_loss(self.problem(), deadline):
            if not repair:
                raise self.sure_loss(loss)
            conflict_in(fewest(conflict_in, near.quotes + far.quotes, _REPAIR_ROUNDS, deadline)[0])
            # The spots may conflict, and they are never set aside.
            if loss := self.find_sure_loss(self.problem(), deadline):
                raise self.sure_loss(loss)
        self.believe(views, deadline)

    def solve(self, problem: Problem, goal: Goal, deadline: Deadline) -> list[Bound]:
        patches = []
        if not any(each.is_curved for each in (goal.gamble, *problem.gambles)):
            patches = patches_of(problem.regions(goal.gamble, goal.likelihood, deadline), deadline)
        if not patches or any(p.degree > 1 for patch in patches for p in patch.polynomials):
            raise InputError(
                "on two expiries, queries and views are piecewise linear: write S2 / S1 > 1.05 as "
                "S2 > 1.05 * S1, and ask about a curved payoff on one expiry at a time"
            )
        grids = [market.grid for market in self.markets]
        return [transport.bound(patches, grids, self.carry, sign, deadline) for sign in goal.signs]

    def needs_envelopes(self, problem: Problem, goal: Goal) -> bool:
        return False

    def find_sure_loss(self, problem: Problem, deadline: Deadline) -> Proof | None:
        if problem.gambles or problem.assumptions:
            (bound,) = self.solve(problem, Goal(gamble(0), signs=[1]), deadline)
        else:
            bound = transport.arbitrage([each.grid for each in self.markets], self.carry, deadline)
        return Proof(bound.value, bound.stakes) if bound.value and bound.value > 0 else None

    def estimate(self, query: Query, likelihood: Gamble, deadline: Deadline) -> float | None:
        """None if the martingale between the two smooth densities breaks a view or the carry."""
        if not self._fitted:
            near, far = (fit(market, Problem([], [], []), deadline) for market in self.markets)
            self._fitted.append(near and far and coupled(near, far))
        if not self._fitted[0]:
            return None
        sample, problem = self._fitted[0], self.problem()
        x, y = self.variables.values()
        drifts = [constant + a * x + b * y for constant, a, b in self.carry]
        stated = [*problem.gambles, *(-indicator(~each) for each in problem.assumptions)]
        slack = [0] * len(stated) + [_DRIFT * sample.outcomes["S1"].mean()] * 2
        for each, allowed in zip(stated + drifts, slack, strict=True):
            if sample.masses @ evaluate(each, sample.outcomes) < -allowed:
                return None
        return sample.estimate(query, likelihood)

    def describe(self, key: Any) -> tuple[str, str]:
        if isinstance(key, Dated):
            return self.markets[key.number - 1].describe(key.side, str(key.number))
        if not isinstance(key, Drift):
            return super().describe(key)
        (low, high, is_open), (constant, on_near, on_far) = key.slab, self.carry[key.gamble]
        start, stop = f"({show(low)})", f"({show(high)})" if high < math.inf else ""
        if low == high:
            share = f"I(S1 >= {start} and S1 <= {start})"
        elif stop:
            rising = f"S1 - {start}" if key.end else f"{stop} - S1"
            within = f"{start} {'<' if is_open else '<='} S1 and S1 < {stop}"
            share = f"I({within}) * ({rising}) / ({show(high - low)})"
        else:
            share = f"I(S1 {'>' if is_open else '>='} {start})"
        near, far = self.variables.values()
        return f"{share} * ({on_far * far + on_near * near + constant})", "the martingale condition"

    def trades(self, stakes: Mapping[Any, Rational]) -> tuple[Any, Any]:
        dated = sorted((key, y) for key, y in stakes.items() if isinstance(key, Dated) and y)
        legs = [leg for (k, side), y in dated for leg in self.markets[k - 1].legs(side, y, str(k))]
        held: dict[Any, list[Rational]] = {}
        for key, stake in stakes.items():
            if isinstance(key, Drift):
                # As with a quote, the hedge takes the other side of the market's gamble.
                held.setdefault(key.slab, [ZERO, ZERO])[key.end] -= (
                    stake * self.carry[key.gamble][2]
                )
        positions = [(ZERO, ZERO)] if held and min(held).low else []
        for (low, high, _), (first, last) in sorted(held.items()):
            if positions and positions[-1][0] < low:
                positions += [(positions[-1][0], ZERO), (low, ZERO)]
            positions += [(low, first), (high, last)] if low < high < math.inf else [(low, first)]
        if held and max(held).high < math.inf:
            positions.append((positions[-1][0], ZERO))
        # The stakes keep the dust that guards against rounding, but nobody would trade it.
        least = _DUST * max((leg.quantity for leg in legs), default=0)
        legs = [leg for leg in legs if leg.quantity > least]
        legs.sort(key=lambda leg: (leg.expiry, leg.strike))
        return legs, [(nearest(x), nearest(units)) for x, units in positions] or None

    def _join(self, near: Market, far: Market) -> None:
        self.markets = near, far
        self.repairs = [
            replace(each, expiry=f"S{number}")
            for number, market in enumerate(self.markets, start=1)
            for each in market.repairs
        ]
        first, second = self._given[0] + near.assumptions, self._given[1] + far.assumptions
        self.assumptions = [
            *(line for line in first if line in second),
            *(f"For S1: {line}" for line in first if line not in second),
            *(f"For S2: {line}" for line in second if line not in first),
            self._carry_said,
        ]


def _carry(near: Market, far: Market, deadline: Deadline) -> tuple[list[Plane], str]:
    """The gambles that bound E(S2 | S1) from below and from above, and what they assume."""
    cash = decimal(far.dividends or 0)
    if far.dividends is None and (forwards := _forwards(near, far, deadline)):
        (a, b), (c, d) = forwards
        ratios = [c / b, d / a]
        why = "the ratio of the two forwards, with rates and dividend yields known in advance"
    else:
        ratios = sorted(
            [near.discount.most / far.discount.most, near.discount.least / far.discount.least]
        )
        why = "the growth of money between the expiries"
        if far.dividends is None:
            why += ". No dividends fall between them, unless they are given"
    low, high = mpq(digits(ratios[0], ROUND_FLOOR)), mpq(digits(ratios[1], ROUND_CEILING))
    cash *= max(high, ONE)
    less = f", less up to {nearest(cash):.6g} of dividends" if cash else ""
    times = show(low) if low == high else f"from {show(low)} to {show(high)}"
    said = f"Whatever S1 is, the mean of S2 is {times} times S1{less}: {why}."
    return [(cash, -low, ONE), (ZERO, high, -ONE)], said


def _forwards(near: Market, far: Market, deadline: Deadline) -> list[tuple[Rational, Rational]]:
    """The range of each forward, if calls and puts set it by parity."""
    ranges = []
    for market in (near, far):
        query = market.hedger.pieces(PRICE, CERTAIN, deadline)
        low, high = (market.hedger.bound(query, sign, deadline).value for sign in (1, -1))
        if len({quote.type for quote in market.quotes}) < 2 or not low or not high:
            return []
        ranges.append((low, -high))
    return ranges
