"""From records to batches. Users' records are checked; those between services are trusted."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import Unread, conform, decode_json
from hedgerow.errors import InputError
from hedgerow_services.runtime.hosting.outbox import Refusal
from hedgerow_services.runtime.records import (
    MAX_EVENT_BYTES,
    ROW_BITS,
    Record,
    is_arrow,
    numbered,
    read_arrow,
)
from hedgerow_services.runtime.steps import STEP_WEIGHT, steps, weights, wide_asks
from hedgerow_services.runtime.unfolding import TooLarge, read_events

MAX_WIDE_ASKS = 1024
"""In an Arrow record of answers or quotes. Smiles are spread a service later, a few at a time."""
_JOINED_BYTES = 4 << 20

LONG_RECORD = Refusal("too large", f"the record is over {MAX_EVENT_BYTES:,} bytes")


class Portion(NamedTuple):
    """The events of some whole records, or why one cannot be read. A commit may end after it."""

    last_offset: int
    events: pa.RecordBatch | Refusal


def inner_portions(kind: str, records: Sequence[Record]) -> Iterator[tuple[int, pa.RecordBatch]]:
    batches = (Portion(record.offset, read_arrow(record.value or b"")) for record in records)
    return _joined(kind, batches)


def input_portions(kind: str, records: Sequence[Record], unread: Unread) -> Iterator[Portion]:
    """The events of users' records, in order, with their origin in `row`."""
    for form, group in groupby(records, _form):
        if form == "arrow":
            batches = (Portion(r.offset, _arrow_events(kind, r, unread)) for r in group)
            yield from _joined(kind, batches)
        elif form == "json":
            yield from _json_portions(kind, list(group), unread)
        else:
            yield from (Portion(record.offset, LONG_RECORD) for record in group)


def _form(record: Record) -> str:
    value = record.value or b""
    return "arrow" if is_arrow(value) else "json" if len(value) <= MAX_EVENT_BYTES else "too long"


def _json_portions(kind: str, records: list[Record], unread: Unread) -> Iterator[Portion]:
    """A record that makes the decoder raise is found by halving."""
    try:
        batch = decode_json(kind, [record.value or b"" for record in records], unread)
    except MemoryError:
        raise
    except Exception as error:
        if len(records) == 1:
            yield Portion(records[0].offset, Refusal("malformed", repr(error)))
        else:
            yield from _json_portions(kind, records[: len(records) // 2], unread)
            yield from _json_portions(kind, records[len(records) // 2 :], unread)
        return
    rows = np.array([record.offset for record in records]) << ROW_BITS
    for step in steps(kind, numbered(batch, rows)):
        yield Portion(step["row"][-1].as_py() >> ROW_BITS, step)


def _arrow_events(kind: str, record: Record, unread: Unread) -> pa.RecordBatch | Refusal:
    try:
        found, others = read_events(kind, record.value or b"")
        batches = [conform(kind, each, unread, others) for each in found or [pa.record_batch({})]]
    except TooLarge as error:
        return Refusal("too large", str(error))
    except (InputError, pa.ArrowException, OSError, ValueError) as error:
        return Refusal("malformed", f"unusable Arrow batch: {error}")
    batch = _together(batches)
    spreads_them = DOMAINS[kind].hosts[0] != "iv"
    if spreads_them and np.count_nonzero(wide_asks(kind, batch)) > MAX_WIDE_ASKS:
        return Refusal("too large", f"the batch has over {MAX_WIDE_ASKS:,} asks with a `kind`")
    return numbered(batch, (record.offset << ROW_BITS) + np.arange(len(batch)))


def _joined(kind: str, portions: Iterable[Portion]) -> Iterator[Portion]:
    """Neighbours with the same columns as one, since a stage's cost is mostly per batch."""
    held: list[pa.RecordBatch] = []
    held_to = weight = size = 0
    for offset, events in portions:
        # Weighed only now, since most batches come alone.
        weight += weights(kind, held[-1]).sum() if held else 0
        has_room = weight < STEP_WEIGHT and size < _JOINED_BYTES
        if held and not (has_room and _is_like(held[0], events)):
            yield Portion(held_to, _together(held))
            held, weight, size = [], 0, 0
        if isinstance(events, Refusal):
            yield Portion(offset, events)
        else:
            held.append(events)
            held_to = offset
            size += events.get_total_buffer_size()
    if held:
        yield Portion(held_to, _together(held))


def _is_like(batch: pa.RecordBatch, other: pa.RecordBatch | Refusal) -> bool:
    return not isinstance(other, Refusal) and batch.schema.equals(other.schema, check_metadata=True)


def _together(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
