"""Cells as quotes."""

import polars as pl

from hedgerow.logs.cells import Cells, Columns
from hedgerow.logs.contracts import read_contracts
from hedgerow.logs.numbers import read_numbers
from hedgerow.logs.units import in_cash

_STYLES = {"american": "american", "a": "american", "european": "european", "e": "european"}
_SIDES = ("bid", "ask", "call_bid", "call_ask", "put_bid", "put_ask")


def read_quotes(cells: Cells) -> Columns:
    columns = read_contracts(cells)
    columns |= read_numbers(cells, cells.take("strike", "forward", "spot", "days", *_SIDES))
    sides = [role for role in _SIDES if role in columns]
    for role in sides:
        columns[role] = columns[role].set((columns[role] == 0).fill_null(False), None)
    # At the forward, a price in coin is an undiscounted expectation.
    columns |= in_cash(cells, columns, sides, ["forward", "spot"])
    if (style := cells.words("style", _STYLES, "is not american or european")) is not None:
        columns["style"] = style
    elif cells.layout.style:
        columns["style"] = pl.repeat(cells.layout.style, cells.rows, eager=True)
    if "time" not in columns and "last_trade" in columns:
        cells.note("the quotes are as of the latest trade")
        columns["time"] = (
            columns["last_trade"].sort(descending=True, nulls_last=True).gather([0] * cells.rows)
        )
    elif "time" not in columns and {"days", "expiry"} <= columns.keys():
        cells.note(f"the quotes are as of {columns['days'].name} before expiry")
        days = pl.duration(
            seconds=(pl.lit(columns["days"]).clip(-1e5, 1e5) * 86_400).cast(pl.Int64)
        )
        columns["time"] = pl.select(pl.lit(columns["expiry"]) - days).to_series()
    return columns


def one_per_contract(columns: Columns) -> Columns:
    """Split each row that has a call and a put into two."""
    if "call_bid" not in columns:
        return columns
    rows = pl.DataFrame(columns)
    kinds = [
        rows.with_columns(type=pl.lit(kind), bid=f"{kind}_bid", ask=f"{kind}_ask")
        for kind in ("call", "put")
    ]
    return pl.concat(kinds).drop("id", strict=False).sort("row", maintain_order=True).to_dict()
