"""A sheet's rows of data, without blank rows, repeated headers, units, totals and footnotes."""

import itertools
import re
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.engine.vocabulary import MISSING
from hedgerow.errors import InputError
from hedgerow.files import limits
from hedgerow.files.cells import Columns, lowered
from hedgerow.files.sheet import Sheet

_BEYOND = "after the last column"

_EDGE = 10
"""How many rows at the head and at the foot are looked at."""
_EDGE_COLUMNS = 200
_TOTAL = re.compile(
    r"(grand |sub[ -]?)?(totals?|sum|average|avg|mean|median|count|overall|all"
    r"|summe|gesamt\w*|totale|totaal|итого|всего|合計|合计|总计)( *[:(].*)?"
)
_FOOTNOTE = re.compile(
    r"[*©`]|# |\(?\d+ (rows?|records?)\b|(data )?(sources?|notes?|generated|exported|downloaded"
    r"|printed|created|copyright|disclaimer|confidential|page|end of)\b.*[ :]"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|0 ?[/-] ?1|iso.?8601|(in )?([%$€£¥₹°].?|percent|pct|fraction|points?|pts|units?"
    r"|usd[tc]?|eur|gbp|jpy|inr|twd|cny|btc|eth|utc|gmt|m?s|sec(ond)?s?|days?|years?|date(time)?"
    r"|y{4}\W?mm.*|[kmg]wh?|kg|[kcm]?m|m/s|deg ?[cf]|count|text|string|number|(float|int)\d*)"
)

Row = dict[str, str]
"""For each role, its cell in lower case, or "" if that is missing."""


class Body(NamedTuple):
    columns: Columns
    """The column of each role, named as in the source."""
    padding: np.ndarray
    """The places of the rows that are left out."""
    notes: list[str]


class Roles(NamedTuple):
    """What the roles of a table's columns say of its edges."""

    names: Set[str] = frozenset()
    """Those that hold names, where "Total" could be one."""
    needed: Set[str] = frozenset()
    """Those without which a row is no event."""
    unsummed: tuple[str, ...] = ()
    """A row with a word in one of these is no total: ALL is a ticker, and the mean is a skill."""


def read_body(sheet: Sheet, places: Mapping[str, int], roles: Roles, footer: str | None) -> Body:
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
    head = list(_rows(columns, np.flatnonzero(kept)[:_EDGE]).values())
    if head and _holds_units(roles, *head):
        kept[kept.argmax()] = False
        notes.append("the row under the header holds units")
        for role, at in places.items():
            names[at] += " (%)" if re.search("%|percent|pct", head[0][role]) else ""
    if footer != "events":
        for place, label in _summaries(columns, np.flatnonzero(kept), roles, footer == "totals"):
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


def _rows(columns: Columns, places: np.ndarray) -> dict[int, Row]:
    def text(cell: object) -> str:
        word = str(cell).strip().lower()
        return "" if word in MISSING else word

    first = itertools.islice(columns.items(), _EDGE_COLUMNS)
    simple = {role: cells for role, cells in first if not cells.dtype.is_nested()}
    rows = pl.DataFrame(simple)[places].rows() if simple else []
    return {
        place: dict.fromkeys(columns, "") | dict(zip(simple, map(text, row), strict=True))
        for place, row in zip(places.tolist(), rows, strict=False)
    }


def _holds_units(roles: Roles, first: Row, *below: Row) -> bool:
    """Whether a row has no number, and has a unit where the rows below have numbers or times."""
    cells = {role: cell for role, cell in first.items() if cell and role != "label"}
    units = {role for role, cell in cells.items() if _UNIT.fullmatch(cell)}
    if any(re.search(r"\d", cells[role]) for role in cells.keys() - units):
        return False
    return any(
        re.search(r"\d", row[role]) and not _UNIT.fullmatch(row[role])
        for role in units - roles.names
        if not re.fullmatch(r"\([\d.,]+\)|[$€£¥₹]\d", cells[role])
        for row in below
    )


def _summaries(
    columns: Columns, places: np.ndarray, roles: Roles, sure: bool
) -> Iterator[tuple[int, str]]:
    """The place and label of each total or footnote at the foot, and of a total at the head.

    `sure` is whether the user has said that the file has totals.
    """
    if len(places) < 2:
        return
    (top, first), *foot = _rows(columns, np.append(places[0], places[1:][-_EDGE:])).items()
    for place, row in reversed(foot):
        if not (_is_footnote(row) or _is_total(row, columns, roles, sure)):
            break
        role, label = _label(row)
        yield place, label
        if label == "grand total":
            # A spreadsheet's subtotals stand between the groups that they sum.
            labels = lowered(columns[role])
            subtotals = labels.str.contains(r". total$|^sub[ -]?total") & (labels != label)
            yield from ((at, "subtotal") for at in subtotals.arg_true())
    role, label = _label(first)
    if role not in roles.names and _is_total(first, columns, roles, sure=False):
        yield top, label


def _label(row: Row) -> tuple[str, str]:
    """The role and text of the first cell that is filled."""
    return next(((role, cell) for role, cell in row.items() if cell), ("", ""))


def _is_footnote(row: Row) -> bool:
    first, *others = row.values()
    return not any(others) and bool(_FOOTNOTE.match(first))


def _is_total(row: Row, columns: Columns, roles: Roles, sure: bool) -> bool:
    """Whether a row is labelled as a summary, and the label is not just a name."""
    role, label = _label(row)
    if not _TOTAL.fullmatch(label):
        return False
    if sure:
        return True
    words = (name for name, cell in row.items() if cell[:1].isalpha())
    if any(
        name.startswith(roles.unsummed)
        for name in words
        if name != role or name not in roles.needed
    ):
        return False
    if (lowered(columns[role]) == label).sum() > 1:
        return False
    if role not in roles.names:
        return True
    if row.get("time") or row.get("date"):
        return False
    if any(row.get(needed) == "" for needed in ("time", "date", *roles.needed)):
        return True
    raise InputError(
        f"its last row, {label!r}, could be a summary or an event of that {role}: "
        "add --assume footer=totals or --assume footer=events"
    )
