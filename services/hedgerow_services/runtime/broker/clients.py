"""A producer and a reader with sound settings, for the gateway, the feeds and the commands."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from hedgerow_services.runtime.broker.unpacking import bound_consumers
from hedgerow_services.runtime.config import Config


def producer(config: Config, **options: object) -> AIOKafkaProducer:
    """An idempotent producer, not yet started. With a stream's name as key it routes rightly.

    `send` only enqueues: Kafka has the record once the future that it gives is done.
    """
    return AIOKafkaProducer(**config.kafka_options(), enable_idempotence=True, **options)


@asynccontextmanager
async def reader(
    config: Config, topics: Iterable[str], partitions: int, from_start: bool = False
) -> AsyncIterator[AIOKafkaConsumer]:
    """Reads committed records, in no group. It misses none that are written after it is entered."""
    bound_consumers()
    consumer = AIOKafkaConsumer(
        **config.kafka_options(),
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
    )
    try:
        await consumer.start()
        places = [TopicPartition(config.topic(t), p) for t in topics for p in range(partitions)]
        consumer.assign(places)
        await (consumer.seek_to_beginning if from_start else consumer.seek_to_end)(*places)
        yield consumer
    finally:
        await consumer.stop()
