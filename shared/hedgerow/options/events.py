"""Trades as users send them, and their forecasts."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from hedgerow.engine.events import MAX_ASKED, Event, Extra, Name, Time
from hedgerow.engine.replies import Forecast

OPTION_TYPES = dict.fromkeys(["call", "calls", "c", "ce"], "call")
OPTION_TYPES |= dict.fromkeys(["put", "puts", "p", "pe"], "put")
STYLES = {"american": "american", "a": "american", "european": "european", "e": "european"}
PLACEHOLDER_VOL = 1e-4
"""Vendors write 0, 0.00001 or -99.99 where they have no volatility."""


class Trade(Event, kw_only=True):
    """An option trade. With neither `price` nor `iv` it asks for a forecast.

    The kind "smile" asks for the forecast at each of `strikes`, or at each strike seen so far.
    A trade whose `status` is "busted" or "cancelled", or whose `cancelled` is true, is not learned.
    """

    time: Time
    kind: Literal["smile"] | None = None
    underlying: Name | None = None
    expiry: Time
    strike: float | None = None
    type: Literal["call", "put"] | None = None
    spot: float | None = None
    forward: float | None = None
    price: float | None = None
    iv: float | None = None
    rate: float | None = None
    dividend_yield: float | None = None
    reference: float | None = None
    extra: Extra | None = None
    strikes: Annotated[list[float], Meta(max_length=MAX_ASKED)] | None = None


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
