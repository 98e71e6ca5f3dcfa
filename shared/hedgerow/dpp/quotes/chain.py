"""The quotes on one underlying and expiry, as beliefs about its price S at that expiry."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from hedgerow.dpp import limits
from hedgerow.dpp.beliefs import checked_degree
from hedgerow.dpp.exact import tables
from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.gambles import CERTAIN, Gamble, indicator
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.model import Bounds, Model
from hedgerow.dpp.pieces import Splitter, Weighted, variables_of
from hedgerow.dpp.quotes import conflicts, polynomial, slopes
from hedgerow.dpp.quotes.banded import ROOM
from hedgerow.dpp.quotes.hedging import Hedger
from hedgerow.dpp.quotes.sides import BID, PRICE, Quote, Side, discount_for, sides_of, spread_out
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest, rational, round_down
from hedgerow.dpp.results import Leg, SureLossError, Widening
from hedgerow.errors import InputError

# A solve grows with the square of the sides that bind, and a figure is hundreds of solves.
_SKETCH_STRIKES = 400


class Chain(Model):
    """Raises `SureLossError` with the arbitrage if the quotes conflict, unless told to repair them.

    Without a `rate`, the bounds hold for every rate from -2% to 20% over the `days` to expiry.
    `forward` is for the kernel method alone: the bounds rest on nothing but the quotes.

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
        repair: bool = False,
        forward: float | None = None,
        title: str = "",
        assumptions: Sequence[str] = (),
        seconds: float = limits.SECONDS,
    ) -> None:
        self.quotes = _checked(quotes)
        self.days, self.forward, self.title = days, forward, title
        self.variables = {"S": PRICE}
        self.discount = discount_for(days, rate)
        self.sides = sides_of(self.quotes)
        if not self.sides:
            raise InputError("there is no bid or ask to use")
        self.assumptions = [*assumptions, *self._stated()]
        self.repairs: list[Widening] = []
        self._settle(repair, Deadline(seconds))
        if self.repairs:
            total = sum(abs(each.repaired - each.quoted) for each in self.repairs)
            self.assumptions.append(
                f"Repair widened {len(self.repairs)} conflicting prices by {total:.6g} in all, "
                "and the bounds rest on the widened prices."
            )

    def curve(
        self, thresholds: Iterable[float], seconds: float = limits.SECONDS
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper P(S > c) at each threshold c, certified as `ask`'s bounds are."""
        levels, deadline = [rational(c) for c in thresholds], Deadline(seconds)
        limits.within(len(levels), limits.THRESHOLDS, "thresholds")
        if len(self.discount.growths) == 1 and all(side.is_call for side in self.sides):
            lower, upper = slopes.exceedance(self.sides, self.discount.most, levels)
        else:
            lower, upper = self._hedged_curve(levels, deadline)
        # Quotes that conflict by less than the solver's tolerance can make the two cross.
        pairs = list(zip(lower, upper, strict=True))
        return (
            np.array([round_down(min(pair)) for pair in pairs]),
            np.array([0.0 - round_down(-max(pair)) for pair in pairs]),
        )

    def sketch(self) -> "Chain":
        """The chain itself or, if it is very dense, a quicker one with slightly wider bounds."""
        if len(self.sides) <= 4 * _SKETCH_STRIKES:
            return self
        sketch = copy.copy(self)
        sketch._bind([self.sides[j] for j in spread_out(self.sides, _SKETCH_STRIKES)])
        said = f"The curves use {_SKETCH_STRIKES} of the strikes, which can only widen them."
        sketch.assumptions = [*self.assumptions, said]
        return sketch

    def bounds(
        self, gamble: Gamble, likelihood: Gamble, degree: int | None, deadline: Deadline
    ) -> Bounds:
        checked_degree(degree)
        query = pieces_of(gamble, likelihood, deadline)
        if not tables.is_linear(query):
            return polynomial.bounds(
                self.sides, self.discount, gamble, likelihood, query, degree, deadline
            )
        low, high = (self._hedger.floor(each, deadline) for each in (query, _negated(query)))
        return Bounds(low, high, tables.METHOD)

    def describe(self, index: int) -> tuple[str, str]:
        side = self.sides[index]
        return side.text(discounted=self.discount.growths != [ONE]), side.source

    def sure_loss(self, loss: Proof) -> SureLossError:
        proof = super().sure_loss(loss).proof
        sides = [self.sides[j] for j in sorted(loss.stakes)]
        legs = [
            Leg(
                "sell" if s.sign == BID else "buy",
                stake.stake,
                s.type,
                nearest(s.strike),
                nearest(s.price),
            )
            for s, stake in zip(sides, proof.stakes, strict=True)
        ]
        return SureLossError(
            replace(proof, portfolio=legs, profit=proof.loss, assumptions=self.assumptions)
        )

    def _hedged_curve(
        self, levels: list[Rational], deadline: Deadline
    ) -> tuple[list[Rational], list[Rational]]:
        hedger = self._hedger
        if self.repairs:
            # A repair leaves no room at all, and there the solver stalls now and then.
            hedger = Hedger(self.sides, self.discount)
            hedger.banded.narrow(-ROOM)
        queries = [pieces_of(indicator(c < PRICE), CERTAIN, deadline) for c in levels]

        def floor(query: Sequence[Weighted], vacuous: Rational) -> Rational:
            value = hedger.floor(query, deadline, witness=False).value
            return vacuous if value is None else value

        # One side at a time, so that each solve starts near its answer.
        lower = [floor(query, ZERO) for query in queries]
        return lower, [-floor(_negated(query), -ONE) for query in queries]

    def _stated(self) -> list[str]:
        said = [
            f"S >= 0 is the price at expiry, and {len(self.sides)} bids and asks bound it.",
            self.discount.said,
        ]
        styles = {quote.style for quote in self.quotes}
        if "american" in styles:
            said.append(
                "American options count by their asks alone: a bid may pay for early exercise."
            )
        if None in styles:
            said.append("Options of no stated style are taken to be European.")
        return said

    def _settle(self, repair: bool, deadline: Deadline) -> None:
        """Narrows `sides` to those that bind, once they are known not to conflict."""
        crossed = conflicts.crossed_americans(self.quotes)
        if crossed and not repair:
            self.sides = bid, ask = list(crossed[0])
            gain = (bid.price - ask.price) / self.discount.most
            raise self.sure_loss(Proof(gain, {0: ONE, 1: ONE}))
        raised = {ask: ask._replace(price=bid.price) for bid, ask in crossed}
        quoted, sides = self.sides, [raised.get(side, side) for side in self.sides]

        self._bind(sides)
        banded = self._hedger.banded
        if not banded.has_room(deadline):
            if repair:
                sides = conflicts.repaired(sides, self.discount, deadline)
                self._bind(sides)
            elif loss := conflicts.arbitrage(self.sides, banded.layout, deadline):
                raise self.sure_loss(loss)
        self.repairs = conflicts.widenings(quoted, sides)

    def _bind(self, sides: Sequence[Side]) -> None:
        self.sides = slopes.binding(sides, self.discount.most)
        self._hedger = Hedger(self.sides, self.discount)


def _checked(rows: Iterable[Quote | tuple]) -> list[Quote]:
    quotes = [Quote(*row) for row in rows]
    for number, quote in enumerate(quotes, start=1):
        if fault := quote.fault:
            raise InputError(f"quote {number}: {fault}")
    limits.within(len({quote.strike for quote in quotes}), limits.STRIKES, "strikes")
    return quotes


def pieces_of(payoff: Gamble, likelihood: Gamble, deadline: Deadline) -> list[Weighted]:
    variables = variables_of([PRICE, payoff, likelihood])
    if len(variables) > 1:
        raise InputError("quotes say nothing about any variable but S")
    splitter = Splitter(variables, deadline)
    return splitter.weighted(payoff, likelihood, *splitter.domain([]))


def _negated(query: Sequence[Weighted]) -> list[Weighted]:
    return [piece._replace(payoff=-piece.payoff) for piece in query]
