"""Taking one event from Python values through the loop, in a reused record."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import convert
from numba import types

from hedgerow.compiled import tight
from hedgerow.engine import events as columns
from hedgerow.engine.fields import FIELD, READER, field_table, pack, unpack
from hedgerow.engine.loop import PROGRAM, check, forecast_and_learn, verdict
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    array_at,
    bind,
    copy,
    location,
    record_at,
    truncate,
)
from hedgerow.engine.record import ENVELOPE, ITEM, number_at
from hedgerow.engine.stage import Chained
from hedgerow.engine.vocabulary import normal_name
from hedgerow.errors import InputError

LEARN, PREDICT, EXPLAIN = range(3)
_TRUSTED, _OF_A_KIND = 4, 8
NOTE = PREDICT | _OF_A_KIND
"""For an event whose `kind` has no outcome and wants no reply, such as a quote."""
_MOST_BYTES, _MOST_OUTCOMES = 4096, 4
_EPOCH, _EPOCH_IN_NO_ZONE = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
# What the kernel returns in place of a forecast.
_ODD, _EVENTFUL = -math.inf, math.inf

_external: Any = types.ExternalFunction
_bytes_of = _external("PyBytes_AsString", types.int64(types.int64))

_STATE = bind(
    **dict.fromkeys(["program", "sent", "sent_count", "shown", "shown_count"], 0),
    **dict.fromkeys(["items", "digits"], 0),
    flags=np.zeros(2, np.int64),  # see `AggregatorStage.flags`
    outcomes=np.zeros(_MOST_OUTCOMES, np.int64),
    reader=READER,
    reply=Buffer(BYTE),
).dtype


UNUSUAL = object()
"""The reply to an event that is not in the plainest form, and needs the general decoder."""


class SingleEvents:
    """The quick way in. It takes only fields that are known, of plain types and usual spellings."""

    def __init__(self, stages: Sequence[Any], chained: Chained, lock: Any) -> None:
        # A step does not keep its stage alive, and so its tables.
        self._stages, self._lock, self._corrections = stages, lock, stages[0].corrections.drafts
        events, self._loop, self._words = stages[0].events, chained.loop, stages[0].words
        self._type = _strict(events.domain.event)
        self._times = tuple(events.times)
        places = events.sent | chained.places
        shown = {name: places[name] for name in stages[-1].shown if name in places}
        shown["leaders"] = columns.ADVICE, events.offset("leaders") or 0
        shown["weights"] = pa.large_list(columns.NUMBER), events.offset("leader_weights") or 0
        self._others = dict.fromkeys(stages[-1].lists)
        self._sent, self._shown = field_table(events.sent), field_table(shown)
        # Each item of a list takes at least a byte of the payload, and at most 20 digits.
        self._room = np.empty(_MOST_BYTES, ITEM), np.empty(21 * _MOST_BYTES, BYTE)
        self._packed = Buffer(BYTE, 4096)
        outcomes = [events.sent[name][1] for name in events.domain.outcomes]
        self._state = np.zeros((), _STATE)
        self._state[()] = (
            *(self._loop.address, location(self._sent), len(self._sent)),
            *(
                location(self._shown),
                len(self._shown),
                *map(location, self._room),
                stages[-1].flags,
            ),
            *(np.resize(outcomes, _MOST_OUTCOMES), np.zeros((), READER), self._packed.handle),
        )
        self._address = location(self._state)
        self._encode, self._decode = (
            msgspec.msgpack.Encoder().encode,
            msgspec.msgpack.Decoder().decode,
        )
        self._kernel = _run_one.compile("f8(i8, i8, i8)")

    def run(self, fields: dict[str, Any], mode: int) -> Any:
        """The forecast, or to `EXPLAIN` the whole reply. Times in `fields` may become seconds."""
        try:
            for name in self._times:
                value = fields.get(name)
                if type(value) is datetime and type(zone := value.tzinfo) is ZoneInfo:
                    # In such a zone, `timestamp` takes twice as long.
                    since = value - _epoch_in(zone) - zone.utcoffset(value)  # type: ignore[operator]
                    fields[name] = since.total_seconds()
                elif type(value) is datetime and value.tzinfo:
                    fields[name] = value.timestamp()
                elif value is not None and type(value) is not float:
                    fields[name] = _seconds(value)
            payload = self._encode(convert(fields, self._type))
        except (ValueError, TypeError, OverflowError):
            return UNUSUAL
        with self._lock:
            if self._corrections or len(payload) > _MOST_BYTES:
                return UNUSUAL
            forecast = self._kernel(self._address, id(payload), mode)
            if not mode & EXPLAIN and _ODD < forecast < _EVENTFUL:
                return forecast
            if forecast == _ODD:
                is_normal = not mode & _TRUSTED and all(map(_is_normal, fields.items()))
                return self.run(fields, mode | _TRUSTED) if is_normal else UNUSUAL
            if forecast == _EVENTFUL:
                self._loop.finish()
                event = self._loop.events[0]
                if event["rejected"]:
                    raise InputError(": ".join(verdict(event["fault"].item(), self._words)))
                forecast = float(event["forecast"])
            return self._reply() if mode & EXPLAIN else forecast if forecast == forecast else None

    def _reply(self) -> dict[str, Any]:
        reply = self._decode(self._packed.contents())
        weights = iter(reply.pop("weights"))
        reply["leaders"] = [
            {"expert": name, "advice": advice, "weight": next(weights)}
            for name, advice in reply["leaders"].items()
        ]
        reply.update(self._others)
        return reply


def _strict(event: type[msgspec.Struct]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Plain", [], bases=(event,), forbid_unknown_fields=True)


@lru_cache(maxsize=32)
def _epoch_in(zone: ZoneInfo) -> datetime:
    return datetime(1970, 1, 1, tzinfo=zone)


def _seconds(value: Any) -> float:
    if type(value) is int:
        return float(value)
    if type(value) is str and value[4:5] == "-":
        value = datetime.fromisoformat(value)
    if not isinstance(value, datetime) or value != value:
        raise TypeError
    return datetime.__sub__(value, _EPOCH if value.tzinfo else _EPOCH_IN_NO_ZONE).total_seconds()


def _is_normal(field: tuple[str, Any]) -> bool:
    values = field[1] if isinstance(field[1], list | tuple | dict) else field[1:]
    return all(value == normal_name(value) for value in values if isinstance(value, str))


@tight
def _run_one(address: int, payload: int, mode: int) -> float:
    """`payload` is the `id` of the event's MessagePack."""
    state = record_at(address, _STATE)
    program, reader = record_at(state.program, PROGRAM), state.reader
    copy(program.events, program.blank, program.size)
    event = record_at(program.events, ENVELOPE)
    event.index = -1
    reader.at, reader.items, reader.digits = _bytes_of(payload), state.items, state.digits
    reader.odd = reader.unnormalised = False
    unpack(array_at(state.sent, state.sent_count, FIELD), program.events, reader)
    has_outcome = False
    for offset in state.outcomes:
        has_outcome |= not math.isnan(number_at(event, offset)[0])
        if mode & (PREDICT | EXPLAIN):
            number_at(event, offset)[0] = np.nan
    odd = reader.odd or (reader.unnormalised and not mode & _TRUSTED)
    odd |= event.kind.size > 0 and not mode & _OF_A_KIND
    if odd or not (has_outcome or mode & (PREDICT | EXPLAIN)):
        return _ODD

    for flag in state.flags:
        array_at(flag, 1, BYTE)[0] = mode & EXPLAIN != 0
    check(program, 1)
    if not event.rejected:
        forecast_and_learn(program, event)
    if mode & EXPLAIN and not event.rejected:
        truncate(state.reply, 0)
        pack(array_at(state.shown, state.shown_count, FIELD), program.events, state.reply, True)
    return _EVENTFUL if event.rejected or event.unfinished else event.forecast
