"""JSON Lines, or one JSON document that holds an array of objects."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs import limits
from hedgerow.logs.objects import advice_column, column_of
from hedgerow.logs.sheet import Sheet, columns_sheet
from hedgerow.logs.text import BLOCK, Text

UNREADABLE = "unreadable line"
"""The column that holds a line which is not a JSON object."""

Record = dict[str, Any]

_CHUNK_CHARACTERS = 16_000_000
_CHUNK_ROWS = 16_384
_SPARSE_ADVICE = '; experts that mostly sleep belong in an object called "advice"'
_decode = msgspec.json.Decoder(Record).decode


class _Trades(msgspec.Struct):
    trades: list[msgspec.Raw]


class _Reply(msgspec.Struct):
    """A reply of Deribit's API, as it is saved."""

    result: list[msgspec.Raw] | _Trades


def lines_sheet(text: Text) -> Sheet:
    return _sheet((line for line in text.lines() if not line.isspace()), text.file.size)


def document_sheet(text: Text) -> Sheet:
    limits.check_size(text.file.size, limits.MAX_DOCUMENT_BYTES)
    document = "".join(text.pieces(BLOCK))
    try:
        found = msgspec.json.decode(document, type=list[msgspec.Raw] | _Reply)
    except RecursionError:
        raise InputError("its JSON is nested deeper than the limit of about 1,000") from None
    except msgspec.DecodeError as error:
        raise InputError(f"it is neither JSON Lines nor an array of objects: {error}") from None
    result = found.result if isinstance(found, _Reply) else found
    items = result.trades if isinstance(result, _Trades) else result
    if max(map(len, items), default=0) > limits.MAX_LINE:
        raise InputError(f"it has an object longer than the limit of {limits.MAX_LINE:,} bytes")
    return _sheet((bytes(item).decode() for item in items), text.file.size)


def _sheet(lines: Iterable[str], size: int) -> Sheet:
    frames: list[pl.DataFrame] = []
    names: set[str] = set()
    rows = 0
    for chunk in _chunks(lines):
        rows += len(chunk)
        records = list(map(_record, chunk))
        frames.append(pl.DataFrame(list(_columns(records, rows, size)), height=len(chunk)))
        names.update(frames[-1].columns)
        _check_shape(rows, len(names), size)
    if names <= {UNREADABLE}:
        raise InputError("no line of it is a whole JSON object, nested less than about 1,000 deep")
    return columns_sheet(pl.concat(frames, how="diagonal_relaxed").get_columns())


def _chunks(lines: Iterable[str]) -> Iterator[list[str]]:
    """Python's objects take ten times the room of their text, so few are decoded at once."""
    chunk, characters = [], 0
    for line in lines:
        chunk.append(line)
        characters += len(line)
        if characters > _CHUNK_CHARACTERS or len(chunk) == _CHUNK_ROWS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _record(line: str) -> Record:
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        # Python writes NaN, which JSON does not have.
        return _decode(msgspec.json.encode(json.loads(line)))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return {UNREADABLE: line[:200].strip()}


def _columns(records: list[Record], rows: int, size: int, prefix: str = "") -> Iterator[pl.Series]:
    """A key of an inner object becomes the column `object.key`."""
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    _check_shape(rows, len(names), size)
    by_row = [tuple(map(record.get, names)) for record in records]
    for name, values in zip(names, zip(*by_row, strict=True), strict=True):
        if not prefix and name == "advice":
            yield advice_column(values)
        elif not prefix and dict in set(map(type, values)):
            inner = [value if isinstance(value, dict) else {} for value in values]
            yield from _columns(inner, rows, size, f"{name}.")
            yield column_of(name, [None if isinstance(v, dict) else v for v in values])
        else:
            yield column_of(prefix + name, values)


def _check_shape(rows: int, columns: int, size: int) -> None:
    limits.check_shape(rows, columns)
    limits.check_spread(rows * columns, size, _SPARSE_ADVICE)
