"""Writes records and waits until Kafka has them, for the gateway and the feeds."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import ensure_topics
from hedgerow_services.runtime.broker.clients import producer
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import PLAIN, Headers

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2


class Unavailable(Exception):
    """Kafka did not confirm a request in time."""


class ProducerRecord(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes
    headers: Headers = ()


class Publisher:
    """A producer that is replaced when it fails, so that what it refused is not sent later."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._partitions = 0
        self._producer: AIOKafkaProducer | None = None
        self._failed = asyncio.Event()

    def is_ready(self) -> bool:
        return self._producer is not None

    @property
    def partitions(self) -> int:
        if not self.is_ready():
            raise Unavailable("Kafka is unavailable, and nothing was written")
        return self._partitions

    async def publish(self, records: Sequence[ProducerRecord]) -> list[int]:
        """The offset of each record, once every replica that is in step has them all."""
        sender = self._producer
        if sender is None:
            raise Unavailable("Kafka is unavailable, and nothing was written")
        try:
            async with asyncio.timeout(self.config.timeout_seconds):
                receipts = [
                    await sender.send(
                        self.config.topic(topic),
                        value,
                        key,
                        partition,
                        headers=[*PLAIN.headers(), *headers],
                    )
                    for topic, partition, key, value, headers in records
                ]
                return [receipt.offset for receipt in await asyncio.gather(*receipts)]
        except (TimeoutError, KafkaError) as error:
            self._abandon(sender)
            cause = type(error).__name__
            raise Unavailable(
                f"Kafka did not confirm the write ({cause}), though it may have it"
            ) from None

    @contextlib.asynccontextmanager
    async def connecting(self) -> AsyncIterator["Publisher"]:
        """Connects in the background, and again whenever Kafka is lost."""
        task = asyncio.create_task(self._stay_connected())
        try:
            yield self
        finally:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._connect_and_watch()
            except (InputError, KafkaError, OSError) as error:
                log.warning("no connection to Kafka: %s", str(error) or type(error).__name__)
            except Exception:
                log.exception("no connection to Kafka")
            await asyncio.sleep(1)

    async def _connect_and_watch(self) -> None:
        seconds = self.config.timeout_seconds
        layout = await asyncio.to_thread(ensure_topics, self.config, 3, all_needed=False)
        self._partitions = layout.partitions
        sender = producer(
            self.config, request_timeout_ms=int(1000 * seconds), max_batch_size=500_000
        )
        try:
            await sender.start()
            self._failed.clear()
            self._producer = sender
            log.info("connected to Kafka")
            while self._producer is sender:
                async with asyncio.timeout(seconds):
                    await sender.client.fetch_all_metadata()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._failed.wait(), _PROBE_SECONDS)
        finally:
            self._abandon(sender)
            # In tasks of their own: `stop` can raise CancelledError, and `close` can swallow ours.
            for close in (sender.stop, sender.client.close):
                await asyncio.wait([asyncio.create_task(close())], timeout=_PROBE_SECONDS)

    def _abandon(self, sender: AIOKafkaProducer) -> None:
        if self._producer is sender:
            self._producer = None
            self._failed.set()
            _drop_backlog(sender)


def _drop_backlog(sender: AIOKafkaProducer) -> None:
    """An idempotent producer retries for ever, and aiokafka has no public way to stop it."""
    sender._sender.sender_task.cancel()
    sender._message_accumulator.fail_all(KafkaError("the producer was abandoned"))
