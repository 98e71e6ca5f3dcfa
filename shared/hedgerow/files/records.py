"""JSON Lines, or one JSON document that holds an array of objects."""

import itertools
import json
from collections.abc import Iterable, Iterator, Set
from typing import Any

import msgspec
import polars as pl

from hedgerow.errors import InputError
from hedgerow.files import limits
from hedgerow.files.sheet import Sheet, column_of, columns_sheet, listed, mapping_column
from hedgerow.files.unpacking import BLOCK, Text

UNREADABLE = "unreadable line"
"""The column that holds a line which is not a JSON object."""

Record = dict[str, Any]

_CHUNK_CHARACTERS = 16_000_000
_CHUNK_ROWS = 16_384
_DEPTH = "about 1,000"
"""The decoders stop at Python's limit on recursion."""
_decode = msgspec.json.Decoder(Record).decode


def lines_sheet(text: Text, mappings: Set[str]) -> Sheet:
    return _sheet((line for line in text.lines() if not line.isspace()), text.file.size, mappings)


def document_sheet(text: Text, mappings: Set[str]) -> Sheet:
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
    return _sheet((bytes(item).decode() for item in items), text.file.size, mappings)


def _sheet(lines: Iterable[str], size: int, mappings: Set[str]) -> Sheet:
    frames: list[pl.DataFrame] = []
    seen: set[str] = set()
    rows = 0

    def check_shape(columns: int) -> None:
        limits.check_shape(rows, columns)
        remedy = f"; keys that few rows have belong in an object called {listed(sorted(mappings))}"
        limits.check_spread(rows * columns, size, remedy if mappings else "")

    def columns_of(records: list[Record], prefix: str = "") -> Iterator[pl.Series]:
        """A key of an inner object becomes the column `object.key`."""
        names = dict.fromkeys(itertools.chain.from_iterable(records))
        check_shape(len(names))
        by_row = [tuple(map(record.get, names)) for record in records]
        for name, values in zip(names, zip(*by_row, strict=True), strict=True):
            if not prefix and name in mappings:
                yield mapping_column(name, values)
            elif not prefix and dict in set(map(type, values)):
                yield from columns_of(
                    [v if isinstance(v, dict) else {} for v in values], f"{name}."
                )
                others = column_of(name, [None if isinstance(v, dict) else v for v in values])
                yield from [others] if others.count() else []
            else:
                yield column_of(prefix + name, values)

    for chunk in _chunks(lines):
        records = [record for line in chunk for record in _unwrapped(_record(line))]
        rows += len(records)
        columns = list(columns_of(records))
        frames.append(pl.DataFrame(columns or [column_of(UNREADABLE, ["{}"] * len(records))]))
        seen.update(frames[-1].columns)
        check_shape(len(seen))
    if seen <= {UNREADABLE}:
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
    """A saved JSON-RPC reply stands for its result: an object, a list, or a page of a list."""
    if "jsonrpc" not in record:
        return [record]
    items = record.get("result")
    if isinstance(items, dict):
        pages = [value for value in items.values() if isinstance(value, list)]
        items = pages[0] if pages and len(items) <= 2 else [items]
    if isinstance(items, list) and all(isinstance(item, dict) for item in items):
        return items
    return [{UNREADABLE: str(record)[:200]}]
