"""Python's values as columns."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

_DTYPES = {
    frozenset(): pl.Null,
    frozenset([str]): pl.String,
    frozenset([bool]): pl.Boolean,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
}


def column_of(name: str, values: Sequence[Any]) -> pl.Series:
    """Typed if the values are of one simple type, and otherwise text."""
    if dtype := _DTYPES.get(frozenset(map(type, values)) - {type(None)}):
        with suppress(TypeError, OverflowError):
            return pl.Series(name, values, dtype)
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value).removesuffix(".0")


def advice_column(values: Sequence[Any]) -> pl.Series:
    """Each row's mapping as a list of pairs, so that a sleeping expert takes no room."""
    rows = [v if isinstance(v, dict) else {} if v is None else {"advice": v} for v in values]
    flat = itertools.chain.from_iterable
    pairs = pl.DataFrame(
        [
            column_of("expert", list(flat(rows))).cast(pl.String),
            column_of("value", list(flat(map(dict.values, rows)))),
        ]
    )
    starts = np.cumsum([0, *map(len, rows)])
    return pl.Series("advice", pa.LargeListArray.from_arrays(starts, pairs.to_struct().to_arrow()))
