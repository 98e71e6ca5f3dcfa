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
    numbers = cells.take("strike", "forward", "spot", "days", *_SIDES, *_BY_PLACE)
    columns |= read_numbers(cells, numbers)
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
    return columns | _style(cells, columns) | _time(cells, columns)


def _style(cells: Cells, columns: Columns) -> Columns:
    if (style := cells.words("style", _STYLES, "is not american or european")) is not None:
        return {"style": style}
    if cells.layout.us_listed and "underlying" in columns:
        return {"style": us_style(columns["underlying"])}
    if cells.layout.style:
        return {"style": pl.repeat(cells.layout.style, cells.rows, eager=True)}
    return {}


def _time(cells: Cells, columns: Columns) -> Columns:
    """When the quotes stood, if no column says so but another implies it."""
    if "time" in columns:
        return {}
    if "last_trade" in columns:
        cells.note("the quotes are as of the latest trade")
        trades = columns["last_trade"]
        return {"time": pl.repeat(trades.max(), cells.rows, dtype=trades.dtype, eager=True)}
    if {"days", "expiry"} <= columns.keys():
        cells.note(f"the quotes are as of {columns['days'].name} before expiry")
        seconds = (columns["days"].clip(-1e5, 1e5) * 86_400).cast(pl.Int64)
        return {"time": columns["expiry"] - (seconds * 10**6).cast(pl.Duration("us"))}
    return {}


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
    side, evidence = "left" if left else "right", "prices" if shape else "heading"
    cells.note(f"calls are on the {side}, by the {evidence}")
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
