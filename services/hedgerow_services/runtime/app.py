"""Runs one replica of a service: a Faust app, and a worker for each partition that it is given."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiokafka import TopicPartition, errors
from prometheus_client import REGISTRY

from hedgerow_services.runtime import metrics
from hedgerow_services.runtime.broker.admin import TopicSet, Unreachable, ensure_topics, leave_group
from hedgerow_services.runtime.broker.clients import reading
from hedgerow_services.runtime.broker.transactions import Assignment, GroupMember, Transactions
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.driver import Batch, BatchApp
from hedgerow_services.runtime.gauges import PartitionGauges
from hedgerow_services.runtime.hosting.processor import COMMIT_BYTES
from hedgerow_services.runtime.logs import start_logging
from hedgerow_services.runtime.partitions import worker as working
from hedgerow_services.runtime.partitions.checkpoints import connect
from hedgerow_services.runtime.partitions.provenance import check_agreement
from hedgerow_services.runtime.partitions.solving import SolverWorker
from hedgerow_services.runtime.partitions.staged import StageWorker
from hedgerow_services.runtime.partitions.worker import (
    PASSING,
    Context,
    PartitionWorker,
    stopping_on_refusals,
)
from hedgerow_services.runtime.service import Route, Service, Solver
from hedgerow_services.runtime.web import monitoring

log = logging.getLogger(__name__)

KAFKA_START_SECONDS = 30
STOP_SECONDS = 10
FETCH = {"max_partition_fetch_bytes": 2 << 20, "fetch_max_bytes": 8 << 20, "fetch_max_wait_ms": 250}
FETCH_RECORDS = 50_000
LONGEST_REST_SECONDS = 0.1


def run(service: Service, config: Config, routes: Sequence[Route | Solver] = ()) -> None:
    """Serve until SIGTERM or SIGINT."""
    start_logging(service.name)
    routes = routes or service.routes()
    for route in routes:
        if isinstance(route, Route):
            route.stage(config.settings())
    layout = ensure_topics(config, KAFKA_START_SECONDS)
    port = service.port if config.port is None else config.port
    # The collector would otherwise pause the work to walk every imported module.
    gc.freeze()

    async def serve() -> None:
        replica = Replica(config, service.name, routes, layout, port)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, replica.ended.set)
        REGISTRY.register(PartitionGauges(replica.workers, config.metric_streams))
        async with monitoring(config.host, port, replica.is_ready), replica.running():
            await replica.ended.wait()
            await replica.finish()

    asyncio.run(serve())
    log.info("stopped")


class Replica:
    """Three loops: one attends the group, one feeds the agents, and one commits their work."""

    def __init__(
        self,
        config: Config,
        name: str,
        routes: Sequence[Route | Solver],
        layout: TopicSet,
        port: int,
    ) -> None:
        self._config, self._name, self._layout, self._port = config, name, layout, port
        self._routes = {config.topic(route.source): route for route in routes}
        self.workers: dict[TopicPartition, PartitionWorker] = {}
        self.ended = asyncio.Event()
        self._tasks: dict[TopicPartition | None, list[asyncio.Task]] = {}
        self._assignment: Assignment | None = None
        self._failure: BaseException | None = None
        self._is_open = asyncio.Event()
        self._has_committed = asyncio.Event()
        self._resting_until = 0.0
        for route in routes:
            metrics.declare(route.source)

    def is_ready(self) -> bool:
        if self._tasks and self._context.member.is_next_in_line:
            # A rolling update would otherwise never stop the replicas that it waits for.
            return True
        return self._is_open.is_set() and all(w.is_ready for w in self.workers.values())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        config, topics = self._config, list(self._routes)
        places = [TopicPartition(t, p) for t in topics for p in range(self._layout.partitions)]
        async with AsyncExitStack() as stack:
            member = GroupMember(config, self._name, self._port)
            stack.push_async_callback(self._leave, member)
            consumer = await stack.enter_async_context(
                reading(config, places, "none", on_failover=self._on_failover, **FETCH)
            )
            store = connect(config)
            self._context = Context(config, self._layout, store, member, consumer, self._is_open)
            app = await stack.enter_async_context(
                BatchApp(config.topic(self._name), topics, self._take)
            )
            await app.assign(places)
            stack.push_async_callback(self._cancel_all)
            attending = member.attend(topics, self._on_rebalance)
            self._start(None, attending, self._feed(app), self._commit(), self._watch_topics())
            yield
        if self._failure:
            raise self._failure

    async def finish(self) -> None:
        """Commit what has been taken, and write the checkpoints."""
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                for worker in list(self.workers.values()):
                    while worker.steps and worker.fetched is not None and not self._failure:
                        await asyncio.sleep(0.005)
                    if isinstance(worker, StageWorker) and not worker.steps:
                        await worker.save()

    async def _feed(self, app: BatchApp) -> None:
        """Each partition in turn gives its agent a batch, unless the commits are behind."""
        while not self.ended.is_set():
            await self._fetch(0 if self._unread() else 100)
            unread = self._unread()
            if unread and not any(batch.is_large for batch in unread):
                await self._feed_few(app)
            else:
                await self._deliver(app)

    async def _feed_few(self, app: BatchApp) -> None:
        """A fetch, a batch and a commit cost much the same however few their events.

        So these share one commit, and the next events gather until that is done.
        """
        # Users' records come one by one, and each would be fetched alone.
        trickles = any(worker.later_stages for worker in self.workers.values() if worker.unread)
        paused = self._being_read() if trickles else set()
        self._context.consumer.pause(*paused)
        await self._deliver(app, time.monotonic() + LONGEST_REST_SECONDS)
        if not self._unread():
            while self._is_open.is_set() and self._uncommitted_bytes():
                await self._next_commit()
            await asyncio.sleep(self._resting_until - time.monotonic())
        self._context.consumer.resume(*paused & self._being_read())

    async def _deliver(self, app: BatchApp, hold_until: float = 0) -> None:
        """Until `hold_until`, the commit waits for the other partitions."""
        for worker in list(self.workers.values()):
            while self._uncommitted_bytes() >= COMMIT_BYTES:
                await self._next_commit()
            if worker.unread and not self.ended.is_set():
                await app.deliver(worker.unread)
            if time.monotonic() > hold_until and worker.steps:
                self._context.has_steps.set()
        self._context.has_steps.set()

    async def _next_commit(self) -> None:
        self._context.has_steps.set()
        self._has_committed.clear()
        await self._has_committed.wait()

    def _being_read(self) -> set[TopicPartition]:
        return {place for place, worker in self.workers.items() if worker.fetched is not None}

    def _unread(self) -> list[Batch]:
        return [worker.unread for worker in self.workers.values() if worker.unread]

    async def _fetch(self, wait: int) -> None:
        """Add what comes within so many milliseconds to each worker's unread batch."""
        consumer = self._context.consumer
        places = [place for place, worker in self.workers.items() if worker.has_room]
        if not places:
            await asyncio.sleep(wait / 5000)
            return
        try:
            with stopping_on_refusals():
                found = await consumer.getmany(*places, timeout_ms=wait, max_records=FETCH_RECORDS)
        except errors.OffsetOutOfRangeError:
            # The worker has been told of the failed fetch, and will find the cause.
            return
        for place in places:
            worker = self.workers.get(place)
            if (
                worker
                and worker.has_room
                and (reached := await consumer.position(place)) != worker.fetched
            ):
                worker.fetched, worker.end = reached, consumer.last_stable_offset(place) or 0
                records = [*(worker.unread.records if worker.unread else ()), *found.get(place, ())]
                worker.unread = Batch(place, records, reached)

    def _take(self, batch: Batch) -> None:
        """An agent's work, unless the partition was interrupted while the batch was on its way."""
        if (worker := self.workers.get(batch.place)) and worker.unread is batch:
            worker.unread = None
            worker.take(batch)

    async def _commit(self) -> None:
        """After a rebalance or a failure, settle what was open and have each worker recover."""
        writer, has_steps = Transactions(self._config), self._context.has_steps
        opened, has_agreed = None, False
        while True:
            await has_steps.wait()
            has_steps.clear()
            if (assignment := self._assignment) is None:
                continue
            try:
                with stopping_on_refusals():
                    if assignment is opened:
                        await self._commit_steps(writer)
                        continue
                    if not has_agreed:
                        await asyncio.to_thread(check_agreement, self._config, self._name)
                        has_agreed = True
                    await writer.open(opened := assignment)
                if assignment is self._assignment:
                    self._is_open.set()
            except PASSING as error:
                opened = None
                self._interrupt(repr(error) if assignment is self._assignment else None)
                await asyncio.sleep(working.RETRY_SECONDS / 4)
                has_steps.set()

    async def _commit_steps(self, writer: Transactions) -> None:
        due = {w: list(w.steps) for w in self.workers.values() if w.steps and w.fetched is not None}
        if not due:
            return
        outputs = [
            (worker.partition if output.partition is None else output.partition, output)
            for worker, steps in due.items()
            for step in steps
            for output in step.outbox.outputs
        ]
        offsets = {worker.place: steps[-1].end for worker, steps in due.items()}
        start = time.monotonic()
        await writer.commit(outputs, offsets)
        # A first stage gives each later one about as long with its batch. Sooner commits would
        # only queue up behind that one, and take the processor from it.
        later = max(worker.later_stages for worker in due)
        now = time.monotonic()
        self._resting_until = now + min(LONGEST_REST_SECONDS, later * (now - start))
        for worker, steps in due.items():
            worker.confirm(steps)
        self._has_committed.set()

    def _uncommitted_bytes(self) -> int:
        workers = (worker for worker in self.workers.values() if worker.fetched is not None)
        return sum(step.outbox.size for worker in workers for step in worker.steps)

    def _on_rebalance(self, assignment: Assignment | None) -> None:
        """A partition that stays with this replica keeps its state."""
        self._assignment = assignment
        self._interrupt()
        if assignment is None:
            return
        for place in self.workers.keys() - assignment.places:
            del self.workers[place]
            for task in self._tasks.pop(place):
                task.cancel()
        for place in assignment.places:
            route = self._routes[place.topic]
            if place in self.workers or place.partition >= self._layout.partitions:
                continue
            if isinstance(route, Route):
                worker = self.workers[place] = StageWorker(self._context, route, place.partition)
                self._start(place, worker.run(), worker.save_often())
            else:
                self.workers[place] = SolverWorker(self._context, route, place.partition)
                self._start(place, self.workers[place].run())
        log.info("assigned %d partitions", len(assignment.places))
        self._context.has_steps.set()

    def _on_failover(self, place: TopicPartition) -> None:
        if (worker := self.workers.get(place)) and worker.fetched is not None:
            worker.start_over("a failed fetch, or a change of leader")
            self._has_committed.set()

    def _interrupt(self, cause: str | None = None) -> None:
        if cause:
            log.warning("starting over after %s", cause)
        self._is_open.clear()
        for worker in self.workers.values():
            metrics.RECOVERIES.labels(worker.source).inc(bool(cause))
            worker.interrupt()
        self._has_committed.set()

    async def _watch_topics(self) -> None:
        while True:
            await asyncio.sleep(1)
            found = map(self._context.consumer.partitions_for_topic, self._routes)
            if any(len(partitions or ()) > self._layout.partitions for partitions in found):
                with suppress(Unreachable):
                    await self._context.check_layout()

    def _start(self, place: TopicPartition | None, *jobs: Coroutine) -> None:
        """Tasks that stop the replica if they end before it cancels them."""

        def on_done(task: asyncio.Task) -> None:
            if not task.cancelling():
                error = RuntimeError("a task ended") if task.cancelled() else task.exception()
                self._failure = self._failure or error
                self.ended.set()

        self._tasks[place] = [asyncio.create_task(job) for job in jobs]
        for task in self._tasks[place]:
            task.add_done_callback(on_done)

    async def _cancel_all(self) -> None:
        tasks = [task for tasks in self._tasks.values() for task in tasks]
        self._interrupt()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=STOP_SECONDS)

    async def _leave(self, member: GroupMember) -> None:
        """A static member that merely closes would keep its partitions for its session."""
        await member.close()
        with suppress(Unreachable):
            await asyncio.to_thread(leave_group, self._config, self._name, member.instance)
