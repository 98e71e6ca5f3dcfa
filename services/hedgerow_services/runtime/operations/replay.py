"""A log through the deployed services, as a run of its own."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Iterator
from functools import partial
from threading import Event

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from aiokafka.errors import KafkaError
from kafka import KafkaProducer, errors

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import DEFAULT_STREAM
from hedgerow.engine.replies import Closed, Opening
from hedgerow.errors import InputError
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import (
    Unreachable,
    ensure_topics,
)
from hedgerow_services.runtime.config import Config, load_config
from hedgerow_services.runtime.operations.collecting import Collector
from hedgerow_services.runtime.operations.streams import require_services
from hedgerow_services.runtime.records import MAX_RECORD_BYTES, ROW_BITS, Tags
from hedgerow_services.runtime.steps import write_steps
from hedgerow_services.runtime.topics import partition_of

BATCH_ROWS = 4096
TICK_SECONDS = 0.01


def replay_through_kafka(
    kind: str,
    events: pa.Table,
    settings: Settings,
    bootstrap: str,
    speed: float | None = None,
    live: bool = False,
) -> tuple[pa.Table, pa.Table]:
    """The forecasts and the rejects, as the embedded stages give them.

    `speed` paces the events by their times. With `live`, the live streams learn them.
    """
    return replay(load_config(kafka=bootstrap), kind, events, settings, speed, live)


def replay(
    config: Config,
    kind: str,
    events: pa.Table,
    settings: Settings,
    speed: float | None = None,
    live: bool = False,
) -> tuple[pa.Table, pa.Table]:
    nothing = pa.RecordBatch.from_pylist([], schema=DOMAINS[kind].schema)
    schema = Pipeline(kind, settings, explain=True).process(nothing).rows.schema
    due = _due_seconds(events, speed)
    homes = _homes(events.column(DOMAINS[kind].stream), ensure_topics(config).partitions)
    require_services(config, kind)
    run = f"replay-{uuid.uuid4().hex[:12]}"
    partitions = np.unique(homes).tolist()
    sender = _Sender(config, kind, run, partitions)
    collector = Collector(config, kind, run, partitions, schema)
    send = partial(sender.send, Opening(settings.named(), live=live), events, homes, due)
    try:
        origins = asyncio.run(collector.collect(send, sender.interrupted.set))
    except (errors.KafkaError, KafkaError) as error:
        raise Unreachable(f"the replay through {config.kafka} failed: {error}") from error
    return collector.results(homes, origins, np.asarray(events.column("row")))


class _Sender:
    def __init__(self, config: Config, kind: str, run: str, partitions: list[int]) -> None:
        self._config, self._run, self._partitions = config, run, partitions
        self._kind, self._topic = kind, config.topic(DOMAINS[kind].topics[0])
        self.interrupted = Event()

    def send(
        self, opening: Opening, events: pa.Table, homes: np.ndarray, due: np.ndarray
    ) -> np.ndarray:
        """Open the run, send the events, and close it. Gives each event's origin."""
        origins = np.zeros(len(events), np.int64)
        with contextlib.closing(KafkaProducer(**self._config.kafka_options())) as producer:
            self._control(producer, b"open", opening)
            try:
                for places in self._paced(due):
                    rows = pa.concat_batches(events.slice(places[0], len(places)).to_batches())
                    for receipt, sent in list(self._post(producer, rows, places, homes[places])):
                        origins[sent] = (receipt.get().offset << ROW_BITS) + np.arange(len(sent))
            finally:
                self._control(producer, b"close", Closed(self._run))
        return origins

    def _paced(self, due: np.ndarray) -> Iterator[np.ndarray]:
        """The places of the events that are due, a batch at a time."""
        start, began = 0, time.monotonic()
        while start < len(due) and not self.interrupted.is_set():
            elapsed = time.monotonic() - began
            stop = min(int(np.searchsorted(due, elapsed, side="right")), start + BATCH_ROWS)
            if stop > start:
                yield np.arange(start, stop)
                start = stop
            else:
                self.interrupted.wait(min(1, max(TICK_SECONDS, due[start] - elapsed)))

    def _post(
        self, producer: KafkaProducer, rows: pa.RecordBatch, places: np.ndarray, homes: np.ndarray
    ) -> Iterator[tuple]:
        headers = Tags(run=self._run.encode()).headers()
        for home in np.unique(homes).tolist():
            unsent = places[homes == home]
            for piece, value in write_steps(self._kind, rows.filter(homes == home)):
                if len(value) > MAX_RECORD_BYTES:
                    raise InputError(f"row {piece['row'][0]} is too large for a Kafka record")
                receipt = producer.send(self._topic, value, headers=headers, partition=home)
                yield receipt, unsent[: len(piece)]
                unsent = unsent[len(piece) :]

    def _control(self, producer: KafkaProducer, control: bytes, message: msgspec.Struct) -> None:
        headers = Tags(run=self._run.encode(), control=control).headers()
        value = msgspec.json.encode(message)
        receipts = [
            producer.send(self._topic, value, headers=headers, partition=partition)
            for partition in self._partitions
        ]
        for receipt in receipts:
            receipt.get()


def _homes(streams: pa.ChunkedArray, partitions: int) -> np.ndarray:
    names = streams.unique()
    homes = [partition_of(name or DEFAULT_STREAM, partitions) for name in names.to_pylist()]
    return np.array(homes, np.int64)[np.asarray(pc.index_in(streams, names), np.int64)]


def _due_seconds(events: pa.Table, speed: float | None) -> np.ndarray:
    """When to send each event. One with no time goes with the event before it."""
    if speed is None:
        return np.zeros(len(events))
    if not speed > 0:
        raise InputError("--speed must be above 0")
    seconds = events.column("time").cast(pa.int64()).to_numpy() / 1e6
    if np.isnan(seconds).all():
        raise InputError("--speed needs a log with times")
    return np.nan_to_num(np.fmax.accumulate(seconds - np.nanmin(seconds))) / speed
