"""Cheap moves between Arrow batches, which stages exchange, and the arrays that kernels read."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.compiled import kernel

MICROSECONDS = 1e6
_FLOAT = pa.float64()


def floats(column: pa.Array) -> np.ndarray:
    """A float column with NaN for each missing value."""
    if column.null_count == len(column):
        return frozen(np.full(len(column), np.nan))
    return frozen(column.to_numpy(zero_copy_only=False))


def seconds(column: pa.Array) -> np.ndarray:
    """A time column as epoch seconds, with NaN for each missing value."""
    return floats(column.view(pa.int64())) / MICROSECONDS


def flags(column: pa.Array) -> np.ndarray:
    """A boolean column with no missing values."""
    return frozen(column.to_numpy(zero_copy_only=False))


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that a kernel compiles once whether or not Arrow made a copy."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.setflags(write=False)
    return view


def ragged(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """A list column as `(starts, items)`: row i holds `items[starts[i]:starts[i + 1]]`."""
    return starts_of(lengths(column)), column.flatten()


def present(column: pa.Array) -> np.ndarray:
    """Where a column has a value."""
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count == 0)
    return flags(column.is_valid())


def equals(texts: pa.Array, text: str) -> np.ndarray:
    """Where a text column holds exactly this text."""
    if texts.null_count == len(texts):
        return np.zeros(len(texts), np.bool_)
    matches = pc.equal(texts, _scalar(text))
    return flags(matches.fill_null(False) if matches.null_count else matches)


@cache
def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def lengths(column: pa.Array) -> np.ndarray:
    """The bytes in each large string, or the items in each large list; 0 where it is missing."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64)
    offsets = np.frombuffer(column.buffers()[1], np.int64)[column.offset :][: len(column) + 1]
    sizes = offsets[1:] - offsets[:-1]
    return sizes * present(column) if column.null_count else sizes


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each row's items start, given how many each has."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=starts[1:])
    return starts


@kernel
def parents(starts: np.ndarray) -> np.ndarray:
    """The row that each item of a ragged column belongs to."""
    rows = np.empty(starts[-1], np.int64)
    for row in range(len(starts) - 1):
        for item in range(starts[row], starts[row + 1]):
            rows[item] = row
    return rows


def arrow(column: np.ndarray | pa.Array) -> pa.Array:
    """An Arrow column, missing wherever an array has NaN."""
    if isinstance(column, pa.Array):
        return column
    # Arrow's own search for NaN is ten times slower than NumPy's.
    missing = np.count_nonzero(column != column) if column.dtype == np.float64 else 0
    if missing == 0:
        return pa.array(column)
    buffers = np.packbits(column == column, bitorder="little"), np.ascontiguousarray(column)
    return pa.Array.from_buffers(_FLOAT, len(column), list(map(pa.py_buffer, buffers)), missing)


def with_columns(
    batch: pa.RecordBatch, columns: Mapping[str, np.ndarray | pa.Array]
) -> pa.RecordBatch:
    """The batch with these columns added or replaced."""
    names = batch.schema.names
    for name, column in columns.items():
        if name in names:
            batch = batch.set_column(names.index(name), name, arrow(column))
        else:
            batch = batch.append_column(name, arrow(column))
    return batch
