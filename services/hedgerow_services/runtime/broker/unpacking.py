"""Making a fetch safe to unpack, so that no batch of records can stop its reader for good.

Kafka limits the size of a record batch as it is compressed, and clients unpack each one whole, so
a batch of a few kilobytes could take gigabytes at every restart. aiokafka also raises on a header
whose name is not UTF-8, which Kafka lets through.
"""

import struct
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from hedgerow_services.runtime.records import MAX_UNPACKED_BYTES, OVERSIZED, UNREADABLE, Tags

FETCH_UNPACKED_BYTES = 4 << 20

_FRAME = struct.Struct(">qii")
"""A batch's first offset, its length after these two fields, and its leader's epoch."""
_HEADER_BYTES = 61
# Snappy, which is 2, cannot expand more than 22 times.
_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}


def bounded(data: bytes) -> tuple[bytes, int]:
    """As many of a partition's batches as are safe to unpack, and the latest leader epoch."""
    kept, unpacked, epoch = [], 0, -1
    for frame in _frames(data):
        batch: Any = MemoryRecords(frame).next_batch()
        codec = _CODECS.get(batch.compression_type)
        size = _unpacked_bytes(frame[_HEADER_BYTES:], codec) if codec else 0
        if size > MAX_UNPACKED_BYTES:
            cause = f"it does not unpack to {MAX_UNPACKED_BYTES:,} bytes or less"
            kept.append(_with_stand_in(batch, [], OVERSIZED, cause))
        else:
            kept.append(_readable(batch, frame))
        unpacked, epoch = unpacked + size, _FRAME.unpack_from(frame)[2]
        if unpacked >= FETCH_UNPACKED_BYTES:
            break
    return b"".join(kept), epoch


def _readable(batch: Any, frame: bytes) -> bytes:
    try:
        deque(batch, maxlen=0)
    except UnicodeDecodeError:
        records: list[Any] = []
        try:
            records.extend(MemoryRecords(frame).next_batch() or ())
        except UnicodeDecodeError:
            return _with_stand_in(batch, records, UNREADABLE, "the name of a header is not UTF-8")
    return frame


def _with_stand_in(batch: Any, records: list[Any], control: bytes, cause: str) -> bytes:
    """A batch of these records, and of one that stands in for the rest and has the last offset."""
    base, last = batch.base_offset, batch.next_offset - 1
    producer = (batch.producer_id, batch.producer_epoch, batch.base_sequence)
    builder = DefaultRecordBatchBuilder(2, 0, batch.is_transactional, *producer, 2**31 - 1)
    for kept in records:
        builder.append(kept.offset - base, kept.timestamp, kept.key, kept.value, kept.headers)
    first = records[-1].offset + 1 if records else base
    detail = f"the records at offsets {first} to {last} came in one batch, and {cause}"
    headers = Tags(control=control).headers()
    builder.append(last - base, batch.max_timestamp, None, msgspec.json.encode(detail), headers)
    return struct.pack(">q", base) + builder.build()[8:]


def _frames(data: bytes) -> Iterator[bytes]:
    """Each whole batch. The broker may cut the last one short."""
    start = 0
    while start + _FRAME.size <= len(data):
        end = start + 12 + _FRAME.unpack_from(data, start)[1]
        if end > len(data):
            return
        yield data[start:end]
        start = end


def _unpacked_bytes(packed: bytes, codec: str) -> int:
    """The count stops soon after the limit. What cannot be unpacked counts as past it."""
    stream, size = pa.input_stream(pa.py_buffer(packed), compression=codec), 0
    try:
        while size <= MAX_UNPACKED_BYTES and (block := stream.read_buffer(1 << 18)):
            size += len(block)
    except OSError:
        return MAX_UNPACKED_BYTES + 1
    return size
