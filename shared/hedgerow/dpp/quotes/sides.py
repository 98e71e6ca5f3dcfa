"""Quotes, the gambles that their two sides offer, and the discount factor D between the two."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.cells import TOP, Place
from hedgerow.dpp.gambles import Gamble, maximum, var
from hedgerow.dpp.rational import ONE, ZERO, Rational, digits, show
from hedgerow.errors import InputError

PRICE = var("S", lower=0)
BID, ASK = 1, -1
SPOT = -1
LARGEST_PRICE = 1e15
_STRIKE_DIGITS = 7


class Quote(NamedTuple):
    """A contract's cash prices. A side that is None, NaN or zero is not quoted.

    Of quotes that conflict, repair would rather set aside the one with the earlier `time`.
    """

    strike: float
    type: str
    bid: float | None = None
    ask: float | None = None
    style: str | None = None
    time: datetime | None = None

    @property
    def is_priced(self) -> bool:
        return is_quoted(self.bid) or is_quoted(self.ask)

    @property
    def fault(self) -> str | None:
        if self.type not in ("call", "put"):
            return f"type must be call or put, not {self.type!r}"
        if self.style not in (None, "european", "american"):
            return f"style must be european or american, not {self.style!r}"
        if self.strike is None or not 0 <= self.strike <= LARGEST_PRICE:
            return f"strike must be from 0 to {LARGEST_PRICE:g}, not {self.strike}"
        for name, price in (("bid", self.bid), ("ask", self.ask)):
            if price is not None and (price < 0 or price > LARGEST_PRICE):
                return f"{name} must be from 0 to {LARGEST_PRICE:g}, not {price}"
        if not isinstance(self.time, datetime | None):
            return f"time must be a datetime, not {self.time!r}"
        return None


def is_quoted(price: float | None) -> bool:
    return price is not None and price > 0


def decimal(number: float) -> Rational:
    """The number to 15 digits, which drops the noise of converting a price from coin to cash."""
    return mpq(f"{number:.15g}")


class Side(NamedTuple):
    """The market accepts sign * (payoff - price / D), in money at expiry.

    The payoff is a European option's. For an American bid, its strike is not the contract's.
    """

    sign: int
    is_call: bool
    strike: Rational
    price: Rational
    quote: int
    """The quote's place in its chain, or `SPOT`."""

    def gamble(self, growth: Gamble | Rational) -> Gamble:
        payoff = maximum(PRICE - self.strike if self.is_call else self.strike - PRICE, 0)
        return payoff - growth * self.price if self.sign == BID else growth * self.price - payoff

    def text(self, variable: str, discount: str) -> str:
        strike, cost = show(self.strike), show(self.price) + (discount and f" / {discount}")
        gain = f"{variable} - {strike}" if self.is_call else f"{strike} - {variable}"
        return f"max({gain}, 0) - {cost}" if self.sign == BID else f"{cost} - max({gain}, 0)"


NOTHING = Side(BID, True, ONE, ZERO, SPOT)
"""A side that says nothing, which stands in where a program needs a strike."""


def sides_of(quotes: Iterable[Quote], discount: "Discount", dividends: float | None) -> list[Side]:
    """The sides that bound a European payoff. docs/beliefs.md proves the American ones."""
    sides = []
    for number, quote in enumerate(quotes):
        is_call, strike = quote.type == "call", decimal(quote.strike)
        if quote.bid and is_quoted(quote.bid):
            is_american = quote.style == "american"
            like = _european_strike(is_call, strike, discount, dividends) if is_american else strike
            if like is not None and like >= 0:
                sides.append(Side(BID, is_call, like, decimal(quote.bid), number))
        if quote.ask and is_quoted(quote.ask):
            sides.append(Side(ASK, is_call, strike, decimal(quote.ask), number))
    return sides


def _european_strike(
    is_call: bool, strike: Rational, discount: "Discount", dividends: float | None
) -> Rational | None:
    """The strike of a European option that is worth at least this American one, if any is known."""
    if not discount.is_timed or (is_call and dividends is None):
        return None
    growth = max(ONE, 1 / discount.least)
    if is_call:
        like = strike / max(ONE, discount.most) - decimal(dividends or 0) * growth
    else:
        like = strike * growth
    rounded = mpq(digits(like, ROUND_FLOOR if is_call else ROUND_CEILING, _STRIKE_DIGITS))
    return strike if like == strike else rounded


def spot_sides(
    spot: float, discount: "Discount", dividends: float | None, least: Rational
) -> list[Side]:
    """The underlying, less dividends worth at `least` so much now, is the call struck at zero."""
    sides = [Side(ASK, True, ZERO, decimal(spot) - least, SPOT)]
    if dividends is not None:
        price = decimal(spot) - decimal(dividends) * max(ONE, discount.most)
        sides += [Side(BID, True, ZERO, price, SPOT)] if price > 0 else []
    return sides


