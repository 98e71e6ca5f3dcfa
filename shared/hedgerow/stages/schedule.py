"""Outcomes that a log gives beside their advice, but that were known only at `outcome_time`."""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hedgerow.engine.state import Store, combine

_HELD = np.dtype([("due", "f8"), ("number", "i8"), ("outcome", "f8")])


class Agenda(NamedTuple):
    """A batch's events, with a settlement put in wherever a held outcome falls due."""

    events: np.ndarray
    """The event itself, or the one just before which the settlement stands."""
    inserted: np.ndarray
    targets: np.ndarray
    """The key that ties a held outcome to its advice, or 0."""
    outcomes: np.ndarray
    """NaN where the outcome is held back."""


class Schedule:
    """Holds each outcome until its stream has an event at or after its time."""

    def __init__(self, store: Store) -> None:
        self._held = store.table("held outcomes", _HELD)
        self._streams = store.table("held counts", [("count", "i8")])

    def arrange(
        self,
        events: np.ndarray,
        streams: np.ndarray,
        times: np.ndarray,
        due: np.ndarray,
        outcomes: np.ndarray,
    ) -> Agenda:
        """The agenda for these events of a batch. `due` is NaN for an outcome known at once."""
        streams, times, due, outcomes = (c[events] for c in (streams, times, due, outcomes))
        late, waiting = ~np.isnan(due), self._take_due(streams, times)
        if not waiting and not late.any():
            none = np.zeros(len(events), np.uint64)
            return Agenda(events, np.zeros(len(events), np.bool_), none, outcomes)

        rows = self._streams.rows(streams, streams, late)
        counts = self._streams.records["count"]
        agenda = []
        columns = (column.tolist() for column in (rows, streams, times, due, outcomes))
        for place, (row, stream, time, known_at, outcome) in enumerate(zip(*columns, strict=True)):
            queue = waiting[stream]
            while queue and queue[0][0] <= time:
                agenda.append((place, True, *heapq.heappop(queue)[1:]))
            if known_at == known_at:
                counts[row] += 1
                heapq.heappush(queue, (known_at, int(counts[row]), outcome))
                agenda.append((place, False, counts[row], np.nan))
            else:
                agenda.append((place, False, 0, outcome))
        self._hold(waiting)

        places, inserted, numbers, known = map(np.array, zip(*agenda, strict=True))
        targets = np.where(numbers > 0, combine(streams[places], numbers), np.uint64(0))
        return Agenda(events[places], inserted, targets, known)

    def _take_due(self, streams: np.ndarray, times: np.ndarray) -> dict[int, list]:
        """Remove the held outcomes that this batch may reach, as a heap for each stream."""
        waiting = defaultdict(list)
        rows = self._held.used()
        if len(rows):
            reached = self._held.records["due"][rows] <= np.fmax.reduce(times, initial=-np.inf)
            rows = rows[reached & np.isin(self._held.owners[rows], streams)]
            held = zip(
                self._held.records[rows].tolist(), self._held.owners[rows].tolist(), strict=True
            )
            for outcome, stream in sorted(held):
                waiting[stream].append(outcome)
            self._held.erase(rows)
        return waiting

    def _hold(self, waiting: dict[int, list]) -> None:
        held = np.array([outcome for queue in waiting.values() for outcome in queue], _HELD)
        streams = np.repeat(np.array(list(waiting), np.uint64), [len(q) for q in waiting.values()])
        keys = combine(streams, held["number"])
        rows = self._held.rows(keys, streams, np.ones(len(held), np.bool_))
        self._held.records[rows] = held
