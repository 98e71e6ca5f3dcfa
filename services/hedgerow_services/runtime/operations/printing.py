"""Any topic as JSON lines."""

from collections.abc import AsyncGenerator, Iterator
from typing import Any

import msgspec
import pyarrow as pa
from aiokafka.errors import KafkaError

from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import load
from hedgerow.engine.pool import ADVICE, awake_advice
from hedgerow_services.runtime.broker.admin import Unreachable, current_layout
from hedgerow_services.runtime.broker.clients import reader
from hedgerow_services.runtime.commands import PIECE
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import Record, Tags, is_arrow
from hedgerow_services.runtime.unfolding import read_bounded


async def lines(config: Config, topic: str, follow: bool) -> AsyncGenerator[bytes, None]:
    """Each event that the topic holds, in order within each partition."""
    partitions = current_layout(config).partitions
    try:
        async with reader(config, [topic], partitions, from_start=True) as consumer:
            ends = await consumer.end_offsets(consumer.assignment())
            while follow or any([await consumer.position(p) < end for p, end in ends.items()]):
                for records in (await consumer.getmany(timeout_ms=200)).values():
                    for record in records:
                        for line in _lines(topic, record):
                            yield line
    except KafkaError as error:
        raise Unreachable(f"cannot read {config.topic(topic)}: {error}") from error


def _lines(topic: str, record: Record) -> Iterator[bytes]:
    value = record.value or b""
    try:
        if Tags.of(record.headers).control == PIECE:
            yield msgspec.json.encode(f"{len(value):,} bytes of state")
        elif is_arrow(value):
            events = [event for batch in read_bounded(value) for event in _events(topic, batch)]
            yield from (msgspec.json.encode(event, enc_hook=str) for event in events)
        else:
            yield msgspec.json.format(value, indent=-1)
    except (ValueError, KeyError, OverflowError, OSError, RecursionError, pa.ArrowException):
        # As a JSON string, so that it stays on one line and cannot drive the terminal.
        yield msgspec.json.encode(value.decode(errors="replace"))


def _events(topic: str, batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """The rows. A pool's columns of advice become one object of awake experts by name."""
    batch.validate(full=True)
    packed = [name for name in batch.schema.names if name.startswith(ADVICE)]
    events = batch.drop_columns(packed).to_pylist()
    if packed:
        (domain,) = (domain for domain in DOMAINS.values() if topic in domain.topics)
        advice = awake_advice(load(domain.stages[-1]).events, batch)
        events = [e | {"advice": a} if a else e for e, a in zip(events, advice, strict=True)]
    return events
