"""Cells as trades."""

import polars as pl

from hedgerow.logs.cells import Cells, Columns
from hedgerow.logs.contracts import read_contracts
from hedgerow.logs.lists import Listed, decoded, read_lists
from hedgerow.logs.numbers import divided, read_numbers
from hedgerow.logs.units import in_cash, rates_as_fractions, says_percent, vols_as_fractions

_NUMBERS = ("strike", "spot", "forward", "price", "iv", "rate", "dividend_yield", "reference")
_MICROSECONDS_PER_YEAR = 365 * 86_400e6


def read_trades(cells: Cells) -> Columns:
    columns = read_contracts(cells)
    raw = cells.take(*_NUMBERS, "spot_bid", "spot_ask", "years")
    columns |= read_numbers(cells, raw)
    if "spot" not in columns and "spot_bid" in columns:
        columns["spot"] = (columns["spot_bid"] + columns.get("spot_ask", columns["spot_bid"])) / 2
    for role in ("iv", "reference"):
        if role in raw and not says_percent(raw[role]):
            columns[role] = vols_as_fractions(cells, columns[role])
    for role in ("rate", "dividend_yield"):
        if role in raw and not says_percent(raw[role]):
            columns[role] = rates_as_fractions(cells, columns[role])
    if "price" in columns:
        # An exchange turns coin into volatility at the forward.
        columns |= in_cash(cells, columns, ["price"], ["forward", "spot"])
    for listed in cells.take("strikes").values():
        strikes = decoded(read_lists(Listed(listed, "[,; ]")))
        columns["strikes"] = pl.Series(strikes).cast(pl.List(pl.Float64), strict=False)
        unread = columns["strikes"].list.eval(pl.element().is_null()).list.any()
        cells.flag(unread, listed, "is not a list of numbers")
    return columns


def read_prices(cells: Cells) -> Columns:
    """Trades with `years` to expiry, from their own column or from their times."""
    if "years" in cells:
        cells.take("time", "date", "expiry")
    columns = read_trades(cells)
    if "years" not in columns and "expiry" in columns:
        left = (columns["expiry"] - columns["time"]).dt.total_microseconds()
        columns["years"] = divided(left, _MICROSECONDS_PER_YEAR)
    return columns
