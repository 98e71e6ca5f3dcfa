"""Advice that waits for its outcome."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store

# `number` is the issuing event's place in its stream, from 1, or 0 once it is settled.
_TARGET = np.dtype([("number", "i8"), ("stream", "i8"), ("forecast", "f8"), ("event", "i8")])

TAKEN, UNKNOWN = 1, 2
_SWEEP_EVERY = 10_000


class Matches(NamedTuple):
    """Per event of a batch."""

    rows: np.ndarray
    refusals: np.ndarray
    """0, `TAKEN` if the target is already pending, or `UNKNOWN` if there is nothing to settle."""
    origins: np.ndarray
    """For a settlement, the event of this batch that it settles, or else -1."""
    issued: np.ndarray
    """For the settlement of an earlier batch's advice, the forecast that was issued."""


class Pending:
    """Each pending target's advice and issued forecast, until it is settled or lapses."""

    def __init__(self, store: Store, patience: int) -> None:
        self._targets = store.table("pending", _TARGET, labelled=True)
        self._streams = store.table("event counts", [("count", "i8")])
        self._patience, self._unswept = patience, 0

    def match(
        self,
        streams: np.ndarray,
        targets: np.ndarray,
        counted: np.ndarray,
        issues: np.ndarray,
        settles: np.ndarray,
    ) -> Matches:
        """Open the targets that are issued, and close those that are settled, in order."""
        stream_rows = self._streams.rows(streams, streams, counted)
        rows = self._targets.rows(targets, streams, issues | settles)
        refusals, origins, issued = _match(
            self._targets.records, self._streams.records, rows, stream_rows,
            counted, issues, settles, self._patience,
        )  # fmt: skip
        return Matches(rows, refusals, origins, issued)

    def advice(self, rows: np.ndarray, type: pa.DataType) -> pa.Array:
        """The advice that earlier batches left in these rows."""
        return pa.array(list(map(msgspec.json.decode, self._targets.labels[rows])), type)

    def hold(self, rows: np.ndarray, advice: pa.Array, forecasts: np.ndarray) -> None:
        """Keep what was issued for the targets in these rows, where they are still open."""
        records = self._targets.records
        still_open = np.flatnonzero(records["number"][rows])
        # A target may be issued, settled and issued again: the last assignment stands.
        rows = rows[still_open]
        records["forecast"][rows], records["event"][rows] = forecasts[still_open], -1
        lists = advice.take(still_open).to_pylist()
        self._targets.labels[rows] = [msgspec.json.encode(items).decode() for items in lists]

    def tidy(self, rows: np.ndarray) -> None:
        """Free those of these rows that are closed, and now and then all that have lapsed."""
        self._unswept += len(rows)
        if self._unswept > max(_SWEEP_EVERY, len(self._targets.keys) // 8):
            rows, self._unswept = self._targets.used(), 0
        rows = np.unique(rows[rows > 0])
        targets = self._targets.records[rows]
        age = self._streams.records["count"][targets["stream"]] - targets["number"]
        self._targets.erase(rows[(targets["number"] == 0) | (age >= self._patience)])


@kernel
def _match(
    targets: np.ndarray,
    streams: np.ndarray,
    rows: np.ndarray,
    stream_rows: np.ndarray,
    counted: np.ndarray,
    issues: np.ndarray,
    settles: np.ndarray,
    patience: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    refusals, origins = np.zeros(len(rows), np.int8), np.full(len(rows), -1)
    issued = np.full(len(rows), math.nan)
    for i in range(len(rows)):
        if not counted[i]:
            continue
        stream, target = streams[stream_rows[i]], targets[rows[i]]
        is_open = target.number > 0 and stream.count - target.number < patience
        if (issues[i] and is_open) or (settles[i] and not is_open):
            refusals[i] = TAKEN if issues[i] else UNKNOWN
            continue
        stream.count += 1
        if issues[i]:
            target.number, target.stream, target.event = stream.count, stream_rows[i], i
        elif settles[i]:
            origins[i], issued[i], target.number = target.event, target.forecast, 0
    return refusals, origins, issued
