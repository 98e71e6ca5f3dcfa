"""The stage that checks trades and gives each its forward and implied volatility."""

import numpy as np
import pyarrow as pa

from hedgerow.columns import equals, floats, lengths, ragged, seconds
from hedgerow.events.intake import Intake
from hedgerow.events.messages import MAX_ASKED
from hedgerow.events.repeats import Repeats
from hedgerow.events.schemas import TEXT
from hedgerow.options.books import Books, Clocks
from hedgerow.options.implied import OK, STATUSES, implied_vols
from hedgerow.options.parity import ParityForwards
from hedgerow.options.trades import MAX_VOL, SECONDS_PER_YEAR
from hedgerow.settings import Settings
from hedgerow.stage import Output
from hedgerow.state import Store, combine, number_keys

# A venue's volatility above this is in percent, and a rate above 1 likewise.
MAX_QUOTED_VOL = 10.0
MAX_YEARS = 100.0
_SMALLEST, _LARGEST = 1e-30, 1e30
_SOURCES = pa.array(["given", "spot", "parity"], TEXT)
_GIVEN, _SPOT, _PARITY = range(3)

Numbers = dict[str, np.ndarray]


class IvStage:
    """Trades in; out come the accepted ones, with their clipped volatility as `outcome`."""

    def __init__(self, settings: Settings) -> None:
        self.state = Store()
        self._repeats, self._clocks = Repeats(self.state), Clocks(self.state)
        self._books = Books(self.state)
        self._parity = ParityForwards(self.state) if settings.preset == "default" else None

    def process(self, batch: pa.RecordBatch) -> Output:
        intake = Intake("trades", batch, kinds=("smile",))
        with np.errstate(all="ignore"):
            trade = _read(batch)
            _check_terms(intake, trade)
            _check_outcomes(intake, trade)
        traded = ~(np.isnan(trade["price"]) & np.isnan(trade["iv"]))
        books = combine(intake.streams, number_keys(trade["expiry"]))
        sources = np.where(trade["given"], _GIVEN, _SPOT)
        inferable = ~trade["given"] & np.isnan(trade["iv"]) & (self._parity is not None)

        # A trade with no volatility should not use up its id, unless parity learns from it.
        vols = trade["iv"].copy()
        _imply(intake, trade, vols, traded & np.isnan(vols) & ~inferable)
        intake.reject_repeats(self._repeats, traded)
        horizons = self._clocks.horizons(intake.streams, trade["time"], traded & intake.accepted)
        intake.reject(trade["expiry"] < horizons, "expired", "the book expired over a day ago")
        learns = traded & intake.accepted

        rows = np.flatnonzero(inferable & intake.accepted)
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
            **{name: trade[name] for name in ("years", "forward", "discount", "reference")},
            forward_source=_SOURCES.take(sources),
            outcome=np.minimum(vols, MAX_VOL),
        )
        return Output(accepted, intake.rejects())


def _read(batch: pa.RecordBatch) -> Numbers:
    names = ("strike", "spot", "forward", "price", "iv", "rate", "dividend_yield", "reference")
    trade = {name: floats(batch.column(name)) for name in names}
    trade |= {name: seconds(batch.column(name)) for name in ("time", "expiry")}
    trade["is_call"] = equals(batch.column("type"), "call")
    trade["given"] = ~np.isnan(trade["forward"])

    years = trade["years"] = (trade["expiry"] - trade["time"]) / SECONDS_PER_YEAR
    rate, payout = (np.where(np.isnan(trade[n]), 0.0, trade[n]) for n in ("rate", "dividend_yield"))
    carried = trade["spot"] * np.exp((rate - payout) * years)
    trade["forward"] = np.where(trade["given"], trade["forward"], carried)
    trade["discount"] = np.exp(-rate * years)
    # A venue writes 0 where it has no mark, and a bad mark is no reason to lose the trade.
    trade["reference"] = np.where(trade["reference"] > 0, trade["reference"], np.nan).clip(
        0, MAX_VOL
    )
    return trade


def _not_a_price(values: np.ndarray) -> np.ndarray:
    return (values < _SMALLEST) | (values > _LARGEST)


def _check_terms(intake: Intake, trade: Numbers) -> None:
    smile, types = intake.of_kind["smile"], intake.batch.column("type")
    typed = lengths(types) > 0
    for name in ("time", "expiry"):
        intake.require(name, ~np.isnan(trade[name]))
    intake.require("strike", smile | ~np.isnan(trade["strike"]))
    intake.require("type", smile | typed)
    intake.reject(
        np.isnan(trade["forward"]) & np.isnan(trade["spot"]), "missing value", _NO_FORWARD
    )
    unknown = typed & ~trade["is_call"] & ~equals(types, "put")
    intake.reject(unknown, "malformed", "`type` must be call or put")

    intake.reject(trade["years"] <= 0, "expired", "`time` is not before `expiry`")
    intake.limit("years to expiry", trade["years"], trade["years"] > MAX_YEARS, "at most 100")
    for name in ("rate", "dividend_yield"):
        intake.limit(name, trade[name], np.abs(trade[name]) > 1, "a fraction from -1 to 1")
    intake.limit("spot", trade["spot"], ~trade["given"] & _not_a_price(trade["spot"]), "positive")
    for name in ("forward", "strike"):
        intake.limit(name, trade[name], _not_a_price(trade[name]), "positive and finite")

    if smile.any():
        intake.limit_count("strikes", MAX_ASKED)
        starts, strikes = ragged(intake.batch.column("strikes"))
        bad = _not_a_price(floats(strikes)) | np.isnan(floats(strikes))
        intake.reject_items(starts, bad, "out of range", lambda k: f"a strike is {strikes[k]}")


def _check_outcomes(intake: Intake, trade: Numbers) -> None:
    vol, price = trade["iv"], trade["price"]
    has_outcome = ~(np.isnan(vol) & np.isnan(price))
    intake.reject(intake.of_kind["smile"] & has_outcome, "malformed", "an ask has no price or iv")
    intake.limit("iv", vol, (vol <= 0) | (vol > MAX_QUOTED_VOL), "a fraction above 0, up to 10")
    intake.limit("price", price, (price < 0) | (price > _LARGEST), "positive and finite")


def _imply(intake: Intake, trade: Numbers, vols: np.ndarray, where: np.ndarray) -> None:
    """Fill in the volatility of these trades, and reject those whose price has none."""
    rows = np.flatnonzero(where & intake.accepted)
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


_NO_FORWARD = "`spot` or `forward` is missing"
