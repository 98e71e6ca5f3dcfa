"""A sheet's rows of data, without blank rows, repeated headers, units, totals and footnotes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.logs import limits
from hedgerow.logs.cells import Columns
from hedgerow.logs.edges import summaries, units_row
from hedgerow.logs.sheet import Sheet

_BEYOND = "after the last column"


class Body(NamedTuple):
    columns: Columns
    """The column of each role, named as in the source."""
    padding: np.ndarray
    """The places of the rows that are left out."""
    notes: list[str]


def read_body(sheet: Sheet, places: Mapping[str, int], footer: str | None) -> Body:
    """`footer` is what the user says of the last rows: "totals" or "events"."""
    limits.check_shape(0, len(sheet.names))
    limits.check_shape(sheet.rows, len(set(places.values()) - {len(sheet.names)}))
    # The label of a total is often in a first column that has no role.
    wanted = dict(places) if 0 in places.values() else {"label": 0, **places}
    frame = pl.concat(sheet.read(sorted(set(wanted.values()))))
    names = [*sheet.names, _BEYOND]
    columns = {role: frame[str(wanted[role])] for role in sorted(wanted, key=wanted.__getitem__)}
    kept = np.ones(len(frame), bool)
    if sheet.has_blank_rows:
        kept[_rows_that_are(dict.fromkeys(places, ""), columns)] = False
        kept[_rows_that_are({role: names[at] for role, at in places.items()}, columns)] = False
    notes = []
    if units := units_row(columns, np.flatnonzero(kept)):
        kept[kept.argmax()] = False
        notes.append("the row under the header holds units")
        for role, at in places.items():
            names[at] += " (%)" if re.search("%|percent|pct", units[role]) else ""
    if footer != "events":
        for place, label in summaries(columns, np.flatnonzero(kept), footer == "totals"):
            kept[place] = False
            notes.append(f"the row {label[:40]!r} is not an event")
    mask = None if kept.all() else pl.Series(kept)
    body = {role: columns[role].alias(names[at]) for role, at in places.items()}
    body = body if mask is None else {role: cells.filter(mask) for role, cells in body.items()}
    return Body(body, np.flatnonzero(~kept), notes)


def _rows_that_are(texts: Mapping[str, str], columns: Columns) -> np.ndarray:
    """The places of the rows with these cells. A cell of nothing but dashes counts as ""."""

    def matches(role: str, cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return cells.is_null() & (texts[role] == "")
        found = cells.str.contains(rf"^[\s\ufeff]*{pl.escape_regex(texts[role]) or '-*'}\s*$")
        return found.fill_null(texts[role] in ("", _BEYOND))

    first, *others = sorted(texts, key=lambda role: columns[role].null_count())
    places = matches(first, columns[first]).arg_true()
    for role in others:
        if not len(places):
            break
        cells = columns[role].gather(places)
        if texts[role] or cells.null_count() < len(cells):
            places = places.filter(matches(role, cells))
    return places.to_numpy()
