"""A table before anything is known of its meaning, and how its header is found."""

import re
import unicodedata
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import polars as pl
import pyarrow as pa

HEADER_SEARCH_ROWS = 50


class Sheet(NamedTuple):
    names: list[str]
    """As they are written, so some may be empty or repeated."""
    read: Callable[[Sequence[int]], pl.DataFrame]
    """Gives the columns at some places, each named by its place."""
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


def frame_sheet(frame: pl.DataFrame, has_blank_rows: bool = False) -> Sheet:
    """The sheet of a frame. A field of a struct column becomes the column `struct.field`."""
    columns = []
    for column in frame:
        if column.dtype == pl.Struct:
            columns += [c.alias(f"{column.name}.{c.name}") for c in column.struct.unnest()]
        else:
            columns.append(column)

    def read(places: Sequence[int]) -> pl.DataFrame:
        return pl.DataFrame([columns[place].alias(str(place)) for place in places])

    return Sheet([column.name for column in columns], read, has_blank_rows=has_blank_rows)


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation.

    >>> plain("Anon.Student.Id") == plain(" anon student id")
    True
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def header_score(cells: Sequence[str], known: Set[str]) -> tuple[int, int]:
    """Of a file's first rows, the header is the earliest with the highest score."""
    names = [plain(cell) for cell in cells]
    return len(known & set(names)), sum(name[:1].isalpha() for name in names)
