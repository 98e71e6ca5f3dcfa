"""Any number of files or frames as one log of events."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import CORRECTIONS, NUMBER, TEXT, TIME
from hedgerow.engine.vocabulary import TRUTH
from hedgerow.errors import InputError
from hedgerow.files.body import Roles, read_body
from hedgerow.files.cells import (
    Cells,
    Columns,
    Listed,
    as_arrow,
    as_text,
    decoded,
    folded,
    is_missing,
    lowered,
    read_lists,
)
from hedgerow.files.layout import Match, Reader, Request
from hedgerow.files.numbers import read_numbers
from hedgerow.files.records import UNREADABLE
from hedgerow.files.sheet import Sheet, as_frame, is_index, listed, numbered
from hedgerow.files.sources import blaming, is_rows, name_of, open_sheet
from hedgerow.files.times import read_instants

_EXTRA = "extra."
"""What the columns for a user's own experts start with, as the fields of a struct do."""
_OVERFLOW = "overflow"
"""The role of the cells that come after the last column."""


class Origin(NamedTuple):
    """Where a source's rows can be read again, so that a log need not keep them."""

    name: str
    sheet: Sheet
    rows: int
    padding: np.ndarray
    """The places of the rows that have no number, such as blank ones."""

    def places(self, rows: np.ndarray) -> np.ndarray:
        return np.delete(np.arange(self.rows + len(self.padding)), self.padding)[rows]

    def locate(self, rows: np.ndarray) -> list[str]:
        if self.sheet.line_numbers is None:
            return [f"record {row + 1}" for row in rows]
        lines = self.sheet.line_numbers(self.places(rows), self.rows + len(self.padding))
        return [f"line {line}" for line in lines]

    def cells(self, rows: np.ndarray) -> pl.DataFrame:
        """The rows with these numbers, which are in order."""
        places, found = self.places(rows), []
        for piece in self.sheet.read(range(len(self.sheet.names))):
            found.append(piece[places[places < len(piece)]])
            places = places[places >= len(piece)] - len(piece)
            if not len(places):
                break
        names: dict[str, None] = {}
        for name in self.sheet.names:
            while name in names:
                name += "_"
            names[name] = None
        cells = pl.concat(found)
        cells.columns = list(names)
        return cells


@dataclass(frozen=True)
class Log:
    kind: str
    events: pa.Table
    """In the schema of their kind and in the order in which they happened."""
    rows: int
    """How many rows the sources have. An event's `row` is its place among them, from 0."""
    skipped: dict[str, int]
    """How many rows are not events, by reason."""
    note: str
    """What was recognised and assumed, in one line."""
    origins: list[Origin] = field(repr=False)

    def locate(self, rows: Sequence[int]) -> list[str]:
        """Where a reader finds these rows: on a line of CSV, or else as a record, both from 1."""
        wanted, found = np.asarray(rows, np.int64), [""] * len(rows)
        for origin in self.origins:
            own = np.flatnonzero((wanted >= 0) & (wanted < origin.rows))
            file = f"{Path(origin.name).name}, " if len(self.origins) > 1 else ""
            for at, place in zip(own, origin.locate(wanted[own]), strict=True):
                found[at] = file + place
            wanted = wanted - origin.rows
        return found

    def cells(self, rows: Sequence[int] | np.ndarray | None = None) -> pl.DataFrame:
        """Some rows, or all, with the columns and values that their sources have."""
        wanted = np.arange(self.rows) if rows is None else np.asarray(rows, np.int64)
        distinct, again = np.unique(wanted, return_inverse=True)
        frames = []
        for origin in self.origins:
            with blaming(origin.name):
                frames.append(origin.cells(distinct[(distinct >= 0) & (distinct < origin.rows)]))
            distinct = distinct - origin.rows
        # A column that has one type in one source and another in the next becomes text.
        types = Counter(name for name, _ in {item for f in frames for item in f.schema.items()})
        frames = [f.with_columns(as_text(c) for c in f if types[c.name] > 1) for f in frames]
        # An event that was added to the log, such as a dividend, has no cells.
        places = pl.Series(again).set(pl.Series(wanted >= self.rows), None)
        return pl.concat(frames, how="diagonal_relaxed").select(pl.all().gather(places))


