"""Excel workbooks."""

import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Set

import fastexcel
import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.files import limits
from hedgerow.files.cells import as_text
from hedgerow.files.sheet import HEADER_SEARCH_ROWS, Sheet, columns_sheet, header_score, positions
from hedgerow.files.unpacking import PlainFile

# It warns of every empty column.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())

_BLOCK = 1 << 22
_FILLED = re.compile(rb'c r="([A-Z]{1,3})(\d{1,10})"[^<>]*(?<!/)><(?!/)')
_SHARED = re.compile(rb' t="s"[^<>]*><(?:\w+:)?v>(\d{1,10})<')


def workbook_sheet(file: PlainFile, known: Set[str], wanted: str | None) -> Sheet:
    """The sheet that is wanted, or else the one whose header has the most known names."""
    _check_size(file)
    try:
        book = fastexcel.read_excel(file.path.read_bytes())
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"it has no sheet {wanted!r}, only {', '.join(book.sheet_names)}")
        tops = {name: _top(book, name) for name in ([wanted] if wanted else book.sheet_names)}
        name = _best(tops, known)
        top = tops[name]
        place = max(range(len(top)), key=lambda at: header_score(top[at], known))
        numbers = [] if header_score(top[place], known)[0] else positions(top[0])
        above = 0 if numbers else place + 1
        body = _body(book, name, above)
    except fastexcel.FastExcelError as error:
        raise InputError(f"the workbook is damaged: {str(error).splitlines()[0]}") from None
    return columns_sheet(body)._replace(
        names=numbers or [cell.strip() for cell in top[place]],
        title="\n".join(",".join(row) for row in top[:above][:-1]),
        has_header=not numbers,
        has_blank_rows=True,
        may_group_with_points=True,
    )


def _body(book: fastexcel.ExcelReader, name: str, skip: int) -> list[pl.Series]:
    """A column is typed if all its cells are of one type, and is otherwise text."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=skip, schema_sample_rows=None)
    batch, failures = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    if any(column.dtype == pl.String for column in columns):
        numbers = book.load_sheet(name, header_row=None, skip_rows=skip, dtypes="float").to_polars()
        columns = list(map(_unrounded, columns, numbers))
    # An error such as #DIV/0! arrives as an empty cell, which would mean an ask or a sleeper.
    errors = defaultdict(list)
    for failure in failures.errors if failures else []:
        if re.search(r"Error\((?!NA\))", failure.detail):
            errors[failure.offset_position[1]].append(failure.offset_position[0])
    for place, rows in errors.items():
        columns[place] = as_text(columns[place]).scatter(rows, "#ERROR!")
    return columns


def _unrounded(column: pl.Series, numbers: pl.Series) -> pl.Series:
    """Numbers in a column of text arrive with nine decimals."""
    if column.dtype != pl.String:
        return column
    rounded = (column.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers).zip_with(rounded, column).alias(column.name)


def _top(book: fastexcel.ExcelReader, name: str) -> list[list[str]]:
    rows: pl.DataFrame = book.load_sheet(
        name, header_row=None, skip_rows=0, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
    ).to_polars()
    return [[cell or "" for cell in row] for row in rows.rows()] or [[]]


def _best(tops: dict[str, list[list[str]]], known: Set[str]) -> str:
    scores = {name: max(header_score(row, known)[0] for row in top) for name, top in tops.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]]:
        raise InputError(f"the sheets {', '.join(best)} all hold events: add --assume sheet=NAME")
    return best[0]


def _check_size(file: PlainFile) -> None:
    """Measure the XML, since the parser allocates first and cannot be stopped.

    A sheet is held as the rectangle round its cells, with each use of a shared text copied.
    """
    room = limits.room_for(file.packed_size, limits.MAX_DOCUMENT_BYTES)
    with zipfile.ZipFile(file.path) as archive:
        limits.check_size(sum(part.file_size for part in archive.infolist()), room)
        lengths = _shared_lengths(archive)
        for part in archive.infolist():
            if "worksheets/" not in part.filename:
                continue
            rows = columns = text = 0
            for xml in _blocks(archive, part, b"row>"):
                cells = _FILLED.findall(xml)
                rows = max([rows, *map(int, {row for _, row in cells})])
                columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                text += lengths.take(list(map(int, _SHARED.findall(xml))), mode="clip").sum()
            limits.check_spread(rows * columns, part.file_size // 4, "; look for a stray cell")
            limits.check_size(text, room)


def _shared_lengths(archive: zipfile.ZipFile) -> np.ndarray:
    parts = [part for part in archive.infolist() if part.filename.endswith("sharedStrings.xml")]
    blocks = (xml for part in parts for xml in _blocks(archive, part, b"</si>"))
    return np.array([len(text) for xml in blocks for text in xml.split(b"</si>")[:-1]] or [0])


def _blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo, end: bytes) -> Iterator[bytes]:
    """A part's XML, cut only after an `end`."""
    pending: list[bytes] = []
    with archive.open(part) as stream:
        while block := stream.read(_BLOCK):
            before, found, after = block.rpartition(end)
            if found:
                yield b"".join([*pending, before, found])
                pending = []
            pending.append(after)
    yield b"".join(pending)


def _column_number(letters: bytes) -> int:
    """
    >>> _column_number(b"AB")
    28
    """
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
