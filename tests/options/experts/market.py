"""Made-up trades with a known smile, and the learned families run on them."""

import numpy as np

from hedgerow.engine.state import Store, combine, number_keys
from hedgerow.options.black import option_price
from hedgerow.options.experts.gate import Gate
from hedgerow.options.experts.prints import Prints
from hedgerow.options.experts.smile import Smile
from hedgerow.options.implied import implied_vol
from hedgerow.options.trades import SECONDS_PER_YEAR, Trades

START = 1.7e9


def true_vol(strike, forward, years, level):
    widths = np.log(strike / forward) / (level * np.sqrt(years))
    return level * np.sqrt(1 - 0.25 * widths + 0.08 * widths**2)


def market(count=1500, *, level=0.2, gap=10.0, days=(30,), noise=0.004, seed=0):
    """Trades out of the money at 21 strikes per expiry, and their true volatilities."""
    rng = np.random.default_rng(seed)
    time = START + gap * np.arange(count)
    life = rng.choice(np.array(days, float), count) / 365
    years = life - (time - START) / SECONDS_PER_YEAR
    steps = rng.normal(size=count) * level * np.sqrt(gap / SECONDS_PER_YEAR)
    forward = 100 * np.exp(np.cumsum(steps) / 4)
    strike = 100 * np.exp(rng.integers(-10, 11, count) / 5 * level * np.sqrt(life))
    truth = true_vol(strike, forward, years, level)
    stream = combine(np.full(count, seed, np.uint64), np.uint64(1))
    trades = Trades(
        stream=stream,
        book=combine(stream, number_keys(life)),
        time=time,
        years=years,
        strike=strike,
        is_call=strike >= 100,
        forward=forward,
        discount=np.ones(count),
        price=np.full(count, np.nan),
        vol=truth * np.exp(noise * rng.normal(size=count)),
        learns=np.ones(count, bool),
    )
    return trades, truth


def terms(trades):
    return {name: getattr(trades, name) for name in ("strike", "years", "is_call", "forward")}


def prices_of(trades):
    return option_price(trades.vol, **terms(trades))


def at_prices(trades, prices):
    return trades._replace(vol=implied_vol(prices, **terms(trades)))


def take(trades, rows):
    return Trades(*(column[rows].copy() for column in trades))


def changed(trades, rows, **values):
    """A copy with other values in some rows."""
    trades = take(trades, slice(None))
    for name, value in values.items():
        getattr(trades, name)[rows] = value
    return trades


def advise(trades):
    """Each family's panels."""
    store, panels, trades = Store(), {}, take(trades, slice(None))
    for family in (Smile(store), Prints(store), Gate(store)):
        panels[family.name] = family.advise(trades, panels)
    return panels


def forecasts(trades):
    return advise(trades)["gate"].advice[:, 0]


def miss(forecast, truth):
    """Relative absolute errors."""
    return np.abs(forecast / truth - 1)
