"""Numbers as people and spreadsheets write them."""

from collections.abc import Iterable, Mapping

import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, as_text

TRUTH = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)

# Whole numbers in groups of three, or in India's groups of two before the last three.
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}


def read_numbers(
    cells: Cells, columns: Mapping[str, pl.Series], words: Mapping[str, str] = {}
) -> dict[str, pl.Series]:
    """Columns as floats, and a problem for each cell that is neither a number nor missing.

    A file has one decimal mark, so its columns are read together.
    """
    numbers = parse_numbers(cells, columns, words)
    for role, column in columns.items():
        cells.flag_unread(numbers[role], column, "is not a number")
    return numbers


def parse_numbers(
    cells: Cells, columns: Mapping[str, pl.Series], words: Mapping[str, str] = {}
) -> dict[str, pl.Series]:
    """Columns as floats, missing wherever a cell is not a finite number."""
    texts = {role: as_text(c) for role, c in columns.items() if not _is_number(c.dtype)}
    numbers = {
        role: texts.get(role, c).cast(pl.Float64, strict=False) for role, c in columns.items()
    }
    awkward = [
        role for role, text in texts.items() if numbers[role].null_count() > text.null_count()
    ]
    mark = cells.assume.decimal
    tidy = {role: _tidied(texts[role], words) for role in awkward}
    if mark is None and any(text.str.contains(",", literal=True).any() for text in tidy.values()):
        mark = _decimal_mark((texts | tidy).values())
    if mark == "comma":
        cells.note("decimal commas")
        tidy |= {role: _tidied(text, words) for role, text in texts.items() if role not in tidy}
    numbers |= {role: _parsed(text, mark or "point") for role, text in tidy.items()}
    return {role: _finite(column) for role, column in numbers.items()}


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def _finite(column: pl.Series) -> pl.Series:
    finite = column.is_finite()
    return column if finite.all() else column.set(~finite.fill_null(True), None)


def _tidied(text: pl.Series, words: Mapping[str, str]) -> pl.Series:
    """Without padding, currency signs, spaces between thousands or an accountant's minus."""
    distinct = text.drop_nulls().unique()
    tidy = (
        distinct.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\p{Sc}", "")
        .str.strip_chars()
        .replace(dict(words))
        .str.replace("[\u2212\u2013]", "-")
        .str.replace_all("[ '\u2019](\\d{3}|%)", "$1")
        .str.replace(r"^\((.+)\)$|^(\d.*)-$", "-$1$2")
    )
    return text.replace_strict(distinct, tidy, default=None, return_dtype=pl.String)


def _pattern(mark: str) -> str:
    decimal, group = _MARKS[mark]
    return rf"^[+-]?(?:\d*|{_GROUPED.format(group)})(?:{decimal}\d*)?(?:e[+-]?\d+)?%?$"


def _decimal_mark(texts: Iterable[pl.Series]) -> str:
    """The mark with which more cells are numbers."""
    votes = 0
    doubt = None
    for text in texts:
        point, comma = (text.str.contains(_pattern(mark)) for mark in _MARKS)
        votes += int(point.sum()) - int(comma.sum())
        either = text.filter(comma & text.str.contains(",", literal=True))
        if doubt is None and len(either):
            doubt = f"{either[0]!r} in the column {text.name!r}"
    if votes == 0 and doubt:
        raise InputError(
            f"the comma of {doubt} could mark thousands or decimals: "
            "add --assume decimal=point or --assume decimal=comma"
        )
    return "comma" if votes < 0 else "point"


def _parsed(text: pl.Series, mark: str) -> pl.Series:
    decimal, group = _MARKS[mark]
    digits = text.str.replace_all(group, "").str.replace(decimal, ".").str.replace("%", "e-2")
    valid = text.str.contains(_pattern(mark)).fill_null(False)
    return digits.cast(pl.Float64, strict=False).set(~valid, None)
