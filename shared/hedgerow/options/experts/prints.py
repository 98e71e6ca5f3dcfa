"""Experts who expect a contract to trade at a price at which it has just traded.

Orders rest on a grid of ticks and trades bounce between a bid and an ask, so the next print is
often at one of a few prices. Each is turned into a volatility at the trade's own forward and time.
Prices are rebuilt from volatilities, so a log that has only those is served as well.
"""

import math
from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store
from hedgerow.family import Family, Panels
from hedgerow.fastmath import lanewise
from hedgerow.options.black import black_price
from hedgerow.options.implied import implied_vols
from hedgerow.options.trades import MAX_VOL, Trades

# Two prices are one if they differ by less than this share of a print's noise.
DISTINCT = 0.8
# A step of up to this many ticks is one tick. A few longer ones in a row replace the tick.
ONE_TICK = 1.5
LONG_STEPS = 6.0

# `surprise` is the print's distance from its fair value, in standard errors.
PRINT = np.dtype([("price", "f8"), ("time", "f8"), ("surprise", "f8")])
TAPE = np.dtype(
    [
        ("vol", "f8"),
        ("last", PRINT),
        ("other", PRINT),  # the latest at another price
        ("tick", "f8"),  # 0 until there is another price
        ("long_steps", "f8"),
        ("run", "f8"),  # how often the last price has been repeated
    ]
)
PRICES = 3


class Prints(Family[Trades]):
    """A contract's recent prints. It follows `Smile`, whose noise says which prices are one.

    `nearest tick` is the price on the contract's grid that is nearest to the smile's fair value.
    """

    name = "prints"
    members = ("last volatility", "last price", "other price", "nearest tick")

    def __init__(self, store: Store) -> None:
        self._tapes = store.table("prints", TAPE)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        smile = earlier["smile"]
        rows = self._tapes.rows(smile.context["contract"], events.book, events.learns)
        tapes, prices = np.empty(len(rows), TAPE), np.full((len(rows), PRICES), np.nan)
        _recall(
            events, self._tapes.records, rows, smile.advice, smile.context["view"], tapes, prices
        )
        terms = (events.strike, events.years, events.is_call, events.forward)
        strike, years, is_call, forward = (column.repeat(PRICES) for column in terms)
        vols, _ = implied_vols(
            prices.ravel(), strike, years, is_call, forward, np.ones(prices.size)
        )
        advice = np.empty((len(rows), len(self.members)))
        advice[:, 0] = np.where(tapes["vol"] > 0, tapes["vol"], np.nan)
        np.minimum(vols.reshape(prices.shape), MAX_VOL, out=advice[:, 1:])
        return Panels.one_each(events.stream, advice, tape=tapes)


@kernel
def _recall(
    trades: Trades,
    tapes: np.ndarray,
    rows: np.ndarray,
    smile: np.ndarray,
    views: np.ndarray,
    before: np.ndarray,
    prices: np.ndarray,
) -> None:
    """Fill `before` with each contract's tape as its trade found it, and `prices` with advice."""
    fair_vol = smile[:, 0].copy()
    fair, paid = _prices(trades, fair_vol), _prices(trades, trades.vol.copy())
    for i in range(len(rows)):
        tape, view = tapes[rows[i]], views[i]
        before[i] = tape
        if tape.vol > 0:
            prices[i, 0] = tape.last.price
        if tape.tick > 0:
            ticks = np.rint((fair[i] - tape.last.price) / tape.tick)
            prices[i, 1], prices[i, 2] = tape.other.price, tape.last.price + ticks * tape.tick
        if not trades.learns[i]:
            continue
        if tape.vol > 0:
            _note_step(tape, abs(paid[i] - tape.last.price), DISTINCT * view.noise * view.vega)
        tape.vol, tape.last.price, tape.last.time = trades.vol[i], paid[i], trades.time[i]
        if view.scale > 0:
            tape.last.surprise = abs(math.log(trades.vol[i] / fair_vol[i])) / view.scale


@kernel
def _prices(trades: Trades, vols: np.ndarray) -> np.ndarray:
    strike, years, is_call, forward = trades.strike, trades.years, trades.is_call, trades.forward
    prices = np.empty(len(vols))
    for i in range(len(vols)):
        prices[i] = black_price(vols[i], strike[i], years[i], is_call[i], forward[i])
    return prices


@lanewise
def _note_step(tape: np.record, step: float, tolerance: float) -> None:
    """Learn from the distance between a print and the last."""
    if not step > tolerance:
        tape.run += 1
        return
    tape.run, tape.other = 0.0, tape.last
    tape.long_steps += 1
    if tape.tick == 0 or step < ONE_TICK * tape.tick or tape.long_steps >= LONG_STEPS:
        tape.tick, tape.long_steps = step, 0.0
