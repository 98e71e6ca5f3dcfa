"""An options market: a moving smile, traded at the bid or the ask, on a grid of ticks."""

import numpy as np
import polars as pl

from hedgerow.engine.simulation import START, check_sizes, timestamps
from hedgerow.options.black import option_price
from hedgerow.options.events import SECONDS_PER_YEAR

DAY = 86_400.0

_TERMS = np.array([1, 2, 4, 13]) * 7 * DAY
_FRIDAY = DAY + 21 * 3600
"""The epoch's first Friday at 21:00 UTC. Options expire a whole number of weeks later."""
_TICK = 0.05
_RATE = 0.03
# The factors are the log price, and the smile's log level, skew and curvature.
_YEARLY_SPREAD = np.array([0.25, 1.0, 0.2, 0.1])
_LEVERAGE = -0.6
_RANGE = np.array([0.25, 0.6, 0.08, 0.03])
"""Each factor is reflected at this distance from its start, so that a long run stays sensible."""


class Market:
    """The log volatility at standardised moneyness m is level + skew m + curvature m^2."""

    def __init__(
        self, seed: int = 0, underlyings: int = 1, strikes: int = 41, start: float = START
    ) -> None:
        check_sizes(underlyings=underlyings, strikes=strikes)
        self._random = np.random.default_rng(abs(seed))
        self.names = "SIM" + pl.int_range(1, underlyings + 1, eager=True).cast(pl.String)
        self._spots = np.round(self._random.uniform(2000, 5000, underlyings), -2)
        self._vols = self._random.uniform(0.18, 0.35, underlyings)
        self._steps = np.linspace(-0.2, 0.2, strikes) if strikes > 1 else np.zeros(1)
        self._walks = np.zeros((underlyings, len(_RANGE)))
        self._clocks = np.full(underlyings, start)

    def trades(self, times: np.ndarray) -> pl.DataFrame:
        """A trade at each of these epoch seconds, in order."""
        random, count = self._random, len(times)
        which = random.integers(len(self.names), size=count)
        factors = self._move(which, times)
        expiry = self.expiries(times, random.choice(_TERMS, count, p=[0.4, 0.3, 0.2, 0.1]))
        years = (expiry - times) / SECONDS_PER_YEAR
        forward = self._forward(which, factors, years)
        wanted = forward * np.exp(random.normal(0, 0.9, count) * self._vols[which] * years**0.5)
        place = np.interp(wanted / self._spots[which] - 1, self._steps, np.arange(len(self._steps)))
        strike = self._strike(which, np.round(place).astype(int))
        is_call = (strike > forward) ^ (random.random(count) < 0.2)
        vol = self._smile(which, factors, strike / forward, years)
        bid, ask = _bid_and_ask(vol, strike, years, is_call, forward)
        price = np.where((random.random(count) < 0.5) & (bid > 0), bid, ask)
        return self._contracts(times, which, expiry, strike, is_call, forward).with_columns(
            price=price,
            rate=_RATE,
            reference=np.round(vol * np.exp(random.normal(0, 0.01, count)), 4),
        )

    def quotes(self, time: float) -> pl.DataFrame:
        """A bid and an ask for every contract, with no arbitrage among them."""
        grid = np.meshgrid(
            np.arange(len(self.names)),
            np.unique(self.expiries(time, _TERMS)),
            np.arange(len(self._steps)),
            [True, False],
            indexing="ij",
        )
        which, expiry, place, is_call = (axis.ravel() for axis in grid)
        factors, years = _reflected(self._walks)[which], (expiry - time) / SECONDS_PER_YEAR
        forward, strike = self._forward(which, factors, years), self._strike(which, place)
        vol = self._smile(which, factors, strike / forward, years)
        bid, ask = _bid_and_ask(vol, strike, years, is_call, forward)
        times = np.full(len(which), time)
        return self._contracts(times, which, expiry, strike, is_call, forward).with_columns(
            bid=bid, ask=ask, style=pl.lit("european")
        )

    @staticmethod
    def expiries(time: np.ndarray | float, term: np.ndarray | float) -> np.ndarray:
        """The next expiry of a cycle of this many seconds, rolled two days before it comes."""
        return np.ceil((time + 2 * DAY - _FRIDAY) / term) * term + _FRIDAY

    def _move(self, which: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The factors at each trade. Each underlying's take a step since its last one."""
        shocks = self._random.normal(size=(len(times), len(_RANGE)))
        shocks[:, 1] = _LEVERAGE * shocks[:, 0] + (1 - _LEVERAGE**2) ** 0.5 * shocks[:, 1]
        earlier = (
            pl.DataFrame([times]).select(pl.all().shift().over(pl.lit(which))).to_numpy()[:, 0]
        )
        gaps = times - np.where(np.isnan(earlier), self._clocks[which], earlier)
        steps = shocks * _YEARLY_SPREAD * np.sqrt(gaps.clip(0) / SECONDS_PER_YEAR)[:, None]
        walks = pl.DataFrame(steps, orient="row").select(pl.all().cum_sum().over(pl.lit(which)))
        factors = _reflected(self._walks[which] + walks.to_numpy())
        np.add.at(self._walks, which, steps)
        np.maximum.at(self._clocks, which, times)
        return factors

    def _forward(self, which: np.ndarray, factors: np.ndarray, years: np.ndarray) -> np.ndarray:
        return np.round(self._spots[which] * np.exp(factors[:, 0] + _RATE * years), 2)

    def _strike(self, which: np.ndarray, place: np.ndarray) -> np.ndarray:
        return np.round(self._spots[which] * (1 + self._steps[place]), 2)

    def _smile(
        self, which: np.ndarray, factors: np.ndarray, moneyness: np.ndarray, years: np.ndarray
    ) -> np.ndarray:
        level = self._vols[which] * np.exp(factors[:, 1] * np.exp(-2 * years))
        # The smile flattens far from the money, which keeps prices convex in the strike.
        m = 4 * np.tanh(np.log(moneyness) / (level * years**0.5) / 4)
        return level * np.exp((factors[:, 2] - 0.1) * m + (factors[:, 3] / 3 + 0.02) * m**2)

    def _contracts(
        self,
        times: np.ndarray,
        which: np.ndarray,
        expiry: np.ndarray,
        strike: np.ndarray,
        is_call: np.ndarray,
        forward: np.ndarray,
    ) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "time": timestamps(times),
                "underlying": self.names.gather(which),
                "expiry": timestamps(expiry),
                "strike": strike,
                "type": pl.Series(["put", "call"]).gather(is_call.astype(np.uint8)),
                "forward": forward,
            }
        )


