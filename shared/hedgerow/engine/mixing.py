"""What an expert that is built on others has lately drawn on, in each stream."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula
from hedgerow.engine.columns import texts
from hedgerow.engine.native import Record, structure
from hedgerow.engine.state import Store, write

MEMORY = 200
"""The events that the moving average is over."""


class Shares:
    """A moving average of the size of each part. Parts may have the same name."""

    def __init__(self, store: Store, family: str, parts: Sequence[str]) -> None:
        record = structure(sizes=("f4", len(parts)), events="i4")
        self.table = store.table(f"{family} shares", record)
        self._streams, self._parts = store.streams, np.array(parts)

    def by_part(self) -> tuple[pa.Array, dict[str, np.ndarray]]:
        """The streams, and each part's share in them. A stream's shares sum to 1."""
        rows = self.table.used()
        rows = rows[self.table.records["sizes"][rows].any(axis=1)]
        sizes = self.table.records["sizes"][rows].astype(np.float64)
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        streams = texts(*self._streams.labels(self._streams.find(self.table.owners[rows])))
        names = dict.fromkeys(self._parts.tolist())
        return streams, {name: shares[:, self._parts == name].sum(axis=1) for name in names}


@formula
def note_sizes(shares: Record, stream: np.uint64, sizes: np.ndarray) -> None:
    mean = write(shares, stream, stream)
    mean.events = min(mean.events + 1, MEMORY)
    rate = np.float32(1) / np.float32(mean.events)
    for part in range(len(sizes)):
        mean.sizes[part] += rate * (abs(sizes[part]) - mean.sizes[part])
