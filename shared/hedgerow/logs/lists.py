"""Cells that hold several names, such as a question's tags."""

import re
from functools import reduce
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.engine.events import TEXT
from hedgerow.logs.cells import MISSING, as_arrow, as_text, check_decoded

Coded = tuple[list[list[str]], np.ndarray]
"""The distinct lists, which are far fewer than the rows, and which of them each row has."""

_DECODED_AT_ONCE = 1 << 18
# Some of DataShop's skills are in brackets too, as in `[SkillRule: Isolate x, y]`.
_LIST = re.compile(r"""\[(?:\s*['"\d].*|[^:\]]*)\]""", re.DOTALL)
_ITEM = r"""\s*(?:'([^']*)'|"([^"]*)"|([\d.]+(?= +\d|$)|[^,]+))"""


class Listed(NamedTuple):
    """A column of lists, how its cells are split, and what goes before each name."""

    column: pl.Series
    separator: str
    prefix: str = ""


def read_lists(*sources: Listed) -> pa.Array:
    """For each row, the names in all of these columns. It may need to be `decoded`."""
    column = sources[0].column
    if len(sources) == 1 and isinstance(column.dtype, pl.List | pl.Array):
        if column.dtype != pl.List(pl.String):
            column = column.cast(pl.List(column.dtype.inner))
            column = column.list.eval(pl.element().cast(pl.String).str.strip_suffix(".0"))
        return as_arrow(column)
    lists, codes = reduce(_united, map(_coded, sources))
    return pa.DictionaryArray.from_arrays(codes, pa.array(lists, pa.large_list(TEXT)))


def decoded(column: pl.Series | pa.Array) -> pl.Series | pa.Array | pa.ChunkedArray:
    """Lists stay coded while rows are dropped and sorted, since they can be most of a log."""
    if not isinstance(column, pa.DictionaryArray):
        return column
    starts = range(0, max(len(column), 1), _DECODED_AT_ONCE)
    return pa.chunked_array(
        [column.slice(at, _DECODED_AT_ONCE).dictionary_decode() for at in starts]
    )


def _coded(source: Listed) -> Coded:
    column, separator, prefix = source
    coded = as_arrow(column if column.dtype.is_integer() else as_text(column))
    coded = coded.dictionary_encode(null_encoding="encode")
    texts = as_text(pl.Series(column.name, coded.dictionary)).fill_null("")
    check_decoded(texts)
    lists = [[prefix + name for name in split(text, separator)] for text in texts]
    return lists, coded.indices.to_numpy()


def _united(first: Coded, second: Coded) -> Coded:
    size = len(second[0])
    coded = pa.array(first[1].astype(np.int64) * size + second[1]).dictionary_encode()
    lists = [
        first[0][pair // size] + second[0][pair % size] for pair in coded.dictionary.to_pylist()
    ]
    return lists, coded.indices.to_numpy()


def split(cell: str, separator: str) -> list[str]:
    """The distinct names in a JSON or Python list, or between separators.

    >>> split('["a,b", 7]', ","), split("['a', 'b']", ";"), split("22 33", ";")
    (['a,b', '7'], ['a', 'b'], ['22', '33'])
    """
    cell = cell.strip()
    if _LIST.fullmatch(cell):
        try:
            names = [str(name) for name in msgspec.json.decode(cell, type=list[str | int | float])]
        except msgspec.DecodeError:
            names = ["".join(groups) for groups in re.findall(_ITEM, cell[1:-1])]
    else:
        names = cell.split() if re.fullmatch(r"[\d ]+", cell) else re.split(separator, cell)
    return list(dict.fromkeys(n.strip() for n in names if n.strip().lower() not in MISSING))
