"""Cutting events into steps of bounded work and memory.

A wide ask is one row that becomes up to a thousand, or a solve, so it weighs far more than a trade.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.domains import DOMAINS
from hedgerow_services.runtime.records import cut, write_arrow

STEP_WEIGHT = 8192
_WIDE_WEIGHT = 512
_ITEMS_A_UNIT = 16


def wide_asks(kind: str, batch: pa.RecordBatch) -> np.ndarray:
    """Which rows are wide asks that a pool has yet to spread over their parts."""
    names = batch.schema.names
    if "kind" not in names or "part" in names or batch["kind"].null_count == len(batch):
        return np.zeros(len(batch), np.bool_)
    wide = pa.array(DOMAINS[kind].wide_kinds, pa.string())
    return pc.is_in(batch["kind"], wide).to_numpy(zero_copy_only=False)


def weights(kind: str, batch: pa.RecordBatch) -> np.ndarray:
    domain, names = DOMAINS[kind], batch.schema.names
    found = np.where(wide_asks(kind, batch), _WIDE_WEIGHT, domain.weight)
    for field in domain.schema:
        if isinstance(field.type, pa.ListType | pa.LargeListType) and field.name in names:
            lengths = pc.list_value_length(batch[field.name]).fill_null(0)
            found += lengths.to_numpy() // _ITEMS_A_UNIT
    return found


def steps(kind: str, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
    # Weighing would add to the latency of a few events, which cannot be much over a step.
    is_few = len(batch) <= STEP_WEIGHT // _WIDE_WEIGHT
    return [batch] if is_few else cut(batch, STEP_WEIGHT, weights(kind, batch))


def write_steps(kind: str, batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, bytes]]:
    """Records of one step at most, since the next service commits a record whole."""
    for step in steps(kind, batch):
        yield from write_arrow(step)
