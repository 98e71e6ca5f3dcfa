"""Unpacking a fetch, so that no batch of records can stop its reader for good.

Kafka limits the size of a record batch as it is compressed, and aiokafka unpacks each one whole,
so a batch of a few kilobytes could take gigabytes at every restart. It also raises on a header
whose name is not UTF-8, which Kafka lets through.
"""

import struct
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import msgspec
import pyarrow as pa
from aiokafka.consumer import fetcher
from aiokafka.record.memory_records import MemoryRecords

from hedgerow_services.runtime.records import MAX_UNPACKED_BYTES, OVERSIZED, UNREADABLE, Tags

FETCH_UNPACKED_BYTES = 4 << 20

_FRAME = struct.Struct(">qi")
"""A batch's first offset, and the length of the rest."""
_HEADER_BYTES = 61
# Snappy, which is 2, cannot expand more than 22 times.
_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}


class Batches:
    """In place of aiokafka's `MemoryRecords`. It ends early once enough has been unpacked."""

    def __init__(self, data: bytes) -> None:
        self._size, self._frames = len(data), deque(_frames(data))
        self._unpacked = 0

    def size_in_bytes(self) -> int:
        return self._size

    def has_next(self) -> bool:
        return bool(self._frames) and self._unpacked < FETCH_UNPACKED_BYTES

    def next_batch(self) -> Any:
        frame = self._frames.popleft()
        batch: Any = MemoryRecords(frame).next_batch()
        if batch.is_control_batch:
            return batch
        codec = _CODECS.get(batch.compression_type)
        size = _unpacked_bytes(frame[_HEADER_BYTES:], codec) if codec else 0
        self._unpacked += size
        return _Guarded(batch, size)


class _Guarded:
    """A batch in which one record stands in for those that cannot be read."""

    def __init__(self, batch: Any, unpacked_bytes: int) -> None:
        self._batch, self._unpacked_bytes = batch, unpacked_bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        unread = self.base_offset
        if self._unpacked_bytes > MAX_UNPACKED_BYTES:
            cause = f"it does not unpack to {MAX_UNPACKED_BYTES:,} bytes or less"
            yield self._stand_in(OVERSIZED, unread, cause)
            return
        try:
            for record in self._batch:
                unread = record.offset + 1
                yield record
        except UnicodeDecodeError:
            yield self._stand_in(UNREADABLE, unread, "the name of a header is not UTF-8")

    def _stand_in(self, control: bytes, first: int, cause: str) -> SimpleNamespace:
        last = self.next_offset - 1
        detail = f"the records at offsets {first} to {last} came in one batch, and {cause}"
        return SimpleNamespace(
            # So that a reader which goes on after this record is past them all.
            offset=last,
            timestamp=self.max_timestamp,
            timestamp_type=self.timestamp_type,
            checksum=None,
            key=None,
            value=msgspec.json.encode(detail),
            headers=Tags(control=control).headers(),
        )


def bound_consumers() -> None:
    """Have aiokafka's own consumers read through `Batches`. They have no setting for it."""
    fetcher.MemoryRecords = Batches


def _frames(data: bytes) -> Iterator[bytes]:
    """Each whole batch. The broker may cut the last one short."""
    start = 0
    while start + _FRAME.size <= len(data):
        end = start + _FRAME.size + _FRAME.unpack_from(data, start)[1]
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
