"""Reading a run's forecasts and rejects back into tables."""

import io
import time
from concurrent.futures import Future
from typing import Self

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa
from kafka import KafkaConsumer, TopicPartition
from kafka.admin import OffsetSpec

from hedgerow.errors import InputError
from hedgerow.events.replies import Reject
from hedgerow.events.schemas import REJECTS
from hedgerow_services.runtime.broker.admin import admin
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import MAX_ROWS, ROW_BITS, Tags
from hedgerow_services.runtime.topics import CHAINS

PATIENCE_SECONDS = 300
"""How long the services may be silent once all is sent. It allows for a restart and a rebuild."""
_LINES_PER_TABLE = 50_000


class Collector:
    """Make it before anything is sent."""

    def __init__(
        self, config: Config, kind: str, run: str, partitions: list[int], schema: pa.Schema
    ) -> None:
        self._config, self._run, self._schema = config, run.encode(), schema
        self._forecasts = [TopicPartition(config.topic(CHAINS[kind][-1]), p) for p in partitions]
        self._rejects = [TopicPartition(config.topic("rejects"), p) for p in partitions]
        self._open = set(partitions)
        self._lines: dict[int, list[bytes]] = {partition: [] for partition in partitions}
        self._tables: list[tuple[int, pa.Table]] = []
        self._rejected: list[Reject] = []

    def __enter__(self) -> Self:
        self._consumer = KafkaConsumer(
            **self._config.kafka_options(),
            isolation_level="read_committed",
            max_poll_records=_LINES_PER_TABLE,
            fetch_max_wait_ms=100,
        )
        if places := self._forecasts + self._rejects:
            self._consumer.assign(places)
            for place, offset in self._consumer.end_offsets(places).items():
                self._consumer.seek(place, offset)
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def collect(self, sending: Future) -> None:
        """Read until the run's closing record has come through every partition."""
        heard_at = time.monotonic()
        while self._open:
            if self._poll() or not sending.done():
                heard_at = time.monotonic()
            elif error := sending.exception():
                raise error
            elif time.monotonic() - heard_at > PATIENCE_SECONDS:
                raise InputError(f"no reply for {PATIENCE_SECONDS} s; see the services' logs")
        # Every reject is committed by now, but may lie behind another writer's open transaction.
        with admin(self._config) as client:
            ends = client.list_partition_offsets(dict.fromkeys(self._rejects, OffsetSpec.LATEST))
        while any(self._consumer.position(place) < end.offset for place, end in ends.items()):
            self._poll()

    def results(
        self, homes: np.ndarray, origins: np.ndarray, rows: np.ndarray
    ) -> tuple[pa.Table, pa.Table]:
        """The two tables in the events' order, given each event's partition, origin and `row`."""
        sent = {home: np.flatnonzero(homes == home) for home in self._lines}
        known = {home: origins[places] for home, places in sent.items()}

        def places_of(home: int, numbers: np.ndarray) -> np.ndarray:
            return sent[home][np.searchsorted(known[home], numbers)]

        def in_order(table: pa.Table, places: np.ndarray) -> pa.Table:
            table = table.set_column(table.schema.get_field_index("row"), "row", [rows[places]])
            return table.take(np.argsort(places, kind="stable"))

        for partition in self._lines:
            self._parse(partition)
        forecasts = pa.concat_tables([self._schema.empty_table(), *(t for _, t in self._tables)])
        places = [places_of(home, np.asarray(table["row"])) for home, table in self._tables]
        rejected = [
            places_of(r.origin.partition, np.array([r.origin.offset * MAX_ROWS + r.origin.row]))
            for r in self._rejected
        ]
        rejects = pa.Table.from_pylist(list(map(msgspec.structs.asdict, self._rejected)), REJECTS)
        nothing = np.zeros(0, np.int64)
        return (
            in_order(forecasts, np.concatenate([nothing, *places])),
            in_order(rejects, np.concatenate([nothing, *rejected])),
        )

    def _poll(self) -> bool:
        """Whether anything of the run came."""
        heard = False
        event = Tags(run=self._run).headers()
        closing = Tags(run=self._run, control=b"close").headers()
        for place, records in self._consumer.poll(timeout_ms=100).items():
            values = [record.value for record in records if record.headers == event]
            heard = heard or bool(values)
            if place in self._rejects:
                self._rejected += map(self._reject, values)
                continue
            self._lines[place.partition] += values
            if len(self._lines[place.partition]) >= _LINES_PER_TABLE:
                self._parse(place.partition)
            if any(record.headers == closing for record in records):
                self._open.discard(place.partition)
        return heard

    def _reject(self, value: bytes) -> Reject:
        reject = msgspec.json.decode(value, type=Reject)
        # Only JSON records are quoted, and the run's events are Arrow batches.
        if reject.reason in ("settings", "unknown run") or reject.event:
            raise InputError(f"the services refused the replay: {reject.detail}")
        return reject

    def _parse(self, partition: int) -> None:
        """Lines into a table, whose `row` is still each event's origin."""
        lines, self._lines[partition] = self._lines[partition], []
        if not lines:
            return
        types = pl.DataFrame(self._schema.empty_table()).schema | {"offset": pl.Int64}
        frame = pl.read_ndjson(io.BytesIO(b"\n".join(lines)), schema=types)
        frame = frame.with_columns(row=pl.col("offset") * (1 << ROW_BITS) + pl.col("row"))
        self._tables.append((partition, frame.drop("offset").to_arrow().cast(self._schema)))
