"""Erasing students, at the right place among a batch's events."""

import numpy as np

from hedgerow.engine.batches import Columns
from hedgerow.engine.columns import equals
from hedgerow.engine.state import Store
from hedgerow.stages.wide_asks import Handler, in_pieces


def forgetting(store: Store, batch: Columns, handle: Handler) -> Columns:
    """Handle the batch, erasing each student that it forgets before their next event."""
    forgets = equals(batch["kind"], "forget")
    if not np.count_nonzero(forgets):
        return handle(batch)

    def handle_then_erase(piece: Columns) -> Columns:
        handled = handle(piece)
        store.drop(piece["owner"][equals(piece["kind"], "forget")])
        return handled

    return in_pieces(batch, _returns(batch["owner"], forgets), handle_then_erase)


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
