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
_DEPTH = "about 1,000"
"""The decoders stop at Python's limit on recursion."""
_SPARSE_ADVICE = '; experts that mostly sleep belong in an object called "advice"'
_decode = msgspec.json.Decoder(Record).decode


def lines_sheet(text: Text) -> Sheet:
    return _sheet((line for line in text.lines() if not line.isspace()), text.file.size)


def document_sheet(text: Text) -> Sheet:
    """An array of objects, or one object that is spread over many lines."""
    limits.check_size(text.file.size, limits.MAX_DOCUMENT_BYTES)
    document = "".join(text.pieces(BLOCK)).lstrip()
    try:
        array = document if document.startswith("[") else f"[{document}]"
        items = msgspec.json.decode(array, type=list[msgspec.Raw])
    except RecursionError:
        raise InputError(f"its JSON is nested deeper than the limit of {_DEPTH}") from None
    except msgspec.DecodeError as error:
        raise InputError(f"it is neither JSON Lines nor an array of objects: {error}") from None
    if max(map(len, items)) > limits.MAX_LINE:
        raise InputError(f"it has an object longer than the limit of {limits.MAX_LINE:,} bytes")
    return _sheet((bytes(item).decode() for item in items), text.file.size)


def _sheet(lines: Iterable[str], size: int) -> Sheet:
    frames: list[pl.DataFrame] = []
    names: set[str] = set()
    rows = 0
    for chunk in _chunks(lines):
        records = [record for line in chunk for record in _unwrapped(_record(line))]
        rows += len(records)
        columns = list(_columns(records, rows, size))
        frames.append(pl.DataFrame(columns or [column_of(UNREADABLE, ["{}"] * len(records))]))
        names.update(frames[-1].columns)
        _check_shape(rows, len(names), size)
    if names <= {UNREADABLE}:
        raise InputError(
            f"no line of it is a whole JSON object within the nesting limit of {_DEPTH}"
        )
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
        record = json.loads(line, parse_constant=lambda word: None if word == "NaN" else word)
        return _decode(msgspec.json.encode(record))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return {UNREADABLE: line[:200].strip()}


def _unwrapped(record: Record) -> list[Record]:
    """A saved reply of Deribit's API stands for the trades or quotes in it."""
    if "jsonrpc" not in record:
        return [record]
    result = record.get("result")
    items = result.get("trades", [result]) if isinstance(result, dict) else result
    if isinstance(items, list) and all(isinstance(item, dict) for item in items):
        return items
    return [{UNREADABLE: str(record)[:200]}]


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
            others = column_of(name, [None if isinstance(v, dict) else v for v in values])
            yield from [others] if others.count() else []
        else:
            yield column_of(prefix + name, values)


def _check_shape(rows: int, columns: int, size: int) -> None:
    limits.check_shape(rows, columns)
    limits.check_spread(rows * columns, size, _SPARSE_ADVICE)
