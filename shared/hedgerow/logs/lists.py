"""Cells that hold several names, such as a question's tags."""

import re

import msgspec
import polars as pl

from hedgerow.logs.cells import MISSING, Cells, as_text, check_decoded

TEXTS = pl.List(pl.String)


def read_lists(cells: Cells, role: str, separator: str, prefix: str = "") -> pl.Series:
    column = cells.columns.pop(role)
    if isinstance(column.dtype, pl.List | pl.Array):
        if column.dtype == TEXTS:
            return column
        column = column.cast(pl.List(column.dtype.inner))
        return column.list.eval(pl.element().cast(pl.String).str.strip_suffix(".0"))
    # A log has far fewer distinct cells than rows.
    distinct = column.drop_nulls().unique()
    texts = as_text(distinct).fill_null("")
    check_decoded(texts)
    lists = [[prefix + name for name in split(text, separator)] for text in texts]
    places = column.replace_strict(
        distinct, range(len(distinct)), default=len(distinct), return_dtype=pl.UInt32
    )
    return pl.Series([*lists, []], dtype=TEXTS).gather(places)


def split(cell: str, separator: str) -> list[str]:
    """The distinct names in a JSON or Python list, or between separators.

    >>> split('["a,b", 7]', ","), split("['a', 'b']", ";"), split("22 33", ";")
    (['a,b', '7'], ['a', 'b'], ['22', '33'])
    """
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):
        try:
            names = [str(name) for name in msgspec.json.decode(cell, type=list[str | int | float])]
        except msgspec.DecodeError:
            names = ["".join(groups) for groups in re.findall(_ITEM, cell[1:-1])]
    else:
        names = cell.split() if re.fullmatch(r"[\d ]+", cell) else re.split(separator, cell)
    return list(dict.fromkeys(n.strip() for n in names if n.strip().lower() not in MISSING))


_ITEM = r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]+))"""
