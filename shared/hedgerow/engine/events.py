"""What all events have in common, as the objects that users send and as columns."""

from typing import Annotated, Any, Literal

import msgspec
import pyarrow as pa
from msgspec import Meta, inspect

MAX_NAME = 1000
MAX_EXTRA = 4000
MAX_ASKED = 500
CORRECTIONS = ("cancel", "amend")
"""The kinds of event that correct the earlier one with the same `id`."""
DEFAULT_STREAM = "default"
"""The stream of an event that names none."""

TEXT = pa.large_string()
NUMBER = pa.float64()
TIME = pa.timestamp("us", "UTC")
ADVICE = pa.large_list(pa.struct({"expert": TEXT, "value": NUMBER}))

ENVELOPE = {
    # The event's place in its input. Stages carry it to the event's forecast or reject.
    "row": pa.int64(),
    "id": TEXT,
    # Missing for a plain event or ask.
    "kind": TEXT,
    # Set by a reader that could not understand the event, so that it is rejected in its place.
    "problem": TEXT,
    "time": TIME,
}

# `reason` is one of a fixed few, fit for a metric's label. `detail` is for a person.
REJECTS = pa.schema({"row": pa.int64(), "stream": TEXT, "id": TEXT, "reason": TEXT, "detail": TEXT})

CANCELLED = "cancelled: "
"""Begins the `problem` of an event that says that it did not stand, such as a busted trade."""

FLAGGED = "flagged: "
"""Begins the `detail` of a reject that is also an outlier."""

Time = Annotated[float | str, Meta(description="ISO 8601 (UTC unless stated), or epoch seconds")]
Name = Annotated[str, Meta(max_length=MAX_NAME)] | int
Extra = Annotated[dict[str, Any] | str, Meta(description="Further fields, for your own experts")]


class Event(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Fields of every event. One with no outcome is rejected if it has any other."""

    id: Name | None = None
    """Comes back in the reply or the reject. An event that repeats one is rejected."""
    time: Time | None = None
    format: Literal[1] = 1


class Correction(msgspec.Struct):
    """Takes back or changes an earlier event. It names its stream in the same field as that did.

    An amendment also has the fields that change. Any outcome in it replaces all the old outcomes.
    """

    kind: Literal["cancel", "amend"]
    id: Name


def reject_for(problem: str) -> tuple[str, str]:
    """The reason and the detail of the reject of an event with this `problem`."""
    if problem.startswith(CANCELLED):
        return "cancelled", problem.removeprefix(CANCELLED)
    return "malformed", problem


def schema_of(event: type[Event]) -> pa.Schema:
    """An event's columns. Any value may be missing: the stage, not the reader, rejects."""
    struct = inspect.type_info(event)
    assert isinstance(struct, inspect.StructType)
    own = {field.name: field.type for field in struct.fields if field.name != "format"}
    return pa.schema(ENVELOPE | {n: _column_type(t) for n, t in own.items() if n not in ENVELOPE})


def _column_type(field: inspect.Type) -> pa.DataType:
    choices = members_of(field)
    if {inspect.FloatType, inspect.StrType} <= choices.keys():
        return TIME
    if inspect.ListType in choices:
        return pa.large_list(_column_type(choices[inspect.ListType].item_type))
    if inspect.DictType in choices:
        return TEXT if inspect.StrType in choices else ADVICE
    if inspect.StrType not in choices and choices.keys() & {inspect.FloatType, inspect.IntType}:
        return NUMBER
    return pa.bool_() if inspect.BoolType in choices else TEXT


def members_of(field: inspect.Type) -> dict[type, Any]:
    """The members of a union, by their class."""
    if isinstance(field, inspect.Metadata):
        return members_of(field.type)
    if isinstance(field, inspect.UnionType):
        return {kind: one for member in field.types for kind, one in members_of(member).items()}
    return {type(field): field}
