"""Turning JSON records, Python mappings and users' Arrow batches into a stage's input.

What cannot be understood becomes a row with a `problem`, so that it is rejected in its place.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.batches import Columns, arrow, to_arrow
from hedgerow.engine.events import NUMBER, TEXT, TIME, Event, Name
from hedgerow.errors import InputError

_EPOCH, _EPOCH_IN_NO_ZONE = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
# Epoch milliseconds, read as seconds, lie far beyond this: the year 5138.
_LAST_SECOND = 1e11
_NAMES, _ADVICE = pa.large_list(TEXT), DOMAINS["advice"].schema.field("advice").type

Problems = dict[int, str]
"""By row."""


def decode_json(kind: str, payloads: Sequence[bytes]) -> pa.RecordBatch:
    """One row for each JSON record, numbered from 0."""
    decode = _decoder(kind).decode
    events: list[Any] = []
    problems = {}
    for row, payload in enumerate(payloads):
        try:
            events.append(decode(payload))
        except (ValueError, RecursionError, msgspec.MsgspecError) as error:
            problems[row] = str(error)
            events.append(_salvage(kind, payload))
    return to_arrow(_columns(kind, events, problems))


def decode_mapping(kind: str, fields: Mapping[str, object]) -> Columns:
    """One event from Python values, such as datetimes, NumPy numbers and numbers as text."""
    try:
        plain = msgspec.to_builtins(dict(fields), enc_hook=_plain, str_keys=True)
        return _columns(kind, [msgspec.convert(plain, DOMAINS[kind].event, strict=False)], {})
    except (TypeError, ValueError) as error:
        raise InputError(f"unusable event: {error}") from error


def conform(kind: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A user's batch with the columns and types of its kind; rows are numbered if they are not."""
    names = set(batch.schema.names)
    columns = []
    for field in DOMAINS[kind].schema:
        if field.name not in names:
            absent = pa.nulls(len(batch), field.type)
            columns.append(pa.array(np.arange(len(batch))) if field.name == "row" else absent)
            continue
        try:
            column = batch.column(field.name)
            column.validate(full=True)
            column = column.cast(_castable(column.type))
            if field.type == TIME and _is_number(column.type):
                column = _epoch_times(field.name, column)
            columns.append(column.cast(field.type, safe=field.type != TIME))
        except (pa.ArrowException, KeyError) as error:
            raise InputError(f"the column {field.name!r} is not {field.type}: {error}") from error
    return pa.RecordBatch.from_arrays(columns, schema=DOMAINS[kind].schema)


def _castable(type: pa.DataType) -> pa.DataType:
    """Arrow cannot expand a dictionary of string views, which polars makes of a category."""
    if pa.types.is_dictionary(type) and type.value_type == pa.string_view():
        return pa.dictionary(type.index_type, TEXT)
    if pa.types.is_large_list(type):
        return pa.large_list(_castable(type.value_type))
    if pa.types.is_struct(type):
        return pa.struct([(field.name, _castable(field.type)) for field in type])
    return type


def _epoch_times(name: str, column: pa.Array) -> pa.Array:
    problems: Problems = {}
    times = _times(name, column.to_pylist(), problems)
    for row, problem in problems.items():
        raise InputError(f"row {row}: {problem}")
    return arrow(times)


def _is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type)


def _plain(value: object) -> object:
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a number, text or time")


@cache
def _decoder(kind: str) -> msgspec.json.Decoder:
    return msgspec.json.Decoder(DOMAINS[kind].event)


@cache
def _remains(kind: str) -> type[msgspec.Struct]:
    """An event of which only the id and the stream are read."""
    kept = ("id", DOMAINS[kind].stream)
    rest = {name: None for name in DOMAINS[kind].event.__struct_fields__ if name not in kept}
    return msgspec.defstruct("Remains", [(n, Name | None, None) for n in kept], namespace=rest)


def _salvage(kind: str, payload: bytes) -> msgspec.Struct:
    """What a reject needs of a malformed record, so that its sender can find it."""
    try:
        return msgspec.json.decode(payload, type=_remains(kind))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return _remains(kind)()


def _columns(kind: str, events: Sequence[Event], problems: Problems) -> Columns:
    count = len(events)
    batch = _blank(kind, count) | {"row": np.arange(count)}
    for name, type in _sent(kind).items():
        values = list(map(attrgetter(name), events))
        if type == NUMBER:
            batch[name] = np.array(values, np.float64)
        elif type == TIME:
            batch[name] = _times(name, values, problems)
        elif values.count(None) < count:
            batch[name] = _arrow(type, values)
    if problems:
        batch["problem"] = pa.array([problems.get(row) for row in range(count)], TEXT)
    return batch


@lru_cache(maxsize=8)
def _blank(kind: str, count: int) -> Columns:
    return {field.name: pa.nulls(count, field.type) for field in DOMAINS[kind].schema}


@cache
def _sent(kind: str) -> dict[str, pa.DataType]:
    """The types of the columns that a message has."""
    return {
        f.name: f.type
        for f in DOMAINS[kind].schema
        if f.name in DOMAINS[kind].event.__struct_fields__
    }


def _arrow(type: pa.DataType, values: list[Any]) -> pa.Array:
    """A name may have been sent as a whole number."""
    if type == TEXT:
        values = [value if value is None else str(value) for value in values]
    elif type == _NAMES:
        values = [None if names is None else list(map(str, names)) for names in values]
    elif type == _ADVICE:
        return _advice(values)
    return pa.array(values, type)


def _advice(values: list[dict | None]) -> pa.Array:
    """Arrow reads two flat lists far faster than lists of pairs."""
    given = [advice or {} for advice in values]
    names = pa.array(list(chain.from_iterable(given)), TEXT)
    numbers = pa.array(list(chain.from_iterable(map(dict.values, given))), NUMBER)
    starts = np.cumsum([0, *map(len, given)])
    items = pa.StructArray.from_arrays([names, numbers], fields=list(_ADVICE.value_type))
    return pa.LargeListArray.from_arrays(starts, items, mask=pa.array([v is None for v in values]))


def _times(name: str, values: list[Any], problems: Problems) -> np.ndarray:
    times = [_time(name, value, row, problems) for row, value in enumerate(values)]
    return np.array(times, "datetime64[us]")


def _time(name: str, value: float | str | None, row: int, problems: Problems) -> int | None:
    if value is None:
        return None
    try:
        return _microseconds(value)
    except (ValueError, OverflowError):
        problems[row] = f"`{name}` is {str(value)[:40]!r}, not ISO 8601 or epoch seconds"
        return None


@lru_cache(maxsize=1024)
def _microseconds(value: float | str) -> int:
    if isinstance(value, str):
        moment = datetime.fromisoformat(value)
        return (moment - (_EPOCH if moment.tzinfo else _EPOCH_IN_NO_ZONE)) // _MICROSECOND
    if not abs(value) < _LAST_SECOND:
        raise ValueError(value)
    return round(value * 1e6)
