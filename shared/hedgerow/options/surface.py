"""What an underlying's options are worth, at any strike, expiry and forward, with no arbitrage.

Each book is fitted alone, as a law for S/F. An expiry's prices are the highest that its own law or
an earlier one gives, so no calendar spread is worth less than nothing. Between books, prices are
interpolated at equal K/F. None of this depends on what is asked, so separate answers agree.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from hedgerow.options.bands import widened
from hedgerow.options.events import SECONDS_PER_YEAR
from hedgerow.options.implied import implied_vol
from hedgerow.options.mixture import Mixture
from hedgerow.options.slices import ENOUGH_QUOTES, UNSEEN_ERROR, Slice, error_at_the_money

_ONE = np.ones(1)


class Book(NamedTuple):
    key: np.uint64
    expiry: float
    market: np.void
    quotes: np.ndarray
    """Those that stand."""
    strikes: np.ndarray
    """All that have been quoted."""
    fit: Slice | None

    @property
    def observations(self) -> int:
        return self.market["trades"] + len(self.quotes)


class Surface:
    """The books that could be fitted, as of one time."""

    def __init__(self, books: Sequence[Book], time: float) -> None:
        self.books, self.time = books, time
        self.fits = [book.fit for book in books if book.fit]
        expiries, times = (
            np.array(c) for c in zip(*((b.expiry, b.market["time"]) for b in books), strict=True)
        )
        self.years, self.ages = (expiries - time) / SECONDS_PER_YEAR, np.maximum(time - times, 0)
        stretches = np.sqrt((expiries - time) / (expiries - times))
        self.laws = [fit.law.stretched(s) for fit, s in zip(self.fits, stretches, strict=True)]
        self.widths = np.array([_width(law) for law in self.laws])
        self._put_in_order()

    def _put_in_order(self) -> None:
        """Where two books disagree, the one that is known less well gives way."""
        errors = np.array(list(map(error_at_the_money, self.fits, self.widths, self.ages)))
        counts = np.array([max(book.observations, 1) for book in self.books])
        errors, is_thin = errors + UNSEEN_ERROR / counts, counts < ENOUGH_QUOTES
        floors, ceilings = np.zeros(len(errors)), np.full(len(errors), np.inf)
        for book in np.argsort(errors, kind="stable"):
            law, width = self.laws[book], min(max(self.widths[book], floors[book]), ceilings[book])
            for _ in range(8 * (width != self.widths[book])):
                law = law.stretched(width / _width(law))
            # A thin book gives way in the wings too, or they would lift those of a full one.
            better = ~is_thin[book:] & (errors[book:] < errors[book]) & is_thin[book]
            for later in book + np.flatnonzero(better)[:1]:
                fit = self.fits[later]
                most = self.laws[later].time_values(fit.strikes) + fit.room / 2
                law = _shrunk(law, fit.strikes, most)
            width = max(min(width, _width(law)), floors[book])
            self.laws[book], self.widths[book] = law, width
            floors[book:] = floors[book:].clip(width)
            ceilings[:book] = ceilings[:book].clip(0, width)

    def time_values(self, years: float, strikes: np.ndarray) -> np.ndarray:
        """As shares of the forward, as the strikes are."""
        after, floor = int(np.searchsorted(self.years, years)), np.zeros(len(strikes))
        for law in self.laws[:after]:
            floor = np.maximum(floor, law.time_values(strikes))
        book = min(after, len(self.laws) - 1)
        if years == self.years[book]:
            return np.maximum(floor, self.laws[book].time_values(strikes))
        if after in (0, len(self.laws)):
            law = self.laws[book].stretched(math.sqrt(years / self.years[book]))
            return np.maximum(floor, law.time_values(strikes))
        # This weight makes the variance at the money linear in time.
        (first, last), (near, far) = self.years[book - 1 :][:2], self.widths[book - 1 :][:2]
        share = (years - first) / (last - first)
        weight = share * (near + far) / (near + math.sqrt(near**2 + share * (far**2 - near**2)))
        return floor + weight * np.maximum(self.laws[book].time_values(strikes) - floor, 0)

    def totals(self, years: float, strikes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """vol·√years, and the time values."""
        values = self.time_values(years, strikes)
        totals = implied_vol(values, strike=strikes, years=1.0, is_call=strikes >= 1, forward=1.0)
        # Where a price is too small for a double, the widest component has long since taken over.
        book = self.nearest(years)
        limit = self.laws[book].deviations.max() * math.sqrt(years / self.years[book])
        return np.where(totals > 0, totals, limit), values

    def strikes_at(self, years: float, shares: np.ndarray) -> np.ndarray:
        """Where Φ(d1) has these values, by bisection. Without arbitrage, it only falls."""
        wanted = np.array([NormalDist().inv_cdf(share) for share in shares])
        logs, step = np.zeros(len(shares)), 32.0
        while step > 1e-11:
            totals = self.totals(years, np.exp(logs))[0]
            logs, step = logs + np.where(totals / 2 - logs / totals > wanted, step, -step), step / 2
        return np.exp(logs)

    def nearest(self, years: float) -> int:
        return int(np.argmin(np.abs(np.log(self.years / years))))

    def bands(self, years: float, strikes: np.ndarray) -> np.ndarray:
        """How far from the fair log volatility nine in ten of the market's prices lie."""
        book = self.nearest(years)
        fit, apart = self.fits[book], math.log(years / self.years[book])
        strikes = strikes ** math.exp(-apart / 2)
        own = np.min([bands.at(strikes, self.widths[book]) for bands in fit.bands], axis=0)
        return widened(own, apart, self.ages[book] / (years * SECONDS_PER_YEAR))


def _width(law: Mixture) -> float:
    return law.time_values(_ONE)[0] * math.sqrt(math.tau)


def _shrunk(law: Mixture, strikes: np.ndarray, most: np.ndarray) -> Mixture:
    """The law, narrowed by bisection until its time values are at most these."""
    if (law.time_values(strikes) <= most).all():
        return law
    low, high = 1e-3, 1.0
    while high > 1.002 * low:
        middle = math.sqrt(low * high)
        fits = (law.stretched(middle).time_values(strikes) <= most).all()
        low, high = (middle, high) if fits else (low, middle)
    return law.stretched(low)
