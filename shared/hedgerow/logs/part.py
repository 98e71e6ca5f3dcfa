"""One source of a log, from its sheet to its events in the order of its rows."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from hedgerow.logs.advice import expert_places, read_advice
from hedgerow.logs.answers import read_answers
from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.body import read_body
from hedgerow.logs.cells import Cells, Columns, as_text, folded, is_missing
from hedgerow.logs.origin import Origin
from hedgerow.logs.quotes import read_quotes
from hedgerow.logs.recognition import OUTCOMES, Match, known_names, recognise
from hedgerow.logs.records import UNREADABLE
from hedgerow.logs.sheet import Sheet, plain
from hedgerow.logs.sources import name_of, open_sheet
from hedgerow.logs.trades import read_prices, read_trades

_READERS = {
    "trades": read_trades,
    "prices": read_prices,
    "answers": read_answers,
    "advice": read_advice,
    "quotes": read_quotes,
}
_ASKS = ("smile", "chances", "forget")


class Part(NamedTuple):
    origin: Origin
    kind: str
    columns: Columns
    skipped: dict[str, int]
    notes: list[str]


def read_part(
    source: Any, first_row: int, kind: str | None, chosen: Mapping[str, str], assume: Assumptions
) -> Part:
    sheet = open_sheet(source, known_names(chosen), assume)
    given = {role: value for role in ("expiry", "underlying") if (value := getattr(assume, role))}
    asked = {role for role in OUTCOMES if chosen.get(role) == ""}
    match = recognise(sheet.names, kind, chosen, given.keys() | asked)
    layout = match.layout
    experts = [name.strip() for name in chosen.get("advice", "").split(",") if name.strip()]
    raw, padding, notes = read_body(sheet, _places(sheet, match, chosen, experts), assume.footer)
    rows = len(next(iter(raw.values())))
    constants = layout.constants(f"{Path(name_of(source)).name}\n{sheet.title}") | given
    for role in constants.keys() & layout.columns.keys() - raw.keys():
        raw[role] = pl.repeat(constants[role], rows, eager=True).alias(role)
    heading = "\n".join([sheet.title, *sheet.names])
    cells = Cells(layout, raw, rows, assume, sheet.may_group_with_points, heading, experts)
    cells.note(layout.name, layout.remark, *notes)
    _flag_damaged_rows(cells)
    reasons = _reasons_to_skip(cells)
    columns = _envelope(cells) | _READERS[layout.kind](cells)
    columns["row"] = pl.int_range(first_row, first_row + rows, eager=True)
    if cells.problems is not None:
        columns["problem"] = cells.problems
    skipped = {}
    if reasons is not None:
        skipped = dict(reasons.drop_nulls().value_counts(name="rows").rows())
        _keep(columns, reasons.is_null())
    origin = Origin(name_of(source), sheet, rows, padding)
    return Part(origin, layout.kind, columns, skipped, cells.notes)


def _places(
    sheet: Sheet, match: Match, chosen: Mapping[str, str], experts: list[str]
) -> dict[str, int]:
    """The columns to read: those that the layout names, and those that it has any number of."""
    layout, places, names = match.layout, dict(match.places), sheet.names
    if UNREADABLE in names:
        places[UNREADABLE] = names.index(UNREADABLE)
    if sheet.can_overflow and not layout.ragged:
        places["overflow"] = len(names)
    skills = [plain(name) for name in names if re.match(layout.tag_columns, plain(name))]
    if skills and chosen.keys().isdisjoint(("tags", "skill")):
        places |= {f"skill {at}": at for at, name in enumerate(names) if plain(name) == skills[0]}
    if layout.kind == "advice":
        places |= expert_places(names, set(places.values()), experts)
    return places


def _reasons_to_skip(cells: Cells) -> pl.Series | None:
    """For each row, why it is not an event."""
    reasons = []
    for reason, (role, pattern) in cells.layout.skips.items():
        for column in map(as_text, cells.take(role).values()):
            words = column.fill_null("").unique()
            words = words.filter(folded(words).str.contains(f"^(?:{pattern})$"))
            matches = column.fill_null("").is_in(words.to_list())
            reasons.append(pl.when(matches).then(pl.lit(reason, pl.Enum(list(cells.layout.skips)))))
    return pl.select(pl.coalesce(reasons)).to_series() if reasons else None


def _keep(columns: Columns, rows: pl.Series) -> None:
    """Filter in place, so that only one column at a time is held twice."""
    for role, column in columns.items():
        columns[role] = column.filter(rows if isinstance(column, pl.Series) else rows.to_arrow())


def _flag_damaged_rows(cells: Cells) -> None:
    complaints = {UNREADABLE: "is not a JSON object", "overflow": "has no header"}
    for role, column in cells.take(*complaints).items():
        if column.null_count() < len(column):
            cells.flag(folded(column) != "", column, complaints[role])


def _envelope(cells: Cells) -> Columns:
    columns = {}
    for ids in cells.texts("id").values():
        columns["id"] = ids.set(is_missing(ids), None)
    for kinds in cells.take("kind").values():
        columns["kind"] = _asks(cells, kinds)
    for order in cells.take("order").values():
        columns["order"] = as_text(order).str.strip_chars().cast(pl.Float64, strict=False)
    return columns


def _asks(cells: Cells, kinds: pl.Series) -> pl.Series:
    """A `kind` that gives the type, or is filled throughout with other words, is the file's own."""
    words, missing = folded(kinds), is_missing(kinds)
    is_ask = words.is_in(_ASKS).fill_null(False)
    is_type = "type" in cells and cells.columns["type"].name == kinds.name
    if not is_type and (is_ask | missing).any():
        cells.flag(~is_ask & ~missing, kinds, f"is not {', '.join(_ASKS)} or empty")
    return words.set(~is_ask, None)
