"""Erasing students, at the right place among a batch's events."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from hedgerow.columns import equals
from hedgerow.stages.wide_asks import in_pieces
from hedgerow.state import Store


def forgetting(
    store: Store, batch: pa.RecordBatch, handle: Callable[[pa.RecordBatch], pa.RecordBatch]
) -> pa.RecordBatch:
    """Handle the batch, erasing each student that it forgets before their next event."""
    forgets = equals(batch.column("kind"), "forget")
    if not forgets.any():
        return handle(batch)

    def handle_then_erase(piece: pa.RecordBatch) -> pa.RecordBatch:
        handled = handle(piece)
        store.drop(piece.column("owner").to_numpy()[equals(piece.column("kind"), "forget")])
        return handled

    return in_pieces(batch, _returns(batch.column("owner").to_numpy(), forgets), handle_then_erase)


def _returns(students: np.ndarray, forgets: np.ndarray) -> np.ndarray:
    """Where a forgotten student comes back. Erasing takes a pass over the state, so it waits."""
    returns, waiting = [], set[np.uint64]()
    for row in np.flatnonzero(np.isin(students, students[forgets])):
        if students[row] in waiting:
            returns.append(row)
            waiting.clear()
        if forgets[row]:
            waiting.add(students[row])
    return np.array(returns, np.int64)
