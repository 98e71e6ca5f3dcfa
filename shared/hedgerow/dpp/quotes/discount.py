"""The range of the discount factor D, which turns a payoff at expiry into a price today."""

import math
from typing import NamedTuple

from hedgerow.dpp.quotes.sides import decimal
from hedgerow.dpp.rational import ONE, Rational, show
from hedgerow.errors import InputError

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
