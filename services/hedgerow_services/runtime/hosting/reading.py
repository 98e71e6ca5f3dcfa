"""From records to batches. Users' records are checked; those between services are trusted."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from hedgerow.columns import equals
from hedgerow.errors import InputError
from hedgerow.events.decode import conform, decode_json
from hedgerow_services.runtime.hosting.outbox import Outbox
from hedgerow_services.runtime.records import (
    MAX_EVENT_BYTES,
    MAX_ROWS,
    ROW_BITS,
    Record,
    Tags,
    is_arrow,
    read_arrow,
)
from hedgerow_services.runtime.service import Route

MAX_BATCH_BYTES = 64 << 20
MAX_BATCH_SMILES = 4096
SMILES_PER_COMMIT = 128


def affordable(route: Route, records: Sequence[Record]) -> int:
    """How many of the records to take in one commit.

    The pool turns an ask for a smile into a row for every strike, so a whole fetch of them would
    not fit in memory. The word stands plainly in JSON and in Arrow; a false match costs only time.
    """
    if route.kind != "trades" or route.is_last:
        return len(records)
    smiles = 0
    for count, record in enumerate(records, 1):
        smiles += (record.value or b"").count(b"smile")
        if smiles >= SMILES_PER_COMMIT:
            return count
    return len(records)


def inner_batches(records: Sequence[Record]) -> Iterator[pa.RecordBatch]:
    batches = (
        batch for record in records for batch in read_arrow(record.value or b"").to_batches()
    )
    return _joined(batches)


def input_batches(
    route: Route, records: Sequence[Record], tags: Tags, outbox: Outbox
) -> Iterator[pa.RecordBatch]:
    """The events of users' records, in order, with their origin in `row`."""
    for arrow, group in groupby(records, lambda record: is_arrow(record.value)):
        if arrow:
            yield from _joined(_arrow_events(route, list(group), tags, outbox))
        else:
            yield from _json_events(route, list(group), tags, outbox)


def _json_events(
    route: Route, records: list[Record], tags: Tags, outbox: Outbox
) -> Iterator[pa.RecordBatch]:
    outbox.payloads = payloads = {record.offset: record.value or b"" for record in records}
    if max(map(len, payloads.values())) > MAX_EVENT_BYTES:
        for offset in [o for o, value in payloads.items() if len(value) > MAX_EVENT_BYTES]:
            detail = f"the record is over {MAX_EVENT_BYTES:,} bytes"
            outbox.reject(tags, offset << ROW_BITS, "too large", detail)
            del payloads[offset]
    return _decoded(route, list(payloads), list(payloads.values()), tags, outbox)


def _decoded(
    route: Route, offsets: list[int], values: list[bytes], tags: Tags, outbox: Outbox
) -> Iterator[pa.RecordBatch]:
    """A record that makes the decoder raise is found by halving."""
    if not values:
        return
    try:
        batch = route.decode(values) if route.decode else decode_json(route.kind, values)
    except MemoryError:
        raise
    except Exception as error:
        if len(values) == 1:
            outbox.reject(tags, offsets[0] << ROW_BITS, "malformed", repr(error))
            return
        for half in (slice(len(values) // 2), slice(len(values) // 2, None)):
            yield from _decoded(route, offsets[half], values[half], tags, outbox)
    else:
        yield _numbered(batch, np.array(offsets) << ROW_BITS)


def _arrow_events(
    route: Route, records: list[Record], tags: Tags, outbox: Outbox
) -> Iterator[pa.RecordBatch]:
    for record in records:
        first = record.offset << ROW_BITS
        try:
            table = read_arrow(record.value or b"")
            if len(table) > MAX_ROWS or table.get_total_buffer_size() > MAX_BATCH_BYTES:
                detail = f"the batch is over {MAX_ROWS:,} rows or {MAX_BATCH_BYTES:,} bytes"
                outbox.reject(tags, first, "too large", detail)
                continue
            table.validate(full=True)
            batches = [conform(route.kind, batch) for batch in table.to_batches()]
            if sum(equals(batch["kind"], "smile").sum() for batch in batches) > MAX_BATCH_SMILES:
                detail = f"the batch asks for over {MAX_BATCH_SMILES:,} smiles"
                outbox.reject(tags, first, "too large", detail)
                continue
        except (InputError, pa.ArrowException, OSError, ValueError) as error:
            outbox.reject(tags, first, "malformed", f"unusable Arrow batch: {error}")
            continue
        for batch in batches:
            yield _numbered(batch, first + np.arange(len(batch)))
            first += len(batch)


def _numbered(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index("row"), "row", pa.array(rows))


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Neighbours with the same columns as one batch, since a stage's cost is mostly per batch."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        if held and not batch.schema.equals(held[0].schema, check_metadata=True):
            yield pa.concat_batches(held)
            held = []
        held.append(batch)
    if held:
        yield held[0] if len(held) == 1 else pa.concat_batches(held)
