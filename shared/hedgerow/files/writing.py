"""Writes a table in the format that its file's name asks for."""

from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from hedgerow.atomic import check_writable, replacing
from hedgerow.errors import InputError
from hedgerow.files.sheet import as_frame

SUFFIXES = (".csv", ".parquet", ".jsonl")
# Converting a long table in one go would double its memory.
_PIECE_ROWS = 1 << 18
_TIME = "%Y-%m-%dT%H:%M:%S%.f"


def check_table_path(path: str | Path) -> None:
    """Refuse a destination before any work is done for it."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(SUFFIXES)}")
    check_writable(path)


def write_table(table: pa.Table | pa.RecordBatch | pl.DataFrame, path: str | Path) -> None:
    """Write the whole table, or else leave the old file as it was."""
    check_table_path(path)
    pieces = (
        as_frame(table[first : first + _PIECE_ROWS])
        for first in range(0, max(len(table), 1), _PIECE_ROWS)
    )
    with replacing(path) as file:
        match Path(path).suffix.lower():
            case ".parquet":
                arrow = table.to_arrow() if isinstance(table, pl.DataFrame) else pa.table(table)
                # Dictionaries of numbers and zstd would take twice the time, for a fifth less room.
                texts = [field.name for field in arrow.schema if field.type == pa.large_string()]
                parquet.write_table(arrow, file, use_dictionary=texts, row_group_size=_PIECE_ROWS)
            case ".jsonl":
                for piece in pieces:
                    piece.write_ndjson(file)
            case _:
                for number, piece in enumerate(pieces):
                    cells = pl.DataFrame([_for_csv(column) for column in piece])
                    cells.write_csv(file, include_header=number == 0)


def _for_csv(column: pl.Series) -> pl.Series:
    name = _inert(pl.Series([column.name]))[0]
    if column.dtype.is_nested():
        wrapped = column.to_frame("v").to_struct().struct.json_encode()
        column = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").set(column.is_null(), None)
    elif isinstance(column.dtype, pl.Datetime):
        column = column.dt.to_string(_TIME + ("%:z" if column.dtype.time_zone else ""))
    elif column.dtype == pl.Duration:
        column = column.dt.to_string()
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = _inert(column.cast(pl.String))
    return column.alias(name)


def _inert(text: pl.Series) -> pl.Series:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = text.str.contains(r"^(?:\s*[=+\-@]|[\t\r])")
    if not risky.any():
        return text
    harmless = text.str.contains(r"^\s*[+-][\d.,]*(?:[eE][+-]?\d+)?%?$")
    return ("'" + text).zip_with((risky & ~harmless).fill_null(False), text)
