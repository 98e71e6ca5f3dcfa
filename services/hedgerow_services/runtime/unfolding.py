"""Reading an Arrow stream from anyone, without letting it grow past a limit.

A few bytes can stand for gigabytes: in a compressed buffer, in a column of nulls, or in a
dictionary or view whose one long value every row repeats. Each is measured before it is expanded.
"""

import struct
from collections.abc import Container

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from flatbuffers.table import Table

from hedgerow.engine.decode import reads_column
from hedgerow.errors import InputError
from hedgerow_services.runtime.records import MAX_ROWS, MAX_UNPACKED_BYTES

_SLOT_BYTES = 8
"""What a number, an offset or a null takes in a stage's input."""
# The places of fields in the vtables of Arrow's Message.fbs.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 8, 6, 8, 10
_OLD_COMPRESSION = b"ARROW:experimental_compression"


class TooLarge(InputError):
    pass


def read_bounded(value: bytes, wanted: Container[str] | None = None) -> list[pa.RecordBatch]:
    """The stream's batches, with only the `wanted` columns. They have yet to be validated fully."""
    _check(sum(map(_unpacked_bytes, pa.ipc.MessageReader.open_stream(value))))
    stream = pa.ipc.open_stream(value)
    kept = [n for n, name in enumerate(stream.schema.names) if wanted is None or name in wanted]
    batches, rows, size = [], 0, 0
    for batch in stream:
        rows += len(batch)
        if rows > MAX_ROWS:
            raise TooLarge(f"the batch has over {MAX_ROWS:,} rows")
        batches.append(batch.select(kept))
        batches[-1].validate()
        size += sum(map(_plain_bytes, batches[-1].columns))
        _check(size)
    return batches


def read_events(kind: str, value: bytes) -> tuple[list[pa.RecordBatch], list[str]]:
    """The batches with the columns that this kind of event reads, and the names of the rest."""
    names = pa.ipc.open_stream(value).schema.names
    wanted = {name for name in names if reads_column(kind, name)}
    return read_bounded(value, wanted), [name for name in names if name not in wanted]


def _check(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(f"the batch unpacks to over {MAX_UNPACKED_BYTES:,} bytes")


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    """Of the message's buffers. A compressed one begins with its length, or -1 if it is as is."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _child(Table(metadata, struct.unpack_from("<I", metadata)[0]), _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _child(batch, _DICTIONARY_DATA)
    field = _field(batch, _BATCH_BUFFERS)
    spans = np.frombuffer(metadata, "<u8", 2 * batch.VectorLen(field), batch.Vector(field))
    starts, lengths = spans[::2].tolist(), spans[1::2].tolist()
    if not (batch.Offset(_BATCH_COMPRESSION) or _OLD_COMPRESSION in metadata):
        return sum(lengths)
    body = memoryview(message.body or b"")
    return sum(
        max(length, int.from_bytes(body[start : start + 8], "little", signed=True))
        for start, length in zip(starts, lengths, strict=True)
        if length
    )


def _child(table: Table, place: int) -> Table:
    return Table(table.Bytes, table.Indirect(table.Pos + _field(table, place)))


def _field(table: Table, place: int) -> int:
    if not (field := table.Offset(place)):
        raise InputError("a message's header is incomplete")
    return field


def _plain_bytes(array: pa.Array) -> int:
    """About what the array takes once each row has its own copy of its value."""
    slots = _SLOT_BYTES * len(array)
    _check(slots)
    if isinstance(array, pa.ExtensionArray):
        return _plain_bytes(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(_plain_bytes(array.field(n)) for n in range(array.type.num_fields))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return slots + _plain_bytes(array.values)
    if isinstance(array, pa.DictionaryArray) and len(array.dictionary):
        once = _plain_bytes(array.dictionary)
        chosen = array.indices.drop_null().to_numpy().astype(np.int64)
        return slots + once + int(_text_bytes(array.dictionary).take(chosen, mode="clip").sum())
    return slots + int(_text_bytes(array).sum())


def _text_bytes(array: pa.Array) -> np.ndarray:
    """In each row of a flat array."""
    type = array.type
    if len(array) and type in (pa.string_view(), pa.binary_view()):
        views = np.frombuffer(array.buffers()[1], np.uint32, 4 * (array.offset + len(array)))
        return views[4 * array.offset :: 4].astype(np.int64)
    if type in _TEXTS or pa.types.is_fixed_size_binary(type):
        return np.abs(pc.binary_length(array).fill_null(0).to_numpy().astype(np.float64))
    if type.num_fields or isinstance(array, pa.ExtensionArray):
        raise InputError(f"the type {str(type)[:100]} is not supported there")
    return np.zeros(len(array), np.int64)


_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
