"""What the worker of every partition does: find where Kafka stands, and work on from there."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import redis
from aiokafka import TopicPartition, errors
from confluent_kafka import KafkaException

from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime import metrics
from hedgerow_services.runtime.broker.admin import TopicSet, Unreachable, current_layout
from hedgerow_services.runtime.broker.clients import Consumer, reading
from hedgerow_services.runtime.broker.transactions import (
    REFUSALS,
    REQUEST_SECONDS,
    Committed,
    GroupMember,
)
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.driver import Batch
from hedgerow_services.runtime.hosting.outbox import Outbox
from hedgerow_services.runtime.logs import Logger
from hedgerow_services.runtime.partitions.provenance import Provenance
from hedgerow_services.runtime.records import Record

RETRY_SECONDS = 1

PASSING = (errors.KafkaError, KafkaException, redis.RedisError, Unreachable, OSError, TimeoutError)


@contextmanager
def stopping_on_refusals() -> Iterator[None]:
    """Turn the errors that no retry cures into one line for the user."""
    try:
        yield
    except (errors.TopicAuthorizationFailedError, errors.UnsupportedCodecError) as error:
        raise InputError(f"Kafka refuses the work: {error!r}") from error
    except KafkaException as error:
        if error.args[0].code() in REFUSALS:
            raise InputError(f"Kafka refuses the work: {error.args[0].str()}") from error
        raise
    except redis.AuthenticationError as error:
        raise InputError(f"cannot use Redis: {error}") from None


class Step(NamedTuple):
    """What follows from the input between two offsets. It is committed whole."""

    start: int
    end: Committed
    outbox: Outbox
    records: Sequence[Record]


@dataclass
class Context:
    """What the workers in one replica share."""

    config: Config
    layout: TopicSet
    redis: redis.Redis
    member: GroupMember
    consumer: Consumer
    can_commit: asyncio.Event = field(default_factory=asyncio.Event)
    """Clear during a rebalance, and after a commit whose outcome is unknown."""
    has_steps: asyncio.Event = field(default_factory=asyncio.Event)
    copying: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Saving and loading copy a partition's state, so the workers take turns."""
    _checking: asyncio.Lock = field(default_factory=asyncio.Lock)
    _checked_at: float = 0

    async def check_layout(self) -> None:
        """Stop if the topics are not those at the start. Workers that ask together share a look."""
        asked_at = time.monotonic()
        async with self._checking:
            if self._checked_at > asked_at:
                return
            started_at = time.monotonic()
            layout = await asyncio.to_thread(current_layout, self.config)
            Provenance(self.layout.partitions).check("the topics", layout.partitions, Settings())
            if not all(self.layout.has(*topic) for topic in layout.ids.items()):
                raise InputError("a topic was deleted and made again while the service ran")
            self._checked_at = started_at


class PartitionWorker(ABC):
    """Takes a partition's batches, and queues steps for the replica to commit."""

    def __init__(self, context: Context, source: str, partition: int) -> None:
        self.context, self.source, self.partition = context, source, partition
        self.place = TopicPartition(context.config.topic(source), partition)
        self.log = Logger(logging.getLogger(__name__), *self.place)
        self.steps: deque[Step] = deque()
        """Those that are not known to be committed."""
        self.committed = 0
        """The highest offset that is known to have been committed."""
        self.fetched: int | None = None
        """The offset that the consumer has reached. None until the worker has recovered."""
        self.unread: Batch | None = None
        """What it has fetched and not yet taken."""
        self.end = 0
        """The offset up to which the partition's transactions are decided."""
        self.later_stages = 0
        self._interrupted = asyncio.Event()
        self._interrupted.set()

    @abstractmethod
    async def recover(self, found: Committed | None, log: Consumer) -> int:
        """Get ready to go on from the committed offset. Gives the offset to read from."""

    @abstractmethod
    def take(self, batch: Batch) -> None:
        """Work on the batch for a short while, and leave the rest of it in `unread`."""

    @property
    def is_ready(self) -> bool:
        return self.fetched is not None

    @property
    def has_room(self) -> bool:
        return self.fetched is not None and not (self.unread and self.unread.is_large)

    @property
    def lag(self) -> int:
        return max(0, self.end - self.committed)

    async def run(self) -> None:
        config = self.context.config
        while True:
            await self._interrupted.wait()
            await self.context.can_commit.wait()
            self._interrupted.clear()
            try:
                with stopping_on_refusals():
                    await self.context.check_layout()
                    async with asyncio.timeout(3 * REQUEST_SECONDS):
                        found = await self.context.member.committed(self.place)
                    # The replica's own consumer would have each request wait behind a fetch.
                    async with reading(config, [self.place], fetch_max_wait_ms=10) as log:
                        offset = await self.recover(found, log)
            except PASSING as error:
                self.start_over(repr(error))
                await asyncio.sleep(RETRY_SECONDS)
            if not self._interrupted.is_set():
                self.fetched = offset
                self.context.consumer.seek(self.place, offset)
                self.context.consumer.resume(self.place)
                self.context.has_steps.set()
                self.log.info("reading from offset %d", offset)

    def interrupt(self) -> None:
        """Read and commit nothing more until Kafka has been asked where the partition stands."""
        self.fetched = self.unread = None
        self.context.consumer.pause(self.place)
        self._interrupted.set()

    def start_over(self, cause: str) -> None:
        metrics.RECOVERIES.labels(self.source).inc()
        self.log.warning("starting over after %s", cause)
        self.interrupt()

    def confirm(self, steps: list[Step]) -> None:
        """Kafka has committed these, the oldest of its steps."""
        for step in steps:
            self.committed = max(self.committed, step.end.offset)
            if self.steps and self.steps[0] is step:
                metrics.count_commit(self.source, step.outbox, self.steps.popleft().records)
