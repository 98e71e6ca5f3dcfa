"""Files of quotes."""

import datetime
import re

import polars as pl

from hedgerow.dpp.domain import QUOTES
from hedgerow.engine.events import NUMBER, TIME
from hedgerow.errors import InputError
from hedgerow.files.cells import Cells, Columns, as_text, folded
from hedgerow.files.layout import Layout, Reader
from hedgerow.files.numbers import read_numbers
from hedgerow.files.sheet import plain
from hedgerow.files.times import holds_dates
from hedgerow.options import contracts
from hedgerow.options.symbols import us_style

_BY_KIND = ("call_bid", "call_ask", "put_bid", "put_ask")
_SIDES = ("bid", "ask", *_BY_KIND)
_BY_PLACE = ("left_bid", "left_ask", "right_bid", "right_ask")
_SECOND = "{0}#2 {0}.1 {0}_duplicated_0 {0}_price#2"
"""A repeated name as a file has it, and as pandas and polars rename it."""
_SNAPSHOTS = {"bid1545": "15:45", "bideod": "16:00"}
"""The time of day of Cboe's end-of-day quotes, by the name of their column."""

_TERMS = contracts.CONTRACT | {
    "style": "style exercise_style",
    "days": contracts.DAYS,
    "last_trade": "last_trade last_trade_date last_trade_time",
}
_PLAIN = Layout(
    "quotes",
    _TERMS
    | {
        "bid": "bid bid_price best_bid best_bid_price",
        "ask": "ask ask_price best_ask best_ask_price offer best_offer",
    },
    needs=(*contracts.NAMED, "bid", "ask"),
    assume=contracts.DATED,
)
_MIRRORED = Layout(
    "calls and puts side by side",
    _TERMS
    | {
        f"{kind}_{side}": f"{kind}_{side} {kind[0]}_{side} {side}_{kind}"
        for kind in ("call", "put")
        for side in ("bid", "ask")
    }
    | {f"left_{side}": f"{side} {side}_price" for side in ("bid", "ask")}
    | {f"right_{side}": _SECOND.format(side) for side in ("bid", "ask")},
    needs=("strike", *map("{} / {}".format, _BY_KIND, _BY_PLACE)),
    assume=contracts.DATED,
)
_DERIBIT = _PLAIN.variant(
    "Deribit quotes",
    "instrument_name mark_price",
    contracts.DERIBIT,
    time=f"{_TERMS['time']} creation_timestamp",
    forward="forward underlying_price futures_price",
    spot="index_price estimated_delivery_price",
    underlying="",
)
_LAYOUTS = (
    _DERIBIT,
    _DERIBIT.variant("Tardis quotes", "symbol local_timestamp underlying_index", venue="exchange"),
    _MIRRORED.variant(
        "Cboe delayed quotes",
        "calls puts",
        contracts.CBOE,
        symbol="calls",
        title=r"(?:,(?:Last: *)?(?P<spot>\d+\.?\d*),.*\n.*?)?"
        r"(?P<time>[A-Z][a-z]+ \d+,? \d{4}(?:,| @| at) \d+:\d\d(?: [AP]M)?(?: [A-Z]+T\b)?)",
    ),
    _PLAIN.variant(
        "Cboe DataShop quotes",
        "underlying_symbol root option_type trade_volume",
        contracts.CBOE,
        bid="bid bid_1545 bid_eod",
        ask="ask ask_1545 ask_eod",
        spot="active_underlying_price active_underlying_price_1545",
    ),
    _PLAIN.variant("yfinance quotes", "contract_symbol last_trade_date"),
    _PLAIN.variant("OptionMetrics quotes", "exdate cp_flag best_offer", {"strikes": "thousandths"}),
    _MIRRORED.variant(
        "NSE option chain",
        "chng_in_oi ltp",
        {"zone": "Asia/Kolkata", "expiry_time": datetime.time(15, 30), "style": "european"},
        title=r"option-chain-ED-(?P<underlying>.+)-(?P<expiry>\d\d-[A-Za-z]{3}-\d{4})",
    ),
    _PLAIN,
    _MIRRORED,
)


def _read_quotes(cells: Cells) -> Columns:
    _complete_times(cells)
    for venues in cells.take("venue").values():
        if folded(venues).str.contains("binance|bybit").all():
            cells.stated = {"prices": "cash", **cells.stated}
    columns = contracts.read_contracts(cells)
    columns |= read_numbers(cells, "strike", "forward", "spot", "days", *_SIDES, *_BY_PLACE)
    for role in columns.keys() & {*_SIDES, *_BY_PLACE}:
        columns[role] = columns[role].replace([0, -1], None)
    if columns.keys() >= set(_BY_PLACE):
        kinds = ("call", "put") if _calls_are_left(cells, columns) else ("put", "call")
        for place, kind in zip(("left", "right"), kinds, strict=True):
            for side in ("bid", "ask"):
                columns[f"{kind}_{side}"] = columns.pop(f"{place}_{side}")
    sides = [role for role in _SIDES if role in columns]
    columns |= contracts.in_cash(cells, columns, sides) | cells.words("style")
    if "style" not in columns and cells.assume.get("us_listed") and "underlying" in columns:
        columns["style"] = us_style(columns["underlying"])
    elif "style" not in columns and "style" in cells.assume:
        columns["style"] = pl.repeat(cells.assume["style"], cells.rows, eager=True)
    columns |= _implied_times(cells, columns)
    _check_unread_dates(
        cells, [r for r in ("time", "expiry") if r not in {*columns, *cells.chosen}]
    )
    return columns


