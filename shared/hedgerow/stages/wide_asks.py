"""Asks for many forecasts at once.

A pool spreads such an ask over consecutive rows, numbered in the column `part` from 0, and the
aggregator gathers them into one again. Between the two they must stay in one batch.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa

from hedgerow.columns import arrow, starts_of, with_columns


def in_pieces(
    batch: pa.RecordBatch, rows: np.ndarray, handle: Callable[[pa.RecordBatch], pa.RecordBatch]
) -> pa.RecordBatch:
    """Handle the batch piece by piece, so that each of `rows` meets the state left before it."""
    if len(rows) == 0:
        return handle(batch)
    edges = [0, *rows[rows > 0].tolist(), len(batch)]
    return pa.concat_batches([handle(batch[start:end]) for start, end in pairwise(edges)])


def widen(batch: pa.RecordBatch, parts: Mapping[str, pa.Array] | None) -> pa.RecordBatch:
    """Number the rows' parts. Given `parts`, the first row is followed by a copy for each."""
    batch = with_columns(batch, {"part": np.zeros(len(batch), np.int64)})
    if not parts:
        return batch
    count = len(next(iter(parts.values())))
    copies = batch.take(np.zeros(count, np.int64))
    copies = with_columns(copies, {**parts, "part": np.arange(1, count + 1)})
    return pa.concat_batches([batch[:1], copies, batch[1:]])


def gather(
    part: np.ndarray, asked: np.ndarray, chosen: np.ndarray, **fields: np.ndarray | pa.Array
) -> pa.Array:
    """For each ask, the `fields` of its `chosen` parts; missing for the other events."""
    heads, chosen = part == 0, chosen & (part > 0)
    counts = np.bincount(np.cumsum(heads)[chosen] - 1, minlength=np.count_nonzero(heads))
    items = pa.StructArray.from_arrays(list(map(arrow, fields.values())), names=list(fields))
    return pa.LargeListArray.from_arrays(
        starts_of(counts), items.filter(chosen), mask=pa.array(~asked[heads])
    )
