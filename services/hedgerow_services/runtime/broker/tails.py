"""Reading the ends of topics: the records that arrive from now on, and the latest so far."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence

from aiokafka.errors import KafkaError

from hedgerow_services.runtime.broker.clients import reader
from hedgerow_services.runtime.broker.publisher import Publisher, Unavailable
from hedgerow_services.runtime.records import Record

log = logging.getLogger(__name__)

IDLE_SECONDS = 300

Listener = Callable[[int, Sequence[Record]], None]
"""Is given a partition and its next records."""


class Tail:
    """Reads a topic only while someone has lately listened, since reading costs for each record."""

    def __init__(self, publisher: Publisher, topic: str) -> None:
        self._publisher, self._topic = publisher, topic
        self._listeners: list[Listener] = []
        self._last_wanted = 0.0
        self._task: asyncio.Task | None = None
        self._started = asyncio.Event()

    @contextlib.asynccontextmanager
    async def listening(self, listener: Listener) -> AsyncIterator[asyncio.Task]:
        """The listener misses no later record, unless the task that this gives has ended."""
        if self._task is None:
            self._started = asyncio.Event()
            self._task = asyncio.create_task(self._read(self._publisher.partitions))
        task = self._task
        self._listeners.append(listener)
        try:
            await self._started.wait()
            if task is not self._task:
                raise Unavailable(f"cannot read the topic {self._topic}, and nothing was written")
            yield task
        finally:
            self._listeners.remove(listener)
            self._last_wanted = time.monotonic()

    async def close(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task], timeout=2)

    async def _read(self, partitions: int) -> None:
        config, started = self._publisher.config, self._started
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(config.timeout_seconds):
                    consumer = await stack.enter_async_context(
                        reader(config, [self._topic], partitions)
                    )
                started.set()
                while self._listeners or time.monotonic() < self._last_wanted + IDLE_SECONDS:
                    for place, records in (await consumer.getmany(timeout_ms=1000)).items():
                        for listener in dict.fromkeys(self._listeners):
                            listener(place.partition, records)
            except (KafkaError, TimeoutError) as error:
                log.warning("cannot read %s: %r", self._topic, error)
            finally:
                self._task = None
                started.set()


async def latest_records(
    publisher: Publisher, topic: str, count: int, header: tuple[str, bytes]
) -> list[Record]:
    """Those with this header among the last `count` of each partition."""
    config, found = publisher.config, []
    try:
        async with (
            asyncio.timeout(6 * config.timeout_seconds),
            reader(config, [topic], publisher.partitions) as consumer,
        ):
            places = list(consumer.assignment())
            firsts = await consumer.beginning_offsets(places)
            for place, end in (await consumer.end_offsets(places)).items():
                consumer.seek(place, max(firsts[place], end - count))
                while await consumer.position(place) < end:
                    records = (await consumer.getmany(place, timeout_ms=100)).get(place, [])
                    found += [record for record in records if header in record.headers]
    except (KafkaError, TimeoutError) as error:
        raise Unavailable(f"cannot read the topic {topic}: {error!r}") from None
    return found
