"""How far a feed has come."""

import time
from collections.abc import Sequence

from hedgerow.engine.events import Event, Name
from hedgerow.options.events import Trade

FIRST_LOOK_BACK = 3600.0
_KEPT = 20_000
OVERLAP = 10.0
"""Seconds that are fetched again, since trades in different contracts can arrive out of order."""


class Cursor:
    """The trades that Kafka has, as far back as a new connection could repeat them."""

    def __init__(self) -> None:
        self._start = time.time() - FIRST_LOOK_BACK
        self._times: dict[Name | None, float] = {}

    @property
    def since(self) -> float:
        """The epoch second from which a new connection must fetch."""
        return max(self._times.values()) - OVERLAP if self._times else self._start

    def unseen(self, events: Sequence[Event]) -> list[Event]:
        return [e for e in events if not isinstance(e, Trade) or e.id not in self._times]

    def advance(self, events: Sequence[Event]) -> None:
        self._times |= {e.id: float(e.time) for e in events if isinstance(e, Trade)}
        if len(self._times) > 2 * _KEPT:
            self._times = dict(sorted(self._times.items(), key=lambda item: item[1])[-_KEPT:])