def simulate_trades(
    events: int = 20_000, seed: int = 0, *, underlyings: int = 1, strikes: int = 41
) -> pl.DataFrame:
    """Trades in four expiries, about five seconds apart in each underlying.

    Each expiry has `strikes` strikes. `reference` is a mark: the true volatility with 1% of noise.

    >>> simulate_trades(3).columns
    ['time', 'underlying', 'expiry', 'strike', 'type', 'forward', 'price', 'rate', 'reference']
    """
    check_sizes(events=events)
    market = Market(seed, underlyings, strikes)
    gaps = np.random.default_rng([abs(seed), 1]).exponential(5 / underlyings, events)
    return market.trades(START + gaps.cumsum())


def _reflected(walks: np.ndarray) -> np.ndarray:
    return _RANGE - np.abs((walks + _RANGE) % (4 * _RANGE) - 2 * _RANGE)


def _bid_and_ask(
    vol: np.ndarray, strike: np.ndarray, years: np.ndarray, is_call: np.ndarray, forward: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Prices at 0.5% of the volatility either side, rounded outwards to a tick."""
    low, high = (
        option_price(
            vol * side, strike=strike, years=years, is_call=is_call, forward=forward, rate=_RATE
        )
        for side in (0.995, 1.005)
    )
    bid, ask = np.floor(low / _TICK) * _TICK, (np.floor(high / _TICK) + 1) * _TICK
    return np.round(bid, 2), np.round(ask, 2)
