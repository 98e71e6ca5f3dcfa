"""The records that follow from a fetch: batches for the next service, replies, and rejects."""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import Unread, encode_row
from hedgerow.engine.events import CORRECTIONS
from hedgerow.engine.replies import Closed, Origin, Reject
from hedgerow_services.runtime.hosting.store import Scope
from hedgerow_services.runtime.records import (
    INNER_FORMATS,
    MAX_RECORD_BYTES,
    MAX_ROWS,
    OVERSIZED,
    ROW_BITS,
    UNREADABLE,
    Outputs,
    Record,
    Tags,
    is_arrow,
)
from hedgerow_services.runtime.service import Route
from hedgerow_services.runtime.steps import write_steps
from hedgerow_services.runtime.unfolding import read_events

KEPT_BYTES = 4096
"""Of a reject's detail, stream and id."""
EVENT_BYTES = 128 << 10
"""How much of its event a reject repeats. As a JSON string it may grow sixfold."""


class Refusal(msgspec.Struct, frozen=True):
    reason: str
    detail: str


def unread(record: Record, tags: Tags) -> Refusal | None:
    """Why the records that this one stands in for were not read, if it does."""
    reason = {OVERSIZED: "too large", UNREADABLE: "malformed"}.get(tags.control)
    return Refusal(reason, (record.value or b"").decode(errors="replace")[1:-1]) if reason else None


