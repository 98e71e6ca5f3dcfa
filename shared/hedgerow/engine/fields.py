"""Moving events between their records and Arrow columns, or MessagePack.

The kernels are the same for every domain. They are driven by a table with a row for each field.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula, tight
from hedgerow.engine import events
from hedgerow.engine.columns import joined_spans, number_columns, ragged, texts
from hedgerow.engine.native import (
    BYTE,
    Record,
    address_of,
    append_bytes,
    array_at,
    copy,
    extend,
    items,
    location,
    record_at,
    snprintf,
    structure,
)
from hedgerow.engine.record import (
    ITEM,
    LIST,
    TEXT,
    blank,
    characters,
    members,
    set_text,
)

NUMBER, TIME, WHOLE, FLAG, WORDS, NAMES, NUMBERS, NAMED_NUMBERS = range(8)
FIELD = structure(
    kind="i8",
    offset="i8",  # in the record
    name=("u1", 64),  # its length, and then its characters
    # The addresses of a column's buffers, and its first row in them.
    values="i8",
    starts="i8",
    valid="i8",
    first="i8",
)
_CELL = np.dtype(
    {"names": ["number", "whole", "flag"], "formats": ["f8", "i8", "?"], "offsets": [0, 0, 0]}
)
_WHOLE, _NUMBER = np.dtype("i8"), np.dtype("f8")
_KINDS = {events.NUMBER: NUMBER, events.TIME: TIME, events.TEXT: WORDS, pa.bool_(): FLAG}
_KINDS |= {pa.int64(): WHOLE, pa.uint64(): WHOLE, events.ADVICE: NAMED_NUMBERS}
_KINDS |= {pa.large_list(events.TEXT): NAMES, pa.large_list(events.NUMBER): NUMBERS}
# Hashing a type takes microseconds.
_KINDS_BY_ID = {type.id: kind for type, kind in _KINDS.items()}
_ITEM_PLACES = {events.TEXT.id: ITEM.fields["text"][1], events.NUMBER.id: ITEM.fields["value"][1]}  # type: ignore[index]
# Epoch milliseconds, read as seconds, lie far beyond this: the year 5138.
_LAST_SECOND = 1e11

Place = tuple[pa.DataType, int]
"""A field's type as a column, and its offset in the record."""


def field_table(places: Mapping[str, Place]) -> np.ndarray:
    table = np.zeros(len(places), FIELD)
    table["kind"] = [_KINDS[type] for type, _ in places.values()]
    table["offset"] = [offset for _, offset in places.values()]
    for row, name in enumerate(map(str.encode, places)):
        table["name"][row, : 1 + len(name)] = len(name), *name
    return table


class Inputs:
    """Columns, made ready for `gather`."""

    def __init__(self, columns: Iterable[tuple[str, pa.Array, int]]) -> None:
        self.lists: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        """For each list column, where each row's items start, and the items."""
        self._kept: list[object] = []
        rows = [self._row(*column) for column in columns if column[1].null_count < len(column[1])]
        self.table = np.array(rows, FIELD)

    def _row(self, name: str, column: pa.Array, offset: int) -> tuple:
        kind = _KINDS_BY_ID[column.type.id]
        if kind == FLAG:
            column, kind = column.cast(events.NUMBER), NUMBER
        self._kept.append(column)
        if kind > WORDS:
            starts, listed = self.lists[name] = _items(column, self._kept)
            return NAMES, offset, 0, location(listed), location(starts), 0, 0
        valid, *buffers = [0 if buffer is None else buffer.address for buffer in column.buffers()]
        valid = valid if column.null_count else 0
        return kind, offset, 0, buffers[-1], buffers[0], valid, column.offset


def _items(column: pa.Array, kept: list[object]) -> tuple[np.ndarray, np.ndarray]:
    starts, flat = ragged(column)
    parts = flat.flatten() if pa.types.is_struct(flat.type) else [flat]
    inputs, listed = (
        Inputs(("", part, _ITEM_PLACES[part.type.id]) for part in parts),
        np.empty(len(flat), ITEM),
    )
    _fill_items(inputs.table, location(blank(ITEM)), listed)
    kept.append(inputs)
    return starts, listed


@tight
def _fill_items(table: np.ndarray, empty: int, listed: np.ndarray) -> None:
    for first in range(0, len(listed), 512):
        count = min(512, len(listed) - first)
        gather(table, empty, first, count, address_of(listed[first]), listed.itemsize)


@formula
def gather(table: np.ndarray, empty: int, first: int, count: int, start: int, size: int) -> None:
    """Fill `count` records at `start` from the columns' rows, from `first` on."""
    for k in range(count):
        copy(start + k * size, empty, size)
    for field in table:
        row, kind, valid = field.first + first, field.kind, field.valid
        starts = array_at(field.starts + 8 * row, count + 1, _WHOLE)
        wholes, values = array_at(field.values + 8 * row, count, _WHOLE), field.values
        for k in range(count):
            if valid and not array_at(valid, 0, BYTE)[(row + k) >> 3] >> ((row + k) & 7) & 1:
                continue
            place = start + k * size + field.offset
            if kind == WORDS:
                set_text(record_at(place, TEXT), values + starts[k], starts[k + 1] - starts[k])
            elif kind == NAMES:
                listed = record_at(place, LIST)
                listed.address = values + starts[k] * members(listed).itemsize
                listed.size = starts[k + 1] - starts[k]
            elif kind == TIME:
                record_at(place, _CELL).number = wholes[k] / 1e6
            else:
                record_at(place, _CELL).whole = wholes[k]


