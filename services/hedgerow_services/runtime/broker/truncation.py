"""Noticing that a partition has lost its newest records, as after a power cut or a restore.

Kafka gives their offsets to later records, which a reader that trusts its offset would skip. So
every offset that Hedgerow stores comes with a fingerprint of the last record before it.
"""

import zlib
from typing import NamedTuple, Self

from aiokafka import TopicPartition

from hedgerow_services.runtime.broker.clients import Consumer
from hedgerow_services.runtime.records import Record


class Fingerprint(NamedTuple):
    offset: int
    timestamp: int
    checksum: int

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.offset, record.timestamp, zlib.crc32(record.value or b""))


async def find_cut(
    consumer: Consumer, place: TopicPartition, offset: int, last: Fingerprint | None
) -> int | None:
    """Where the log was cut, or None if it still leads up to `offset` as it did."""
    oldest = (await consumer.beginning_offsets([place]))[place]
    end = (await consumer.end_offsets([place]))[place]
    if last is None or last.offset < oldest:
        return end if end < offset else None
    if end >= offset and await _fingerprints(consumer, place, last.offset, offset) == [last]:
        return None
    # The broker stamps each record as it arrives, so those after the cut are later than any lost.
    later = (await consumer.offsets_for_times({place: last.timestamp + 1}))[place]
    return min(later.offset if later else end, offset)


async def _fingerprints(
    consumer: Consumer, place: TopicPartition, start: int, stop: int
) -> list[Fingerprint]:
    found: list[Fingerprint] = []
    consumer.seek(place, start)
    consumer.resume(place)
    while len(found) < 2 and await consumer.position(place) < stop:
        records = (await consumer.getmany(place, timeout_ms=20, max_records=2)).get(place, [])
        found += [Fingerprint.of(record) for record in records if record.offset < stop]
    consumer.pause(place)
    return found
