"""What every owner of a partition does: shut out the last owner, work, and start over on errors."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import redis
from aiokafka import errors

from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime import metrics
from hedgerow_services.runtime.broker.admin import Layout, Unreachable, current_layout
from hedgerow_services.runtime.broker.link import Fetched, Link
from hedgerow_services.runtime.broker.transactions import Committed, Transactions
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.hosting.outbox import Outbox
from hedgerow_services.runtime.logs import Logger
from hedgerow_services.runtime.partitions.provenance import Provenance

RETRY_SECONDS = 1

PASSING = (errors.KafkaError, redis.RedisError, Unreachable, OSError, TimeoutError)
LASTING = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.IncompatibleBrokerVersion,
    errors.UnsupportedCodecError,
)


@dataclass
class Seat:
    """What the owners in one worker share."""

    config: Config
    group: str
    redis: redis.Redis
    layout: Layout
    in_group: asyncio.Event = field(default_factory=asyncio.Event)
    """Clear during a rebalance, when a partition may already be someone else's."""
    copying: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Saving and loading copy a partition's state, so the owners take turns."""
    _checking: asyncio.Lock = field(default_factory=asyncio.Lock)
    _checked_at: float = 0

    async def check_layout(self) -> None:
        """Stop if the topics are not those at the start. Owners that ask together share a look."""
        asked_at = time.monotonic()
        async with self._checking:
            if self._checked_at > asked_at:
                return
            started_at = time.monotonic()
            layout = await asyncio.to_thread(current_layout, self.config)
            if layout.partitions != self.layout.partitions:
                Provenance(self.layout.partitions).check(
                    "the topics", layout.partitions, Settings()
                )
            if layout.ids != self.layout.ids:
                raise InputError("a topic was deleted and made again while the service ran")
            self._checked_at = started_at


class Owner(ABC):
    def __init__(self, seat: Seat, source: str, partition: int) -> None:
        self.seat, self.source, self.partition = seat, source, partition
        self.topic = seat.config.topic(source)
        self.log = Logger(logging.getLogger(__name__), self.topic, partition)
        self.is_ready = False
        self.lag = 0

    @abstractmethod
    async def work(self, link: Link, writer: Transactions, found: dict[int, Committed]) -> None:
        """Carry on from the committed offsets until cancelled."""

    async def leave(self) -> None:  # noqa: B027
        """Called before a clean stop cancels `run`."""

    async def run(self) -> None:
        while True:
            await self.seat.in_group.wait()
            try:
                async with Link(self.seat.config, self.source, self.partition) as link:
                    await self.seat.check_layout()
                    writer = Transactions(link, self.seat.group)
                    await self.work(link, writer, await writer.fence())
            except LASTING as error:
                raise InputError(f"Kafka refuses the work on {self.topic}: {error!r}") from error
            except redis.AuthenticationError as error:
                raise InputError(f"cannot use Redis: {error}") from None
            except PASSING as error:
                self.is_ready = False
                metrics.RECOVERIES.labels(self.source).inc()
                self.log.warning("starting over after %r", error)
                await asyncio.sleep(RETRY_SECONDS)

    def count(self, outbox: Outbox, fetched: Fetched) -> None:
        """Update the metrics after a commit."""
        self.lag = max(0, fetched.end - fetched.next)
        metrics.count_commit(self.source, outbox, fetched.records)
