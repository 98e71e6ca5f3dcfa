"""Runs a venue: publishes its events, connects again when it fails, and repeats no trade."""

import asyncio
import contextlib
import logging
import random
import signal
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp
import msgspec
from prometheus_client import Counter, Gauge

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import DEFAULT_STREAM, Event
from hedgerow.options.events import Trade
from hedgerow_services.feeds.cursor import Cursor
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher, Unavailable
from hedgerow_services.runtime.broker.tails import latest_records
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.logs import start_logging
from hedgerow_services.runtime.topics import partition_of
from hedgerow_services.runtime.web import monitoring

log = logging.getLogger(__name__)

PORT = 9105
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0

EVENTS = Counter("hedgerow_feed_events", "Events that Kafka has taken", ["venue", "kind"])
RECONNECTS = Counter("hedgerow_feed_reconnects", "Connections that failed", ["venue"])
LAST_EVENT = Gauge(
    "hedgerow_feed_last_event_timestamp_seconds",
    "When Kafka last took an event, or else when the feed started",
    ["venue"],
)
LAST_TRADE = Gauge(
    "hedgerow_feed_last_trade_timestamp_seconds",
    "When Kafka last took a trade, or else when the feed started",
    ["venue"],
)
LAST_GAP = Gauge(
    "hedgerow_feed_last_gap_timestamp_seconds",
    "When the feed last found that the venue no longer served trades that it had missed, or 0",
    ["venue"],
)

_KINDS = {domain.event: kind for kind, domain in DOMAINS.items()}
_RECALLED = 5_000


class VenueError(Exception):
    """The venue closed the connection, or refused a request."""


class Gap(NamedTuple):
    """The epoch seconds between which the venue no longer serves its trades."""

    start: float
    end: float


class Venue(NamedTuple):
    name: str
    events: Callable[[float], AsyncGenerator[Sequence[Event] | Gap, None]]
    """One connection: the trades since an epoch second, oldest first, and then live events.

    Trades need an id and a time in epoch seconds. They may repeat.
    """


def run(venue: Venue, config: Config) -> None:
    """Feed until SIGTERM or SIGINT."""
    start_logging("feed")
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(Feed(venue, Publisher(config)).serve())


def waits() -> Iterator[float]:
    """Doubling, with jitter so that feeds which were dropped together come back apart."""
    wait = FIRST_WAIT
    while True:
        yield wait * random.uniform(1, 1.25)
        wait = min(2 * wait, LONGEST_WAIT)


class Feed:
    def __init__(self, venue: Venue, publisher: Publisher) -> None:
        self._venue, self._publisher = venue, publisher
        self._header = ("hedgerow-feed", venue.name.encode())
        self._is_flowing = False

    async def serve(self) -> None:
        config, task = self._publisher.config, asyncio.create_task(self._stay_connected())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        LAST_EVENT.labels(self._venue.name).set_to_current_time()
        LAST_TRADE.labels(self._venue.name).set_to_current_time()
        LAST_GAP.labels(self._venue.name)
        RECONNECTS.labels(self._venue.name)
        port = PORT if config.port is None else config.port
        async with (
            monitoring(config.host, port, lambda: self._is_flowing),
            self._publisher.connecting(),
        ):
            await task

    async def _stay_connected(self) -> None:
        cursor, pauses = None, waits()
        while True:
            while not self._publisher.is_ready():
                await asyncio.sleep(0.1)
            start = time.monotonic()
            try:
                cursor = cursor or await self._recall()
                await self._relay(cursor)
            except (VenueError, Unavailable, aiohttp.ClientError, OSError) as error:
                log.warning("%s: %s", self._venue.name, str(error) or type(error).__name__)
            self._is_flowing = False
            RECONNECTS.labels(self._venue.name).inc()
            if time.monotonic() - start > LONGEST_WAIT:
                pauses = waits()
            await asyncio.sleep(next(pauses))

    async def _recall(self) -> Cursor:
        """Where an earlier process of this feed stopped."""
        cursor = Cursor()
        records = await latest_records(self._publisher, "trades", _RECALLED, self._header)
        cursor.advance([msgspec.json.decode(record.value or b"", type=Trade) for record in records])
        return cursor

    async def _relay(self, cursor: Cursor) -> None:
        async with contextlib.aclosing(self._venue.events(cursor.since)) as batches:
            async for batch in batches:
                if isinstance(batch, Gap):
                    self._report(batch)
                elif events := cursor.unseen(batch):
                    await self._publisher.publish(list(map(self._record, events)))
                    cursor.advance(events)
                    self._count(events)

    def _record(self, event: Event) -> ProducerRecord:
        kind = _KINDS[type(event)]
        stream = getattr(event, DOMAINS[kind].stream) or DEFAULT_STREAM
        partition = partition_of(stream, self._publisher.partitions)
        return ProducerRecord(
            kind, partition, stream.encode(), msgspec.json.encode(event), [self._header]
        )

    def _report(self, gap: Gap) -> None:
        start, end = (f"{datetime.fromtimestamp(each, UTC):%FT%TZ}" for each in gap)
        log.error("%s no longer serves the trades from %s to %s", self._venue.name, start, end)
        LAST_GAP.labels(self._venue.name).set_to_current_time()

    def _count(self, events: Sequence[Event]) -> None:
        self._is_flowing = True
        LAST_EVENT.labels(self._venue.name).set_to_current_time()
        if any(isinstance(event, Trade) for event in events):
            LAST_TRADE.labels(self._venue.name).set_to_current_time()
        for event in events:
            EVENTS.labels(self._venue.name, _KINDS[type(event)]).inc()
