"""Runs a service: joins its group, and keeps an owner at work on each partition it is given."""

import asyncio
import contextlib
import gc
import logging
import signal

from prometheus_client import REGISTRY

from hedgerow_services.runtime import metrics
from hedgerow_services.runtime.broker.admin import ensure_topics
from hedgerow_services.runtime.broker.membership import Membership
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.gauges import PartitionGauges
from hedgerow_services.runtime.logs import start_logging
from hedgerow_services.runtime.partitions.checkpoints import connect
from hedgerow_services.runtime.partitions.owner import Owner, Seat
from hedgerow_services.runtime.partitions.solving import SolvingOwner
from hedgerow_services.runtime.partitions.staged import StagedOwner
from hedgerow_services.runtime.service import Route, Service
from hedgerow_services.runtime.web import monitoring

log = logging.getLogger(__name__)

KAFKA_START_SECONDS = 30
STOP_SECONDS = 10

Place = tuple[str, int]


def run(service: Service, config: Config) -> None:
    """Serve until SIGTERM or SIGINT."""
    start_logging(service.name)
    for route in service.routes():
        if isinstance(route, Route):
            route.stage(config.settings())
    layout = ensure_topics(config, KAFKA_START_SECONDS)
    # The collector would otherwise pause the work to walk every imported module.
    gc.freeze()
    asyncio.run(Worker(service, Seat(config, service.name, connect(config), layout)).serve())


class Worker:
    def __init__(self, service: Service, seat: Seat) -> None:
        self._service, self._seat = service, seat
        self._routes = {route.source: route for route in service.routes()}
        self._owners: dict[Place, Owner] = {}
        self._tasks: dict[Place, asyncio.Task] = {}
        self._ended = asyncio.Event()
        self._failure: BaseException | None = None

    def is_ready(self) -> bool:
        owners = self._owners.values()
        return self._seat.in_group.is_set() and all(owner.is_ready for owner in owners)

    async def serve(self) -> None:
        config, name = self._seat.config, self._service.name
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._ended.set)
        for source in self._routes:
            metrics.declare(source)
        REGISTRY.register(PartitionGauges(self._owners, config.metric_streams))
        port = self._service.port if config.port is None else config.port
        async with monitoring(config.host, port, self.is_ready):
            member = Membership(config, name, self._routes, self._seat.in_group.clear, self._assign)
            attending = self._watched(asyncio.create_task(member.attend()))
            await self._ended.wait()
            await self._stop_owners()
            attending.cancel()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(member.stop(), STOP_SECONDS)
        if self._failure:
            raise self._failure
        log.info("stopped")

    async def _assign(self, places: set[Place]) -> None:
        """A partition that stays with this worker is not interrupted."""
        if self._ended.is_set():
            return
        for place in self._owners.keys() - places:
            del self._owners[place]
            self._tasks.pop(place).cancel()
        for source, partition in sorted(places - self._owners.keys()):
            route = self._routes[source]
            owner = self._owners[source, partition] = (
                StagedOwner(self._seat, route, partition)
                if isinstance(route, Route)
                else SolvingOwner(self._seat, route, partition)
            )
            self._tasks[source, partition] = self._watched(asyncio.create_task(owner.run()))
        log.info("assigned %d partitions", len(places))
        self._seat.in_group.set()

    async def _stop_owners(self) -> None:
        self._seat.in_group.clear()
        leaving = asyncio.gather(
            *(o.leave() for o in self._owners.values()), return_exceptions=True
        )
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(leaving, STOP_SECONDS)
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _watched(self, task: asyncio.Task) -> asyncio.Task:
        """A task whose failure stops the worker."""

        def on_done(_: object) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._failure = self._failure or error
                self._ended.set()

        task.add_done_callback(on_done)
        return task
