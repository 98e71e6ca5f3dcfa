"""A producer and a consumer with sound settings."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.protocol.fetch import FetchRequest

from hedgerow_services.runtime.broker.unpacking import bounded
from hedgerow_services.runtime.config import Config

# While Kafka is down it logs ten attempts a second. Its callers log the outage themselves.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

Listener = Callable[[TopicPartition], None]


def producer(config: Config, **options: object) -> AIOKafkaProducer:
    """An idempotent producer, not yet started. With a stream's name as key it routes rightly.

    `send` only enqueues: Kafka has the record once the future that it gives is done.
    """
    return AIOKafkaProducer(**config.aiokafka_options(), enable_idempotence=True, **options)


class Consumer(AIOKafkaConsumer):
    """Reads committed records, in no group, and unpacks only what is `bounded`.

    It calls `on_failover` when a partition's leader may have changed, and its log with it, before
    it gives any later record.
    """

    def __init__(self, config: Config, on_failover: Listener | None = None, **options: Any) -> None:
        super().__init__(isolation_level="read_committed", enable_auto_commit=False, **options)
        # No client has a setting for the size of an unpacked batch.
        self._client = _Client(config, on_failover or (lambda place: None))

    async def stop(self) -> None:
        # In tasks of their own: `stop` can raise CancelledError, and `close` can swallow ours.
        for close in (super().stop, self._client.close):
            await asyncio.wait([asyncio.create_task(close())])


class _Client(AIOKafkaClient):
    def __init__(self, config: Config, on_failover: Listener) -> None:
        # The metadata is kept fresh, so that a changed partition count is soon seen.
        times = {"request_timeout_ms": 15_000, "metadata_max_age_ms": 5000}
        super().__init__(client_id=config.prefix, **times, **config.aiokafka_options())
        self._on_failover = on_failover
        self._epochs: dict[TopicPartition, int] = {}

    async def send(self, node_id: int, request: Any, **options: Any) -> Any:
        try:
            reply = await super().send(node_id, request, **options)
        except KafkaError:
            for topic, partitions in request.topics if isinstance(request, FetchRequest) else ():
                for partition, *_ in partitions:
                    self._on_failover(TopicPartition(topic, partition))
            raise
        for topic, partitions in reply.topics if isinstance(request, FetchRequest) else ():
            for number, (partition, error, *fields, data) in enumerate(partitions):
                if error or data:
                    place, (data, epoch) = TopicPartition(topic, partition), bounded(data or b"")
                    partitions[number] = (partition, error, *fields, data)
                    if error or epoch > self._epochs.setdefault(place, epoch):
                        self._epochs[place] = max(epoch, self._epochs.get(place, -1))
                        self._on_failover(place)
        return reply


@asynccontextmanager
async def reader(
    config: Config, topics: Iterable[str], partitions: int, from_start: bool = False
) -> AsyncIterator[Consumer]:
    """It misses no record that is written after it is entered."""
    places = [TopicPartition(config.topic(t), p) for t in topics for p in range(partitions)]
    async with reading(config, places, "earliest") as consumer:
        await (consumer.seek_to_beginning if from_start else consumer.seek_to_end)(*places)
        consumer.resume(*places)
        yield consumer


@asynccontextmanager
async def reading(
    config: Config, places: list[TopicPartition], reset: str = "none", **options: Any
) -> AsyncIterator[Consumer]:
    """A consumer of these partitions, each paused until the caller has chosen its offset."""
    consumer = Consumer(config, auto_offset_reset=reset, **options)
    try:
        await consumer.start()
        consumer.assign(places)
        consumer.pause(*places)
        for place in places:
            consumer.seek(place, 0)
        yield consumer
    finally:
        await consumer.stop()
