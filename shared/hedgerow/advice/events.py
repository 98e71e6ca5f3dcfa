"""Advice as users send it, and its forecasts."""

from typing import Annotated

import msgspec
from msgspec import Meta

from hedgerow.engine.events import Event, Name, Time
from hedgerow.engine.replies import Forecast

MAX_EXPERTS = 20_000


class Advice(Event, kw_only=True):
    """Advice from a user's own experts. Without `outcome` it asks for a forecast.

    With a `target` and no outcome it stays pending, until an event with the same `target` and an
    `outcome` settles it.
    """

    stream: Name | None = None
    target: Name | None = None
    outcome: float | bool | None = None
    outcome_time: Time | None = None
    advice: Annotated[dict[str, float | None], Meta(max_length=MAX_EXPERTS)] | None = None


class AdviceForecast(Forecast, kw_only=True):
    """The merged advice of a user's own experts. A settlement repeats the forecast it scores."""

    stream: str
    target: str | None
    average: float | None = msgspec.field(name="baseline:average")
