"""The events that users send, as JSON objects."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

MAX_NAME = 1000
MAX_TAGS = 200
MAX_EXPERTS = 20_000
MAX_ASKED = 500

Time = Annotated[float | str, Meta(description="ISO 8601 (UTC unless stated), or epoch seconds")]
Name = Annotated[str, Meta(max_length=MAX_NAME)] | int


class Event(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Fields of every event. Unknown fields are ignored."""

    id: Name | None = None
    """Comes back in the reply or the reject. An event that repeats one is rejected."""
    time: Time | None = None
    format: Literal[1] = 1


class Trade(Event, kw_only=True):
    """An option trade. With neither `price` nor `iv` it asks for a forecast.

    The kind "smile" asks for the forecast at each of `strikes`, or at each strike seen so far.
    """

    time: Time
    expiry: Time
    kind: Literal["smile"] | None = None
    underlying: Name | None = None
    strike: float | None = None
    type: Literal["call", "put"] | None = None
    spot: float | None = None
    forward: float | None = None
    price: float | None = None
    iv: float | None = None
    rate: float | None = None
    dividend_yield: float | None = None
    reference: float | None = None
    strikes: Annotated[list[float], Meta(max_length=MAX_ASKED)] | None = None


class Answer(Event, kw_only=True):
    """A student's answer. Without `correct` it asks for a forecast.

    The kind "chances" asks for the student's chance on each of `questions`, and their strength in
    each of `tags` or else in those questions' tags. The kind "forget" erases the student.
    """

    student: Name
    kind: Literal["chances", "forget"] | None = None
    course: Name | None = None
    question: Name | None = None
    correct: float | bool | None = None
    tags: Annotated[list[Name], Meta(max_length=MAX_TAGS)] | None = None
    questions: Annotated[list[Name], Meta(max_length=MAX_ASKED)] | None = None


class Advice(Event, kw_only=True):
    """Advice from a user's own experts. Without `outcome` it asks for a forecast.

    With a `target` and no outcome it stays pending, until an event with the same `target` and an
    `outcome` settles it.
    """

    stream: Name | None = None
    advice: Annotated[dict[str, float | None], Meta(max_length=MAX_EXPERTS)] | None = None
    outcome: float | bool | None = None
    target: Name | None = None
    outcome_time: Time | None = None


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
    style: Literal["european", "american"] | None = None
    queries: Annotated[list[str], Meta(max_length=MAX_ASKED)] | None = None
    rate: float | None = None
    repair: bool | None = None
    max_age: float | None = None
    """For an ask: the age in seconds at which a quote lapses."""


MESSAGES: dict[str, type[Event]] = {
    "trades": Trade,
    "answers": Answer,
    "advice": Advice,
    "quotes": Quote,
}
