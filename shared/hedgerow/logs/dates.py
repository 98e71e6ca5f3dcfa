"""Dates in their usual spellings."""

from collections.abc import Iterable

import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells

_NUMERIC = r"^(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){1,2}$"
_PLAIN = ["%Y %m %d", "%Y%m%d", "%d %B %y", "%d %B %Y", "%B %d %y", "%B %d %Y", "%Y %B %d"]
_ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}


def date_order(cells: Cells, columns: Iterable[pl.Series]) -> str:
    """Whether the day or the month comes first, told by all of a file's dates together."""
    if cells.assume.dates:
        return cells.assume.dates
    dates = pl.concat(columns).unique(maintain_order=True)
    dates = dates.filter(dates.str.contains(_NUMERIC))
    first, second = (dates.str.extract(_NUMERIC, group).cast(pl.Int8) for group in (1, 2))
    if (first == second).all():
        return "day-first"
    votes = int((first > 12).sum()) - int((second > 12).sum())
    if votes == 0 and not dates.str.contains(".", literal=True).all():
        raise InputError(
            f"the date {dates.filter(first != second)[0]} could have its day or its month first: "
            "add --assume dates=day-first or --assume dates=month-first"
        )
    order = "month-first" if votes < 0 else "day-first"
    cells.note(f"dates are {order}")
    return order


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """
    >>> parse_dates(pl.Series(["Fri Jun 10 2022", "10JUN22", "10/6/22"]), "day-first").n_unique()
    1
    """
    distinct = text.drop_nulls().unique()
    words = (
        pl.lit(distinct)
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"(?i)(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)([a-z]{3})[a-z]*", " $1 ")
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.strip_chars()
        # A month stands for its first day.
        .str.replace(r"^(\d{4} \w{1,3})$", "$1 1")
        .str.replace(r"^([^\d ]{3} \d{4})$", "1 $1")
    )
    # A space in a spelling matches nothing as well, so `Jun 24` would pass for 2 June 2004.
    words = pl.when(words.str.contains(r"^\d{8}$|^\w+ \w+ \w+$")).then(words)
    readings = [
        words.str.to_date(spelling, strict=False)
        for spelling in (f"{_ORDERS[order]} %y", f"{_ORDERS[order]} %Y", *_PLAIN)
    ]
    # %Y would take the 21 of 7/23/21 as a year of antiquity.
    dates = pl.select(pl.coalesce(pl.when(r.dt.year() >= 1900).then(r) for r in readings))
    return text.replace_strict(distinct, dates.to_series(), default=None, return_dtype=pl.Date)