def covered_calls(
    quotes: Iterable[Quote], spot: float, discount: "Discount", least: Rational
) -> list[Side]:
    """Selling an American call against the underlying is as good as selling a European put.

    Dividends that are worth at `least` so much now lower that put's strike.
    """
    sides, paid = [], mpq(digits(least / discount.most, ROUND_FLOOR, _STRIKE_DIGITS))
    for number, (strike, type, bid, _, style, _) in enumerate(quotes):
        if (type, style) == ("call", "american") and bid and is_quoted(bid):
            like = _european_strike(True, decimal(strike), discount, 0)
            price = decimal(bid) - decimal(spot) + discount.least * like
            if price > 0 and like >= paid:
                sides.append(Side(BID, False, like - paid, mpq(digits(price, ROUND_FLOOR)), number))
    return sides


def spread_out(sides: Sequence[Side], count: int) -> list[Side]:
    """The sides at so many evenly chosen strikes, and the last call's ask, which caps the tail."""
    strikes = sorted({side.strike for side in sides})
    chosen = np.linspace(0, len(strikes) - 1, count).round().astype(int)
    caps = [side.strike for side in sides if side.is_call and side.sign == ASK]
    kept = {strikes[i] for i in chosen} | {max(caps, default=strikes[0])}
    return [side for side in sides if side.strike in kept]


Hedge = Mapping[Side, Rational]
"""The stake on each side."""


def payoffs(hedge: Hedge, prices: Iterable[Rational]) -> tuple[list[Rational], Rational]:
    """What the staked options pay together at each sorted price, and its slope at infinity."""
    kinks = sorted(((side.strike, side.sign * y) for side, y in hedge.items()), reverse=True)
    level = slope = far = ZERO
    for side, y in hedge.items():
        if side.is_call:
            far += side.sign * y
        else:
            level, slope = level + side.sign * y * side.strike, slope - side.sign * y
    values = []
    for x in prices:
        while kinks and kinks[-1][0] < x:
            strike, bend = kinks.pop()
            level, slope = level - bend * strike, slope + bend
        values.append(level + slope * x)
    return values, far


def premium(hedge: Hedge) -> Rational:
    return sum((side.sign * y * side.price for side, y in hedge.items()), ZERO)


def gains(hedge: Hedge, places: Sequence[Place], growths: Sequence[Rational]) -> np.ndarray:
    """The sum of the staked gambles at the sorted places, once for each 1 / D.

    A gamble is linear in 1 / D, so what holds at both ends of its range holds all through it.
    """
    has_ray = places[-1] == TOP
    values, slope = payoffs(hedge, (x for x, _ in places[: len(places) - has_ray]))
    costs = (premium(hedge) * growth for growth in growths)
    rows = [[value - cost for value in values] + [slope] * has_ray for cost in costs]
    return np.array(rows, dtype=object).ravel()


LOWEST_RATE, HIGHEST_RATE = -0.02, 0.20
DAYS_IN_A_YEAR = 365
_MOST_DAYS = 100 * DAYS_IN_A_YEAR


class Discount(NamedTuple):
    least: Rational
    most: Rational
    said: str
    is_timed: bool = True

    @property
    def growths(self) -> list[Rational]:
        """The ends of the range of 1 / D."""
        return sorted({1 / self.least, 1 / self.most})


def discount_for(days: float | None, rate: float | None) -> Discount:
    if rate is not None and not -1 <= rate <= 1:
        raise InputError(f"the rate is a fraction from -1 to 1, such as 0.05 for 5%, not {rate:g}")
    if days is None:
        if rate:
            raise InputError(
                "a rate needs the time to expiry, which the quotes lack: give the days"
            )
        said = "Prices are not discounted (D = 1), as no days to expiry are given."
        return Discount(ONE, ONE, said, is_timed=False)
    if not 0 <= days <= _MOST_DAYS:
        raise InputError(f"the days to expiry must be from 0 to {_MOST_DAYS:,}, not {days:g}")
    rates = (HIGHEST_RATE, LOWEST_RATE) if rate is None else (rate, rate)
    least, most = (decimal(math.exp(-each * days / DAYS_IN_A_YEAR)) for each in rates)
    if least == most:
        why = (
            f"a rate of {rate * 100:g}% over {days:.6g} days"
            if days and rate is not None
            else "no time is left"
        )
        return Discount(least, most, f"The discount factor D is {show(least)}: {why}.")
    return Discount(
        least,
        most,
        f"The discount factor D is anywhere from {show(least)} to {show(most)}: "
        f"any rate from {LOWEST_RATE:.0%} to {HIGHEST_RATE:.0%} over {days:.6g} days.",
    )
