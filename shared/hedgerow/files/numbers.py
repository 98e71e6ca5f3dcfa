"""Numbers as people and spreadsheets write them."""

from collections import ChainMap
from collections.abc import Callable, Mapping

import polars as pl

from hedgerow.errors import InputError
from hedgerow.files.cells import Cells, Columns, as_text, is_missing

# Whole numbers in groups of three, or in India's groups of two before the last three.
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"
_SAMPLE = 10_000
_SIGNS = {"point": (r"\.", ","), "comma": (",", r"\.")}


def read_numbers(cells: Cells, *roles: str) -> Columns:
    """Columns as floats, and a problem for each cell that is neither a number nor missing.

    A file has one decimal mark, so its columns are read together.
    """
    columns = cells.take(*roles)
    words = ChainMap(*(dict(cells.vocabulary.words.get(role, {})) for role in columns))
    numbers = parse_numbers(cells, columns, words)
    flag_non_numbers(cells, columns, numbers)
    return numbers


def flag_non_numbers(cells: Cells, columns: Mapping[str, pl.Series], numbers: Columns) -> None:
    unread = {
        role: as_text(column)
        for role, column in columns.items()
        if numbers[role].null_count() > column.null_count()
    }
    if not unread:
        return
    # Most often they are all missing values, which one pass over every column can show.
    gaps = pl.concat([numbers[role] for role in unread]).is_null()
    if not is_missing(pl.concat(list(unread.values())).filter(gaps).unique()).all():
        for role, column in unread.items():
            cells.flag_unread(numbers[role], column, "is not a number")


def parse_numbers(
    cells: Cells, columns: Mapping[str, pl.Series], words: Mapping[str, str] = {}
) -> dict[str, pl.Series]:
    """Columns as floats, missing wherever a cell is not a finite number."""
    typed = {role: c.cast(pl.Float64) for role, c in columns.items() if _is_number(c.dtype)}
    texts = {role: as_text(c) for role, c in columns.items() if role not in typed}
    return _as_one(typed, _finite) | _as_one(texts, lambda t: _finite(_from_text(cells, t, words)))


def _as_one(columns: Columns, convert: Callable[[pl.Series], pl.Series]) -> Columns:
    """Convert columns end to end, so that thousands of experts cost no more than their cells."""
    if not columns:
        return {}
    stacked, start, converted = convert(pl.concat(list(columns.values()))).rechunk(), 0, {}
    for role, column in columns.items():
        converted[role] = stacked.slice(start, len(column)).alias(column.name)
        start += len(column)
    return converted


def _from_text(cells: Cells, text: pl.Series, words: Mapping[str, str]) -> pl.Series:
    numbers, mark = text.cast(pl.Float64, strict=False), cells.assume.get("decimal")
    if mark is None and (
        cells.sheet.may_group_with_points or _awkward(text, numbers).str.contains(",").any()
    ):
        mark = _decimal_mark(text.filter(text.str.contains("[,.]")), words)
    if mark == "comma":
        cells.note("decimal commas")
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        numbers = numbers.set(text.str.contains(".", literal=True), None)
    awkward = _awkward(text, numbers).unique()
    if awkward.is_empty():
        return numbers
    parsed = _parsed(_tidied(awkward, words), mark or "point")
    return numbers.fill_null(text.replace_strict(awkward, parsed, default=None))


def _awkward(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells that are more than a bare number."""
    if numbers.null_count() == text.null_count():
        return text.clear()
    return text.filter(numbers.is_null() & text.is_not_null())


def divided(numbers: pl.Series, divisor: float) -> pl.Series:
    """Correctly rounded, where Polars would multiply by the reciprocal."""
    return pl.Series(numbers.name, numbers.to_numpy() / divisor, nan_to_null=True)


def median(numbers: pl.Series) -> float:
    """Of the positive values, or 0 if there are none."""
    middle = numbers.filter(numbers > 0).median()
    return middle if isinstance(middle, float) else 0.0


def _is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def _finite(column: pl.Series) -> pl.Series:
    finite = column.is_finite()
    return column if finite.all() else column.set(~finite.fill_null(True), None)


def _tidied(text: pl.Series, words: Mapping[str, str]) -> pl.Series:
    """Without padding, currency signs, spaces between thousands or an accountant's minus."""
    return (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\p{Sc}", "")
        .str.strip_chars()
        .replace(dict(words))
        .str.replace("[\u2212\u2013]", "-")
        .str.replace_all("[ '\u2019](\\d{3}|%)", "$1")
        .str.replace(r"^\((.+)\)$|^(\d.*)-$", "-$1$2")
    )


def _pattern(mark: str) -> str:
    decimal, group = _SIGNS[mark]
    return rf"^[+-]?(?:\d*|{_GROUPED.format(group)})(?:{decimal}\d*)?(?:e[+-]?\d+)?%?$"


def _decimal_mark(text: pl.Series, words: Mapping[str, str]) -> str:
    """The mark with which more of these cells are numbers. A clear lead in a sample settles it."""
    for voters in (text.sample(min(len(text), _SAMPLE), seed=0), text):
        tidy = _tidied(voters, words)
        point, comma = (tidy.str.contains(_pattern(mark)) for mark in _SIGNS)
        lead = int(comma.sum()) - int(point.sum())
        if abs(lead) > _SAMPLE // 20:
            break
    if lead == 0 and comma.any():
        raise InputError(
            f"the mark in {tidy.filter(comma)[0]!r} could be for thousands or for decimals: "
            "add --assume decimal=point or --assume decimal=comma"
        )
    return "comma" if lead > 0 else "point"


def _parsed(text: pl.Series, mark: str) -> pl.Series:
    decimal, group = _SIGNS[mark]
    digits = text.str.replace_all(group, "").str.replace(decimal, ".").str.replace("%", "e-2")
    valid = text.str.contains(_pattern(mark)).fill_null(False)
    return digits.cast(pl.Float64, strict=False).set(~valid, None)
