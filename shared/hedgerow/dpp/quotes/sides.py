"""Quotes, the gambles that their two sides offer, and the discount factor D between the two."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp import limits
from hedgerow.dpp.cells import TOP, Place
from hedgerow.dpp.gambles import Gamble, maximum, var
from hedgerow.dpp.rational import ONE, ZERO, Rational, show
from hedgerow.errors import InputError

PRICE = var("S", lower=0)
BID, ASK = 1, -1
LARGEST_PRICE = 1e15


class Quote(NamedTuple):
    """A contract's cash prices. A side that is None, NaN or zero is not quoted."""

    strike: float
    type: str
    bid: float | None = None
    ask: float | None = None
    style: str | None = None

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
        return None


def is_quoted(price: float | None) -> bool:
    return price is not None and price > 0


def decimal(number: float) -> Rational:
    """The number to 15 digits, which drops the noise of converting a price from coin to cash."""
    return mpq(f"{number:.15g}")


class Side(NamedTuple):
    """The market accepts sign * (payoff - price / D), in money at expiry."""

    sign: int
    is_call: bool
    strike: Rational
    price: Rational

    @property
    def name(self) -> str:
        return "bid" if self.sign == BID else "ask"

    @property
    def type(self) -> str:
        return "call" if self.is_call else "put"

    @property
    def source(self) -> str:
        return f"{self.name} of the {show(self.strike)} {self.type}"

    def gamble(self, growth: Gamble | Rational) -> Gamble:
        payoff = maximum(PRICE - self.strike if self.is_call else self.strike - PRICE, 0)
        return payoff - growth * self.price if self.sign == BID else growth * self.price - payoff

    def text(self, discounted: bool) -> str:
        strike, cost = show(self.strike), show(self.price) + (" / D" if discounted else "")
        payoff = f"max(S - {strike}, 0)" if self.is_call else f"max({strike} - S, 0)"
        return f"{payoff} - {cost}" if self.sign == BID else f"{cost} - {payoff}"


def sides_of(quotes: Iterable[Quote]) -> list[Side]:
    """The sides that bound a European payoff.

    An American option is worth at least the European one, so its ask counts and its bid does not.
    """
    sides = []
    for quote in quotes:
        is_call, strike = quote.type == "call", decimal(quote.strike)
        if quote.bid and is_quoted(quote.bid) and quote.style != "american":
            sides.append(Side(BID, is_call, strike, decimal(quote.bid)))
        if quote.ask and is_quoted(quote.ask):
            sides.append(Side(ASK, is_call, strike, decimal(quote.ask)))
    return sides


def spread_out(sides: Sequence[Side], count: int) -> list[int]:
    """The sides at so many evenly chosen strikes, and the last call's ask, which caps the tail."""
    strikes = sorted({side.strike for side in sides})
    chosen = np.linspace(0, len(strikes) - 1, count).round().astype(int)
    caps = [side.strike for side in sides if side.is_call and side.sign == ASK]
    kept = {strikes[i] for i in chosen} | {max(caps, default=strikes[0])}
    return [j for j, side in enumerate(sides) if side.strike in kept]


def tabulate(
    sides: Sequence[Side], places: Sequence[Place], growths: Sequence[Rational]
) -> np.ndarray:
    """Each side's gamble at the sorted places, the last of them infinite, once for each 1 / D.

    A gamble is linear in 1 / D, so what holds at both ends of its range holds all through it.
    """
    assert places[-1] == TOP
    entries = len(sides) * len(places) * len(growths)
    limits.within(entries, limits.TABLE_ENTRIES, "breakpoints times quotes in one hedge")
    prices = [x for x, _ in places[:-1]]
    rows = []
    for sign, is_call, strike, price in sides:
        if is_call:
            payoffs = [sign * (x - strike) if x > strike else ZERO for x in prices]
        else:
            payoffs = [sign * (strike - x) if x < strike else ZERO for x in prices]
        row = []
        for growth in growths:
            cost = sign * price * growth
            row += [payoff - cost for payoff in payoffs]
            row.append(sign * ONE if is_call else ZERO)
        rows.append(row)
    return np.array(rows, dtype=object).reshape(len(sides), len(places) * len(growths))


LOWEST_RATE, HIGHEST_RATE = -0.02, 0.20
DAYS_IN_A_YEAR = 365
_MOST_DAYS = 100 * DAYS_IN_A_YEAR


class Discount(NamedTuple):
    least: Rational
    most: Rational
    said: str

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
        return Discount(
            ONE, ONE, "Prices are not discounted (D = 1), as no days to expiry are given."
        )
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
