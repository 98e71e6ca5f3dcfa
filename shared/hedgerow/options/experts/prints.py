"""Experts who expect a contract to trade at a price at which it has just traded.

Orders rest on a grid of ticks and trades bounce between a bid and an ask, so the next print is
often at one of a few prices. Each is turned into a volatility at the trade's own forward and time.
Prices are rebuilt from volatilities, so a log that has only those is served as well.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write
from hedgerow.options.black import black_price
from hedgerow.options.implied_kernels import lanes, solve_lanes
from hedgerow.options.trades import FAIR, LAST_PRICE, LAST_VOL, MAX_VOL, TAPE, held, pose

PRICES = 3


class Parameters(NamedTuple):
    distinct: float = 0.8  # the share of a print's noise by which two prices must differ
    one_tick: float = 1.5  # a step of up to this many ticks is one tick
    long_steps: float = 6.0  # this many longer ones in a row replace the tick


class Prints(Family):
    """A contract's recent prints. It follows `Smile`, whose noise says which prices are one.

    `nearest tick` is the price on the contract's grid that is nearest to the smile's fair value.
    """

    name = "prints"
    members = ("last volatility", "last price", "other price", "nearest tick")

    def __init__(self, store: Store) -> None:
        self.state = bind(
            parameters=held(Parameters()),
            tapes=store.table("prints", TAPE),
            lanes=lanes(PRICES + 1),
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        tape, candidates = read(state.tapes, trade.contract), trade.candidates
        trade.tape, prices = tape, (np.nan, np.nan, np.nan)
        if tape.vol > 0:
            candidates[LAST_VOL], prices = tape.vol, (tape.last.price, np.nan, np.nan)
        if tape.tick > 0:
            ticks = np.rint((_price(trade, candidates[FAIR]) - tape.last.price) / tape.tick)
            prices = prices[0], tape.other.price, tape.last.price + ticks * tape.tick
        if tape.vol > 0:
            # A fourth lane fills the vector.
            for lane, price in enumerate((*prices, np.nan)):
                pose(state.lanes, lane, trade, price, 1.0)
            solve_lanes(state.lanes, PRICES + 1)
            for k in range(PRICES):
                vol = state.lanes.vol[k]
                candidates[LAST_PRICE + k] = MAX_VOL if vol > MAX_VOL else vol
        advice = panel(out, trade.stream_key)
        for member in range(1 + PRICES):
            advice[member] = candidates[LAST_VOL + member]

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        tape, view, vol = (
            write(state.tapes, trade.contract, trade.book),
            trade.filtered,
            trade.outcome,
        )
        paid = _price(trade, vol)
        if tape.vol > 0:
            _note_step(state.parameters, tape, abs(paid - tape.last.price), view.noise * view.vega)
        tape.vol, tape.last.price, tape.last.time = vol, paid, trade.time
        if view.scale > 0:
            tape.last.surprise = abs(math.log(vol / trade.candidates[FAIR])) / view.scale


@formula
def _price(trade: Record, vol: float) -> float:
    return black_price(vol, trade.strike, trade.years, trade.is_call, trade.forward)


@formula
def _note_step(p: Record, tape: Record, step: float, noise: float) -> None:
    """Learn from the distance between a print and the last."""
    if not step > p.distinct * noise:
        tape.run += 1
        return
    tape.run, tape.other = 0.0, tape.last
    tape.long_steps += 1
    if tape.tick == 0 or step < p.one_tick * tape.tick or tape.long_steps >= p.long_steps:
        tape.tick, tape.long_steps = step, 0.0
