"""Advice as users send it, and its forecasts."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hedgerow.engine.events import Event, Name, Time
from hedgerow.engine.replies import Forecast

MAX_EXPERTS = 20_000
MAX_LEVELS, MAX_VALUES = 1000, 100_000
"""The most quantiles or classes in one event, and the most of those times its experts."""

Names = Annotated[list[Name], Meta(max_length=MAX_VALUES)]
Numbers = Annotated[list[float], Meta(max_length=MAX_VALUES)]

# A class statement cannot name a field `class`.
_Classified: Any = msgspec.defstruct(
    "Classified", [("class", Names | None, None)], bases=(Event,), kw_only=True
)


class Advice(_Classified, kw_only=True):  # type: ignore[call-arg]
    """Advice from a user's own experts. Without an outcome it asks for a forecast.

    With a `target` and no outcome it stays pending, until an event with the same `series` and
    `target` and an outcome settles it, at every `horizon`.

    Quantiles and chances of classes take the place of `advice`, as the columns of a long table:
    lists of one length for `expert`, `value`, and `quantile` or `class`. The class that happened
    is the `outcome_class`.
    """

    stream: Name | None = None
    series: Name | None = None
    horizon: float | None = None
    target: Name | None = None
    outcome: float | bool | None = None
    outcome_class: Name | None = None
    outcome_time: Time | None = None
    advice: Annotated[dict[str, float | None], Meta(max_length=MAX_EXPERTS)] | None = None
    expert: Names | None = None
    value: Numbers | None = None
    quantile: Numbers | None = None


class Level(msgspec.Struct):
    """The forecast of one quantile or class, beside the experts' mean and median."""

    quantile: float | None
    label: str | None = msgspec.field(name="class")
    forecast: float
    average: float = msgspec.field(name="baseline:average")
    median: float = msgspec.field(name="baseline:median")


class AdviceForecast(Forecast, kw_only=True):
    """The merged advice of a user's own experts. A settlement repeats the forecast it scores.

    With a `distribution`, `forecast` is the quantile nearest the median. For classes it is the
    chance of the likeliest, and `outcome` is whether that one happened.
    """

    stream: str
    series: str | None = None
    horizon: float | None = None
    target: str | None
    outcome_time: datetime | None = None
    outcome_class: str | None = None
    average: float | None = msgspec.field(name="baseline:average")
    median: float | None = msgspec.field(name="baseline:median", default=None)
    distribution: list[Level] | None = None
