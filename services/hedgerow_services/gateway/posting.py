"""A posted body as records for an input topic."""

import codecs
from collections.abc import Iterator
from functools import cache
from typing import Annotated

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import decode_json
from hedgerow.engine.events import DEFAULT_STREAM
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.problems import Refused
from hedgerow_services.runtime.broker.publisher import ProducerRecord
from hedgerow_services.runtime.records import MAX_EVENT_BYTES, numbered
from hedgerow_services.runtime.steps import write_steps
from hedgerow_services.runtime.topics import partition_of

MALFORMED_LISTED = 100
_DECODED_BYTES = 1 << 20
_COMMAS_TO_COUNT = 20 * limits.EVENTS


class Malformed(msgspec.Struct):
    index: Annotated[int, msgspec.Meta(description="The event's place in the body, from 0")]
    detail: str


class Receipt(msgspec.Struct):
    """Kafka has all of the events. A service may still reject one, on the topic `rejects`."""

    events: int
    malformed: Annotated[int, msgspec.Meta(description="How many are sure to be rejected")]
    problems: Annotated[list[Malformed], msgspec.Meta(max_length=MALFORMED_LISTED)]


def split(body: bytes, is_lines: bool) -> list[bytes]:
    """The events of a JSON object, a JSON array or JSON Lines."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if is_lines:
        events = [line for line in body.split(b"\n", 2 * limits.EVENTS) if line.strip()]
        _check_count(max(len(events), body.count(b"\n") // 2))
        return events
    if not body.startswith(b"["):
        return [body]
    if body.count(b",") > _COMMAS_TO_COUNT and _is_past_the_limit(body):
        _check_count(limits.EVENTS + 1)
    try:
        raws = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refused(400, "malformed", str(error)) from None
    _check_count(len(raws))
    return list(map(bytes, raws))


def letters_for(
    kind: str, events: list[bytes], partitions: int
) -> tuple[list[ProducerRecord], Receipt]:
    """Malformed events go along with the rest, so that they are kept and counted as rejects."""
    if max(map(len, events), default=0) > MAX_EVENT_BYTES:
        raise Refused(413, "too large", f"an event is over {MAX_EVENT_BYTES:,} bytes")
    batch = _decoded(kind, events)
    problems = batch.column("problem")
    bad = np.flatnonzero(problems.is_valid()).tolist() if problems.null_count < len(batch) else []
    listed = [Malformed(index, problems[index].as_py()) for index in bad[:MALFORMED_LISTED]]
    if bad and len(bad) == len(events):
        place = "" if len(events) == 1 else "every event is malformed; the first: "
        raise Refused(400, "malformed", place + listed[0].detail)
    receipt = Receipt(len(events), len(bad), listed)
    streams = batch.column(DOMAINS[kind].stream)
    if len(events) == 1:
        stream = streams[0].as_py() or DEFAULT_STREAM
        return [
            ProducerRecord(kind, partition_of(stream, partitions), stream.encode(), events[0])
        ], receipt
    letters = [
        ProducerRecord(kind, partition, None, value)
        for partition, part in _by_partition(batch, streams, partitions)
        for _, value in write_steps(kind, part)
    ]
    return letters, receipt


def _decoded(kind: str, events: list[bytes]) -> pa.RecordBatch:
    """A piece at a time, since as Python objects the events can take forty times their bytes."""
    if len(events) < 2 or sum(map(len, events)) <= _DECODED_BYTES:
        return decode_json(kind, events)
    middle = len(events) // 2
    batch = pa.concat_batches([_decoded(kind, events[:middle]), _decoded(kind, events[middle:])])
    return numbered(batch, np.arange(len(batch)))


def _by_partition(
    batch: pa.RecordBatch, streams: pa.Array, partitions: int
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Columns with nothing in them are left out, since they would be most of a record."""
    batch = batch.select([n for n in batch.schema.names if batch[n].null_count < len(batch)])
    coded = streams.dictionary_encode(null_encoding="encode")
    names = coded.dictionary.to_pylist()
    homes = np.array([partition_of(name or DEFAULT_STREAM, partitions) for name in names], int)
    for partition in np.unique(homes).tolist():
        yield partition, batch.filter((homes == partition)[coded.indices.to_numpy()])


def _is_past_the_limit(array: bytes) -> bool:
    """A list would hold millions of tiny items before their number was known."""
    try:
        return bool(_one_too_many().decode(array))
    except (msgspec.DecodeError, RecursionError):
        return False


@cache
def _one_too_many() -> msgspec.json.Decoder:
    """It needs so many items of an array, and skips the rest."""
    fields = [(f"event{number}", msgspec.Raw) for number in range(limits.EVENTS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("Events", fields, array_like=True))


def _check_count(count: int) -> None:
    if count > limits.EVENTS:
        raise Refused(413, "too large", f"the body has over {limits.EVENTS:,} events")
