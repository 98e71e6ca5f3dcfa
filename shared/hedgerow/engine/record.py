"""An event as the loop holds it: one record, with its own fields and all that steps work out.

A number that is missing is NaN, and a time is epoch seconds. Missing text and lists are empty.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import NUMBER, TIME
from hedgerow.engine.native import (
    BYTE,
    Record,
    address_of,
    array_at,
    record_at,
    structure,
)
from hedgerow.engine.state.keys import text_key, text_keys
from hedgerow.errors import InputError

TEXT = structure(key="u8", address="i8", size="i8")
LIST = structure(address="i8", size="i8")
ITEM = structure(text=TEXT, value="f8")
"""Of a list: a name, a number, or both."""
_NUMBER = np.dtype("f8")
MAX_BASELINES = 6
BASELINE = "baseline:"
"""What the name of a baseline's column starts with."""

FAULT = structure(reason="i8", detail="i8", field="i8", value="f8", text=TEXT)
"""Why an event is rejected. The first three are the addresses of constant strings."""

ENVELOPE = structure(
    index="i8",  # its place in the batch, or -1 if it came alone
    id=TEXT,
    kind=TEXT,
    problem=TEXT,
    stream=TEXT,
    time="f8",
    stream_key="u8",
    owner="u8",  # the key of its book or student, or else of its stream
    epoch="i8",
    part="i8",  # its place among the rows that a wide ask was spread over
    silent="i8",  # whether it is being learned again, after a correction
    counts="?",  # whether it changes any state, and so uses up its id
    learns="?",  # whether the experts learn its outcome
    passes="?",  # whether only the steps that run `always` see it
    rejected="?",
    unfinished="?",  # whether it leaves work for a step's `finish`
    fault=FAULT,
    outcome="f8",
    forecast="f8",
    loss="f8",
    spread="f8",  # the expected size of the error, if a family gives one
    low="f8",
    high="f8",
    flagged="?",
    baselines=("f8", MAX_BASELINES),
    leaders=LIST,
    leader_weights=LIST,
)
"""The fields that every event starts with, so that the engine's steps compile only once."""


class EventType:
    """A domain's record, and where each column of its stages stands in it."""

    def __init__(
        self,
        domain: Domain,
        baselines: Sequence[str] = (),
        renamed: Mapping[str, str] = {},
        **derived: Any,
    ) -> None:
        """`renamed` sets aside fields that steps would overwrite. Steps fill those `derived`."""
        self.domain, self.baselines = domain, tuple(baselines)
        self._renamed = {domain.stream: "stream", **renamed}
        sent = {field.name: field.type for field in domain.schema if field.name != "row"}
        fields = {name: ENVELOPE[name] for name in ENVELOPE.names or ()}
        own = {self._renamed.get(name, name): _field_type(type) for name, type in sent.items()}
        if taken := own.keys() & fields.keys() - {
            "id",
            "kind",
            "problem",
            "time",
            "stream",
            "outcome",
        }:
            raise InputError(f"the engine has its own use for a field named {min(taken)!r}")
        self.dtype = structure(
            **fields, **{n: t for n, t in (own | derived).items() if n not in fields}
        )
        self._offsets = {name: field[1] for name, field in (self.dtype.fields or {}).items()}
        self.times = frozenset(name for name, type in sent.items() if type == TIME)
        self.sent = {
            name: (
                NUMBER if type == pa.bool_() else type,
                self._offsets[self._renamed.get(name, name)],
            )
            for name, type in sent.items()
        }
        """The type and the offset of each field that users send."""
        self._offsets[domain.stream] = self._offsets["stream"]
        for place, name in enumerate(baselines):
            self._offsets[BASELINE + name] = self._offsets["baselines"] + 8 * place

    def offset(self, column: str) -> int | None:
        """Of the field that a column holds, once the first stage has worked on it."""
        offset = self._offsets.get(column)
        return self.sent[column][1] if offset is None and column in self.sent else offset


def _field_type(column: pa.DataType) -> np.dtype:
    if column in (NUMBER, TIME) or pa.types.is_boolean(column):
        return np.dtype("f8")
    return LIST if pa.types.is_large_list(column) else TEXT


@cache
def blank(dtype: np.dtype) -> np.ndarray:
    """An event with every field missing."""
    event, (empty,) = np.zeros((), dtype), text_keys([""])
    for name in dtype.names or ():
        if dtype[name].base.kind == "f":
            event[name] = np.nan
        elif dtype[name] == TEXT:
            event[name]["key"] = empty
    return event


@formula
def characters(text: Record) -> np.ndarray:
    return array_at(text.address, text.size, BYTE)


@formula
def set_text(text: Record, address: int, size: int) -> None:
    text.address, text.size = address, size
    text.key = text_key(characters(text))


@formula
def set_word(text: Record, word: str) -> None:
    set_text(text, address_of(word), len(word))


@formula
def is_word(text: Record, word: str) -> bool:
    """Whether a text field holds this constant."""
    if text.size != len(word):
        return False
    same = True
    for at, character in enumerate(array_at(address_of(word), len(word), BYTE)):
        same &= characters(text)[at] == character
    return same


@formula
def members(items: Record) -> np.ndarray:
    """The items of a list field."""
    return array_at(items.address, items.size, ITEM)


@formula
def field_at(event: Record, offset: int, like: np.dtype) -> Record:
    return record_at(address_of(event) + offset, like)


@formula
def number_at(event: Record, offset: int) -> np.ndarray:
    """A field that is a number, as an array of one."""
    return array_at(address_of(event) + offset, 1, _NUMBER)


@formula
def reject(event: Record, reason: str, detail: str) -> bool:
    """Reject the event, unless it has been already. Returns whether this is the reason it gets.

    `reason` is one of a fixed few. `detail` is a template, which may name the `{field}`, `{value}`
    and `{text}` that the caller puts in `event.fault`, and the stage's own `words`.
    """
    if event.rejected:
        return False
    event.rejected, event.counts, event.learns = True, False, False
    event.fault.reason, event.fault.detail = address_of(reason), address_of(detail)
    return True


@formula
def refuse(event: Record, reason: str, detail: str) -> None:
    """`reject`, for a cause that lies in earlier events. The steps so far still note the event."""
    counts = event.counts
    reject(event, reason, detail)
    event.counts = counts


@formula
def reject_value(event: Record, reason: str, detail: str, field: str, value: float) -> None:
    if reject(event, reason, detail):
        event.fault.field, event.fault.value = address_of(field), value


@formula
def require(event: Record, field: str, given: bool) -> None:
    if not given:
        reject_value(event, "missing value", "`{field}` is missing", field, 0.0)


@formula
def limit(event: Record, field: str, value: float, low: float, high: float, wanted: str) -> None:
    """Reject the event if the value is outside these limits, as not what is `wanted`."""
    if ((value < low) | (value > high)) and not event.rejected:
        reject_value(event, "out of range", "`{field}` is {value:g}, not {text}", field, value)
        event.fault.text.address, event.fault.text.size = address_of(wanted), len(wanted)


@formula
def limit_length(event: Record, field: str, text: Record, most: int) -> None:
    # UTF-8 takes at most four bytes for a character.
    if text.size > 4 * most:
        reject_value(
            event, "too large", "`{field}` is over {value:,.0f} characters", field, float(most)
        )


@formula
def limit_count(event: Record, field: str, items: Record, most: int) -> None:
    if items.size > most:
        reject_value(
            event, "too large", "`{field}` has over {value:,.0f} entries", field, float(most)
        )
