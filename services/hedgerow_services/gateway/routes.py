"""The gateway's asks and the topics that it follows, as the domains declare them."""

import codecs
import time
import uuid
from collections.abc import Sequence
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from hedgerow.domains import DOMAINS
from hedgerow.dpp.messages import Belief, Program
from hedgerow.engine.decode import unknown_field
from hedgerow.engine.domain import Ask, Domain, load
from hedgerow.engine.replies import Reject
from hedgerow.engine.spellings import as_name
from hedgerow_services.gateway.problems import Refused

PROGRAMS = Ask(
    summary="Lower and upper expectations from a program in the belief language",
    needs=("program", "queries"),
    unused=("quotes", "later"),
    example={"program": "var x >= 0\nE(x) <= 1", "queries": ["P(x >= 4)"]},
    seconds="hedgerow.dpp.limits:SECONDS",
)
_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def followed() -> dict[str, type]:
    """The type of each topic's records."""
    replies = {domain.topics[-1]: load(domain.reply) for domain in DOMAINS.values()}
    return replies | {"rejects": Reject}


def ask_routes() -> list["AskRoute"]:
    own = [AskRoute(ask, domain) for domain in DOMAINS.values() for ask in domain.asks]
    return [*own, AskRoute(PROGRAMS, None)]


class AskRoute:
    """An ask of a domain. A program belongs to none, since it has no stream and no state."""

    def __init__(self, ask: Ask, domain: Domain | None) -> None:
        self.ask, self.domain = ask, domain
        self.path = f"/v1/{domain.name}/{ask.name}" if domain else "/v1/programs"
        self.reply_topic = domain.topics[-1] if domain else "beliefs"
        self.reply = load(domain.reply) if domain else Belief
        self.has_offset = "offset" in self.reply.__struct_fields__
        """Whether a reply says where its ask is. If not, only a new id can tell whose it is."""
        self.seconds: float = load(ask.seconds)
        self._outcomes = domain.outcomes if domain else ()
        refused = {"kind", "format", *ask.unused, *self._outcomes}
        event = msgspec.structs.fields(domain.event if domain else Program)
        fields: Sequence[Any] = [
            (field.name, _without_none(field.type))
            if field.required or field.name in ask.needs
            else (field.name, field.type | None, None)
            for field in event
            if field.name not in refused
        ]
        name = "".join(part.title() for part in self.path.split("/")[2:]) + "Ask"
        self.type = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)

    def event(self, body: bytes) -> tuple[bytes, str | None, str | None]:
        """The event that asks it, the id that was made for it, and the id that this replaced."""
        body = body.removeprefix(codecs.BOM_UTF8)
        try:
            given = {name: raw for name, raw in _raw_fields(body).items() if bytes(raw) != b"null"}
            self._check_names(given)
            own = made = None
            if not self.has_offset:
                own = msgspec.json.decode(given.get("id", b"null"), type=str | int | None)
                # A program's id is its key too, and must not pass for the name of a stream.
                made = f" {uuid.uuid4().hex}"[bool(self.domain) :]
            if not self.domain:
                msgspec.json.decode(body, type=self.type)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refused(400, "malformed", str(error)) from None
        now = {"time": time.time()} if self.ask.is_about_now else {}
        added = {name: value for name, value in [("kind", self.ask.kind), ("id", made)] if value}
        return msgspec.json.encode(now | given | added), made, own if own is None else as_name(own)

    def _check_names(self, given: dict[str, Any]) -> None:
        known = self.type.__struct_fields__
        for name in given:
            if name in self._outcomes:
                raise Refused(400, "malformed", f"an ask has no `{name}`: post an event instead")
            if name not in known:
                raise Refused(400, "malformed", unknown_field(name, known))
        for name in self.ask.needs:
            if given.keys().isdisjoint(choices := name.split(" or ")):
                raise Refused(400, "malformed", f"`{choices[0]}` is missing")


def _without_none(hint: Any) -> Any:
    if get_origin(hint) not in (Union, UnionType):
        return hint
    return reduce(or_, (member for member in get_args(hint) if member is not NoneType))
