"""Admitting a batch's events to a first stage, and giving each of the others one reason."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.compiled import kernel
from hedgerow.domains import DOMAINS
from hedgerow.engine.batches import Columns, arrow, select, size, take
from hedgerow.engine.columns import equals, lengths, present
from hedgerow.engine.events import DEFAULT_STREAM, MAX_NAME, REJECTS, TEXT
from hedgerow.engine.repeats import WINDOW, Repeats
from hedgerow.engine.state import text_keys

NO_REJECTS = pa.RecordBatch.from_pylist([], schema=REJECTS)
ABOVE_ZERO = math.ulp(0)
_DEFAULT = pa.scalar(DEFAULT_STREAM, TEXT)

# UTF-8 takes at most four bytes for a character.
_MAX_NAME_BYTES = 4 * MAX_NAME


class Intake:
    """The verdicts on one batch. An event keeps the first reason that is found against it.

    `reason` is one of: malformed, missing value, out of range, too large, repeated id, expired,
    or what a stage adds.
    """

    def __init__(self, kind: str, batch: Columns, kinds: tuple[str, ...] = ()) -> None:
        self._stream_column = DOMAINS[kind].stream
        self.names, self.streams = _streams(batch[self._stream_column])
        self.batch = batch
        self.accepted = np.ones(size(batch), np.bool_)
        self._verdicts: dict[int, tuple[str, str]] = {}

        problems, given = batch["problem"], batch["kind"]
        if problems.null_count < len(problems):
            self.reject(present(problems), "malformed", lambda row: problems[row].as_py())
        self.of_kind = {name: equals(given, name) for name in kinds}
        if given.null_count < len(given):
            known = np.any([lengths(given) == 0, *self.of_kind.values()], axis=0)
            self.reject(~known, "malformed", f"`kind` must be one of {list(kinds)}, or absent")
        self.limit_length(self._stream_column, "id")

    def reject(self, where: np.ndarray, reason: str, detail: str | Callable[[int], str]) -> None:
        """Reject these events. `detail` may be a function of the event's place in the batch."""
        if not np.count_nonzero(where):
            return
        for row in np.flatnonzero(where & self.accepted).tolist():
            self._verdicts[row] = reason, detail if isinstance(detail, str) else detail(row)
        self.accepted = self.accepted & ~where

    def reject_items(
        self, starts: np.ndarray, where: np.ndarray, reason: str, detail: Callable[[int], str]
    ) -> None:
        """Reject the events whose lists hold these items. `detail` is given the first such item."""
        if np.count_nonzero(where):
            items = np.flatnonzero(where)
            events = np.diff(np.searchsorted(items, starts)) > 0
            self.reject(
                events, reason, lambda row: detail(items[np.searchsorted(items, starts[row])])
            )

    def require(self, name: str, given: np.ndarray) -> None:
        """Reject the events for which `given` does not hold."""
        if np.count_nonzero(given) < len(given):
            self.reject(~given, "missing value", f"`{name}` is missing")

    def limit(self, name: str, values: np.ndarray, low: float, high: float, wanted: str) -> None:
        """Reject the events whose value is below `low` or above `high`, as not what is `wanted`."""
        if _any_outside(values, low, high):
            self.refuse(name, values, (values < low) | (values > high), wanted)

    def refuse(self, name: str, values: np.ndarray, where: np.ndarray, wanted: str) -> None:
        """Reject these events, whose value is not what is `wanted`."""
        self.reject(where, "out of range", lambda row: f"`{name}` is {values[row]:g}, not {wanted}")

    def limit_length(self, *names: str) -> None:
        """Reject the events in which one of these names is too long."""
        for name in names:
            if self.batch[name].get_total_buffer_size() > _MAX_NAME_BYTES:
                too_long = lengths(self.batch[name]) > _MAX_NAME_BYTES
                self.reject(too_long, "too large", f"`{name}` is over {MAX_NAME:,} characters")

    def limit_count(self, name: str, most: int) -> None:
        """Reject the events in which this list is too long."""
        if len(self.batch[name].values) > most:
            too_many = lengths(self.batch[name]) > most
            self.reject(too_many, "too large", f"`{name}` has over {most:,} entries")

    def reject_repeats(self, repeats: Repeats, counted: np.ndarray) -> None:
        """Reject the `counted` events that repeat an id, and use up the ids of the rest."""
        repeated = repeats.find(self.streams, self.batch["id"], counted & self.accepted)
        self.reject(repeated, "repeated id", f"the id is among its stream's last {WINDOW:,}")

    def rows(self, kept: tuple[str, ...], **added: Any) -> Columns:
        """The accepted events: their envelope, the `kept` columns, and the `added` ones."""
        batch = select(self.batch, ("row", "id", "kind", "time", self._stream_column, *kept))
        batch |= {self._stream_column: self.names, "stream_key": self.streams, **added}
        return take(batch, np.flatnonzero(self.accepted)) if self._verdicts else batch

    def rejects(self) -> pa.RecordBatch:
        """The other events, in order."""
        if not self._verdicts:
            return NO_REJECTS
        rows = sorted(self._verdicts)
        reasons, details = zip(*map(self._verdicts.__getitem__, rows), strict=True)
        origin = (arrow(self.batch["row"]), self.names, self.batch["id"])
        columns = [column.take(rows) for column in origin]
        return pa.record_batch([*columns, reasons, details], schema=REJECTS)


def _streams(names: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each event's stream, by name and by key."""
    if names.null_count == len(names):
        return _default_streams(len(names))
    unnamed = lengths(names) == 0
    if np.count_nonzero(unnamed):
        names = pc.if_else(unnamed, _DEFAULT, names)
    return names, text_keys(names)


@lru_cache(maxsize=4)
def _default_streams(count: int) -> tuple[pa.Array, np.ndarray]:
    names = pa.repeat(_DEFAULT, count)
    return names, text_keys(names)


@kernel
def _any_outside(values: np.ndarray, low: float, high: float) -> bool:
    outside = False
    for i in range(len(values)):
        outside |= (values[i] < low) | (values[i] > high)
    return outside
