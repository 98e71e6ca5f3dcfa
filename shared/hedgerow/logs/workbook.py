"""Excel workbooks."""

import logging
import re
from collections import defaultdict
from collections.abc import Set

import fastexcel
import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import as_text
from hedgerow.logs.sheet import HEADER_SEARCH_ROWS, Sheet, columns_sheet, header_score
from hedgerow.logs.unpacking import PlainFile
from hedgerow.logs.workbook_size import check_workbook

# It warns of every empty column.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def workbook_sheet(file: PlainFile, known: Set[str], wanted: str | None) -> Sheet:
    """The sheet that is wanted, or else the one whose header has the most known names."""
    check_workbook(file)
    try:
        book = fastexcel.read_excel(file.path.read_bytes())
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"it has no sheet {wanted!r}, only {', '.join(book.sheet_names)}")
        tops = {name: _top(book, name) for name in ([wanted] if wanted else book.sheet_names)}
        name = _best(tops, known)
        top = tops[name]
        place = max(range(len(top)), key=lambda at: header_score(top[at], known))
        body = _body(book, name, place + 1)
    except fastexcel.FastExcelError as error:
        raise InputError(f"the workbook is damaged: {str(error).splitlines()[0]}") from None
    return columns_sheet(body)._replace(
        names=[cell.strip() for cell in top[place]],
        title="\n".join(",".join(row) for row in top[:place]),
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