class Outbox:
    def __init__(self, origin: str, partition: int, kind: str = "") -> None:
        self._origin, self._partition, self._kind = origin, partition, kind
        self.outputs: list[Outputs] = []
        self.size = 0
        """The bytes of their values."""
        self.last_offset = -1
        """Of the input records that they follow from."""
        self.events = 0
        self.reasons: Counter[str] = Counter()
        self.unread = Unread()
        self.corrections: Counter[str] = Counter()
        self.payloads: Mapping[int, bytes | None] = {}
        """The users' records at hand, by offset."""
        self._batches: dict[int, list[pa.RecordBatch]] = {}

    def count(self, sent: pa.RecordBatch) -> None:
        """Events that users have sent."""
        self.events += len(sent)
        if sent["kind"].null_count < len(sent):
            self.corrections.update(k for k in sent["kind"].to_pylist() if k in CORRECTIONS)

    def add(self, output: Outputs) -> None:
        self.outputs.append(output)
        self.size += sum(map(len, output.values))

    def reject(
        self,
        tags: Tags,
        row: int,
        reason: str,
        detail: str,
        stream: str | None = None,
        id: str | None = None,
        topic: str | None = None,
        is_whole: bool = False,
    ) -> None:
        offset, place = divmod(row, MAX_ROWS)
        payload = self.payloads.get(offset)
        if payload and is_arrow(payload):
            # A replay has its own file to look in.
            payload = None if is_whole or tags.run else self._event(payload, offset, place)
        stream, id = _clipped(stream), _clipped(id)
        reject = Reject(
            reason=reason,
            detail=detail[:KEPT_BYTES],
            stream=stream,
            id=id,
            origin=Origin(topic or self._origin, self._partition, offset, place),
            event=payload[:EVENT_BYTES].decode(errors="replace") if payload else None,
        )
        key = stream.encode() if stream else None
        value = msgspec.json.encode(reject)
        self.add(Outputs("rejects", [key], [value], Tags(run=tags.run)))
        self.reasons[reason] += 1

    def _event(self, record: bytes, offset: int, row: int) -> bytes | None:
        """One event of an Arrow record as JSON, so that it can be mended and sent again."""
        if offset not in self._batches:
            self._batches = {offset: read_events(self._kind, record)[0]}
        for batch in self._batches[offset]:
            if row < len(batch):
                return encode_row(batch, row)
            row -= len(batch)
        return None

    def refuse(self, tags: Tags, offset: int, refusal: Refusal, id: str | None = None) -> None:
        """Reject a whole record."""
        self.reject(tags, offset << ROW_BITS, refusal.reason, refusal.detail, id=id, is_whole=True)

    def reject_rows(
        self, tags: Tags, kind: str, rows: pa.RecordBatch, reason: str, detail: str
    ) -> None:
        columns = (rows.column(name).to_pylist() for name in ("row", DOMAINS[kind].stream, "id"))
        for row, stream, id in zip(*columns, strict=True):
            self.reject(tags, row, reason, detail, stream, id)

    def pass_on(self, route: Route, tags: Tags, scope: Scope, rows: pa.RecordBatch) -> None:
        """Add a stage's rows. If this raises, it has added nothing."""
        if len(rows) == 0:
            return
        if route.is_last:
            self._reply(route, Tags(run=tags.run), rows)
            return
        onward = Tags(INNER_FORMATS[-1], tags.run, scope=msgspec.json.encode(scope))
        values = self._records(route, tags, rows)
        self.add(Outputs(route.sink, [None] * len(values), values, onward))

    def forward(self, route: Route, tags: Tags, home: int, values: list[bytes]) -> None:
        """Put records back into the input topic, in the partition where their stream is learned."""
        onward = tags._replace(forwarded=b"%d" % self._partition)
        self.add(Outputs(route.source, [None] * len(values), values, onward, home))

    def forward_rows(self, route: Route, tags: Tags, home: int, rows: pa.RecordBatch) -> None:
        self.events -= len(rows)
        self.forward(route, tags, home, self._records(route, tags, rows))

    def _records(self, route: Route, tags: Tags, rows: pa.RecordBatch) -> list[bytes]:
        pieces = list(write_steps(route.kind, rows))
        for piece, value in pieces:
            if len(value) > MAX_RECORD_BYTES:
                self._too_large(route, tags, piece[:1])
        return [value for _, value in pieces if len(value) <= MAX_RECORD_BYTES]

    def close(self, route: Route, run: str) -> None:
        tags = Tags(run=run.encode(), control=b"close")
        self.add(Outputs(route.sink, [None], [msgspec.json.encode(Closed(run))], tags))

    def _reply(self, route: Route, tags: Tags, rows: pa.RecordBatch) -> None:
        names = rows.schema.names
        values = _bytes(rows.column("json")) if "json" in names else _json_lines(rows)
        keys = _bytes(rows.column(DOMAINS[route.kind].stream))
        if "topic" not in names and max(map(len, values)) <= MAX_RECORD_BYTES:
            self.add(Outputs(route.sink, keys, values, tags))
            return
        topics = rows.column("topic").to_pylist() if "topic" in names else [None] * len(rows)
        for row, (topic, key, value) in enumerate(zip(topics, keys, values, strict=True)):
            if len(value) > MAX_RECORD_BYTES:
                self._too_large(route, tags, rows.slice(row, 1))
            else:
                self.add(Outputs(topic or route.sink, [key], [value], tags))

    def _too_large(self, route: Route, tags: Tags, row: pa.RecordBatch) -> None:
        detail = f"the event's record on {route.sink} would be over {MAX_RECORD_BYTES:,} bytes"
        self.reject_rows(tags, route.kind, row, "too large", detail)


def _json_lines(rows: pa.RecordBatch) -> list[bytes]:
    """One object for each row, which says where in the input topic its event is."""
    place = rows.schema.get_field_index("row")
    numbers = np.asarray(rows.column(place))
    rows = rows.set_column(place, "row", pa.array(numbers % MAX_ROWS))
    rows = rows.add_column(place, "offset", pa.array(numbers >> ROW_BITS))
    return pl.DataFrame(rows).to_struct().struct.json_encode().cast(pl.Binary).to_list()


def _bytes(column: pa.Array) -> Sequence[bytes]:
    return column.view(pa.large_binary()).to_numpy(zero_copy_only=False).tolist()


def _clipped(text: str | None) -> str | None:
    return text and text[:KEPT_BYTES]
