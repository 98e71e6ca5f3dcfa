"""Cells as quotes."""

import re

import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, Columns
from hedgerow.logs.contracts import read_contracts
from hedgerow.logs.numbers import read_numbers
from hedgerow.logs.symbols import us_style
from hedgerow.logs.units import in_cash

_STYLES = {"american": "american", "a": "american", "european": "european", "e": "european"}
_SIDES = ("bid", "ask", "call_bid", "call_ask", "put_bid", "put_ask")
_BY_PLACE = ("left_bid", "left_ask", "right_bid", "right_ask")


def read_quotes(cells: Cells) -> Columns:
    columns = read_contracts(cells)
    columns |= read_numbers(
        cells, cells.take("strike", "forward", "spot", "days", *_SIDES, *_BY_PLACE)
    )
    for role in columns.keys() & {*_SIDES, *_BY_PLACE}:
        columns[role] = columns[role].set((columns[role] == 0).fill_null(False), None)
    if columns.keys() >= set(_BY_PLACE):
        kinds = ("call", "put") if _calls_are_left(cells, columns) else ("put", "call")
        for place, kind in zip(("left", "right"), kinds, strict=True):
            for side in ("bid", "ask"):
                columns[f"{kind}_{side}"] = columns.pop(f"{place}_{side}")
    sides = [role for role in _SIDES if role in columns]
    # At the forward, a price in coin is an undiscounted expectation.
    columns |= in_cash(cells, columns, sides, ["forward", "spot"])
    if (style := cells.words("style", _STYLES, "is not american or european")) is not None:
        columns["style"] = style
    elif cells.layout.us_listed and "underlying" in columns:
        columns["style"] = us_style(columns["underlying"])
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


def _calls_are_left(cells: Cells, columns: Columns) -> bool:
    """A call's price falls as the strike rises, and a put's rises. Failing that, words tell."""
    slopes = [(columns[role].diff() * columns["strike"].diff()).sign() for role in _BY_PLACE]
    votes = pl.concat([-slopes[0], -slopes[1], slopes[2], slopes[3]]).drop_nulls().to_numpy()
    shape = votes.sum() if abs(votes.sum()) > max(abs(votes).sum() / 2, 1) else 0
    words = re.findall(r"\b(call|put)s?\b", cells.heading.lower())[-2:]
    if not shape and sorted(words) != ["call", "put"]:
        raise InputError(
            "neither the heading nor the prices show which side has the calls: add --column "
            "call_bid=bid --column call_ask=ask --column 'put_bid=bid#2' --column 'put_ask=ask#2'"
            ", or the other way round"
        )
    left = shape > 0 if shape else words[0] == "call"
    cells.note(
        f"calls are on the {'left' if left else 'right'}, by the {'prices' if shape else 'heading'}"
    )
    return left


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
