"""The slides' experts: the latest volatility within a run of consecutive strikes."""

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, structure
from hedgerow.engine.panels import last_panel, panel
from hedgerow.engine.state import BLANK, Store, number_key, pair, read, write
from hedgerow.engine.state.index import claim, records
from hedgerow.engine.state.keys import scramble
from hedgerow.options.ladder import Ladders, add_rung, rung_key, search
from hedgerow.options.surveillance import NORMAL_QUANTILE
from hedgerow.options.trades import Curve
from hedgerow.settings import MAX_DIAMETER

ALL, PUTS, CALLS = range(3)
ANY, OWN = range(2)
_LAST_VOL_ERROR = 0.05

# The strikes around a trade's own, which is at the centre. `numbers` and `vols` are of the latest
# trade from the centre out to each strike: in the row `ANY` of any type, and in `OWN` of its own.
_WIDEST = 2 * MAX_DIAMETER - 1
WINDOW = structure(strikes=("f8", _WIDEST), numbers=("i8", (2, _WIDEST)), vols=("f8", (2, _WIDEST)))


class Vicinities(Ladders, Family):
    """One panel for each run of strikes, of one of these diameters, that holds the trade's strike.

    Of its members, "all" advises the latest trade within the run, and the one for the trade's own
    type advises the latest trade of that type.
    """

    name = "vicinity"
    members = ("all", "puts", "calls")
    scope = ("expiry", "lowest", "highest")
    owned = True

    def __init__(self, store: Store, diameters: tuple[int, ...]) -> None:
        distinct = np.unique(diameters)
        listed = np.resize(distinct, MAX_DIAMETER)
        super().__init__(store, self.name, diameters=listed, count=len(distinct), window=WINDOW)

    def curve(self, book: int, stream: int, years: float, forward: float) -> Curve | None:
        """The latest volatility at each strike, for a pool with no smile filter."""
        rungs = self._rungs.records[(self._rungs.owners == book)]
        rungs = np.sort(rungs[rungs["strike"] > 0], order="strike")
        vols = rungs["vol"][np.arange(len(rungs)), rungs["number"].argmax(axis=1)]
        errors = np.full(len(vols), _LAST_VOL_ERROR)
        bands = NORMAL_QUANTILE * errors
        return Curve(rungs["strike"] / forward, vols, errors, bands) if len(vols) else None

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        window, side, diameters = (
            state.window,
            np.int64(trade.is_call),
            state.diameters[: state.count],
        )
        centre = diameters[-1] - 1
        first, last = _survey(state, trade, centre)
        for low in range(first, centre + 1):
            from_low = pair(trade.book, number_key(window.strikes[low]))
            for diameter in diameters:
                high = low + diameter - 1
                if centre <= high <= last:
                    advice = panel(out, scramble(from_low + number_key(window.strikes[high])))
                    advice[ALL] = window.vols[ANY, _later(window, ANY, low, high)]
                    advice[PUTS + side] = window.vols[OWN, _later(window, OWN, low, high)]
                    parts = last_panel(out).parts
                    parts[0], parts[1] = window.strikes[low], window.strikes[high]

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        row = claim(state.rungs, rung_key(trade), trade.book, 1)
        rung, side = records(state.rungs)[row], np.int64(trade.is_call)
        if rung.strike != trade.strike:
            add_rung(state, trade)
        book = write(state.books, trade.book, trade.book)
        book.latest = row
        book.trades += 1
        rung.vol[side], rung.number[side] = trade.outcome, book.trades


@formula
def _survey(state: Record, trade: Record, centre: int) -> tuple[int, int]:
    """Fill the window as far as the ladder reaches. Returns its first and last places."""
    window, side, rungs = state.window, np.int64(trade.is_call), records(state.rungs)
    rung, first, last = read(state.rungs, rung_key(trade)), centre, centre
    _extend(window, centre, centre, rung, side)
    window.strikes[centre] = trade.strike
    below, above = int(rung.below), int(rung.above)
    if centre and rung.strike != trade.strike:
        below, above = search(state, trade)
    while first > 0 and below != BLANK:
        _extend(window, first - 1, first, rungs[below], side)
        first, below = first - 1, rungs[below].below
    while last < 2 * centre and above != BLANK:
        _extend(window, last + 1, last, rungs[above], side)
        last, above = last + 1, rungs[above].above
    return first, last


@formula
def _extend(window: Record, place: int, inner: int, rung: Record, side: np.int64) -> None:
    """Put a rung at `place`, which is next to `inner` and further from the centre."""
    window.strikes[place] = rung.strike
    sides = np.int64(rung.number[1] > rung.number[0]), side
    for kind in range(2):
        number, vol = rung.number[sides[kind]], rung.vol[sides[kind]]
        window.numbers[kind, place], window.vols[kind, place] = number, vol if number else np.nan
        latest = _later(window, kind, inner, place)
        window.numbers[kind, place] = window.numbers[kind, latest]
        window.vols[kind, place] = window.vols[kind, latest]


@formula
def _later(window: Record, kind: int, one: int, other: int) -> np.uint64:
    # Arithmetic, because a branch on which trade came later would be unpredictable.
    return np.uint64(
        one + (other - one) * (window.numbers[kind, other] > window.numbers[kind, one])
    )
