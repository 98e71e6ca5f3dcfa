"""The records that the services write for users, and those that open and close a run."""

from datetime import datetime
from typing import Any, Literal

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


class SmilePoint(msgspec.Struct):
    strike: float
    type: Literal["call", "put"]
    iv: float | None
    low: float | None
    high: float | None
    price: float | None


class VolForecast(Forecast, kw_only=True):
    """The implied volatility of a trade, forecast before it. `low` and `high` span 90%."""

    underlying: str
    expiry: datetime
    strike: float | None
    type: Literal["call", "put"] | None
    years: float
    forward: float | None
    forward_source: str | None
    low: float | None
    high: float | None
    flagged: bool | None
    """Whether the trade is far outside the interval."""
    naive: float | None = msgspec.field(name="baseline:naive")
    smoothed: float | None = msgspec.field(name="baseline:smoothed")
    regression: float | None = msgspec.field(name="baseline:regression")
    reference: float | None
    smile: list[SmilePoint] | None


class Chance(msgspec.Struct):
    question: str
    chance: float | None


class Strength(msgspec.Struct):
    tag: str
    chance: float | None


class ExamForecast(Forecast, kw_only=True):
    """The chance that an answer is correct, forecast before it."""

    course: str
    student: str
    question: str | None
    tags: list[str] | None
    course_mean: float | None = msgspec.field(name="baseline:course mean")
    student_mean: float | None = msgspec.field(name="baseline:student mean")
    question_mean: float | None = msgspec.field(name="baseline:question mean")
    chances: list[Chance] | None
    strengths: list[Strength] | None


class AdviceForecast(Forecast, kw_only=True):
    """The merged advice of a user's own experts. A settlement repeats the forecast it scores."""

    stream: str
    target: str | None
    average: float | None = msgspec.field(name="baseline:average")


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
    """The first 4,096 bytes of a JSON record that its first service rejected."""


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
