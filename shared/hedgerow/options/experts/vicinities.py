"""The slides' experts: the latest volatility within a run of consecutive strikes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import inline, kernel
from hedgerow.family import Family, Panels
from hedgerow.options.ladder import Ladders, neighbours, record
from hedgerow.options.trades import Trades
from hedgerow.state import BLANK, Store
from hedgerow.state.keys import pair

ALL, PUTS, CALLS = range(3)


class Vicinities(Family[Trades]):
    """One panel for each run of strikes, of one of these diameters, that holds the trade's strike.

    Of its members, "all" advises the latest trade within the run, and the one for the trade's own
    type advises the latest trade of that type.
    """

    name = "vicinity"
    members = ("all", "puts", "calls")
    scope = ("expiry", "lowest", "highest")
    owned = True

    def __init__(self, store: Store, diameters: tuple[int, ...], prior: float = 1.0) -> None:
        self.priors = prior
        self._diameters = np.unique(diameters)
        self._ladders = Ladders(store, self.name)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        book_rows, rows = self._ladders.rows(events)
        books, rungs = self._ladders.books, self._ladders.rungs
        starts, runs, relinked = _advise(
            books.records, rungs.records, book_rows, rows, events, self._diameters
        )
        rungs.touch(relinked)
        keys, lowest, highest, advice = (column[: starts[-1]] for column in runs)
        return Panels(starts, keys, advice, {"lowest": lowest, "highest": highest})


class Window(NamedTuple):
    """The strikes around a trade's own, with the latest trade of any type and of its own type."""

    strikes: np.ndarray
    any_number: np.ndarray
    any_vol: np.ndarray
    own_number: np.ndarray
    own_vol: np.ndarray


class Runs(NamedTuple):
    keys: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    advice: np.ndarray


@inline
def _copy(rungs: np.ndarray, row: int, side: np.int64, window: Window, place: int) -> None:
    rung = rungs[row]
    newer = np.int64(rung.number[1] > rung.number[0])
    window.strikes[place] = rung.strike
    window.any_number[place], window.any_vol[place] = rung.number[newer], rung.vol[newer]
    window.own_number[place], window.own_vol[place] = rung.number[side], rung.vol[side]


@inline
def _latest(numbers: np.ndarray, vols: np.ndarray, low: int, high: int) -> float:
    number, vol = 0, np.nan
    for place in range(low, high + 1):
        vol = vols[place] if numbers[place] > number else vol
        number = max(number, numbers[place])
    return vol


@kernel
def _advise(
    books: np.ndarray,
    rungs: np.ndarray,
    book_rows: np.ndarray,
    rows: np.ndarray,
    trades: Trades,
    diameters: np.ndarray,
) -> tuple[np.ndarray, Runs, np.ndarray]:
    count, centre = len(rows), diameters[-1] - 1
    size, most = 2 * centre + 1, count * diameters.sum()
    window = Window(
        np.empty(size), np.empty(size, np.int64), np.empty(size),
        np.empty(size, np.int64), np.empty(size),
    )  # fmt: skip
    runs = Runs(np.empty(most, np.uint64), np.empty(most), np.empty(most), np.empty((most, 3)))
    bits = window.strikes.view(np.uint64)
    starts, relinked = np.zeros(count + 1, np.int64), np.zeros((count, 2), np.int64)

    for i in range(count):
        book, side = books[book_rows[i]], np.int64(trades.is_call[i])
        _copy(rungs, rows[i], side, window, centre)
        window.strikes[centre] = trades.strike[i]
        below, above = neighbours(rungs, book, rows[i], trades.strike[i])
        first, last = centre, centre
        while first > 0 and below != BLANK:
            first -= 1
            _copy(rungs, below, side, window, first)
            below = rungs[below].below
        while last < size - 1 and above != BLANK:
            last += 1
            _copy(rungs, above, side, window, last)
            above = rungs[above].above

        run = starts[i]
        for diameter in diameters:
            for low in range(
                max(first, centre - diameter + 1), min(centre, last - diameter + 1) + 1
            ):
                high = low + diameter - 1
                runs.keys[run] = pair(pair(trades.book[i], bits[low]), bits[high])
                runs.lowest[run], runs.highest[run] = window.strikes[low], window.strikes[high]
                runs.advice[run, ALL] = _latest(window.any_number, window.any_vol, low, high)
                runs.advice[run, PUTS + side] = _latest(
                    window.own_number, window.own_vol, low, high
                )
                runs.advice[run, CALLS - side] = np.nan
                run += 1
        starts[i + 1] = run
        if trades.learns[i]:
            record(rungs, book, rows[i], trades, i, relinked)
    return starts, runs, relinked