class Outputs:
    """Makes room for `scatter` to put fields of a batch's events, and then makes them columns."""

    def __init__(self, places: Mapping[str, Place]) -> None:
        self.table = field_table(places)
        self._numbers = [name for name, (type, _) in places.items() if type == events.NUMBER]
        self._others = {
            name: TEXT if type == events.TEXT else type.to_pandas_dtype()
            for name, (type, _) in places.items()
            if type != events.NUMBER
        }
        self._order = [list(places).index(name) for name in (*self._numbers, *self._others)]

    def begin(self, count: int) -> None:
        # One matrix for the numbers, since each call costs a small batch more than its events do.
        matrix = np.empty((len(self._numbers), count))
        self._arrays = [matrix, *(np.empty(count, dtype) for dtype in self._others.values())]
        start, *others = map(location, self._arrays)
        starts = (start + 8 * count * row for row in range(len(matrix)))
        self.table["values"][self._order] = [*starts, *others]

    def columns(self, count: int) -> dict[str, pa.Array]:
        (matrix, *arrays), self._arrays = self._arrays, []
        others = {name: _column(a[:count]) for name, a in zip(self._others, arrays, strict=True)}
        return dict(zip(self._numbers, number_columns(matrix[:, :count]), strict=True)) | others


def _column(values: np.ndarray) -> pa.Array:
    if values.dtype == TEXT:
        return texts(values["size"], joined_spans(values["address"], values["size"]))
    return pa.array(values)


@formula
def scatter(table: np.ndarray, first: int, count: int, start: int, size: int) -> None:
    """Copy fields of `count` records at `start` to the arrays' items, from `first` on."""
    for field in table:
        kind, values, place = field.kind, field.values, start + field.offset
        for k in range(count):
            if kind == WORDS:
                array_at(values, 0, TEXT)[first + k] = record_at(place + k * size, TEXT)
            elif kind == FLAG:
                array_at(values, 0, BYTE)[first + k] = record_at(place + k * size, _CELL).flag
            else:
                array_at(values, 0, _WHOLE)[first + k] = record_at(place + k * size, _CELL).whole


# MessagePack's markers.
_NIL, _FALSE, _TRUE, _FLOAT, _INT = 0xC0, 0xC2, 0xC3, 0xCB, 0xD3
_STR_8, _STR_32, _ARRAY_32, _MAP_32, _EXTENSION, _TIMESTAMP = 0xD9, 0xDB, 0xDD, 0xDF, 0xC7, 0xFF


@formula
def _put(out: Record, marker: int, value: int, size: int) -> None:
    room = extend(out, 1 + size)
    room[0] = marker
    for k in range(size):
        room[1 + k] = value >> 8 * (size - 1 - k)


@formula
def _put_text(out: Record, address: int, size: int) -> None:
    if size < 256:
        _put(out, _STR_8, size, 1)
    else:
        _put(out, _STR_32, size, 4)
    append_bytes(out, address, size)


@formula
def _put_number(out: Record, number: float) -> None:
    if math.isnan(number):
        _put(out, _NIL, 0, 0)
    else:
        _put(out, _FLOAT, np.float64(number).view(np.int64), 8)


@tight
def pack(table: np.ndarray, event: int, out: Record, for_people: bool) -> None:
    """Add a map of the event's fields to a buffer of bytes.

    `for_people`, missing fields are nil and times are timestamps. Otherwise missing fields are left
    out, and `unpack` can read the rest.
    """
    head, count = len(items(out)), 0
    _put(out, _MAP_32, 0, 4)
    for field in table:
        place, kind = event + field.offset, field.kind
        cell, text, listed = record_at(place, _CELL), record_at(place, TEXT), record_at(place, LIST)
        is_missing = kind <= TIME and math.isnan(cell.number)
        is_missing |= (kind == WORDS and text.size == 0) or (kind > WORDS and listed.address == 0)
        if is_missing and not for_people:
            continue
        count += 1
        _put_text(out, address_of(field.name) + 1, np.int64(field.name[0]))
        if is_missing:
            _put(out, _NIL, 0, 0)
        elif kind == TIME and for_people:
            seconds, microseconds = divmod(np.int64(np.rint(cell.number * 1e6)), 1_000_000)
            _put(out, _EXTENSION, 12, 1)
            _put(out, _TIMESTAMP, 1000 * microseconds, 4)
            _put(out, seconds >> 56, seconds, 7)
        elif kind <= TIME:
            _put_number(out, cell.number)
        elif kind == WHOLE:
            _put(out, _INT, cell.whole, 8)
        elif kind == FLAG:
            _put(out, _TRUE if cell.flag else _FALSE, 0, 0)
        elif kind == WORDS:
            _put_text(out, text.address, text.size)
        else:
            _put(out, _MAP_32 if kind == NAMED_NUMBERS else _ARRAY_32, listed.size, 4)
            for item in members(listed):
                if kind != NUMBERS:
                    _put_text(out, item.text.address, item.text.size)
                if kind != NAMES:
                    _put_number(out, item.value)
    items(out)[head + 4] = count


