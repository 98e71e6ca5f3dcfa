"""Asks for many forecasts at once.

A pool spreads such an ask over consecutive rows, numbered in the column `part` from 0, and the
aggregator gathers them into one again. Between the two they must stay in one batch.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa

from hedgerow.engine.batches import Columns, arrow, concat, size, take
from hedgerow.engine.columns import equals, starts_of

Handler = Callable[[Columns], Columns]


def in_pieces(batch: Columns, rows: np.ndarray, handle: Handler) -> Columns:
    """Handle the batch piece by piece, so that each of `rows` meets the state left before it."""
    edges = [0, *rows[rows > 0].tolist(), size(batch)]
    return concat([handle(take(batch, slice(*ends))) for ends in pairwise(edges)])


def widening(batch: Columns, kind: str, parts_of: Handler, handle: Handler) -> Columns:
    """Handle the batch, with each ask of this kind followed by a copy for each of its parts.

    `parts_of` is given the ask, and returns the columns in which the copies differ from it.
    """
    batch = batch | {"part": np.zeros(size(batch), np.int64)}
    (asks,) = equals(batch["kind"], kind).nonzero()
    if len(asks) == 0:
        return handle(batch)

    def widen_then_handle(piece: Columns) -> Columns:
        if piece["kind"][0].as_py() != kind:
            return handle(piece)
        ask = take(piece, slice(1))
        parts = parts_of(ask)
        count = len(next(iter(parts.values())))
        copies = take(ask, np.zeros(count, np.int64)) | parts | {"part": np.arange(1, count + 1)}
        return handle(concat([ask, copies, take(piece, slice(1, None))]))

    return in_pieces(batch, asks, widen_then_handle)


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
