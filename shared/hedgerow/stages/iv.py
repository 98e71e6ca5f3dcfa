"""The stage that checks trades and gives each its forward and implied volatility."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel
from hedgerow.engine.batches import Columns, array, select
from hedgerow.engine.columns import equals, lengths, ragged, seconds
from hedgerow.engine.events import MAX_ASKED, TEXT
from hedgerow.engine.intake import ABOVE_ZERO, Intake
from hedgerow.engine.repeats import Repeats
from hedgerow.engine.stage import Columnar
from hedgerow.engine.state import Store, combine, number_keys
from hedgerow.options.books import Books, Clocks
from hedgerow.options.implied import OK, STATUSES, implied_vols
from hedgerow.options.parity import ParityForwards
from hedgerow.options.trades import MAX_VOL, SECONDS_PER_YEAR
from hedgerow.settings import Settings

# A venue's volatility above this is in percent, and a rate above 1 likewise.
MAX_QUOTED_VOL = 10.0
MAX_YEARS = 100.0
_SMALLEST, _LARGEST = 1e-30, 1e30
_SOURCES = pa.array(["given", "spot", "parity"], TEXT)
_GIVEN, _SPOT, _PARITY = range(3)


class Sources(NamedTuple):
    """Where each trade's forward came from."""

    codes: np.ndarray

    def to_arrow(self) -> pa.Array:
        return _SOURCES.take(self.codes)


class IvStage(Columnar):
    """Trades in; out come the accepted ones, with their clipped volatility as `outcome`."""

    def __init__(self, settings: Settings) -> None:
        self.state = Store()
        self._repeats, self._clocks = Repeats(self.state), Clocks(self.state)
        self._books = Books(self.state)
        self._parity = ParityForwards(self.state) if settings.preset == "default" else None

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        intake = Intake("trades", batch, kinds=("smile",))
        trade = _derive(batch)
        _check_terms(intake, trade)
        _check_outcomes(intake, trade)
        books = combine(intake.streams, number_keys(trade["expiry"]))
        traded, priced = trade["traded"], np.isnan(trade["iv"])
        inferable = priced & ~trade["given"] if self._parity else np.zeros_like(priced)
        sources = np.where(trade["given"], _GIVEN, _SPOT)

        # A trade with no volatility should not use up its id, unless parity learns from it.
        vols = trade["iv"].copy()
        _imply(intake, trade, vols, traded & priced & ~inferable)
        intake.reject_repeats(self._repeats, traded)
        horizons = self._clocks.horizons(intake.streams, trade["time"], traded & intake.accepted)
        intake.reject(trade["expiry"] < horizons, "expired", "the book expired over a day ago")
        learns = traded & intake.accepted

        (rows,) = (inferable & intake.accepted).nonzero()
        if self._parity and len(rows):
            terms = ("years", "strike", "is_call", "forward", "discount", "price")
            columns = (intake.streams, books, *(trade[term] for term in terms), learns)
            trade["forward"][rows], inferred = self._parity.infer(*(c[rows] for c in columns))
            sources[rows[inferred]] = _PARITY
            _imply(intake, trade, vols, traded & inferable)
        self._books.note(intake.streams, books, trade["expiry"], horizons, learns)

        accepted = intake.rows(
            ("expiry", "strike", "type", "price", "strikes"),
            owner=books,
            horizon=horizons,
            **select(trade, ("years", "forward", "discount", "reference")),
            forward_source=Sources(sources),
            outcome=np.minimum(vols, MAX_VOL),
        )
        return accepted, intake.rejects()