class _Part(NamedTuple):
    """One source's events, in the order of its rows."""

    origin: Origin
    reader: Reader
    columns: Columns
    skipped: Counter[str]
    notes: list[str]


def read_log(
    sources: Any,
    *,
    kind: str | Reader | None = None,
    columns: Mapping[str, str] | None = None,
    assume: Mapping[str, Any] | None = None,
) -> Log:
    """Read a path, "-" for standard input, a frame, a list of these, or a list of dicts.

    `kind` names a domain, and is told by the columns if not given. `columns` maps our names to
    the file's. `assume` settles what the file leaves ambiguous, or gives a field that it lacks.

    >>> log = read_log(pl.DataFrame({"User ID": [7], "item": ["q1"], "correct": ["yes"]}))
    >>> log.kind, log.events.select(["student", "correct"]).to_pylist()
    ('answers', [{'student': '7', 'correct': 1.0}])
    """
    if isinstance(kind, str) and kind not in DOMAINS:
        raise InputError(f"there is no kind of event {kind!r}, only {', '.join(DOMAINS)}")
    readers = [Reader.of(domain) for name, domain in DOMAINS.items() if kind in (None, name)]
    readers = [kind] if isinstance(kind, Reader) else readers
    request = Request.parse(readers, columns or {}, assume or {})
    parts: list[_Part] = []
    rows, several = 0, isinstance(sources, list | tuple) and not is_rows(sources)
    request = request._replace(several=several and len(sources) > 1)
    for source in sources if several else [sources]:
        with blaming(name_of(source)):
            parts.append(_read_part(source, rows, request, parts[0].reader if parts else None))
            first, last = (parts[at].reader.domain.name for at in (0, -1))
            taker = next(
                (a for a, b in [(first, last), (last, first)] if b in DOMAINS[a].takes), None
            )
            if last != first and not taker:
                raise InputError(f"it has {last}, and {parts[0].origin.name} has {first}")
        if taker:
            if any(name_of(each) == name_of("-") for each in sources):
                raise InputError(f"standard input can be read only once: add --kind {taker}")
            return read_log(sources, kind=taker, columns=columns, assume=assume)
        rows += parts[-1].origin.rows
    if not parts:
        raise InputError("there is nothing to read: name at least one file")
    reader, read, remarks = parts[0].reader, [part.columns for part in parts], list[str]()
    if reader.merge:
        with blaming(parts[0].origin.name if len(parts) == 1 else "these files"):
            read, remarks = reader.merge(read, request)
    order = _replay_order(read) if reader.in_time_order else None
    events = _table(read, reader.schema, order)
    distinct = _without_copies(_after_their_events(_without_blanks(events)))
    skipped = sum((part.skipped for part in parts), Counter[str]())
    skipped += {"copies of an earlier row": len(events) - len(distinct)}
    notes = list(dict.fromkeys(note for part in parts for note in part.notes)) + remarks
    notes += [] if order is None else ["sorted into the order of events"]
    notes += [f"{count:,} skipped ({reason})" for reason, count in skipped.items()]
    note = f"Read as {'; '.join(notes)}."
    return Log(first, distinct, rows, dict(skipped), note, [part.origin for part in parts])


def _read_part(source: Any, first_row: int, request: Request, earlier: Reader | None) -> _Part:
    name = name_of(source)
    sheet = open_sheet(source, request.expected(), request.assume)
    match = request.recognise(sheet)
    if (match.lacks or match.layout.partial) and _only_corrects(sheet):
        match = request.for_corrections(sheet, earlier)
    for reader in request.readers:
        if match.lacks and (reshaped := reader.reshape(sheet, Path(name).name, request)):
            sheet, match = reshaped, request.recognise(reshaped)
    request.check(match, sheet)
    cells, padding = _cells(sheet, match, request, Path(name).name)
    reader, rows = match.reader, cells.rows

    _read_kinds(cells, reader)
    reasons = _reasons_to_skip(cells, match)
    columns = _envelope(cells) | reader.read(cells)
    if cells.kinds is not None:
        columns["kind"] = cells.kinds.fill_null(columns.get("kind", cells.kinds))
    columns |= _by_type(cells, reader)
    columns["row"] = pl.int_range(first_row, first_row + rows, eager=True)
    if cells.problems is not None:
        columns["problem"] = cells.problems
    skipped = Counter[str]()
    if reasons is not None:
        skipped.update(dict(reasons.drop_nulls().value_counts(name="rows").rows()))
        kept = reasons.is_null()
        # In place, so that only one column at a time is held twice.
        for role, column in columns.items():
            columns[role] = column.filter(kept if isinstance(column, pl.Series) else as_arrow(kept))
    columns = reader.regroup(cells, columns)
    skipped += {"extra rows of one event": max(0, rows - skipped.total() - len(columns["row"]))}
    cells.ignore(*cells.columns)
    if unread := [each for each in dict.fromkeys(cells.unread) if not is_index(each)]:
        cells.note(f"nothing reads {listed(unread)}")
    return _Part(Origin(name, sheet, rows, padding), reader, columns, skipped, cells.notes)


