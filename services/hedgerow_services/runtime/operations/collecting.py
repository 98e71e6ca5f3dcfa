"""Reading a run's forecasts and rejects back into tables."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
from aiokafka import AIOKafkaConsumer
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import REJECTS
from hedgerow.engine.replies import Reject
from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import admin
from hedgerow_services.runtime.broker.clients import reader
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import MAX_ROWS, ROW_BITS, Tags

PATIENCE_SECONDS = 300
"""How long the services may be silent once all is sent. It allows for a restart and a rebuild."""
_BYTES_PER_TABLE = 16 << 20

T = TypeVar("T")


class Collector:
    def __init__(
        self, config: Config, kind: str, run: str, partitions: list[int], schema: pa.Schema
    ) -> None:
        self._config, self._run, self._schema = config, run.encode(), schema
        self._topics = DOMAINS[kind].topics[-1], "rejects"
        self._open = set(partitions)
        self._lines = {partition: bytearray() for partition in partitions}
        self._tables: list[tuple[int, pa.Table]] = []
        self._rejected: list[Reject] = []

    async def collect(self, send: Callable[[], T], interrupt: Callable[[], None]) -> T:
        """Send in a thread, and read until the closing record has come through every partition."""
        partitions = max(self._lines, default=0) + 1
        async with reader(self._config, self._topics, partitions) as consumer:
            sending = asyncio.create_task(asyncio.to_thread(send))
            try:
                await self._until_closed(consumer, sending)
                await self._last_rejects(consumer)
            finally:
                interrupt()
                await asyncio.wait([sending])
                # Marks it as seen, in case another error is on its way out.
                sending.exception()
        return sending.result()

    async def _until_closed(self, consumer: AIOKafkaConsumer, sending: asyncio.Task) -> None:
        heard_at = time.monotonic()
        while self._open:
            if await self._poll(consumer) or not sending.done():
                heard_at = time.monotonic()
            elif error := sending.exception():
                raise error
            elif time.monotonic() - heard_at > PATIENCE_SECONDS:
                raise InputError(f"no reply for {PATIENCE_SECONDS} s; see the services' logs")

    async def _last_rejects(self, consumer: AIOKafkaConsumer) -> None:
        """Every reject is committed by now, but may lie behind another writer's transaction."""
        topic = self._config.topic("rejects")
        with admin(self._config) as client:
            places = (TopicPartition(topic, partition) for partition in self._lines)
            ends = client.list_partition_offsets(dict.fromkeys(places, OffsetSpec.LATEST))
        for place in filter(ends.__contains__, consumer.assignment()):
            while await consumer.position(place) < ends[place].offset:
                await self._poll(consumer)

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

    async def _poll(self, consumer: AIOKafkaConsumer) -> bool:
        """Whether anything of the run came."""
        heard = False
        event = tuple(Tags(run=self._run).headers())
        closing = tuple(Tags(run=self._run, control=b"close").headers())
        for (topic, partition), records in (await consumer.getmany(timeout_ms=100)).items():
            values = [record.value for record in records if record.headers == event]
            heard = heard or bool(values)
            if topic == self._config.topic("rejects"):
                self._rejected += map(self._reject, values)
            elif values:
                self._lines[partition] += b"\n".join([*values, b""])
                if len(self._lines[partition]) >= _BYTES_PER_TABLE:
                    self._parse(partition)
            if any(record.headers == closing for record in records):
                self._open.discard(partition)
        return heard

    def _reject(self, value: bytes) -> Reject:
        reject = msgspec.json.decode(value, type=Reject)
        # Only JSON records are quoted, and the run's events are Arrow batches.
        if reject.reason in ("settings", "unknown run") or reject.event:
            raise InputError(f"the services refused the replay: {reject.detail}")
        return reject

    def _parse(self, partition: int) -> None:
        """Lines into a table, whose `row` is still each event's origin."""
        lines, self._lines[partition] = self._lines[partition], bytearray()
        if not lines:
            return
        fields = [*map(_as_parsed, self._schema), ("offset", pa.int64())]
        table = pyarrow.json.read_json(
            pa.py_buffer(lines),
            pyarrow.json.ReadOptions(block_size=len(lines)),
            pyarrow.json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
        )
        origins = (np.asarray(table["offset"]) << ROW_BITS) + np.asarray(table["row"])
        table = table.set_column(self._schema.get_field_index("row"), "row", [origins])
        self._tables.append((partition, table.drop_columns("offset").cast(self._schema)))


def _as_parsed(field: pa.Field) -> pa.Field:
    """Arrow's parser, which reads times far sooner than polars', makes no large lists."""
    if pa.types.is_large_list(field.type):
        return field.with_type(pa.list_(_as_parsed(field.type.value_field)))
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_as_parsed, field.type)))
    return field
