"""Finding events that repeat a recent id of their stream."""

import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel
from hedgerow.engine.columns import lengths
from hedgerow.engine.state import Store, combine, text_keys

WINDOW = 100_000


class Repeats:
    """Remembers each stream's last `WINDOW` ids."""

    def __init__(self, store: Store) -> None:
        self._streams = store.table("id counts", [("count", "i8")])
        self._ids = store.table("ids", [("number", "i8"), ("stream", "i8")])
        self._added = 0

    def find(self, streams: np.ndarray, ids: pa.Array, counted: np.ndarray) -> np.ndarray:
        """Which of the `counted` events repeat an id. The ids of the others are now used."""
        if ids.null_count == len(ids):
            return np.zeros(len(ids), np.bool_)
        counted = counted & (lengths(ids) > 0)
        stream_rows = self._streams.rows(streams, streams, counted)
        id_rows = self._ids.rows(combine(streams, text_keys(ids)), streams, counted)
        repeated = _mark(self._streams.records, self._ids.records, stream_rows, id_rows, counted)
        self._added += len(ids)
        if self._added > max(WINDOW, len(self._ids.keys) // 8):
            self._sweep()
        return repeated

    def _sweep(self) -> None:
        """Free the rows of ids that no longer count. No result depends on when this happens."""
        rows = self._ids.used()
        ids = self._ids.records[rows]
        age = self._streams.records["count"][ids["stream"]] - ids["number"]
        self._ids.erase(rows[age >= WINDOW])
        self._added = 0


@kernel
def _mark(
    streams: np.ndarray,
    ids: np.ndarray,
    stream_rows: np.ndarray,
    id_rows: np.ndarray,
    counted: np.ndarray,
) -> np.ndarray:
    repeated = np.zeros(len(counted), np.bool_)
    for i in range(len(counted)):
        if not counted[i]:
            continue
        stream, seen = streams[stream_rows[i]], ids[id_rows[i]]
        repeated[i] = seen.number > 0 and stream.count - seen.number < WINDOW
        if not repeated[i]:
            stream.count += 1
            seen.number, seen.stream = stream.count, stream_rows[i]
    return repeated
