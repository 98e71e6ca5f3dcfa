"""Turning JSON records, Python mappings and users' Arrow batches into a stage's input.

What cannot be understood becomes a row with a `problem`, so that it is rejected in its place.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.events.messages import MESSAGES, Event, Name
from hedgerow.events.schemas import SCHEMAS, STREAM_COLUMNS, TEXT, TIME

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Epoch milliseconds, read as seconds, lie far beyond this: the year 5138.
_LAST_SECOND = 1e11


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
    return _to_batch(kind, events, problems)


def decode_mapping(kind: str, fields: Mapping[str, object]) -> pa.RecordBatch:
    """One event from Python values, such as datetimes and NumPy numbers."""
    try:
        plain = msgspec.to_builtins(dict(fields), enc_hook=_plain, str_keys=True)
        return _to_batch(kind, [msgspec.convert(plain, MESSAGES[kind])], {})
    except (TypeError, msgspec.ValidationError) as error:
        raise InputError(f"unusable event: {error}") from error


def conform(kind: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A user's batch with the columns and types of its kind; rows are numbered if they are not."""
    names = set(batch.schema.names)
    columns = []
    for field in SCHEMAS[kind]:
        if field.name not in names:
            absent = pa.nulls(len(batch), field.type)
            columns.append(pa.array(np.arange(len(batch))) if field.name == "row" else absent)
            continue
        try:
            column = batch.column(field.name)
            column.validate(full=True)
            if field.type == TIME and _is_number(column.type):
                column = _column(field, column.to_pylist(), _Strict())
            columns.append(column.cast(field.type, safe=field.type != TIME))
        except (pa.ArrowException, KeyError) as error:
            raise InputError(f"the column {field.name!r} is not {field.type}: {error}") from error
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMAS[kind])


class _Strict(dict[int, str]):
    """Problems that refuse the whole batch."""

    def __setitem__(self, row: int, problem: str) -> None:
        raise InputError(f"row {row}: {problem}")


def _is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type)


def _plain(value: object) -> object:
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a {type(value).__name__} is not a number, text or time")


@cache
def _decoder(kind: str) -> msgspec.json.Decoder:
    return msgspec.json.Decoder(MESSAGES[kind])


@cache
def _remains(kind: str) -> type[msgspec.Struct]:
    """An event of which only the id and the stream are read."""
    kept = ("id", STREAM_COLUMNS[kind])
    rest = {name: None for name in MESSAGES[kind].__struct_fields__ if name not in kept}
    return msgspec.defstruct("Remains", [(n, Name | None, None) for n in kept], namespace=rest)


def _salvage(kind: str, payload: bytes) -> msgspec.Struct:
    """What a reject needs of a malformed record, so that its sender can find it."""
    try:
        return msgspec.json.decode(payload, type=_remains(kind))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return _remains(kind)()


def _to_batch(kind: str, events: Sequence[Event], problems: dict[int, str]) -> pa.RecordBatch:
    schema, count = SCHEMAS[kind], len(events)
    sent = MESSAGES[kind].__struct_fields__
    columns = {
        field.name: _column(field, list(map(attrgetter(field.name), events)), problems)
        for field in _fields(kind)
        if field.name in sent
    }
    columns["row"] = pa.array(np.arange(count))
    if problems:
        columns["problem"] = pa.array([problems.get(row) for row in range(count)], TEXT)
    arrays = [
        columns[field.name] if field.name in columns else _nulls(count, field.type)
        for field in _fields(kind)
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


@cache
def _fields(kind: str) -> list[pa.Field]:
    return list(SCHEMAS[kind])


_nulls = lru_cache(maxsize=64)(pa.nulls)


def _column(field: pa.Field, values: list[Any], problems: dict[int, str]) -> pa.Array:
    type = field.type
    if values.count(None) == len(values):
        return _nulls(len(values), type)
    if type == TIME:
        values = [_time(field.name, value, row, problems) for row, value in enumerate(values)]
    elif type == TEXT:
        values = [value if value is None else str(value) for value in values]
    elif field.name == "advice":
        values = [None if advice is None else list(advice.items()) for advice in values]
    elif type == pa.large_list(TEXT):
        values = [None if names is None else list(map(str, names)) for names in values]
    elif type == pa.float64():
        return pa.array(np.array(values, np.float64), from_pandas=True)
    return pa.array(values, type)


def _time(name: str, value: float | str | None, row: int, problems: dict[int, str]) -> int | None:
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
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    if not abs(value) < _LAST_SECOND:
        raise ValueError(value)
    return round(value * 1e6)
