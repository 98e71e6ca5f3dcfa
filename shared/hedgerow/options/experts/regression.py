"""The method that the slides compare with: a smile fitted to a sliding window of trades."""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write

WINDOW = 48
# Shrinks the slope and the curvature, which few distinct strikes would leave undetermined.
RIDGE = 1e-3

_BOOK = np.dtype([("moneyness", "f8", (WINDOW,)), ("vol", "f8", (WINDOW,)), ("trades", "i8")])


class SmileRegression(Family):
    """Least squares of volatility on a parabola in ln(strike/forward), over a book's last trades.

    Beyond the window's strikes the smile is flat.
    """

    name = "regression"

    def __init__(self, store: Store) -> None:
        self.state = bind(books=store.table("regression windows", _BOOK), moneyness=0.0)

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        book, advice = read(state.books, trade.book), panel(out, trade.stream_key)
        state.moneyness = math.log(trade.strike / trade.forward)
        if book.trades:
            advice[0] = max(0.0, _fit(book, min(book.trades, WINDOW), state.moneyness))

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        book = write(state.books, trade.book, trade.book)
        place = book.trades % WINDOW
        book.moneyness[place], book.vol[place] = state.moneyness, trade.outcome
        book.trades += 1


@formula
def _fit(book: Record, count: int, at: float) -> float:
    # Sums of powers about the first trade, which is near enough to the rest to lose few digits.
    origin = book.moneyness[0]
    low, high, s1, s2, s3, s4, y0, y1, y2 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(count):
        u, y = book.moneyness[k] - origin, book.vol[k]
        low, high = u if u < low else low, u if u > high else high
        s1, s2, s3, s4 = s1 + u, s2 + u * u, s3 + u * u * u, s4 + (u * u) ** 2
        y0, y1, y2 = y0 + y, y1 + u * y, y2 + u * u * y

    # The same for x, which is centred and scaled to the window, and for y less its mean.
    centre, level, scale = s1 / count, y0 / count, 1 / (high - low + 1e-3)
    x2 = (s2 - centre * s1) * scale**2
    x3 = (s3 - 3 * centre * s2 + 2 * centre**2 * s1) * scale**3
    x4 = (s4 - 4 * centre * s3 + 6 * centre**2 * s2 - 3 * centre**3 * s1) * scale**4
    xy = (y1 - level * s1) * scale
    x2y = (y2 - level * s2) * scale**2 - 2 * centre * scale * xy

    # The normal equations for x and x² less its mean, both of which sum to zero.
    slope_weight, bend_weight = x2 + RIDGE, x4 - x2 * x2 / count + RIDGE
    determinant = slope_weight * bend_weight - x3 * x3
    slope = (xy * bend_weight - x2y * x3) / determinant
    bend = (x2y * slope_weight - xy * x3) / determinant
    x = (min(max(at - origin, low), high) - centre) * scale
    return level + slope * x + bend * (x * x - x2 / count)
