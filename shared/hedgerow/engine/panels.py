"""Advice on one event, as families give it and as the aggregator reads it.

A *panel* is a family's members for one scope, such as one student. An expert's name is its
family's, then its panel's label, and then its own.
"""

from functools import lru_cache

import msgspec
import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.native import (
    BYTE,
    Record,
    address_of,
    append_bytes,
    array_at,
    extend,
    handle,
    items,
    location,
    record_at,
    snprintf,
    structure,
    truncate,
)
from hedgerow.engine.record import LIST, TEXT, field_at, members, number_at
from hedgerow.engine.state import text_keys
from hedgerow.errors import InputError

MAX_SCOPES, MAX_PARTS = 4, 2
_TEXT, _LIST, _TIME, _NUMBER, _PART = range(5)
_NUMBER_TYPE = np.dtype("f8")
_MINUTES_A_DAY = 1440

FAMILY = structure(
    key="u8",
    members="i8",
    priors="i8",
    owned="?",
    scopes="i8",
    scope_kinds=("i8", MAX_SCOPES),
    scope_places=("i8", MAX_SCOPES),
    # The description as JSON, the start of each name, and then the end of each member's.
    texts="i8",
)
PANEL = structure(
    family="i8",
    key="u8",
    first="i8",  # where its members' advice starts
    item="i8",  # if a list names the family's panels, this one's place in it
    parts=("f8", MAX_PARTS),  # the numbers in its name that the event does not hold
    row="i8",  # of its first member among the aggregator's experts
)
BALLOT = structure(
    family="i8", panels=handle(0, PANEL).dtype, advice=handle(0, "f8").dtype, sure="?"
)
"""All the advice on an event so far, and the family whose turn it is. It is `sure` if no step of a
user's can raise, so that an event that `learns` will be learned."""


class Description(msgspec.Struct, frozen=True):
    """What an aggregator must know of a family. The fields are those of `Family`."""

    name: str
    members: tuple[str, ...]
    priors: tuple[float, ...]
    scope: tuple[str, ...]
    owned: bool

    @property
    def prefix(self) -> str:
        return f"{self.name} " if self.name and self.scope else self.name

    @property
    def suffixes(self) -> list[str]:
        return [member and f" {member}" for member in self.members]


@lru_cache(maxsize=256)
def describe(json: bytes | str) -> Description:
    return msgspec.json.decode(json, type=Description)


class CompiledFamily:
    """A description, as kernels read it from `address`."""

    def __init__(self, family: Description, event: np.dtype, times: frozenset[str]) -> None:
        words = [msgspec.json.encode(family), *map(str.encode, (family.prefix, *family.suffixes))]
        self._words = [np.frombuffer(word, BYTE) for word in words]
        self._texts = np.array([(0, location(word), len(word)) for word in self._words], TEXT)
        self._priors = np.array(family.priors)
        parts = [name for name in family.scope if name not in (event.names or ())]
        if len(family.scope) > MAX_SCOPES or len(parts) > MAX_PARTS:
            raise InputError(f"the scope of {family.name!r} has too many parts: {family.scope}")
        kinds, places = np.zeros((2, MAX_SCOPES), np.int64)
        for k, name in enumerate(family.scope):
            if name in parts:
                kinds[k], places[k] = _PART, parts.index(name)
            else:
                type, places[k] = event.fields[name][:2]  # type: ignore[index]
                kinds[k] = {TEXT: _TEXT, LIST: _LIST}.get(type, _TIME if name in times else _NUMBER)
        self._record = np.zeros((), FAMILY)
        self._record[()] = (
            *(text_keys([family.name])[0], len(family.members), location(self._priors)),
            *(family.owned, len(family.scope), kinds, places, location(self._texts)),
        )
        self.address = location(self._record)


@formula
def panel(out: Record, key: np.uint64) -> np.ndarray:
    """Add a panel, with a key that is different in every stream. Returns its advice, to be filled.

    Its members are asleep until they are given a number. A family adds each key at most once.
    """
    added = extend(out.panels, 1)[0]
    added.family, added.key, added.first, added.item = out.family, key, len(items(out.advice)), 0
    advice = extend(out.advice, record_at(out.family, FAMILY).members)
    for member in range(len(advice)):
        advice[member] = np.nan
    return advice


@formula
def last_panel(out: Record) -> Record:
    return items(out.panels)[-1]


@formula
def priors_of(family: Record) -> np.ndarray:
    return array_at(family.priors, family.members, _NUMBER_TYPE)


@formula
def family_text(family: Record, place: int) -> Record:
    return array_at(family.texts, 2 + family.members, TEXT)[place]


@formula
def append_text(names: Record, text: Record) -> None:
    append_bytes(names, text.address, text.size)


@tight
def append_label(names: Record, event: Record, chosen: Record) -> None:
    """Add to a buffer of bytes what sets a panel apart from its family's others."""
    family = record_at(chosen.family, FAMILY)
    for k in range(family.scopes):
        kind, place = family.scope_kinds[k], family.scope_places[k]
        if k:
            append_bytes(names, address_of(" "), 1)
        if kind == _TEXT:
            append_text(names, field_at(event, place, TEXT))
        elif kind == _LIST:
            append_text(names, members(field_at(event, place, LIST))[chosen.item].text)
        else:
            number = chosen.parts[place] if kind == _PART else number_at(event, place)[0]
            start, room = len(items(names)), extend(names, 32)
            if kind == _TIME:
                size = snprintf(room, "%04lld-%02lld-%02lldT%02lld:%02lld", _calendar(number))
            else:
                size = snprintf(room, "%.15g", (number,))
            truncate(names, start + min(size, 31))


@formula
def _calendar(seconds: float) -> tuple[int, int, int, int, int]:
    """The year, month, day, hour and minute in UTC. Years are counted from March."""
    days, minutes = divmod(np.int64(seconds // 60), _MINUTES_A_DAY)
    century, day = divmod(4 * (days + 719_468) + 3, 146_097)
    year, day = divmod(day | 3, 1461)
    month, day = divmod(5 * (day // 4) + 2, 153)
    date = 100 * century + year + (month > 9), (month + 2) % 12 + 1, day // 5 + 1
    return date[0], date[1], date[2], minutes // 60, minutes % 60  # type: ignore[return-value]
