"""The method that the slides compare with: a smile fitted to a sliding window of trades."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow.compiled import inline, kernel
from hedgerow.family import Family, Panels
from hedgerow.options.trades import Trades
from hedgerow.state import Store

WINDOW = 48
# Shrinks the slope and the curvature, which few distinct strikes would leave undetermined.
RIDGE = 1e-3

_BOOK = np.dtype([("moneyness", "f8", (WINDOW,)), ("vol", "f8", (WINDOW,)), ("trades", "i8")])


class SmileRegression(Family[Trades]):
    """Least squares of volatility on a parabola in ln(strike/forward), over a book's last trades.

    Beyond the window's strikes the smile is flat.
    """

    name = "regression"

    def __init__(self, store: Store) -> None:
        self._books = store.table("regression windows", _BOOK)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        rows = self._books.rows(events.book, events.book, events.learns)
        return Panels.one_each(events.stream, _advise(self._books.records, rows, events))


@inline
def _fit(book: Any, count: int, at: float) -> float:
    low, high, centre, level = np.inf, -np.inf, 0.0, 0.0
    for k in range(count):
        low = book.moneyness[k] if book.moneyness[k] < low else low
        high = book.moneyness[k] if book.moneyness[k] > high else high
        centre += book.moneyness[k]
        level += book.vol[k]
    centre, level, scale = centre / count, level / count, 1 / (high - low + 1e-3)

    x2, x3, x4, xy, x2y = 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(count):
        x, y = (book.moneyness[k] - centre) * scale, book.vol[k] - level
        x2, x3, x4 = x2 + x * x, x3 + x * x * x, x4 + x * x * x * x
        xy, x2y = xy + x * y, x2y + x * x * y
    # The normal equations for x and x² less its mean, both of which sum to zero.
    slope_weight, bend_weight = x2 + RIDGE, x4 - x2 * x2 / count + RIDGE
    determinant = slope_weight * bend_weight - x3 * x3
    slope = (xy * bend_weight - x2y * x3) / determinant
    bend = (x2y * slope_weight - xy * x3) / determinant
    x = (min(max(at, low), high) - centre) * scale
    return level + slope * x + bend * (x * x - x2 / count)


@kernel
def _advise(books: np.ndarray, rows: np.ndarray, trades: Trades) -> np.ndarray:
    advice = np.full(len(rows), np.nan)
    for i in range(len(rows)):
        book, moneyness = books[rows[i]], math.log(trades.strike[i] / trades.forward[i])
        if book.trades:
            advice[i] = max(0.0, _fit(book, min(book.trades, WINDOW), moneyness))
        if trades.learns[i]:
            place = book.trades % WINDOW
            book.moneyness[place], book.vol[place] = moneyness, trades.vol[i]
            book.trades += 1
    return advice
