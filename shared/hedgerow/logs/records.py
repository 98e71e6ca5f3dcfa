"""JSON Lines, or one JSON array of objects."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs import limits
from hedgerow.logs.sheet import Sheet, frame_sheet
from hedgerow.logs.unpacking import PlainFile

UNREADABLE = "unreadable line"
"""The column that holds a line which is not a JSON object."""

_CHUNK = 16_384
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def records_sheet(file: PlainFile) -> Sheet:
    records = _records(file)
    frames = []
    names: dict[str, None] = {}
    rows = 0
    while chunk := list(itertools.islice(records, _CHUNK)):
        rows += len(chunk)
        columns = _columns(chunk, rows)
        names |= dict.fromkeys(columns)
        limits.check_shape(rows, len(names))
        frames.append(columns)
    if list(names) == [UNREADABLE]:
        raise InputError("no line of it is a whole JSON object")
    joined = [_joined(name, frames) for name in names]
    return frame_sheet(pl.DataFrame(joined))


def column_of(values: list[Any]) -> pl.Series:
    """Python values as a column: typed if they are of one simple type, and otherwise text."""
    if len({type(value) for value in values} - {type(None), int}) <= 1:
        try:
            column = pa.array(values, from_pandas=True)
            if not pa.types.is_nested(column.type):
                return pl.Series(column)
        except (pa.ArrowException, OverflowError):
            pass
    return pl.Series([_text(value) for value in values], dtype=pl.String)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return str(value)


def _records(file: PlainFile) -> Iterator[dict[str, Any]]:
    with file.opened() as lines:
        if lines.peek().lstrip().startswith(b"["):
            yield from map(_record, msgspec.json.decode(lines.read(), type=list[msgspec.Raw]))
        else:
            yield from (_record(line) for line in lines if not line.isspace())


def _record(line: bytes | msgspec.Raw) -> dict[str, Any]:
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    try:
        # Python writes NaN, which JSON does not have.
        return dict(**json.loads(bytes(line)))
    except (ValueError, TypeError, RecursionError):
        return {UNREADABLE: bytes(line)[:200].decode(errors="replace").strip()}


def _columns(records: list[dict[str, Any]], rows: int, prefix: str = "") -> dict[str, pl.Series]:
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    limits.check_shape(rows, len(names))
    columns: dict[str, pl.Series] = {}
    for name in names:
        values = [record.get(name) for record in records]
        if not prefix and dict in map(type, values):
            nested = [value if isinstance(value, dict) else {} for value in values]
            columns |= _columns(nested, rows, f"{name}.")
            values = [None if isinstance(value, dict) else value for value in values]
        columns[prefix + name] = column_of(values)
    return columns


def _joined(name: str, chunks: list[dict[str, pl.Series]]) -> pl.Series:
    parts = [
        chunk[name] if name in chunk else pl.Series([None] * len(next(iter(chunk.values()), [])))
        for chunk in chunks
    ]
    frames = [part.to_frame(name) for part in parts]
    return pl.concat(frames, how="vertical_relaxed").to_series()
