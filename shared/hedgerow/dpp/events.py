"""Quotes as users send them."""

from typing import Annotated, Literal

from msgspec import Meta

from hedgerow.dpp.limits import VIEWS
from hedgerow.engine.events import MAX_ASKED, Event, Name, Time


class Quote(Event, kw_only=True):
    """A bid and an ask, which replace the contract's older ones. An empty side is withdrawn.

    The kind "belief" asks `queries` of the book. "watch" does too, and again under the same `id`
    as the book moves, until "unwatch" names that `id`.
    """

    kind: Literal["belief", "watch", "unwatch"] | None = None
    underlying: Name | None = None
    expiry: Time | None = None
    strike: float | None = None
    type: Literal["call", "put"] | None = None
    bid: float | None = None
    ask: float | None = None
    forward: float | None = None
    spot: float | None = None
    """The underlying's price at the time of the quote, which tightens an American book."""
    style: Literal["european", "american"] | None = None
    queries: Annotated[list[str], Meta(max_length=MAX_ASKED)] | None = None
    views: Annotated[list[str], Meta(max_length=VIEWS)] | None = None
    """For an ask: statements in the belief language, which count beside the quotes."""
    expiry2: Time | None = None
    """For an ask: a later expiry. The queries are then about S1 and S2."""
    dividends: float | None = None
    """For an ask: the most cash that the underlying pays before the last expiry."""
    rate: float | None = None
    repair: bool | None = None
    max_age: float | None = None
    """For an ask: the age in seconds at which a quote lapses."""
