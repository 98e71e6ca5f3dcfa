"""Cheap moves between Arrow batches, which stages exchange, and the arrays that kernels read."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

MICROSECONDS = 1e6


def floats(column: pa.Array) -> np.ndarray:
    """A float column with NaN for each missing value."""
    return frozen(column.to_numpy(zero_copy_only=False))


def seconds(column: pa.Array) -> np.ndarray:
    """A time column as epoch seconds, with NaN for each missing value."""
    return floats(column.view(pa.int64())) / MICROSECONDS


def flags(column: pa.Array) -> np.ndarray:
    """A boolean column with no missing values."""
    return frozen(column.to_numpy(zero_copy_only=False))


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that a kernel compiles once whether or not Arrow made a copy."""
    view = array.view()
    view.flags.writeable = False
    return view


def ragged(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """A list column as `(starts, items)`: row i holds `items[starts[i]:starts[i + 1]]`."""
    offsets = column.offsets.to_numpy().astype(np.int64)
    return offsets - offsets[0], column.values[offsets[0] : offsets[-1]]


def parents(starts: np.ndarray) -> np.ndarray:
    """The row that each item of a ragged column belongs to."""
    return np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])


def arrow(column: np.ndarray | pa.Array) -> pa.Array:
    """An Arrow column, missing wherever an array has NaN."""
    return column if isinstance(column, pa.Array) else pa.array(column, from_pandas=True)


def with_columns(
    batch: pa.RecordBatch, columns: Mapping[str, np.ndarray | pa.Array]
) -> pa.RecordBatch:
    """The batch with these columns added or replaced."""
    merged = dict(zip(batch.schema.names, batch.columns, strict=True)) | dict(columns)
    return pa.RecordBatch.from_arrays([arrow(c) for c in merged.values()], names=list(merged))
