"""Opens a path or a frame as a sheet. The format is told by the contents, not the name."""

import lzma
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow.parquet import FileMetaData, read_metadata

from hedgerow.errors import InputError
from hedgerow.files import limits
from hedgerow.files.delimited import delimited_sheet
from hedgerow.files.records import document_sheet, lines_sheet
from hedgerow.files.sheet import Expected, Sheet, as_frame, column_of, columns_sheet, mapping_column
from hedgerow.files.unpacking import PlainFile, Text, is_workbook, unpacked
from hedgerow.files.workbook import workbook_sheet

_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    RecursionError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
    pl.exceptions.PolarsError,
)

_CELLS_AT_ONCE = 20_000_000


def name_of(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        return "the frame"
    return "standard input" if os.fspath(source) == "-" else os.fspath(source)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns whatever goes wrong with a source into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    except MemoryError:
        raise InputError(f"cannot read {name}: there is not enough memory") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {name}: {cause}") from error


def open_sheet(source: Any, expected: Expected, assume: Mapping[str, Any]) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return _frame_sheet(source, expected.mappings)
    file = unpacked(source)
    if file.head(4) == b"PAR1":
        return _parquet_sheet(file)
    if is_workbook(file):
        return workbook_sheet(file, expected.names, assume.get("sheet"))
    text = Text(file, assume.get("encoding", "utf-8"))
    start = next(filter(None, map(str.lstrip, text.pieces(1 << 16))), "")
    if not start:
        raise InputError("it is empty")
    if re.match(r"\[\s*{|{ *\n", start):
        return document_sheet(text, expected.mappings)
    if re.match(r'(.*\n\s*)?{\s*["}]', start):  # The first line may be damaged.
        return lines_sheet(text, expected.mappings)
    return delimited_sheet(text, expected.names)


def _frame_sheet(frame: Any, mappings: Set[str]) -> Sheet:
    """The tables of polars, Arrow and pandas, and lists of dicts."""

    def of_values(name: str, values: list[Any]) -> pl.Series:
        return (mapping_column if name in mappings else column_of)(name, values)

    def of_pandas(name: str, cells: Any) -> pl.Series:
        if hasattr(cells.dtype, "freq"):  # Periods, such as months, which Arrow would only number.
            cells = cells.dt.start_time
        if name not in mappings:
            with suppress(pa.ArrowException, OverflowError):
                return pl.Series(name, pa.array(cells, from_pandas=True))
        return of_values(name, cells.astype(object).where(cells.notna(), None).tolist())

    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame | pa.Table | pa.RecordBatch):
        return columns_sheet(as_frame(frame).get_columns())
    if type(frame).__module__.partition(".")[0] == "pandas" and hasattr(frame, "columns"):
        return columns_sheet([of_pandas(str(n), cells) for n, cells in _indexed(frame).items()])
    if is_rows(frame):
        names = dict.fromkeys(chain.from_iterable(frame))
        columns = {name: [_unless_nan(row.get(name)) for row in frame] for name in names}
        return columns_sheet([of_values(str(name), cells) for name, cells in columns.items()])
    raise InputError(
        f"expected a path, a list of dicts, or a pandas, polars or Arrow table, not {type(frame)}"
    )


def is_rows(source: Any) -> bool:
    """Whether this is one log with a dict for each event, and not a list of logs."""
    is_list = isinstance(source, list | tuple) and len(source) > 0
    return is_list and all(isinstance(row, Mapping) for row in source)


def _indexed(frame: Any) -> Any:
    """With its index among the columns, unless that only counts the rows."""
    if frame.index.names == [None] and (kind := frame.index.dtype.kind) in "MO":
        is_time = kind == "M" or hasattr(frame.index.dtype, "freq")
        frame = frame.rename_axis("time" if is_time else "")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _unless_nan(value: Any) -> Any:
    return None if isinstance(value, float) and value != value else value


def _parquet_sheet(file: PlainFile) -> Sheet:
    """A field of a struct column becomes the column `struct.field`."""
    metadata = read_metadata(file.path)
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    sizes = _unpacked_sizes(metadata)
    scan = pl.scan_parquet(file.path, glob=False).unnest(pl.selectors.struct(), separator=".")
    names = scan.collect_schema().names()

    def read(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        room, step = limits.room_for(file.packed_size), _CELLS_AT_ONCE // len(places)
        limits.check_size(sum(sizes[top] for top in {_top(names[at]) for at in places}), room)
        limits.check_memory(metadata.num_rows * len(places))
        wanted, text = scan.select(pl.nth(places)), 0
        for first in range(0, max(metadata.num_rows, 1), step):
            piece = wanted.slice(first, step).collect()
            text += sum(map(_text_bytes, piece))
            limits.check_size(text, room)
            piece.columns = list(map(str, places))
            yield piece

    return Sheet(names, metadata.num_rows, read)


def _unpacked_sizes(metadata: FileMetaData) -> Counter[str]:
    """The bytes of each outermost column, with at least eight for each value."""
    sizes: Counter[str] = Counter()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            size = max(chunk.total_uncompressed_size, 8 * chunk.num_values)
            sizes[_top(chunk.path_in_schema)] += size
    return sizes


def _top(path: str) -> str:
    return path.partition(".")[0]


def _text_bytes(column: pl.Series) -> int:
    """Parquet and Polars keep one copy of a repeated text, but the events will have them all."""
    dtype = column.dtype
    if dtype in (pl.Categorical, pl.Enum):
        return int(column.cat.len_bytes().cast(pl.Int64).sum())
    if dtype in (pl.String, pl.Binary):
        return int(column.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
    if dtype == pl.Struct:
        return sum(map(_text_bytes, column.struct.unnest()))
    if dtype == pl.Map:
        return _text_bytes(column.map.entries())
    return _text_bytes(column.explode()) if dtype.is_nested() else 0