def _only_corrects(sheet: Sheet) -> bool:
    keys = numbered(sheet.names)
    if "kind" not in keys:
        return False
    # With every column, or a row with no kind would pass for a blank one.
    places = {key: at for at, key in enumerate(keys)}
    kinds = read_body(sheet, places, Roles(), "events").columns["kind"]
    is_change = folded(kinds).is_in([*CORRECTIONS, "forget"]).fill_null(False)
    return len(kinds) > 0 and is_change.all()


def _cells(sheet: Sheet, match: Match, request: Request, name: str) -> tuple[Cells, np.ndarray]:
    """The cells of every role that has a column or a constant, and the rows that are padding."""
    reader, layout, places = match.reader, match.layout, dict(match.places)
    if UNREADABLE in sheet.names:
        places[UNREADABLE] = sheet.names.index(UNREADABLE)
    if sheet.can_overflow and not layout.ragged:
        places[_OVERFLOW] = len(sheet.names)
    if "extra" in layout.columns:
        places |= {name: at for at, name in enumerate(sheet.names) if name.startswith(_EXTRA)}
    places |= reader.more_places(match._replace(places=places), sheet.names, request.chosen)
    names = {f.name for f in reader.schema if f.type == TEXT} - {"id", "kind", *reader.choices}
    needed = {need.split()[0] for need in layout.needs} - {*reader.domain.outcomes}
    roles = Roles(names, needed, reader.unsummed)
    raw, padding, notes = read_body(sheet, places, roles, request.assume.get("footer"))

    rows, taken = len(next(iter(raw.values()))), set(places.values())
    unread = [name for place, name in enumerate(sheet.names) if place not in taken]
    stated, vocabulary = request.assume | request.constants, reader.domain.vocabulary
    assume = {**layout.assume, **stated}
    cells = Cells(raw, rows, vocabulary, stated, assume, request.chosen, sheet, unread)
    cells.note(layout.name, layout.remark, sheet.remark, *notes)
    title = re.search(layout.title, f"{name}\n{sheet.title}")
    for role, text in ((title.groupdict() if title else {}) | request.constants).items():
        if role not in raw and text is not None:
            raw[role] = pl.repeat(_constant(text, role, reader), rows, eager=True).alias(role)
        elif role in request.constants:
            cells.note(f"{role} is read from {raw[role].name!r}, and not assumed")
    for need in layout.lacks({*raw, *request.chosen}):
        # A file of corrections has only the columns that it changes.
        role = need.split()[0]
        raw[role] = pl.repeat(None, rows, dtype=pl.String, eager=True).alias(role)
    for role, complaint in {UNREADABLE: "is not a JSON object", _OVERFLOW: "has no header"}.items():
        for column in cells.take(role).values():
            if column.count():
                cells.flag(lowered(column) != "", column, complaint)
    return cells, padding


def _constant(text: str, role: str, reader: Reader) -> str | float:
    """A stated number has a decimal point, whichever mark the file has."""
    with suppress(KeyError, ValueError):
        if reader.schema.field(role).type == NUMBER:
            return float(text)
    return text


