"""The questions that the gateway passes on, and the topics on which they travel."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

import msgspec

from hedgerow.domains import DOMAINS
from hedgerow.dpp.messages import Belief, Program
from hedgerow.engine import replies

REPLIES: dict[str, type] = {
    **{domain.topics[-1]: domain.reply for domain in DOMAINS.values() if domain.replayable},
    "beliefs": Belief,
    "rejects": replies.Reject,
}


class Ask(NamedTuple):
    path: str
    summary: str
    topic: str
    reply_topic: str
    kind: str | None
    type: type[msgspec.Struct]


def _fields_of(name: str, topic: str, needed: str, optional: str) -> type[msgspec.Struct]:
    """The type of an ask, made of some fields of the topic's message."""
    event = DOMAINS[topic].event if topic in DOMAINS else Program
    known = {field.name: field for field in msgspec.structs.fields(event)}
    fields: Sequence[Any] = [
        *((name, _without_none(known[name].type)) for name in needed.split()),
        *((name, known[name].type | None, None) for name in ("id", *optional.split())),
    ]
    # A misspelt stream, or an outcome, would otherwise be dropped without a word.
    return msgspec.defstruct(
        name, fields, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
    )


def _without_none(hint: Any) -> Any:
    if get_origin(hint) not in (Union, UnionType):
        return hint
    return reduce(or_, (member for member in get_args(hint) if member is not NoneType))


_MARKET = "underlying spot forward rate dividend_yield"

ASKS = [
    Ask(
        "/v1/trades/forecast",
        "The implied volatility of the next trade in a contract",
        "trades",
        "vol-forecasts",
        None,
        _fields_of("VolAsk", "trades", "time expiry strike type", f"{_MARKET} reference"),
    ),
    Ask(
        "/v1/trades/smile",
        "The forecast at each of `strikes`, or at each strike seen so far",
        "trades",
        "vol-forecasts",
        "smile",
        _fields_of("SmileAsk", "trades", "time expiry", f"{_MARKET} strikes type"),
    ),
    Ask(
        "/v1/answers/forecast",
        "The chance that a student answers a question correctly",
        "answers",
        "exam-forecasts",
        None,
        _fields_of("ExamAsk", "answers", "student question", "course tags time"),
    ),
    Ask(
        "/v1/answers/chances",
        "A student's chance on each of `questions`, and strength in each tag",
        "answers",
        "exam-forecasts",
        "chances",
        _fields_of("ChancesAsk", "answers", "student", "course questions tags time"),
    ),
    Ask(
        "/v1/advice/forecast",
        "Your experts' advice, merged. With a `target` it is scored when the outcome is posted",
        "advice",
        "forecasts",
        None,
        _fields_of("AdviceAsk", "advice", "advice", "stream target time"),
    ),
    Ask(
        "/v1/quotes/belief",
        "Lower and upper expectations from a book's live quotes",
        "quotes",
        "beliefs",
        "belief",
        _fields_of("BeliefAsk", "quotes", "queries", "underlying expiry time rate repair max_age"),
    ),
    Ask(
        "/v1/programs",
        "Lower and upper expectations from a program in the belief language",
        "programs",
        "beliefs",
        None,
        _fields_of("ProgramAsk", "programs", "program queries", "degree"),
    ),
]
