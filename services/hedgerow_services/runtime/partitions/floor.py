"""Doubting a committed offset that has gone backwards.

A Kafka 4 group coordinator that loses and regains its partition while loading it can answer
before it has finished, with offsets that are minutes old. Going on from one would repeat outputs.
"""

import time

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import Unreachable
from hedgerow_services.runtime.broker.transactions import Committed

PATIENCE_SECONDS = 60


class Floor:
    """The highest offset that is known to have been committed."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._offset = 0
        self._doubted_since: float | None = None

    def lift(self, offset: int) -> None:
        self._offset = max(self._offset, offset)

    def check(self, found: Committed | None) -> None:
        """Have the owner ask again if Kafka reports less, and stop it if that goes on."""
        if (found.offset if found else 0) >= self._offset:
            self.lift(found.offset if found else 0)
            self._doubted_since = None
            return
        reported = f"the offset {found.offset}" if found else "no offset"
        doubt = f"Kafka reports {reported} for {self._place}, where {self._offset} was committed"
        self._doubted_since = self._doubted_since or time.monotonic()
        if time.monotonic() - self._doubted_since < PATIENCE_SECONDS:
            raise Unreachable(doubt)
        raise InputError(
            f"{doubt}; restart the group's coordinator, or if the offsets have expired or were "
            "moved, go on from the checkpoints with `hedgerow snapshot` and `hedgerow restore`"
        )
