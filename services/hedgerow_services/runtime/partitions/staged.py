"""The owner of a partition that passes through a stage, exactly once.

1. Fetch records, and let the stage take them. The state is now ahead of Kafka.
2. Commit the outputs, the rejects and the input offset in one transaction.
3. Now and then, between commits, copy what has changed to Redis.

The state at an offset depends only on the records before it. So whatever goes wrong, the cure is
the same: take any state at or before the committed offset, and recompute silently up to it.
"""

import asyncio
import contextlib
import time
from typing import NamedTuple

from aiokafka import errors

from hedgerow.domains import DOMAINS
from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.link import Fetched, Link
from hedgerow_services.runtime.broker.transactions import Committed, Transactions
from hedgerow_services.runtime.hosting.outbox import Outbox
from hedgerow_services.runtime.hosting.processor import StageFault
from hedgerow_services.runtime.partitions.checkpointer import Checkpointer
from hedgerow_services.runtime.partitions.checkpoints import Slot
from hedgerow_services.runtime.partitions.floor import Floor
from hedgerow_services.runtime.partitions.owner import Owner, Seat
from hedgerow_services.runtime.partitions.position import Position, expired, recover
from hedgerow_services.runtime.partitions.provenance import Provenance
from hedgerow_services.runtime.service import Route

COMMIT_SECONDS = 0.5
"""A worker's partitions and probes share one thread, so none keeps it for much longer."""
LONGEST_REST_SECONDS = 0.1


class Step(NamedTuple):
    """A fetch that the state reflects, and Kafka perhaps does not."""

    start: int
    fetched: Fetched
    outbox: Outbox


class StagedOwner(Owner):
    def __init__(self, seat: Seat, route: Route, partition: int) -> None:
        super().__init__(seat, route.source, partition)
        self.route = route
        self.position: Position | None = None
        self._slot = Slot(seat.redis, seat.config, route.source, partition)
        self._busy = asyncio.Lock()
        self.checkpointer = Checkpointer(
            self._slot, self._busy, self._settled, self.source, self.log
        )
        self._unsettled: Step | None = None
        self._floor = Floor(f"partition {partition} of {self.topic}")
        self._suspects: list[range] = []
        """The offsets among which the stage has raised."""

    async def run(self) -> None:
        every = self.seat.config.checkpoint_seconds
        saving = asyncio.create_task(self.checkpointer.run(every, self.seat.copying))
        working = asyncio.create_task(super().run())
        try:
            await asyncio.gather(saving, working)
        finally:
            saving.cancel()
            working.cancel()
            await asyncio.wait([saving, working])

    async def leave(self) -> None:
        await self.checkpointer.save(last=True)

    async def work(self, link: Link, writer: Transactions, found: dict[int, Committed]) -> None:
        for committed in found.values():
            if terms := Provenance.from_note(committed.note):
                terms.check(self.topic, self.seat.layout.partitions, self.seat.config.settings())
        try:
            position = await self._catch_up(link, writer, found.get(self.partition))
            self.is_ready = True
            self.log.info("serving from offset %d", position.offset)
            while True:
                fetched = await self._fetch(link, position)
                if fetched.next > position.offset:
                    start = time.monotonic()
                    await self._take(writer, position, fetched)
                    await self._rest(time.monotonic() - start)
        except StageFault:
            self.log.warning("the stage raised; reloading the state to find the event")
            self.is_ready, self.position = False, None

    async def _catch_up(
        self, link: Link, writer: Transactions, found: Committed | None
    ) -> Position:
        """Bring the state to the committed offset."""
        self._floor.check(found)
        position, step = self.position, self._unsettled
        if position and step and found and found.offset == step.start:
            async with self._busy:
                await writer.begin()
                await self._commit(writer, position, step)
            return position
        if position is None or found is None or found.offset < position.offset:
            self.position = None
            async with self.seat.copying:
                position = await recover(self.seat, self.route, link, self._slot, found)
            self.position = position
        elif step:
            self.count(step.outbox, step.fetched)
        self._unsettled = None
        if position.saved and not position.saved.is_blank:
            self._floor.lift(position.saved.offset)
        self._floor.check(found)
        target = found.offset if found else 0
        if target > position.offset:
            self.log.info("recomputing from offset %d to %d", position.offset, target)
        while position.offset < target:
            self._advance(position, (await self._fetch(link, position)).before(target))
        return position

    async def _fetch(self, link: Link, position: Position) -> Fetched:
        try:
            fetched = await link.fetch(position.offset)
        except errors.OffsetOutOfRangeError:
            raise InputError(expired(self.topic, self.partition, position.offset)) from None
        self.lag = max(0, fetched.end - position.offset)
        return fetched

    async def _take(self, writer: Transactions, position: Position, fetched: Fetched) -> None:
        async with self._busy:
            beginning = asyncio.ensure_future(writer.begin(self.route.sink))
            try:
                await _let_requests_leave()
                step = self._unsettled = self._advance(position, fetched)
            except BaseException:
                with contextlib.suppress(Exception):
                    await beginning
                raise
            await beginning
            await self._commit(writer, position, step)

    async def _rest(self, commit_seconds: float) -> None:
        """A first stage that is not behind gives each later one about as long with its batch.

        A commit costs much the same however few its events. Sooner commits would only queue up
        behind that one, and take the processor from it.
        """
        later_stages = len(DOMAINS[self.route.kind].topics) - 2
        if self.route.is_first and later_stages and self.lag == 0:
            await asyncio.sleep(min(LONGEST_REST_SECONDS, later_stages * commit_seconds))

    def _advance(self, position: Position, fetched: Fetched) -> Step:
        """Let the stage take as much of the fetch as suits one commit."""
        span = range(position.offset, fetched.next)
        careful = any(span.start < r.stop and r.start < span.stop for r in self._suspects)
        # Should this raise, the half-updated state must be neither used nor saved.
        self.position = None
        try:
            outbox = position.processor.process(fetched.records, careful, COMMIT_SECONDS)
        except StageFault:
            self._suspects.append(span)
            raise
        if fetched.records and outbox.last_offset < fetched.records[-1].offset:
            fetched = fetched.before(outbox.last_offset + 1)
        position.offset = fetched.next
        self.position = position
        return Step(span.start, fetched, outbox)

    async def _commit(self, writer: Transactions, position: Position, step: Step) -> None:
        await writer.commit(step.outbox.outputs, position.offset, position.terms().note())
        self._unsettled = None
        self._floor.lift(position.offset)
        self.count(step.outbox, step.fetched)

    def _settled(self) -> Position | None:
        """The state, if Kafka has all that it reflects."""
        return None if self._unsettled else self.position


async def _let_requests_leave() -> None:
    """Yield until the tasks just made, and theirs, have written to their sockets."""
    for _ in range(2):
        await asyncio.sleep(0)
