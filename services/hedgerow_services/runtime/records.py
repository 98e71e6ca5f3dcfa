"""Kafka records: their headers, their limits, and Arrow batches as their values."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from hedgerow.engine.state import file

FORMAT = b"1"
"""The version of the records that users read and write."""
INNER_FORMATS = [b"%d" % number for number in range(1, file.FORMAT + 1)]
"""Batches between services have the format of the state that made them, and all stay readable."""

MAX_RECORD_BYTES = 1_000_000
MAX_EVENT_BYTES = 512 * 1024
MAX_UNPACKED_BYTES = 32 << 20
"""Of a compressed batch of records, and of the columns in one Arrow record."""
MAX_RUN_BYTES = 200
ROW_BITS = 16
"""Between services, `row` is the input record's offset, followed by the event's place in it."""
MAX_ROWS = 1 << ROW_BITS

OVERSIZED, UNREADABLE = b"oversized", b"unreadable"
"""The `control` of a record that stands in for some that could not be read. Its value says why."""

Headers = Sequence[tuple[str, bytes | None]]


class Record(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


class Tags(NamedTuple):
    """Hedgerow's headers. Each is named `hedgerow-<field>`.

    >>> Tags.of(Tags(run=b"r1").headers() + [("traceparent", b"00")]).run
    b'r1'
    """

    format: bytes = FORMAT
    run: bytes = b""
    control: bytes = b""
    """`open`, `close`, `command` or `piece`."""
    scope: bytes = b""
    """Between services: whose state the batch belongs to, and its settings."""
    forwarded: bytes = b""
    """The partition that the events were first sent to, if it is not their stream's."""

    @classmethod
    def of(cls, headers: Headers) -> "Tags":
        if not headers:
            return PLAIN
        tags = cls(**{_FIELDS[name]: value for name, value in headers if value and name in _FIELDS})
        # Every output repeats the name, and must still fit in a record.
        return (
            tags._replace(run=tags.run[:MAX_RUN_BYTES]) if len(tags.run) > MAX_RUN_BYTES else tags
        )

    def headers(self) -> list[tuple[str, bytes | None]]:
        return [(name, value) for name, value in zip(_FIELDS, self, strict=True) if value]


PLAIN = Tags()
_FIELDS = {f"hedgerow-{field}": field for field in Tags._fields}


class Outputs(NamedTuple):
    """Records for one topic."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes]
    tags: Tags = PLAIN
    partition: int | None = None
    """By default, that of their input."""


def is_arrow(value: bytes | None) -> bool:
    """Whether the value begins as an Arrow IPC stream does."""
    return value is not None and value.startswith(b"\xff\xff\xff\xff")


def read_arrow(value: bytes) -> pa.RecordBatch:
    """What `write_arrow` wrote."""
    return pa.ipc.open_stream(value).read_next_batch()


def write_arrow(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, bytes]]:
    """The batch in pieces, each with its IPC stream. Only a single event can exceed the limit."""
    size = pa.ipc.get_record_batch_size(batch)
    if size <= MAX_RECORD_BYTES and (size := len(value := _stream(batch))) <= MAX_RECORD_BYTES:
        yield batch, value
        return
    pieces = cut(batch, len(batch) * MAX_RECORD_BYTES * 9 // (10 * size))
    if len(pieces) == 1:
        yield batch, _stream(batch, compression="zstd")
        return
    for piece in pieces:
        yield from write_arrow(piece)


def numbered(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    """The batch with these numbers in `row`."""
    return batch.set_column(batch.schema.get_field_index("row"), "row", pa.array(rows))


def cut(
    batch: pa.RecordBatch, most: int, weights: np.ndarray | None = None
) -> list[pa.RecordBatch]:
    """Pieces of about this many rows, or this weight. The rows of one ask stay together.

    The events of a replay share their correction's `row` too, but may be parted.

    >>> [piece["row"].to_pylist() for piece in cut(pa.record_batch({"row": [5, 6, 6, 6, 7]}), 2)]
    [[5, 6, 6, 6], [7]]
    """
    weights = np.ones(len(batch), np.int64) if weights is None else weights
    if weights.sum() <= most:
        return [batch]
    numbers = np.asarray(batch.column("row"))
    is_replayed = np.asarray(batch["silent"]) > 0 if "silent" in batch.schema.names else False
    firsts = np.flatnonzero((np.diff(numbers, prepend=numbers[0] - 1) != 0) | is_replayed)
    pieces = (np.cumsum(weights) - weights)[firsts] // max(1, most)
    starts = firsts[np.unique(pieces, return_index=True)[1]]
    if len(starts) == 1:
        starts = np.unique(firsts[[0, -1]])
    return [batch[start:stop] for start, stop in pairwise([*starts.tolist(), len(batch)])]


def _stream(batch: pa.RecordBatch, compression: str | None = None) -> bytes:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()