def _reasons_to_skip(cells: Cells, match: Match) -> pl.Series | None:
    """For each row, why it is not an event."""
    rules = [("cancelled", rule) for rule in cells.vocabulary.cancelled.items()]
    rules += match.layout.skips.items()
    reasons, labels = [], pl.Enum(list(dict(rules)))
    for reason, (role, pattern) in rules:
        for column in map(as_text, cells.take(role).values()):
            words = column.fill_null("").unique()
            words = words.filter(folded(words).str.contains(f"^(?:{pattern})$"))
            matches = column.fill_null("").is_in(words.to_list())
            # A status may say why an event is being cancelled, and only an answer has a mark.
            matches &= ~cells.are(
                *["cancel"] if reason == "cancelled" else match.reader.domain.kinds
            )
            reasons.append(pl.when(matches).then(pl.lit(reason, labels)))
    return pl.select(pl.coalesce(reasons)).to_series() if reasons else None


def _envelope(cells: Cells) -> Columns:
    columns = {role: ids.set(is_missing(ids), None) for role, ids in cells.texts("id").items()}
    columns |= {role: as_text(extra) for role, extra in cells.take("extra").items()}
    if further := cells.take(*(role for role in cells.columns if role.startswith(_EXTRA))):
        fields = {role.removeprefix(_EXTRA): column for role, column in further.items()}
        extra = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.struct(pl.all()))
        objects = pl.DataFrame(fields).select(extra).to_series()
        columns["extra"] = objects.struct.json_encode().set(objects.is_null(), None)
    columns |= read_numbers(cells, "order")
    return columns


def _read_kinds(cells: Cells, reader: Reader) -> None:
    """A `kind` that has another role, or is filled throughout with other words, is the file's."""
    for kinds in cells.take("kind").values():
        known, words, missing = reader.choices.get("kind", []), folded(kinds), is_missing(kinds)
        is_known = words.is_in(known).fill_null(False)
        others = [role for role, column in cells.columns.items() if column.name == kinds.name]
        if others and not (is_known | missing).all():
            continue
        if (is_known | missing).any():
            cells.take(*others)
            cells.flag(~is_known & ~missing, kinds, f"is not {' or '.join([*known, 'empty'])}")
            cells.kinds = words.set(~is_known, None)
        else:
            cells.unread.append(kinds.name)


def _by_type(cells: Cells, reader: Reader) -> Columns:
    """Read each field that still has its column, as its type says."""

    def roles(dtype: pa.DataType) -> list[str]:
        return [field.name for field in reader.schema if field.type == dtype]

    columns = read_numbers(cells, *roles(NUMBER)) | read_instants(cells, *roles(TIME))
    for role, choices in reader.choices.items():
        own = {choice.lower(): choice for choice in choices}
        columns |= cells.words(role, own | dict(cells.vocabulary.words.get(role, {})))
    for role in roles(pa.bool_()):
        for bits in cells.words(role, {"1": "1", "0": "0"} | TRUTH).values():
            columns[role] = bits == "1"
    names, numbers = roles(pa.large_list(TEXT)), roles(pa.large_list(NUMBER))
    for role, column in cells.take(*names, *numbers).items():
        columns[role] = read_lists(Listed(column, cells.vocabulary.separators.get(role, "[,;|]")))
        if role in numbers:
            lists = pl.Series(decoded(columns[role])).cast(pl.List(pl.Float64), strict=False)
            unread = lists.list.eval(pl.element().is_null()).list.any()
            cells.flag(unread, column, "is not a list of numbers")
            columns[role] = lists
    return columns | cells.texts(*roles(TEXT))


def _sort_keys(columns: Columns) -> pl.DataFrame:
    """For one source, each event's time and what settles a tie: its number, or else its place.

    A reader may give a `sort_time` in place of the time.
    """
    keys = {"time": columns.get("sort_time", columns.get("time")), "order": columns.get("order")}
    if keys["time"] is not None and "kind" in columns:
        # An amendment's time is a new value for its event, and not when it was made.
        keys["time"] = keys["time"].set((columns["kind"] == "amend").fill_null(False), None)
    known = {name: k.to_physical() for name, k in keys.items() if k is not None and k.count()}
    place = columns["row"]
    if "time" in known:
        times = known["time"].drop_nulls()
        if times[0] > times[-1] and times.is_sorted(descending=True):  # The newest comes first.
            place = place.reverse()
        if {"kind", "id"} <= columns.keys() and (cancels := columns["kind"] == "cancel").any():
            # An event that is booked again must stay behind the cancellation of its id.
            rows = pl.DataFrame({"id": columns["id"], "cancels": cancels, "place": place})
            again = pl.col("place") > pl.col("place").filter("cancels").min().over("id")
            known["time"] = known["time"].set(rows.select(again.fill_null(False)).to_series(), None)
    return pl.DataFrame(known | {"place": place})


