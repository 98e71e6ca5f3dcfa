"""A table before anything is known of its meaning: its header, its names and its columns."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.files.limits import MAX_COLUMNS

HEADER_SEARCH_ROWS = 50
_LETTER = re.compile(r"[^\W\d_]")

_DTYPES = {
    frozenset(): pl.Null,
    frozenset([str]): pl.String,
    frozenset([bool]): pl.Boolean,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
}


class Sheet(NamedTuple):
    names: list[str]
    """As they are written, so some may be empty or repeated."""
    rows: int
    """No fewer than there are, and known before any is read."""
    read: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    """Gives the columns at some places, each named by its place, in one or more runs of rows."""
    title: str = ""
    """Whatever stands above the header."""
    can_overflow: bool = False
    """Whether the place after the last name can be read, for cells that have no header."""
    has_blank_rows: bool = False
    """Whether a row with nothing in it is padding, and so has no number."""
    may_group_with_points: bool = False
    """Whether the format is one in which 16.500 is often a whole number."""
    has_header: bool = True
    """With none, the columns are called 1, 2, 3 and so on."""
    remark: str = ""
    """For the note, if the rows are not as the file has them."""
    lines: Callable[[], Iterator[str]] | None = None
    """Gives the lines of a text file, which may turn out to be no table."""
    line_numbers: Callable[[np.ndarray, int], np.ndarray] | None = None
    """Given some places and the count of all rows, the line, from 1, on which each starts."""


class Expected(NamedTuple):
    """What is known of a source before it is opened."""

    names: Set[str]
    """The `plain` names by which a header is told from a title."""
    mappings: Set[str]
    """The columns in which each cell maps names to numbers."""


def as_frame(table: pl.DataFrame | pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Chunks of lists can share their items, which Polars would convert again for each."""
    return pl.DataFrame(table.combine_chunks() if isinstance(table, pa.Table) else table)


def columns_sheet(given: list[pl.Series]) -> Sheet:
    """A field of a struct column becomes the column `struct.field`."""
    columns = []
    for column in given:
        if column.dtype == pl.Struct:
            columns += [c.alias(f"{column.name}.{c.name}") for c in column.struct.unnest()]
        else:
            columns.append(column)

    def read(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame([columns[place].alias(str(place)) for place in places])

    return Sheet([column.name for column in columns], max(map(len, given), default=0), read)


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation.

    >>> plain("Anon.Student.Id") == plain(" anon student id")
    True
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def numbered(names: Sequence[str]) -> list[str]:
    """
    >>> numbered(["Bid", "Ask", "bid"])
    ['bid', 'ask', 'bid#2']
    """
    seen: Counter[str] = Counter()
    keys = []
    for key in map(plain, names):
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return keys


def place_of(name: str, names: Sequence[str]) -> int:
    """The place of a column that the user names."""
    if name in names:
        return names.index(name)
    stem, mark, count = name.partition("#")
    key, keys = plain(stem) + mark + count, numbered(names)
    if key not in keys:
        raise InputError(f"it has no column {name!r}, only {listed(names)}")
    return keys.index(key)


def listed(names: Sequence[str], most: int = 25) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def is_index(name: str) -> bool:
    """pandas writes its index with no name, and reads it back as "Unnamed: 0"."""
    return bool(re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name))


def positions(first_row: Sequence[str]) -> list[str]:
    """Names for the columns, if the first row is of numbers and dates and so is no header."""
    numbers = sum(bool(re.match(r"\s*[-+.]?\d", cell)) for cell in first_row)
    is_data = 2 * numbers >= len(first_row) > 0
    return [str(at + 1) for at in range(len(first_row))] if is_data else []


def header_score(cells: Sequence[str], known: Set[str]) -> tuple[int, int]:
    """Of a file's first rows, the header is the earliest with the highest score."""
    names = list(map(plain, filter(_LETTER.search, cells[: MAX_COLUMNS + 1])))
    return len(known & set(names)), sum(name[:1].isalpha() for name in names)


def column_of(name: str, values: Sequence[Any]) -> pl.Series:
    """Typed if the values are of one simple type, and otherwise text."""
    if dtype := _DTYPES.get(frozenset(map(type, values)) - {type(None)}):
        with suppress(TypeError, OverflowError):
            return pl.Series(name, values, dtype)
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value).removesuffix(".0")


def mapping_column(name: str, values: Sequence[Any]) -> pl.Series:
    """Each row's mapping as a list of pairs, so that an absent key takes no room."""
    rows = [v if isinstance(v, dict) else {} if v is None else {name: v} for v in values]
    flat = itertools.chain.from_iterable
    pairs = pl.DataFrame(
        [
            column_of("key", list(flat(rows))).cast(pl.String),
            column_of("value", list(flat(map(dict.values, rows)))),
        ]
    )
    starts = np.cumsum([0, *map(len, rows)])
    return pl.Series(name, pa.LargeListArray.from_arrays(starts, pairs.to_struct().to_arrow()))
