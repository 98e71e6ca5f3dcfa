"""Trades as users send them, and their forecasts."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
import pyarrow as pa
from msgspec import Meta

from hedgerow.engine.events import MAX_ASKED, NUMBER, TEXT, TIME, Event, Extra, Name, Time
from hedgerow.engine.replies import Forecast

OPTION_TYPES = dict.fromkeys(["call", "calls", "c", "ce"], "call")
OPTION_TYPES |= dict.fromkeys(["put", "puts", "p", "pe"], "put")
STYLES = {"american": "american", "a": "american", "european": "european", "e": "european"}
PLACEHOLDER_VOL = 1e-4
"""Vendors write 0, 0.00001 or -99.99 where they have no volatility."""
SIDES = dict.fromkeys(["buy", "b", "bought", "buyer", "1", "+1"], "buy")
SIDES |= dict.fromkeys(["sell", "s", "sold", "seller", "-1"], "sell")
SECONDS_PER_YEAR = 365 * 86400.0
MAX_EXPIRIES = 100
MAX_DIVIDENDS = 64
"""That an underlying holds. One that has been paid makes way for a new one."""


class Trade(Event, kw_only=True):
    """An option trade. With neither `price` nor `iv` it asks for a forecast.

    The kind "quote" gives a contract's `bid`, `ask` or `mark`, and "dividend" gives a cash
    `dividend` and its `ex_date`. "surface" asks for fair values, and "smile" for one expiry's.
    A trade whose `status` is "busted" or "cancelled", or whose `cancelled` is true, is not learned.
    """

    time: Time
    kind: Literal["quote", "dividend", "smile", "surface"] | None = None
    underlying: Name | None = None
    expiry: Time | None = None
    strike: float | None = None
    type: Literal["call", "put"] | None = None
    style: Literal["european", "american"] | None = None
    spot: float | None = None
    forward: float | None = None
    price: float | None = None
    iv: float | None = None
    rate: float | None = None
    dividend_yield: float | None = None
    bid: float | None = None
    ask: float | None = None
    mark: float | None = None
    side: Literal["buy", "sell"] | None = None
    size: float | None = None
    reference: float | None = None
    extra: Extra | None = None
    ex_date: Time | None = None
    dividend: float | None = None
    strikes: Annotated[list[float], Meta(max_length=MAX_ASKED)] | None = None
    deltas: Annotated[list[float], Meta(max_length=MAX_ASKED)] | None = None
    expiries: Annotated[list[Name], Meta(max_length=MAX_EXPIRIES)] | None = None
    """Times, spelled as `expiry` is."""
    bounds: bool | None = None
    """Whether to give the `lower` and `upper` prices that the live quotes prove."""


class SurfacePoint(msgspec.Struct):
    """One option's fair value. The Greeks are at a fixed `iv`, and per unit of `forward`."""

    expiry: datetime
    strike: float
    type: Literal["call", "put"]
    forward: float
    discount: float
    iv: float
    price: float
    delta: float
    gamma: float
    vega: float
    theta: float
    low: float
    high: float
    """With `low`, a 90% interval for the volatility at which the market prices this strike."""
    forward_source: str
    age: float
    """Seconds since the latest trade or quote behind it."""
    observations: int
    """The trades and live quotes of its own expiry."""
    exercise: float | None
    """The part of an American price that pays for early exercise."""
    lower: float | None
    upper: float | None


_COLUMNS = {"expiry": TIME, "type": TEXT, "forward_source": TEXT, "observations": pa.int64()}
POINT = pa.struct({name: _COLUMNS.get(name, NUMBER) for name in SurfacePoint.__struct_fields__})


class VolForecast(Forecast, kw_only=True):
    """The implied volatility of a trade, forecast before it. `low` and `high` span 90%."""

    underlying: str
    expiry: datetime | None
    strike: float | None
    type: Literal["call", "put"] | None
    years: float | None
    forward: float | None
    forward_source: str | None
    low: float | None
    high: float | None
    flagged: bool | None
    """Whether the trade is far outside the interval, outside its quotes and over a tick away."""
    severity_widths: float | None
    severity_ticks: float | None
    """How far the trade is from the forecast: in half-widths of the interval, and in ticks."""
    naive: float | None = msgspec.field(name="baseline:naive")
    smoothed: float | None = msgspec.field(name="baseline:smoothed")
    regression: float | None = msgspec.field(name="baseline:regression")
    reference: float | None
    mid: float | None = msgspec.field(name="baseline:mid")
    mark: float | None = msgspec.field(name="baseline:mark")
    smile: list[SurfacePoint] | None
    surface: list[SurfacePoint] | None
