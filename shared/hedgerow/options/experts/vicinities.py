"""The slides' experts: the latest volatility within a run of consecutive strikes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hedgerow.compiled import inline, kernel
from hedgerow.engine.state import BLANK, Store
from hedgerow.engine.state.keys import pair, scramble
from hedgerow.family import Family, Panels
from hedgerow.options.ladder import Ladders, Shortcuts, link, record, search
from hedgerow.options.trades import Trades

ALL, PUTS, CALLS = range(3)
ANY, OWN = range(2)


class Vicinities(Family[Trades]):
    """One panel for each run of strikes, of one of these diameters, that holds the trade's strike.

    Of its members, "all" advises the latest trade within the run, and the one for the trade's own
    type advises the latest trade of that type.
    """

    name = "vicinity"
    members = ("all", "puts", "calls")
    scope = ("expiry", "lowest", "highest")
    owned = True

    def __init__(self, store: Store, diameters: tuple[int, ...]) -> None:
        self._diameters = np.unique(diameters)
        self._ladders = Ladders(store, self.name)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        book_rows, rows = self._ladders.rows(events)
        books, rungs = self._ladders.books, self._ladders.rungs
        starts, runs, relinked = _advise(
            books.records, rungs.records, self._ladders.shortcuts(), book_rows, rows,
            events, self._diameters,
        )  # fmt: skip
        rungs.touch(relinked)
        keys, lowest, highest, advice = (column[: starts[-1]] for column in runs)
        return Panels(starts, keys, advice, {"lowest": lowest, "highest": highest})


class Window(NamedTuple):
    """The strikes around a trade's own, which is at the centre.

    `numbers` and `vols` are of the latest trade from the centre out to each strike: in the row
    `ANY` of any type, and in the row `OWN` of the trade's own.
    """

    strikes: np.ndarray
    numbers: np.ndarray
    vols: np.ndarray


class Runs(NamedTuple):
    keys: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    advice: np.ndarray


@inline
def _extend(window: Window, place: int, inner: int, rung: Any, side: np.int64) -> None:
    """Put a rung at `place`, which is next to `inner` and further from the centre."""
    window.strikes[place] = rung.strike
    sides = np.int64(rung.number[1] > rung.number[0]), side
    for kind in range(2):
        number, vol = rung.number[sides[kind]], rung.vol[sides[kind]]
        window.numbers[kind, place], window.vols[kind, place] = number, vol if number else np.nan
        latest = _later(window, kind, inner, place)
        window.numbers[kind, place] = window.numbers[kind, latest]
        window.vols[kind, place] = window.vols[kind, latest]


@inline
def _later(window: Window, kind: int, one: int, other: int) -> np.uint64:
    # Arithmetic, because a branch on which trade came later would be unpredictable.
    return np.uint64(
        one + (other - one) * (window.numbers[kind, other] > window.numbers[kind, one])
    )


@kernel
def _advise(
    books: np.ndarray,
    rungs: np.ndarray,
    shortcuts: Shortcuts,
    book_rows: np.ndarray,
    rows: np.ndarray,
    trades: Trades,
    diameters: np.ndarray,
) -> tuple[np.ndarray, Runs, np.ndarray]:
    count, centre = len(rows), diameters[-1] - 1
    size, most = 2 * centre + 1, count * diameters.sum()
    window = Window(np.empty(size), np.zeros((2, size), np.int64), np.empty((2, size)))
    runs = Runs(np.empty(most, np.uint64), np.empty(most), np.empty(most), np.empty((most, 3)))
    bits = window.strikes.view(np.uint64)
    starts, relinked = np.zeros(count + 1, np.int64), np.zeros((count, 2), np.int64)

    for i in range(count):
        book, rung, side = books[book_rows[i]], rungs[rows[i]], np.int64(trades.is_call[i])
        _extend(window, centre, centre, rung, side)
        window.strikes[centre] = trades.strike[i]
        is_new = rung.strike != trades.strike[i]
        nearest: Any = np.int64(rung.below), np.int64(rung.above)
        if is_new:
            nearest = search(rungs, shortcuts, book.latest, trades.strike[i])
        (below, above), first, last = nearest, centre, centre
        while first > 0 and below != BLANK:
            _extend(window, first - 1, first, rungs[below], side)
            first, below = first - 1, rungs[below].below
        while last < size - 1 and above != BLANK:
            _extend(window, last + 1, last, rungs[above], side)
            last, above = last + 1, rungs[above].above

        run = starts[i]
        for low in range(first, centre + 1):
            from_low = pair(trades.book[i], bits[low])
            for diameter in diameters:
                high = low + diameter - 1
                if centre <= high <= last:
                    runs.keys[run] = scramble(from_low + bits[high])
                    runs.lowest[run], runs.highest[run] = window.strikes[low], window.strikes[high]
                    runs.advice[run, ALL] = window.vols[ANY, _later(window, ANY, low, high)]
                    runs.advice[run, PUTS + side] = window.vols[OWN, _later(window, OWN, low, high)]
                    runs.advice[run, CALLS - side] = np.nan
                    run += 1
        starts[i + 1] = run
        if not trades.learns[i]:
            continue
        if is_new:
            link(rungs, rows[i], trades.strike[i], nearest[0], nearest[1])
            relinked[i, 0], relinked[i, 1] = nearest
        record(book, rung, rows[i], side, trades.vol[i])
    return starts, runs, relinked
