"""Reading the ends of topics: the records that arrive from now on, and the latest so far."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence

from aiokafka import AIOKafkaConsumer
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
        self.offsets: list[int] = []
        """While it reads: for each partition, where the records that it has yet to give start."""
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
                    places = sorted(consumer.assignment())
                    self.offsets = [await consumer.position(place) for place in places]
                started.set()
                while self._listeners or time.monotonic() < self._last_wanted + IDLE_SECONDS:
                    for place, records in (await consumer.getmany(timeout_ms=1000)).items():
                        self.offsets[place.partition] = records[-1].offset + 1
                        for listener in dict.fromkeys(self._listeners):
                            listener(place.partition, records)
            except (KafkaError, TimeoutError) as error:
                log.warning("cannot read %s: %r", self._topic, error)
            finally:
                self._task = None
                started.set()


class History:
    """The records that a topic already holds, read a partition at a time."""

    def __init__(self, consumer: AIOKafkaConsumer, seconds: float) -> None:
        self._consumer, self._seconds = consumer, seconds
        self._places = sorted(consumer.assignment())
        consumer.pause(*self._places)

    async def spans(self) -> list[range]:
        """The offsets of each partition."""
        firsts = await self._consumer.beginning_offsets(self._places)
        ends = await self._consumer.end_offsets(self._places)
        return [range(firsts[place], ends[place]) for place in self._places]

    async def offsets_at(self, epoch_seconds: float) -> list[int | None]:
        """Of each partition's first record since then, if it has one."""
        times = dict.fromkeys(self._places, max(0, int(epoch_seconds * 1000)))
        found = await self._consumer.offsets_for_times(times)
        return [found[place] and found[place].offset for place in self._places]

    async def read(self, partition: int, span: range) -> AsyncIterator[Sequence[Record]]:
        """Raises `TimeoutError` if it has to wait too long for the next of them."""
        consumer, place = self._consumer, self._places[partition]
        consumer.pause(*self._places)
        consumer.seek(place, span.start)
        consumer.resume(place)
        reached, moved = span.start, time.monotonic()
        while reached < span.stop:
            found = await consumer.getmany(place, timeout_ms=50, max_records=1000)
            before, reached = reached, await consumer.position(place)
            yield [record for record in found.get(place, ()) if record.offset < span.stop]
            if reached > before:
                moved = time.monotonic()
            elif time.monotonic() > moved + self._seconds:
                raise TimeoutError
            # What is already fetched would be read without letting anything else run.
            await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def history(publisher: Publisher, topic: str) -> AsyncIterator[History]:
    config = publisher.config
    try:
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(config.timeout_seconds):
                opening = reader(config, [topic], publisher.partitions)
                consumer = await stack.enter_async_context(opening)
            yield History(consumer, config.timeout_seconds)
    except (KafkaError, TimeoutError) as error:
        raise Unavailable(f"cannot read the topic {topic}: {error!r}") from None


async def latest_records(
    publisher: Publisher, topic: str, count: int, header: tuple[str, bytes]
) -> list[Record]:
    """Those with this header among the last `count` of each partition."""
    found = []
    async with history(publisher, topic) as log:
        for partition, span in enumerate(await log.spans()):
            async for records in log.read(partition, span[-count:]):
                found += [record for record in records if header in record.headers]
    return found