def _check_unread_dates(cells: Cells, lacking: list[str]) -> None:
    """Refuse a file in which a column that nothing reads may part days or expiries."""
    if not lacking or not cells.unread:
        return
    places = [at for at, name in enumerate(cells.sheet.names) if name in cells.unread]
    for at, column in zip(places, next(cells.sheet.read(places)), strict=True):
        if holds_dates(column) and as_text(column).str.slice(0, 10).drop_nulls().n_unique() > 1:
            name = cells.sheet.names[at]
            uses = " or ".join(f"--column '{role}={name}'" for role in lacking)
            waivers = " ".join(f"--column {role}=" for role in lacking)
            raise InputError(
                f"the column {name!r} has several dates, so the quotes may not belong together: "
                f"add {uses}, or {waivers} if they do"
            )


def _complete_times(cells: Cells) -> None:
    """Give a date the time of day of its snapshot, and drop times of day that have no date."""
    clock = _SNAPSHOTS.get(plain(cells.columns["bid"].name)) if "bid" in cells else None
    if clock and "date" in cells and "time" not in cells:
        cells.note(f"the quotes are from {clock}")
        cells.columns["time"] = pl.repeat(clock, cells.rows, eager=True).alias("time")
    if "time" in cells and "date" not in cells:
        times = as_text(cells.columns["time"].head(1000))
        if times.str.contains(r"^\s*\d\d?:\d\d").any():
            cells.ignore("time")


def _implied_times(cells: Cells, columns: Columns) -> Columns:
    """When the quotes stood or expire, if no column says so but another implies it."""
    if "time" not in columns and "last_trade" in columns:
        cells.note("the quotes are as of the latest trade")
        trades = columns["last_trade"]
        return {"time": pl.repeat(trades.max(), cells.rows, dtype=trades.dtype, eager=True)}
    if "days" not in columns or ("time" in columns) == ("expiry" in columns):
        return {}
    seconds = (columns["days"].clip(-1e5, 1e5) * 86_400).cast(pl.Int64)
    left = (seconds * 10**6).cast(pl.Duration("us"))
    cells.note(f"the quotes are as of {columns['days'].name} before expiry")
    return (
        {"expiry": columns["time"] + left}
        if "time" in columns
        else {"time": columns["expiry"] - left}
    )


def _calls_are_left(cells: Cells, columns: Columns) -> bool:
    """A call's price falls as the strike rises, and a put's rises. Failing that, words tell."""
    slopes = [(columns[role].diff() * columns["strike"].diff()).sign() for role in _BY_PLACE]
    votes = pl.concat([-slopes[0], -slopes[1], slopes[2], slopes[3]]).drop_nulls().to_numpy()
    shape = votes.sum() if abs(votes.sum()) > max(abs(votes).sum() / 2, 1) else 0
    words = re.findall(
        r"\b(call|put)s?\b", "\n".join([cells.sheet.title, *cells.sheet.names]).lower()
    )[-2:]
    if not shape and sorted(words) != ["call", "put"]:
        raise InputError(
            "neither the heading nor the prices show which side has the calls: add --column "
            "call_bid=bid --column call_ask=ask --column 'put_bid=bid#2' --column 'put_ask=ask#2'"
            ", or the other way round"
        )
    left = shape > 0 if shape else words[0] == "call"
    side, evidence = "left" if left else "right", "prices" if shape else "heading"
    cells.note(f"calls are on the {side}, by the {evidence}")
    return left


def _one_per_contract(_: Cells, columns: Columns) -> Columns:
    """Split each row that has a call and a put into two."""
    if "call_bid" not in columns:
        return columns
    rows = pl.DataFrame(columns)
    kinds = [
        rows.with_columns(type=pl.lit(kind), bid=f"{kind}_bid", ask=f"{kind}_ask")
        for kind in ("call", "put")
    ]
    return pl.concat(kinds).drop("id", strict=False).sort("row", maintain_order=True).to_dict()


READER = Reader(
    QUOTES,
    _LAYOUTS,
    _read_quotes,
    contracts.ASSUMPTIONS,
    extras={"days": NUMBER, "order": NUMBER, "last_trade": TIME},
    unsummed=("type",),
    regroup=_one_per_contract,
)
