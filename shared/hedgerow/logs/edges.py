"""Rows at the head and foot of a table that only describe it: units, totals and footnotes."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import MISSING, Columns, folded

_EDGE = 10
"""How many rows at the head and at the foot are looked at."""
_EDGE_COLUMNS = 200
_NAMES = ("stream", "target", "course", "student", "question", "underlying")
_TOTAL = re.compile(
    r"(grand |sub[ -]?)?(totals?|sum|average|avg|mean|median|count|overall|all"
    r"|summe|gesamt\w*|totale|totaal|итого|всего|合計|合计|总计)( *[:(].*)?"
)
_FOOTNOTE = re.compile(
    r"[*©]|# |\(?\d+ (rows?|records?)\b|(data )?(sources?|notes?|generated|exported|downloaded"
    r"|printed|created|copyright|disclaimer|confidential|page|end of)\b.*[ :]"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|0 ?[/-] ?1|iso.?8601|(in )?([%$€£¥₹°].?|percent|pct|fraction|points?|pts|units?"
    r"|usd[tc]?|eur|gbp|jpy|inr|twd|cny|btc|eth|utc|gmt|m?s|sec(ond)?s?|days?|years?|date(time)?"
    r"|y{4}\W?mm.*|[kmg]wh?|kg|[kcm]?m|m/s|deg ?[cf]|count|text|string|number|(float|int)\d*)"
)

Row = dict[str, str]
"""For each role, its cell in lower case, or "" if that is missing."""


def units_row(columns: Columns, places: np.ndarray) -> Row | None:
    """The first of the rows at these places, if it holds units."""
    head = list(_rows(columns, places[:_EDGE]).values())
    return head[0] if head and _holds_units(*head) else None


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


def _holds_units(first: Row, *below: Row) -> bool:
    """Whether a row has no number, and has a unit where the rows below have numbers or times."""
    cells = {role: cell for role, cell in first.items() if cell and role != "label"}
    units = {role for role, cell in cells.items() if _UNIT.fullmatch(cell)}
    if any(re.search(r"\d", cells[role]) for role in cells.keys() - units):
        return False
    return any(
        re.search(r"\d", row[role]) and not _UNIT.fullmatch(row[role])
        for role in units.difference(_NAMES)
        if not re.fullmatch(r"\([\d.,]+\)|[$€£¥₹]\d", cells[role])
        for row in below
    )


def summaries(columns: Columns, places: np.ndarray, sure: bool) -> Iterator[tuple[int, str]]:
    """The place and label of each total or footnote at the foot, and of a total at the head.

    `sure` is whether the user has said that the file has totals.
    """
    if len(places) < 2:
        return
    (top, first), *foot = _rows(columns, np.append(places[0], places[1:][-_EDGE:])).items()
    for place, row in reversed(foot):
        if not (_is_footnote(row) or _is_total(row, columns, sure)):
            break
        role, label = _label(row)
        yield place, label
        if label == "grand total":
            # A spreadsheet's subtotals stand between the groups that they sum.
            labels = folded(columns[role])
            subtotals = labels.str.contains(r". total$|^sub[ -]?total") & (labels != label)
            yield from ((at, "subtotal") for at in subtotals.arg_true())
    role, label = _label(first)
    if role not in _NAMES and _is_total(first, columns, sure=False):
        yield top, label


def _label(row: Row) -> tuple[str, str]:
    """The role and text of the first cell that is filled."""
    return next(((role, cell) for role, cell in row.items() if cell), ("", ""))


def _is_footnote(row: Row) -> bool:
    first, *others = row.values()
    return not any(others) and bool(_FOOTNOTE.match(first))


def _is_total(row: Row, columns: Columns, sure: bool) -> bool:
    """Whether a row is labelled as a summary, and the label is not just a name."""
    role, label = _label(row)
    if not _TOTAL.fullmatch(label):
        return False
    if sure:
        return True
    # ALL is also a ticker, and the mean is also a skill.
    if row.get("type") or role.startswith(("tags", "skill")):
        return False
    if (folded(columns[role]) == label).sum() > 1:
        return False
    if role not in _NAMES:
        return True
    if row.get("time") or row.get("date"):
        return False
    if any(row.get(needed) == "" for needed in ("time", "date", "student", "question", "strike")):
        return True
    raise InputError(
        f"its last row, {label!r}, could be a summary or an event of that {role}: "
        "add --assume footer=totals or --assume footer=events"
    )