def _derive(batch: Columns) -> Columns:
    """The trades with times in seconds, and with what follows from their terms."""
    time, expiry = seconds(batch["time"]), seconds(batch["expiry"])
    years = (expiry - time) / SECONDS_PER_YEAR
    terms = select(batch, ("forward", "spot", "rate", "dividend_yield"))
    forward, discount = _carry(years, *terms.values())
    return batch | {
        "time": time,
        "expiry": expiry,
        "years": years,
        "forward": forward,
        "discount": discount,
        "given": batch["forward"] == batch["forward"],
        "traded": (batch["price"] == batch["price"]) | (batch["iv"] == batch["iv"]),
        "is_call": equals(batch["type"], "call"),
        # A venue writes 0 where it has no mark, and a bad mark is no reason to lose the trade.
        "reference": np.minimum(
            np.where(batch["reference"] > 0, batch["reference"], np.nan), MAX_VOL
        ),
    }


@kernel
def _carry(
    years: np.ndarray, given: np.ndarray, spot: np.ndarray, rates: np.ndarray, payouts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each forward, from the spot unless it is given, and each discount factor."""
    forward, discount = given.copy(), np.empty(len(years))
    for i in range(len(years)):
        rate = 0.0 if math.isnan(rates[i]) else rates[i]
        growth = rate - (0.0 if math.isnan(payouts[i]) else payouts[i])
        discount[i] = math.exp(-rate * years[i]) if rate else 1.0
        if math.isnan(given[i]):
            forward[i] = spot[i] * (math.exp(growth * years[i]) if growth else 1.0)
    return forward, discount


def _check_terms(intake: Intake, trade: Columns) -> None:
    smile, typed = intake.of_kind["smile"], lengths(trade["type"]) > 0
    for name in ("time", "expiry"):
        intake.require(name, trade[name] == trade[name])
    intake.require("strike", smile | (trade["strike"] == trade["strike"]))
    intake.require("type", smile | typed)
    spot = np.where(trade["given"], 1.0, trade["spot"])
    intake.reject(np.isnan(spot), "missing value", "`spot` or `forward` is missing")
    unknown = typed & ~(trade["is_call"] | equals(trade["type"], "put"))
    intake.reject(unknown, "malformed", "`type` must be call or put")

    intake.reject(trade["expiry"] <= trade["time"], "expired", "`time` is not before `expiry`")
    intake.limit("years to expiry", trade["years"], 0.0, MAX_YEARS, "at most 100")
    for name in ("rate", "dividend_yield"):
        intake.limit(name, trade[name], -1.0, 1.0, "a fraction from -1 to 1")
    intake.limit("spot", spot, _SMALLEST, _LARGEST, "positive")
    for name in ("forward", "strike"):
        intake.limit(name, trade[name], _SMALLEST, _LARGEST, "positive and finite")

    if np.count_nonzero(smile):
        intake.limit_count("strikes", MAX_ASKED)
        starts, strikes = ragged(trade["strikes"])
        asked = array(strikes)
        usable = (asked >= _SMALLEST) & (asked <= _LARGEST)
        intake.reject_items(starts, ~usable, "out of range", lambda k: f"a strike is {strikes[k]}")


def _check_outcomes(intake: Intake, trade: Columns) -> None:
    answered = intake.of_kind["smile"] & trade["traded"]
    intake.reject(answered, "malformed", "an ask has no price or iv")
    intake.limit("iv", trade["iv"], ABOVE_ZERO, MAX_QUOTED_VOL, "a fraction above 0, up to 10")
    intake.limit("price", trade["price"], 0.0, _LARGEST, "positive and finite")


def _imply(intake: Intake, trade: Columns, vols: np.ndarray, where: np.ndarray) -> None:
    """Fill in the volatility of these trades, and reject those whose price has none."""
    (rows,) = (where & intake.accepted).nonzero()
    if len(rows) == 0:
        return
    terms = ("price", "strike", "years", "is_call", "forward", "discount")
    statuses = np.full(len(vols), OK, np.uint8)
    vols[rows], statuses[rows] = implied_vols(*(trade[term][rows] for term in terms))
    intake.reject(
        statuses != OK,
        "no volatility",
        lambda row: f"the price {trade['price'][row]:g} has none: {STATUSES[statuses[row]]}",
    )
