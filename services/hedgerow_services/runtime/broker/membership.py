"""A Faust app that holds a service's seat in its consumer group.

Its consumer keeps the session alive from a thread of its own, so a long step or rebuild does not
cost it. Records do not pass through Faust's streams, which take one at a time and commit an event
even when its agent raises: each partition's owner fetches and commits for itself.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.auth import SASLCredentials, SSLCredentials
from faust.types import TP

from hedgerow_services.runtime.broker.unpacking import bound_consumers
from hedgerow_services.runtime.config import Config

STALLED_SECONDS = 300
"""A worker whose main thread hangs for this long gives up its partitions."""


class _ConsumerOnly(BootStrategy):
    """No producer, web server, tables, leader topic or reply topic."""

    def server(self) -> Iterable[Any]:
        return [self.app.consumer]


class Membership(faust.App):
    BootStrategy = _ConsumerOnly

    def __init__(
        self,
        config: Config,
        service: str,
        sources: Iterable[str],
        on_revoked: Callable[[], None],
        on_assigned: Callable[[set[tuple[str, int]]], Awaitable[None]],
    ) -> None:
        options = config.kafka_options()
        super().__init__(
            config.topic(service),
            broker=[f"kafka://{address}" for address in options["bootstrap_servers"]],
            broker_client_id=config.topic(service),
            broker_credentials=_credentials(options),
            broker_session_timeout=config.session_seconds,
            broker_heartbeat_interval=min(1, config.session_seconds / 4),
            broker_request_timeout=max(90, config.session_seconds),
            broker_max_poll_interval=STALLED_SECONDS,
            # So that a changed partition count soon causes a rebalance.
            consumer_metadata_max_age_ms=5000,
            table_standby_replicas=0,
            topic_disable_leader=True,
            stream_wait_empty=False,
            web_enabled=False,
            loop=asyncio.get_running_loop(),
        )
        self._sources = {config.topic(source): source for source in sources}
        self._on_revoked, self._on_assigned = on_revoked, on_assigned

    async def attend(self) -> None:
        """Join the group, and keep showing it that the main thread runs."""
        bound_consumers()
        await self.start()
        await self.consumer.subscribe(self._sources)
        while not self.should_stop and not self.crashed:
            await self.consumer._getmany(set(), timeout=1)  # type: ignore[attr-defined]
        raise RuntimeError("the Faust app has stopped") from self.crash_reason

    async def on_first_start(self) -> None:
        """Faust would make a data folder."""

    async def on_started(self) -> None:
        """Faust would wait for its tables."""

    async def on_stop(self) -> None:
        """Faust would flush its streams and its producer."""

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._on_revoked()

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # The app stays `rebalancing`, which keeps Faust from reporting its idle consumer as stuck.
        thread = self.consumer._thread  # type: ignore[attr-defined]
        await thread.cast_thread(_pause, thread._consumer)
        await self._on_assigned({(self._sources[p.topic], p.partition) for p in assigned})


async def _pause(consumer: Any) -> None:
    consumer.pause(*consumer.assignment())


def _credentials(options: dict[str, Any]) -> SASLCredentials | SSLCredentials | None:
    context = options.get("ssl_context")
    if "sasl_mechanism" in options:
        return SASLCredentials(
            username=options["sasl_plain_username"],
            password=options["sasl_plain_password"],
            mechanism=options["sasl_mechanism"],
            ssl_context=context,
        )
    return SSLCredentials(context) if context else None
