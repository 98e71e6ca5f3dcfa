"""Reading columns of times, text and lists as the arrays that kernels take."""

from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel, tight
from hedgerow.engine.events import NUMBER, TIME
from hedgerow.engine.native import address_of, copy

Columns = dict[str, Any]
"""Arrow or NumPy arrays of equal length, by name."""

_EPOCH, _SECOND = np.datetime64(0, "us"), np.timedelta64(1_000_000, "us")


@kernel
def seconds(times: np.ndarray) -> np.ndarray:
    """Epoch seconds, with NaN for each missing time."""
    return (times - _EPOCH) / _SECOND


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that a kernel that takes users' arrays is compiled only once."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.setflags(write=False)
    return view


def present(column: pa.Array) -> np.ndarray:
    """Where a column has a value."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.bool_)
    return column.is_valid().to_numpy(zero_copy_only=False)


def _offsets(column: pa.Array) -> np.ndarray:
    buffer = memoryview(column.buffers()[1]).toreadonly()
    return np.frombuffer(buffer, np.int64, len(column) + 1, 8 * column.offset)


def lengths(column: pa.Array) -> np.ndarray:
    """The bytes in each large string, or the items in each large list; 0 where it is missing."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.int64)
    offsets = _offsets(column)
    sizes = offsets[1:] - offsets[:-1]
    return sizes * present(column) if column.null_count else sizes


def characters(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Strings as `(starts, bytes)`, in the manner of `ragged`. A missing one is empty."""
    if not isinstance(texts, pa.LargeStringArray):
        texts = texts.cast(pa.large_string())
    if texts.null_count:
        texts = texts.fill_null("")
    data = memoryview(texts.buffers()[2] or b"").toreadonly()
    return _offsets(texts), np.frombuffer(data, np.uint8)


def equals(texts: pa.Array, text: str) -> np.ndarray:
    """Where a text column holds exactly this text."""
    if texts.null_count == len(texts):
        return np.zeros(len(texts), np.bool_)
    return _equals(*characters(texts), np.frombuffer(text.encode(), np.uint8))


@kernel
def _equals(starts: np.ndarray, data: np.ndarray, text: np.ndarray) -> np.ndarray:
    same = np.empty(len(starts) - 1, np.bool_)
    for row in range(len(same)):
        same[row] = starts[row + 1] - starts[row] == len(text)
        for at in range(len(text) * same[row]):
            same[row] &= data[starts[row] + at] == text[at]
    return same


def ragged(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """A list column as `(starts, items)`: row i holds `items[starts[i]:starts[i + 1]]`."""
    starts = starts_of(lengths(column))
    # Flattening is slow to start, and needless if every item belongs to a row.
    return starts, column.values if len(column.values) == starts[-1] else column.flatten()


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


def joined_spans(addresses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The bytes at each address, end to end."""
    joined = np.empty(sizes.sum(), np.uint8)
    _join(np.array(addresses), np.array(sizes), joined)
    return joined


@tight
def _join(addresses: np.ndarray, sizes: np.ndarray, joined: np.ndarray) -> None:
    end = address_of(joined)
    for k in range(len(sizes)):
        copy(end, addresses[k], sizes[k])
        end += sizes[k]


def texts(sizes: np.ndarray, data: np.ndarray) -> pa.Array:
    """The strings whose UTF-8 stands end to end in `data`."""
    return pa.LargeStringArray.from_buffers(
        len(sizes), *map(pa.py_buffer, (starts_of(sizes), data))
    )


def array(column: pa.Array) -> np.ndarray:
    """A NumPy column. It is always writable, or each kernel would be compiled for both kinds."""
    if column.null_count == len(column) and column.type == NUMBER:
        return np.full(len(column), np.nan)
    return column.to_numpy(zero_copy_only=False, writable=True)


def arrow(column: Any) -> pa.Array:
    """An Arrow column, missing wherever an array has NaN or NaT."""
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind == "M":
        return pa.array(column, TIME)
    return number_columns(column[None])[0] if column.dtype == np.float64 else pa.array(column)


def number_columns(rows: np.ndarray) -> list[pa.Array]:
    """A column for each row of a matrix. Arrow's own search for NaN is ten times slower."""
    count, given = rows.shape[1], rows == rows
    valid, counts = np.packbits(given, 1, "little"), np.add.reduce(given, 1, np.int32).tolist()
    columns = []
    for row, bits, known in zip(rows, valid, counts, strict=True):
        values = pa.py_buffer(np.ascontiguousarray(row))
        buffers = [pa.py_buffer(bits) if known < count else None, values]
        columns.append(pa.Array.from_buffers(NUMBER, count, buffers, count - known))
    return columns


def to_arrow(columns: Columns) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(map(arrow, columns.values())), names=list(columns))
