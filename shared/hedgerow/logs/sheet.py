"""A table before anything is known of its meaning, and how its header is found."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from hedgerow.logs.limits import MAX_COLUMNS

HEADER_SEARCH_ROWS = 50
_LETTER = re.compile(r"[^\W\d_]")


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


def header_score(cells: Sequence[str], known: Set[str]) -> tuple[int, int]:
    """Of a file's first rows, the header is the earliest with the highest score."""
    names = list(map(plain, filter(_LETTER.search, cells[: MAX_COLUMNS + 1])))
    return len(known & set(names)), sum(name[:1].isalpha() for name in names)
