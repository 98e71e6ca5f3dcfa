"""A replica's place in its consumer group, and the transactions that it commits from there.

Both are librdkafka's. One transaction covers all of a replica's partitions, and Kafka refuses it
if the group has since moved on (KIP-447).
"""

import _thread
import asyncio
import logging
import math
import socket
import time
import uuid
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import confluent_kafka
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka import KafkaError, KafkaException, Producer

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import Unreachable, client_id
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import MAX_RECORD_BYTES, Outputs

log = logging.getLogger(__name__)

T = TypeVar("T")

REQUEST_SECONDS = 10
CLOSE_SECONDS = 3
STALLED_SECONDS = 300
"""A replica whose main thread hangs for this long gives up its partitions."""
REFUSALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError._UNSUPPORTED_FEATURE,
}
"""The errors that asking again does not cure."""


class Committed(NamedTuple):
    offset: int
    note: str


class Assignment(NamedTuple):
    places: list[TopicPartition]
    generation: bytes


class GroupMember:
    """A static member (KIP-345): one that is restarted in time gets its partitions back at once.

    It fetches nothing, since librdkafka would unpack a batch of any size.
    """

    def __init__(self, config: Config, service: str, port: int) -> None:
        name = client_id(config, service)
        self._config, self._group = config, config.topic(service)
        self.is_next_in_line = False
        """Whether it waits for replicas of release 0.1 to leave, whose protocol is another."""
        digest = zlib.crc32(f"{config.host} {name}".encode())
        self.instance = f"{socket.gethostname()[:100]}-{port or uuid.uuid4().hex}-{digest:x}"
        self._options = config.librdkafka_options() | {
            "group.id": self._group,
            "client.id": name,
            # Each topic is then spread evenly, whichever of them are busy.
            "partition.assignment.strategy": "range",
            "session.timeout.ms": int(1000 * config.session_seconds),
            "heartbeat.interval.ms": int(1000 * min(1, config.session_seconds / 4)),
            "max.poll.interval.ms": 1000 * STALLED_SECONDS,
            "enable.auto.commit": False,
            # With this, `committed` waits for open transactions to end (`require_stable`).
            "isolation.level": "read_committed",
        }
        self._consumer = self._new_consumer()

    def _new_consumer(self) -> confluent_kafka.Consumer:
        return confluent_kafka.Consumer(self._options | {"group.instance.id": self.instance})

    async def attend(
        self, topics: list[str], on_change: Callable[[Assignment | None], None]
    ) -> None:
        """Stay in the group. `on_change` is given None as each rebalance begins."""

        def on_assign(consumer: Any, partitions: list[Any]) -> None:
            consumer.assign([])
            self.is_next_in_line = False
            places = sorted(TopicPartition(p.topic, p.partition) for p in partitions)
            on_change(Assignment(places, consumer.consumer_group_metadata()))

        def on_revoke(*_: object) -> None:
            on_change(None)

        fenced_at = -math.inf
        while True:
            self._consumer.subscribe(topics, on_assign=on_assign, on_revoke=on_revoke)
            await self._poll_until_fenced()
            on_change(None)
            # A new coordinator can fence a member once. More often, a replica has the same name.
            if time.monotonic() < fenced_at + 60:
                self.instance = f"{socket.gethostname()[:100]}-{uuid.uuid4().hex}"
            fenced_at, self._consumer = time.monotonic(), self._new_consumer()

    async def _poll_until_fenced(self) -> None:
        while True:
            message = self._consumer.poll(0)
            if (error := message.error() if message is not None else None) is None:
                await asyncio.sleep(0.05)
            elif error.code() in REFUSALS:
                raise InputError(f"Kafka refuses this replica a place in its group: {error.str()}")
            else:
                self.is_next_in_line = error.code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL
                log.warning("not in the group: %s", error.str())
                if error.fatal() or error.code() == KafkaError._FATAL:
                    return await asyncio.sleep(1)

    async def committed(self, place: TopicPartition) -> Committed | None:
        wanted = [confluent_kafka.TopicPartition(*place)]
        # A bound method, kept by a traceback, would keep the consumer alive after `close`.
        [found] = await _in_thread(lambda: self._consumer.committed(wanted, REQUEST_SECONDS))
        if found.error:
            raise KafkaException(found.error)
        if found.offset < 0:
            return None
        # confluent-kafka reads past the end of a note that another client wrote.
        client = AIOKafkaAdminClient(**self._config.aiokafka_options())
        try:
            await client.start()
            noted = await client.list_consumer_group_offsets(self._group, partitions=[place])
        finally:
            await client.close()
        if noted[place].offset != found.offset:
            raise Unreachable("the committed offset has just moved")
        return Committed(*noted[place])

    async def close(self) -> None:
        """Drop the consumer, which ends it with no callbacks.

        `Consumer.close` would serve a waiting assignment, and can then wait for ever with the GIL
        held: https://github.com/confluentinc/librdkafka/issues/4884
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await _in_thread(delattr, self, "_consumer")


class Transactions:
    """After an error, `open` must come next."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._fenced: list[TopicPartition] = []

    async def open(self, assignment: Assignment) -> None:
        """End whatever this replica or its partitions' last owners left open.

        A replica's transactional id is the name of its first partition. So a new owner knows the
        ids that the last one may have had, and need not wait for its transaction to time out.
        """
        places, self._generation = assignment
        others = [place for place in places[1:] if place not in self._fenced[1:]]
        starting = (_in_thread(self._new_producer, place) for place in places[:1] + others)
        self._producers = (await asyncio.gather(*starting))[:1]
        self._fenced = places

    async def commit(
        self, outputs: list[tuple[int, Outputs]], offsets: Mapping[TopicPartition, Committed]
    ) -> None:
        """Write records, each to the partition beside it, with the offsets that they follow."""
        positions = [
            confluent_kafka.TopicPartition(place.topic, place.partition, offset, note)
            for place, (offset, note) in offsets.items()
        ]

        def transact(producer: Producer, generation: bytes) -> None:
            producer.poll(0)
            producer.begin_transaction()
            for partition, output in outputs:
                topic, produce = self._config.topic(output.topic), producer.produce
                headers: Any = output.tags.headers()
                for key, value in zip(output.keys, output.values, strict=True):
                    produce(topic, value, key, partition, headers=headers)
            producer.send_offsets_to_transaction(positions, generation, REQUEST_SECONDS)
            producer.commit_transaction(REQUEST_SECONDS)

        await _in_thread(transact, self._producers[0], self._generation)

    def _new_producer(self, place: TopicPartition) -> Producer:
        options = {
            "transactional.id": f"{place.topic}-{place.partition}",
            "client.id": self._config.prefix,
            "transaction.timeout.ms": 30_000,
            # The next transaction often begins while the last is still closing.
            "retry.backoff.ms": 1,
            # A commit does not wait for this, and a large one then takes fewer requests.
            "linger.ms": 20,
            "message.max.bytes": MAX_RECORD_BYTES + 40_000,
            "batch.size": MAX_RECORD_BYTES,
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            "socket.nagle.disable": True,
            # A commit can hang if the client forgets its brokers. `open` makes a new one anyway.
            "metadata.recovery.strategy": "none",
        }
        producer = Producer(self._config.librdkafka_options() | options)
        producer.init_transactions(REQUEST_SECONDS)
        return producer


async def _in_thread(call: Callable[..., T], *arguments: object) -> T:
    """librdkafka does not always keep to its timeouts, so this thread may be left behind."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except Exception as error:
            result.set_exception(error)

    result.set_running_or_notify_cancel()
    # `Thread.start` would wait for it to begin.
    _thread.start_new_thread(run, ())
    return await asyncio.wait_for(asyncio.wrap_future(result), 2 * REQUEST_SECONDS)
