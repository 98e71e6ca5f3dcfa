"""Opens a path or a frame as a sheet. The format is told by the contents, not the name."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.delimited import delimited_sheet
from hedgerow.logs.frames import frame_sheet
from hedgerow.logs.parquet import parquet_sheet
from hedgerow.logs.records import document_sheet, lines_sheet
from hedgerow.logs.sheet import Sheet
from hedgerow.logs.text import Text
from hedgerow.logs.unpacking import is_workbook, unpacked
from hedgerow.logs.workbook import workbook_sheet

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
        return frame_sheet(source)
    file = unpacked(source)
    if file.head(4) == b"PAR1":
        return parquet_sheet(file)
    if is_workbook(file):
        return workbook_sheet(file, known, assume.sheet)
    text = Text(file, assume.encoding or "utf-8")
    start = next(filter(None, map(str.lstrip, text.pieces(1 << 16))), "")
    if not start:
        raise InputError("it is empty")
    if re.match(r"\[\s*{|{ *\n", start):
        return document_sheet(text)
    if re.match(r'(.*\n\s*)?{\s*["}]', start):  # The first line may be damaged.
        return lines_sheet(text)
    return delimited_sheet(text, known)
