"""The records that the services write for users, and those that open and close a run."""

from datetime import datetime
from typing import Any

import msgspec


class Leader(msgspec.Struct):
    """One of the experts with the most weight behind a forecast."""

    expert: str
    advice: float
    weight: float


class Forecast(msgspec.Struct, kw_only=True):
    """Fields of every forecast."""

    offset: int
    """Of the event's record, in the same partition of the input topic."""
    row: int
    """The event's place in an Arrow batch; 0 for a JSON record."""
    id: str | None
    kind: str | None
    time: datetime | None
    forecast: float | None
    """Null if no expert was awake."""
    outcome: float | None
    """Null for an ask."""
    loss: float | None
    leaders: list[Leader] | None


class Origin(msgspec.Struct):
    """Where a record is in Kafka."""

    topic: str
    partition: int
    offset: int
    row: int
    """The event's place in an Arrow batch; 0 for a JSON record."""


class Reject(msgspec.Struct):
    """An event that could not be used."""

    reason: str
    """One of a fixed few."""
    detail: str
    stream: str | None
    id: str | None
    origin: Origin
    event: str | None
    """The event as JSON, to be mended and sent again. It is cut short past 128 KiB."""


class Opening(msgspec.Struct, forbid_unknown_fields=True):
    """Gives a run, or a new live stream, its settings. Its header `hedgerow-control` is `open`."""

    settings: dict[str, Any] = {}
    """The preset and any others, by the names that `--set` takes."""
    stream: str | None = None
    """The live stream to open, if the record has no `hedgerow-run` header."""
    live: bool = False
    """Whether the run's events are learned by the live streams."""


class Closed(msgspec.Struct):
    """Follows a run's last forecast in a partition. Its header `hedgerow-control` is `close`."""

    closed: str
    """The run's name."""
