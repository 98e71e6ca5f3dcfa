"""Made-up trades with a known smile, and the learned families run on them."""

from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa

from hedgerow.engine.columns import array, to_arrow
from hedgerow.engine.events import NUMBER, TEXT, TIME
from hedgerow.engine.loop import Step
from hedgerow.engine.pool import PoolStage
from hedgerow.engine.state import combine
from hedgerow.options.black import option_price
from hedgerow.options.events import SECONDS_PER_YEAR
from hedgerow.options.experts.gate import Gate
from hedgerow.options.experts.prints import Prints
from hedgerow.options.experts.smile import Smile
from hedgerow.options.implied import implied_vol
from hedgerow.options.stages import Contract, TradePool

START = 1.7e9


class Trades(NamedTuple):
    stream: np.ndarray
    book: np.ndarray
    time: np.ndarray
    years: np.ndarray
    strike: np.ndarray
    is_call: np.ndarray
    forward: np.ndarray
    vol: np.ndarray
    learns: np.ndarray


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
        book=combine(stream, life.view(np.uint64)),
        time=time,
        years=years,
        strike=strike,
        is_call=strike >= 100,
        forward=forward,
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


class ShowScale(Step):
    @staticmethod
    @numba.njit
    def advise(state, trade, out):
        trade.high = trade.filtered.scale


class LearnedPool(TradePool):
    spreads, columns, gives = False, ("spread", "high"), dict.fromkeys(["spread", "high"], NUMBER)

    def __init__(self):
        PoolStage.__init__(self)
        self.steps.append(Contract())
        self.seat([], [make(self.state) for make in (Smile, Prints, Gate)], [])
        self.steps.append(ShowScale())


class Advised(NamedTuple):
    advice: np.ndarray
    spread: np.ndarray
    """The gate's."""
    scale: np.ndarray
    """The smile's."""


def advise(trades):
    """What each family says."""
    columns = {name: getattr(trades, name) for name in ("years", "strike", "forward")}
    columns |= {"stream_key": trades.stream, "owner": trades.book}
    columns["time"] = pa.array((trades.time * 1e6).astype(np.int64)).cast(TIME)
    columns["type"] = pa.array(np.where(trades.is_call, "call", "put"), TEXT)
    columns["outcome"] = np.where(trades.learns, trades.vol, np.nan)
    rows = LearnedPool().process(to_arrow(columns)).rows
    return {
        name: Advised(
            array(rows[f"advice:{name}"].flatten().field("advice").flatten()).reshape(
                len(rows), -1
            ),
            array(rows["spread"]),
            array(rows["high"]),
        )
        for name in ("smile", "prints", "gate")
    }


def forecasts(trades):
    return advise(trades)["gate"].advice[:, 0]


def miss(forecast, truth):
    """Relative absolute errors."""
    return np.abs(forecast / truth - 1)
