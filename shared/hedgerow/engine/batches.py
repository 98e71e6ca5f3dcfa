"""A batch of events as stages work on it, and as it travels between services.

Any call into Arrow costs more than all the arithmetic on one event, so stages hand each other plain
dicts of columns, and Arrow batches are made only at the ends.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.engine.events import NUMBER, TIME

Columns = dict[str, Any]
"""Columns of equal length, by name, with `row` among them.

Floats, times and keys are writable NumPy arrays, with NaN or NaT where a value is missing. Text and
lists are Arrow arrays. One that is costly to make may wait as an object with a `to_arrow` method.
"""

_IN_NUMPY = (NUMBER, TIME, pa.uint64())


class Missing(NamedTuple):
    """A column with no values."""

    rows: int
    type: pa.DataType

    def to_arrow(self) -> pa.Array:
        return pa.nulls(self.rows, self.type)


def size(batch: Columns) -> int:
    return len(batch["row"])


def select(batch: Columns, names: Iterable[str]) -> Columns:
    return {name: batch[name] for name in names}


def without(batch: Columns, *names: str) -> Columns:
    return {name: column for name, column in batch.items() if name not in names}


def take(batch: Columns, rows: np.ndarray | slice) -> Columns:
    """The events at these places."""
    made = {n: c if isinstance(c, np.ndarray) else arrow(c) for n, c in batch.items()}
    return {n: c[rows] if isinstance(rows, slice) else c.take(rows) for n, c in made.items()}


def concat(batches: Sequence[Columns]) -> Columns:
    """Batches with the same columns, one after another."""
    if len(batches) == 1:
        return batches[0]
    return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}


def _joined(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], np.ndarray):
        return np.concatenate(pieces)
    return pa.concat_arrays(list(map(arrow, pieces)))


def from_arrow(batch: pa.RecordBatch) -> Columns:
    return {
        name: array(column) if column.type in _IN_NUMPY else column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }


def to_arrow(batch: Columns) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(arrow, batch.values())), names=list(batch))


def array(column: pa.Array) -> np.ndarray:
    """A NumPy column. It is always writable, or each kernel would be compiled for both kinds."""
    if column.null_count == len(column) and column.type == NUMBER:
        return np.full(len(column), np.nan)
    return column.to_numpy(zero_copy_only=False, writable=True)


def arrow(column: Any) -> pa.Array:
    """An Arrow column, missing wherever an array has NaN or NaT."""
    if not isinstance(column, np.ndarray):
        return column if isinstance(column, pa.Array) else column.to_arrow()
    if column.dtype.kind == "M":
        return pa.array(column, TIME)
    # Arrow's own search for NaN is ten times slower than NumPy's.
    missing = np.count_nonzero(column != column) if column.dtype == np.float64 else 0
    if missing == 0:
        return pa.array(column)
    buffers = np.packbits(column == column, bitorder="little"), np.ascontiguousarray(column)
    return pa.Array.from_buffers(NUMBER, len(column), list(map(pa.py_buffer, buffers)), missing)
