"""One source of a log, from its sheet to its events in the order of its rows."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs import limits
from hedgerow.logs.advice import EXPERT, read_advice
from hedgerow.logs.answers import read_answers
from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.cells import Cells, Columns, as_text, folded, is_missing
from hedgerow.logs.layout import place_of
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
    raw, padding = _load(sheet, _places(sheet, match, chosen))
    rows = len(next(iter(raw.values())))
    constants = layout.constants(f"{Path(name_of(source)).name}\n{sheet.title}") | given
    for role in constants.keys() & layout.columns.keys() - raw.keys():
        raw[role] = pl.repeat(constants[role], rows, eager=True).alias(role)
    cells = Cells(layout, raw, rows, assume, sheet.may_group_with_points)
    cells.note(layout.name)
    cells.note(layout.remark)
    _flag_damaged_rows(cells)
    skips = {
        reason: folded(raw[role]).fill_null("").str.contains(f"^(?:{pattern})$")
        for reason, (role, pattern) in layout.skips.items()
        if role in raw
    }
    columns = _envelope(cells) | _READERS[layout.kind](cells)
    columns["row"] = pl.int_range(first_row, first_row + rows, eager=True)
    if cells.problems is not None:
        columns["problem"] = cells.problems
    skipped = {}
    if skips:
        reasons = pl.select(
            pl.coalesce(pl.when(s).then(pl.lit(r)) for r, s in skips.items())
        ).to_series()
        skipped = dict(reasons.drop_nulls().value_counts(name="rows").rows())
        kept = reasons.is_null()
        for role, column in columns.items():
            columns[role] = column.filter(
                kept if isinstance(column, pl.Series) else kept.to_arrow()
            )
    origin = Origin(name_of(source), sheet, rows, padding)
    return Part(origin, layout.kind, columns, skipped, cells.notes)


def _places(sheet: Sheet, match: Match, chosen: Mapping[str, str]) -> dict[str, int]:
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
        places |= _experts(names, set(places.values()), chosen.get("advice"))
    return places


def _experts(names: list[str], taken: set[int], chosen: str | None) -> dict[str, int]:
    if chosen:
        places = [place_of(name.strip(), names) for name in chosen.split(",")]
    else:
        places = [at for at, name in enumerate(names) if name.startswith("advice.")]
        places = places or [at for at in range(len(names)) if at not in taken]
        # pandas writes its index with no name, and reads it back as "Unnamed: 0".
        places = [
            at for at in places if not re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", names[at])
        ]
    experts: dict[str, int] = {}
    for at in places:
        if experts.setdefault(EXPERT + names[at].removeprefix("advice."), at) != at:
            raise InputError(f"two experts are called {names[at]!r}")
    return experts


def _load(sheet: Sheet, places: Mapping[str, int]) -> tuple[Columns, np.ndarray]:
    """The column of each role, named as in the source, and the places of the blank rows."""
    limits.check_shape(0, len(sheet.names))
    frame = sheet.read(sorted(set(places.values())))
    limits.check_shape(*frame.shape)
    padding = _blank_rows(frame) if sheet.has_blank_rows else np.empty(0, np.int64)
    if len(padding):
        frame = frame[np.delete(np.arange(len(frame)), padding)]
    names = [*sheet.names, "after the last column"]
    return {role: frame[str(at)].alias(names[at]) for role, at in places.items()}, padding


def _blank_rows(frame: pl.DataFrame) -> np.ndarray:
    def is_blank(column: pl.Series) -> pl.Series:
        text = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        return text.fill_null(True)

    first, *others = sorted(frame, key=pl.Series.null_count)
    blank = is_blank(first).arg_true()
    for column in others:
        if len(blank):
            blank = blank.filter(is_blank(column.gather(blank)))
    return blank.to_numpy().astype(np.int64)


def _flag_damaged_rows(cells: Cells) -> None:
    complaints = {UNREADABLE: "is not a JSON object", "overflow": "has no header"}
    for role, column in cells.take(*complaints).items():
        if column.null_count() < len(column):
            cells.flag(folded(column) != "", column, complaints[role])


def _envelope(cells: Cells) -> Columns:
    columns = {}
    if (ids := cells.text("id")) is not None:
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
