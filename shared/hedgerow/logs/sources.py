"""Opens a path or a frame as a sheet. The format is told by the contents, not the name."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs import limits
from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.delimited import delimited_sheet
from hedgerow.logs.records import column_of, records_sheet
from hedgerow.logs.sheet import Sheet, as_frame, frame_sheet
from hedgerow.logs.unpacking import PlainFile, as_utf8, is_workbook, unpacked
from hedgerow.logs.workbook import workbook_sheet

_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    RecursionError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    msgspec.DecodeError,
    pa.ArrowException,
    pl.exceptions.PolarsError,
)


def name_of(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        return "the frame"
    return "standard input" if source == "-" else os.fspath(source)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns whatever goes wrong with a source into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {name}: {cause}") from error


def open_sheet(source: Any, known: Set[str], assume: Assumptions) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return frame_sheet(_polars(source))
    file = unpacked(source)
    if file.head(4) == b"PAR1":
        return _parquet_sheet(file)
    if is_workbook(file):
        return workbook_sheet(file, known, assume.sheet)
    file = as_utf8(file, assume.encoding)
    start = b"".join(file.head(4096).removeprefix(b"\xef\xbb\xbf").split())
    if not start:
        raise InputError("it is empty")
    return records_sheet(file) if start.startswith((b"{", b"[{")) else delimited_sheet(file, known)


def _parquet_sheet(file: PlainFile) -> Sheet:
    def scan() -> pl.LazyFrame:
        return pl.scan_parquet(file.path, glob=False).unnest(pl.selectors.struct(), separator=".")

    def read(places: Sequence[int]) -> pl.DataFrame:
        limits.check_shape(scan().select(pl.len()).collect().item(), len(places))
        return scan().select(pl.nth(place).alias(str(place)) for place in places).collect()

    return Sheet(scan().collect_schema().names(), read)


def _polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return as_frame(frame)
    if type(frame).__module__.partition(".")[0] == "pandas" and hasattr(frame, "columns"):
        return _from_pandas(frame)
    raise InputError(f"expected a path, or a pandas, polars or Arrow table, not {type(frame)}")


def _from_pandas(frame: Any) -> pl.DataFrame:
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        frame = frame.rename_axis("time")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for name, column in frame.items():
        try:
            columns.append(pl.Series(str(name), pa.array(column, from_pandas=True)))
        except (pa.ArrowException, OverflowError):
            values = column.astype(object).where(column.notna(), None).tolist()
            columns.append(column_of(values).alias(str(name)))
    return pl.DataFrame(columns)
