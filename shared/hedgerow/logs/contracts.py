"""The columns that trades and quotes share: when, and which contract."""

import datetime

import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, Columns, as_text
from hedgerow.logs.numbers import TRUTH
from hedgerow.logs.sheet import plain
from hedgerow.logs.symbols import parse_symbols, us_settlement
from hedgerow.logs.times import Times, in_zone, instants, read_times

_TYPES = dict.fromkeys(["call", "calls", "c", "ce"], "call")
_TYPES |= dict.fromkeys(["put", "puts", "p", "pe"], "put")


def read_contracts(cells: Cells) -> Columns:
    """Time, underlying, expiry and type. A symbol overrules them, and gives strike and style."""
    named = _from_symbols(cells)
    cells.take(*named)
    if "type" in cells and plain(cells.columns["type"].name) == "iscall":
        flags = {
            word: ("put", "call")[int(bit)] for word, bit in (TRUTH | {"0": "0", "1": "1"}).items()
        }
        kinds = cells.words("type", flags, "is not true or false")
    else:
        kinds = cells.words("type", _TYPES, "is not call or put")
    columns = {role: _in_one_case(names) for role, names in cells.texts("underlying").items()}
    columns |= ({} if kinds is None else {"type": kinds}) | named
    times = read_times(cells, "time", "expiry", "last_trade")
    expiry = times.pop("expiry", None)
    columns |= instants(cells, times)
    if expiry is not None:
        columns["expiry"] = _expiries(cells, expiry, columns)
    return columns


def _in_one_case(tickers: pl.Series) -> pl.Series:
    """`spy` beside `SPY` is the same underlying."""
    distinct = tickers.unique()
    capitals = distinct.str.to_uppercase()
    twins = capitals.is_duplicated()
    return (
        tickers.replace(distinct.filter(twins), capitals.filter(twins)) if twins.any() else tickers
    )


def _from_symbols(cells: Cells) -> Columns:
    symbols = cells.texts("symbol").get("symbol")
    if symbols is None:
        return {}
    contracts = parse_symbols(symbols)
    known = contracts["expiry"].is_not_null()
    if not known.any() and "strike" in cells:
        # A column called `symbol` often holds the underlying's.
        if plain(symbols.name) == "symbol":
            cells.columns.setdefault("underlying", symbols)
        return {}
    cells.flag(~known, symbols, "is not a Deribit or OCC option symbol")
    cells.note(f"contracts are as named in {symbols.name}")
    return contracts.to_dict()


def _expiries(cells: Cells, expiry: Times, columns: Columns) -> pl.Series:
    """Expiries, with a time of day for those that are only dates."""
    wall, zone = expiry.wall, cells.assume.zone
    if wall.null_count() == len(wall):
        return expiry.exact
    undated = (wall == wall.dt.truncate("1d")).fill_null(False)
    exact = instants(cells, {"expiry": expiry})["expiry"]
    if not undated.any():
        return exact
    if (clock := cells.assume.expiry_time) is not None:
        cells.note(f"options expire at {clock:%H:%M}")
        since_midnight = datetime.timedelta(hours=clock.hour, minutes=clock.minute)
        return in_zone(wall + since_midnight, zone).zip_with(undated, exact)
    if cells.layout.us_listed and "underlying" in columns:
        cells.note("options expire at 16:00, or 09:30 if they settle on the open")
        return us_settlement(wall, columns["underlying"]).zip_with(undated, exact)
    if "time" in columns:
        day = columns["time"].dt.convert_time_zone(zone or "UTC").dt.date()
        on_last_day = undated & (day == wall.dt.date())
        if on_last_day.any():
            raise InputError(
                f"the expiry {as_text(day.filter(on_last_day))[0]} has no time of day, and some "
                "rows are from that day: add --assume expiry-time=16:00, or whenever it is"
            )
    cells.note("an expiry with no time of day is at the start of its day")
    return exact
