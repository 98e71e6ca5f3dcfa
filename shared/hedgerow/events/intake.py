"""Admitting a batch's events to a first stage, and giving each of the others one reason."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.columns import equals, lengths, present, with_columns
from hedgerow.events.messages import MAX_NAME
from hedgerow.events.repeats import WINDOW, Repeats
from hedgerow.events.schemas import DEFAULT_STREAM, REJECTS, STREAM_COLUMNS, TEXT
from hedgerow.state import text_keys

NO_REJECTS = pa.RecordBatch.from_pylist([], schema=REJECTS)
_DEFAULT = pa.scalar(DEFAULT_STREAM, TEXT)

# UTF-8 takes at most four bytes for a character.
_MAX_NAME_BYTES = 4 * MAX_NAME


class Intake:
    """The verdicts on one batch. An event keeps the first reason that is found against it.

    `reason` is one of: malformed, missing value, out of range, too large, repeated id, expired,
    or what a stage adds.
    """

    def __init__(self, kind: str, batch: pa.RecordBatch, kinds: tuple[str, ...] = ()) -> None:
        self._stream_column = STREAM_COLUMNS[kind]
        self.names, self.streams = _streams(batch.column(self._stream_column))
        self.batch = batch
        self.accepted = np.ones(len(batch), np.bool_)
        self._verdicts: dict[int, tuple[str, str]] = {}

        problems, given = batch.column("problem"), batch.column("kind")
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
        items = np.flatnonzero(where)
        if len(items):
            events = np.diff(np.searchsorted(items, starts)) > 0
            self.reject(
                events, reason, lambda row: detail(items[np.searchsorted(items, starts[row])])
            )

    def require(self, name: str, given: np.ndarray) -> None:
        """Reject the events for which `given` does not hold."""
        self.reject(~given, "missing value", f"`{name}` is missing")

    def limit(self, name: str, values: np.ndarray, outside: np.ndarray, wanted: str) -> None:
        """Reject the events whose value is `outside` what is `wanted`."""
        self.reject(
            outside, "out of range", lambda row: f"`{name}` is {values[row]:g}, not {wanted}"
        )

    def limit_length(self, *names: str) -> None:
        """Reject the events in which one of these names is too long."""
        for name in names:
            too_long = lengths(self.batch.column(name)) > _MAX_NAME_BYTES
            self.reject(too_long, "too large", f"`{name}` is over {MAX_NAME:,} characters")

    def limit_count(self, name: str, most: int) -> None:
        """Reject the events in which this list is too long."""
        too_many = lengths(self.batch.column(name)) > most
        self.reject(too_many, "too large", f"`{name}` has over {most:,} entries")

    def reject_repeats(self, repeats: Repeats, counted: np.ndarray) -> None:
        """Reject the `counted` events that repeat an id, and use up the ids of the rest."""
        repeated = repeats.find(self.streams, self.batch.column("id"), counted & self.accepted)
        self.reject(repeated, "repeated id", f"the id is among its stream's last {WINDOW:,}")

    def rows(self, kept: tuple[str, ...], **added: np.ndarray | pa.Array) -> pa.RecordBatch:
        """The accepted events: their envelope, the `kept` columns, and the `added` ones."""
        batch = with_columns(
            self.batch.select(["row", "id", "kind", "time", self._stream_column, *kept]),
            {self._stream_column: self.names, "stream_key": self.streams, **added},
        )
        return batch.filter(self.accepted) if self._verdicts else batch

    def rejects(self) -> pa.RecordBatch:
        """The other events, in order."""
        if not self._verdicts:
            return NO_REJECTS
        rows = sorted(self._verdicts)
        reasons, details = zip(*map(self._verdicts.__getitem__, rows), strict=True)
        origin = (self.batch.column("row"), self.names, self.batch.column("id"))
        columns = [column.take(rows) for column in origin]
        return pa.record_batch([*columns, reasons, details], schema=REJECTS)


def _streams(names: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each event's stream, by name and by key."""
    if names.null_count == len(names):
        return pa.repeat(_DEFAULT, len(names)), text_keys(pa.repeat(_DEFAULT, 1)).repeat(len(names))
    unnamed = lengths(names) == 0
    if unnamed.any():
        names = pc.if_else(unnamed, _DEFAULT, names)
    return names, text_keys(names)
