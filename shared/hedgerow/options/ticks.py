"""The grid on which an underlying's options trade. It may be coarser for higher prices."""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.state import Store, number_key, read, write
from hedgerow.options.trades import cash_price

# A tick is 1 or 5 times a power of ten. A *grid* is a place among these, or -1 for none.
_TICKS = np.array([10 ** (grid // 2) * 5 ** (grid % 2) / 1e6 for grid in range(18)])
_PLAIN_GRID = 4
"""A price that someone typed is on this grid, or a coarser one."""
_OCTAVES = 64
_ON_GRID, _RATE, _FIRST_PRICES = 0.75, 0.12, 6

# Arrays have an entry for each doubling of the price. `in_kind` is above 0 for a venue that prices
# in the underlying, and so has its grid there.
_STREAM = structure(
    grid=("f8", _OCTAVES), count=("f8", _OCTAVES), last=("f8", _OCTAVES), in_kind="f8"
)


class Ticks(Step):
    """Sets `tick` to the coarsest grid that holds three quarters of the prices near this one's."""

    def __init__(self, store: Store) -> None:
        self.state = bind(streams=store.table("ticks", _STREAM))

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        stream = read(state.streams, trade.stream_key)
        if stream.in_kind == 0 or trade.is_quote:
            return
        # The trade's own price is not yet known.
        price = trade.mark if trade.mark > 0 else trade.discount * trade.tape.last.price
        if not price > 0:
            price = cash_price(trade, trade.baselines[0])
        unit = _level(trade) if stream.in_kind > 0 else 1.0
        own = _octave(max(price / unit, _TICKS[0]))
        for nearness in range(_OCTAVES // 2):
            octave = own + (nearness + 1) // 2 * (1 - nearness % 2 * 2)
            if stream.count[octave % _OCTAVES] > 0:
                grid = round(stream.grid[octave % _OCTAVES])
                trade.tick = unit * _TICKS[min(grid, len(_TICKS) - 1)] if grid >= 0 else math.nan
                break

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if not trade.price > 0:
            return
        stream, price = write(state.streams, trade.stream_key, trade.stream_key), trade.price
        grid = _grid(price)
        if grid < _PLAIN_GRID or stream.in_kind >= 0:
            is_plain = _grid(price / _level(trade)) >= _PLAIN_GRID
            if is_plain != (grid >= _PLAIN_GRID) or stream.in_kind == 0:
                stream.in_kind += _RATE * (
                    2 * (is_plain and grid < _PLAIN_GRID) - 1 - stream.in_kind
                )
        if stream.in_kind > 0:
            price /= _level(trade)
            grid = _grid(price)
        octave = _octave(price) % _OCTAVES
        if abs(stream.last[octave] - price) > _TICKS[0] / 2:
            known, stream.last[octave] = stream.grid[octave], price
            stream.count[octave] += 1
            if stream.count[octave] <= _FIRST_PRICES:
                stream.grid[octave] = min(grid, known) if stream.count[octave] > 1 else grid
            else:
                stream.grid[octave] = max(known + _RATE * ((grid > known) - _ON_GRID), -1.0)


@formula
def _level(trade: Record) -> float:
    return trade.given_forward if trade.given_forward > 0 else trade.spot


@formula
def _octave(price: float) -> np.int64:
    return np.int64(number_key(price) >> np.uint64(52))


@formula
def _grid(price: float) -> int:
    """The coarsest that the price is on."""
    units = price / _TICKS[0]
    if not (1 <= units < 1e15 and abs(units - np.rint(units)) < units * 1e-14):
        return -1
    whole, grid = round(units), 0
    while whole % 10 == 0:
        whole, grid = whole // 10, grid + 2
    return grid + (whole % 5 == 0)