def _replay_order(sources: list[Columns]) -> np.ndarray | None:
    """The permutation that sorts the sources' events together, or None if they are in order."""
    parts = list(map(_sort_keys, sources))
    keys = pl.concat(parts, how="diagonal")
    if any(len(part) and "order" not in part.columns for part in parts):
        keys = keys.drop("order", strict=False)
    # An event with no time stays behind the one above it.
    names = [name for name in ("time", "order", "place") if name in keys.columns]
    keys = keys.select(pl.col(names).fill_null(strategy="forward"))
    if all(key.null_count() == 0 and key.is_sorted() for key in keys):
        return None
    return keys.select(pl.arg_sort_by(names, maintain_order=True)).to_series().to_numpy()


def _table(parts: list[Columns], schema: pa.Schema, order: np.ndarray | None) -> pa.Table:
    """Join the sources a column at a time, letting go of each as it is done."""
    lengths = [len(part["row"]) for part in parts]
    zeros = pa.py_buffer(np.zeros(sum(lengths) + 1, np.int64))
    arrays = []
    for name, dtype in zip(schema.names, schema.types, strict=True):
        if not any(name in part for part in parts):
            arrays.append(_nulls(dtype, sum(lengths), zeros))
            continue
        pieces = [
            as_arrow(part.pop(name)) if name in part else _nulls(dtype, length, zeros)
            for part, length in zip(parts, lengths, strict=True)
        ]
        if len(pieces) > 1:
            pieces = [pa.concat_arrays([piece.cast(dtype) for piece in map(_whole, pieces)])]
        arrays.append(decoded(pieces[0] if order is None else pieces[0].take(order)).cast(dtype))
    return pa.Table.from_arrays(arrays, schema=schema)


def _whole(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _nulls(dtype: pa.DataType, length: int, zeros: pa.Buffer) -> pa.Array:
    """Missing columns share one buffer of zeros, which costs no memory until it is read."""
    children = [pa.array([], dtype.value_type)] if pa.types.is_large_list(dtype) else None
    return pa.Array.from_buffers(dtype, length, [zeros] * dtype.num_buffers, length, 0, children)


def is_correction(events: pa.Table) -> pl.Series:
    return pl.Series(events["kind"]).is_in(CORRECTIONS).fill_null(False)


def _without_blanks(events: pa.Table) -> pa.Table:
    """Empty cells are read as an empty list, which in an amendment would erase the event's own."""
    if events["kind"].null_count == len(events):
        return events
    amends = pc.equal(events["kind"], "amend").fill_null(False)
    for at, column in enumerate(events.columns):
        if pa.types.is_large_list(column.type) and column.null_count < len(column):
            blank = pc.and_(amends, pc.equal(pc.list_value_length(column), 0))
            events = events.set_column(at, events.field(at), pc.if_else(blank, None, column))
    return events


def _after_their_events(events: pa.Table) -> pa.Table:
    """A correction that stands before the event that it corrects waits for it."""
    if events["kind"].null_count == len(events) or not (corrects := is_correction(events)).any():
        return events
    rows = pl.DataFrame({"id": events["id"], "corrects": corrects}).with_row_index()
    target = pl.col("index").filter(~pl.col("corrects")).min().over("id")
    due = pl.max_horizontal("index", pl.when("corrects").then(target + 0.5))
    return events.take(rows.sort(due, maintain_order=True)["index"].to_arrow())


def _without_copies(events: pa.Table) -> pa.Table:
    """Pages of an export overlap. A row with no id may rightly be like another, and so stays."""
    if events["id"].null_count == len(events):
        return events
    ids = pl.Series(events["id"])
    if ids.drop_nulls().hash().n_unique() == ids.count():
        return events
    corrected = ids.is_in(ids.filter(is_correction(events)).implode())
    places = (ids.is_duplicated() & ids.is_not_null() & ~corrected).arg_true()
    repeats = as_frame(events.take(places.to_arrow()).drop_columns("row"))
    firsts = repeats.with_columns(place=places).unique(repeats.columns, keep="first")["place"]
    kept = np.ones(len(events), bool)
    kept[places], kept[firsts] = False, True
    return events.filter(kept)