READER = structure(at="i8", items="i8", digits="i8", odd="?", unnormalised="?")
"""The next byte to read, and room for lists' items and for names that were sent as numbers. A value
is `odd` if only the general decoder can judge it, and a name `unnormalised` if it may be."""


@formula
def _take(reader: Record, size: int) -> int:
    value = 0
    for byte in array_at(reader.at, size, BYTE):
        value = value << 8 | byte
    reader.at += size
    return value


@formula
def _take_size(reader: Record, marker: int) -> int:
    """Of a string, an array or a map."""
    if marker < 0xC0:
        return marker & (0x1F if marker >= 0xA0 else 0x0F)
    return _take(reader, 1 << marker - _STR_8 if marker <= _STR_32 else 2 << (marker & 1))


@formula
def _take_whole(reader: Record, marker: int) -> int:
    if marker < 0x80 or marker >= 0xE0:
        return np.int64(np.int8(marker))  # type: ignore[return-value]
    size = 1 << (marker & 3)
    value, spare = _take(reader, size), 64 - 8 * size
    reader.odd |= marker < 0xD0 and value < 0
    return value if marker < 0xD0 else value << spare >> spare


@formula
def _take_number(reader: Record) -> float:
    marker = _take(reader, 1)
    if marker == _FLOAT:
        return np.int64(_take(reader, 8)).view(np.float64)
    if _NIL <= marker <= _TRUE:
        return np.nan if marker == _NIL else float(marker - _FALSE)
    return float(_take_whole(reader, marker))


@formula
def _take_text(reader: Record, text: Record) -> None:
    marker = _take(reader, 1)
    if 0xA0 <= marker < 0xC0 or _STR_8 <= marker <= _STR_32:
        size = _take_size(reader, marker)
        set_text(text, reader.at, size)
        reader.at += size
        bits = 0
        for byte in characters(text):
            bits |= byte
        is_padded = size > 0 and min(characters(text)[0], characters(text)[-1]) <= ord(" ")
        reader.unnormalised |= bits > 127 or is_padded
    else:
        room = array_at(reader.digits, 24, BYTE)
        set_text(text, reader.digits, snprintf(room, "%lld", (_take_whole(reader, marker),)))
        reader.digits += text.size


@tight
def unpack(table: np.ndarray, event: int, reader: Record) -> None:
    """Fill a blank event from a map whose keys are in the table."""
    for _ in range(_take_size(reader, _take(reader, 1))):
        field = _field_named(table, reader)
        if not _fits(field.kind, array_at(reader.at, 1, BYTE)[0]):
            reader.odd = True
            return
        if field.kind <= TIME:
            number = _take_number(reader)
            if field.kind == TIME:
                reader.odd |= abs(number) >= _LAST_SECOND
                number = np.rint(number * 1e6) / 1e6
            record_at(event + field.offset, _CELL).number = number
        elif field.kind == WORDS:
            _take_text(reader, record_at(event + field.offset, TEXT))
        else:
            listed = record_at(event + field.offset, LIST)
            listed.address, listed.size = reader.items, _take_size(reader, _take(reader, 1))
            reader.items += listed.size * members(listed).itemsize
            for item in members(listed):
                if field.kind != NUMBERS:
                    _take_text(reader, item.text)
                item.value = _take_number(reader) if field.kind != NAMES else np.nan


@formula
def _fits(kind: int, marker: int) -> bool:
    is_whole = marker < 0x80 or marker >= 0xE0 or _FLOAT < marker <= _INT
    if kind <= TIME:
        return is_whole or marker == _FLOAT or _NIL <= marker <= _TRUE
    if kind == WORDS:
        return is_whole or 0xA0 <= marker < 0xC0 or _STR_8 <= marker <= _STR_32
    if kind == NAMED_NUMBERS:
        return 0x80 <= marker < 0x90 or _MAP_32 - 1 <= marker <= _MAP_32
    return 0x90 <= marker < 0xA0 or _ARRAY_32 - 1 <= marker <= _ARRAY_32


@formula
def _field_named(table: np.ndarray, reader: Record) -> Record:
    size = _take_size(reader, _take(reader, 1))
    name = array_at(reader.at, size, BYTE)
    reader.at += size
    for field in table:
        if field.name[0] == size:
            for at in range(size):
                if field.name[1 + at] != name[at]:
                    break
            else:
                return field
    raise KeyError("an event has a field that its domain lacks")
