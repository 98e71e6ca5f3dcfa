"""The worker of a partition that passes through a stage, exactly once.

1. The stage takes a batch. The state is now ahead of Kafka.
2. The replica commits the outputs, the rejects and the input offset in one transaction.
3. Now and then the worker copies what has changed, and writes it to Redis once it is committed.

The state at an offset depends only on the records before it. So whatever goes wrong, the cure is
the same: take any state at or before the committed offset, and recompute silently up to it.
"""

import asyncio
import math
import time
from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import redis

from hedgerow.domains import DOMAINS
from hedgerow.errors import InputError
from hedgerow_services.runtime import metrics
from hedgerow_services.runtime.broker.admin import Unreachable
from hedgerow_services.runtime.broker.clients import Consumer
from hedgerow_services.runtime.broker.transactions import REQUEST_SECONDS, Committed
from hedgerow_services.runtime.broker.truncation import Fingerprint, find_cut
from hedgerow_services.runtime.driver import Batch
from hedgerow_services.runtime.hosting.processor import Processor, StageFault
from hedgerow_services.runtime.hosting.store import Scope
from hedgerow_services.runtime.partitions.checkpoints import CheckpointKey, Header
from hedgerow_services.runtime.partitions.provenance import AFRESH, Budgets, Provenance
from hedgerow_services.runtime.partitions.worker import Context, PartitionWorker, Step
from hedgerow_services.runtime.service import Route

STEP_SECONDS = 0.5
"""A replica's partitions and probes share one thread, so none keeps it for much longer."""
PATIENCE_SECONDS = 60
"""With a committed offset that has gone backwards, and with a Redis that does not answer."""
ACROSS_GAP = "`hedgerow snapshot` and `hedgerow restore --accept-gap`"

_OFFSET = attrgetter("offset")


@dataclass
class State:
    processor: Processor
    offset: int
    """The first input offset that it does not reflect."""
    first: int | None
    last: Fingerprint | None = None
    saved: Header | None = None
    """The checkpoint from which the store's changes count."""


class StageWorker(PartitionWorker):
    def __init__(self, context: Context, route: Route, partition: int) -> None:
        super().__init__(context, route.source, partition)
        self.route = route
        self.later_stages = len(DOMAINS[route.kind].stages) - 1 if route.is_first else 0
        self.state: State | None = None
        self.saved_at = time.monotonic()
        """When Redis was last known to hold all that was committed."""
        self._key = CheckpointKey(context.redis, context.config, route.source, partition)
        self._defaults = context.config.settings()
        self._silent_until = 0
        self._budgets: Budgets = ()
        self._doubted_since: float | None = None
        self._suspects: list[range] = []
        """The offsets among which the stage has raised."""
        self._cannot_save = False

    @property
    def is_ready(self) -> bool:
        has_caught_up = self.state is not None and self.state.offset >= self._silent_until
        return super().is_ready and has_caught_up and not self._cannot_save

    def take(self, batch: Batch) -> None:
        # Should the stage raise, its half-updated state must be neither used nor saved.
        state, self.state = self.state, None
        assert state
        start, is_silent = state.offset, state.offset < self._silent_until
        stop = min(batch.next, self._silent_until) if is_silent else batch.next
        if self.route.is_first:
            stop = self._apply_budget(state, stop, is_silent)
        records = batch.records[: bisect_left(batch.records, stop, key=_OFFSET)]
        careful = any(start < span.stop and span.start < stop for span in self._suspects)
        try:
            outbox = state.processor.process(records, careful, STEP_SECONDS)
        except StageFault:
            self._suspects.append(range(start, stop))
            self.start_over("the stage raised, to find the event")
            return
        if records and outbox.last_offset < records[-1].offset:
            stop = outbox.last_offset + 1
            records = records[: bisect_left(records, stop, key=_OFFSET)]
        if records:
            state.last = Fingerprint.of(records[-1])
        state.offset, self.state = stop, state
        if stop < batch.next:
            self.unread = Batch(self.place, batch.records[len(records) :], batch.next)
        if not is_silent:
            self.steps.append(
                Step(start, Committed(stop, self._provenance(state).note()), outbox, records)
            )

    def _apply_budget(self, state: State, stop: int, is_silent: bool) -> int:
        """Set the budget of the state's offset. Gives the offset up to which it holds."""
        past = tuple(budget for budget in self._budgets if budget[0] <= state.offset)
        most = past[-1][1] if past else math.inf
        wanted = self.context.config.partition_streams or DOMAINS[self.route.kind].most_streams
        if not is_silent:
            self._budgets = past if most == wanted else (*past[-100:], (state.offset, wanted))
            most = wanted
        state.processor.admission.most_streams = most
        return min([stop, *(offset for offset, _ in self._budgets if offset > state.offset)])

    async def recover(self, found: Committed | None, log: Consumer) -> int:
        committed = found.offset if found else 0
        noted = Provenance.from_note(found.note) if found else None
        if noted:
            noted.check(self.place.topic, self.context.layout.partitions, self._defaults)
        self.confirm([step for step in self.steps if step.end.offset <= committed])
        if self.steps and self.steps[0].start < committed:
            # Another replica has had the partition, and stopped within one of these steps.
            self.steps.clear()
            self.state = None
        oldest = (await log.beginning_offsets([self.place]))[self.place]
        if self.state is None:
            async with self.context.copying:
                self.state = await asyncio.to_thread(self._load, found, noted, oldest)
        state = self.state
        last = noted.last if noted else None
        for position in {(state.offset, state.last), (committed, last)}:
            await self._check_log(log, *position)
        if state.offset < oldest:
            raise InputError(
                f"the state of {self._name} has reached offset {state.offset}, which the topic no "
                f"longer holds; skip the gap with {ACROSS_GAP}, {AFRESH}"
            )
        if state.saved and not state.saved.is_blank:
            self.committed = max(self.committed, state.saved.offset)
        self._believe(found)
        if noted and not self.steps:
            self._budgets = noted.budgets
        self._silent_until = self.steps[-1].end.offset if self.steps else committed
        if self._silent_until > state.offset:
            self.log.info("recomputing from offset %d to %d", state.offset, self._silent_until)
        return state.offset

    def _load(self, found: Committed | None, noted: Provenance | None, oldest: int) -> State:
        """The checkpoint, or failing that an empty state at the offset where learning began."""
        config, layout = self.context.config, self.context.layout
        processor = Processor(self.route, config, self.partition, layout.partitions)
        checkpoint = self._key.load()
        is_foreign = checkpoint and not layout.has(self.source, checkpoint.header.topic_id)
        if checkpoint and is_foreign and not checkpoint.header.is_blank:
            raise InputError(
                f"the checkpoint {self._key.name} belongs to another Kafka cluster, or to a "
                f"topic that was deleted; carry it over with {ACROSS_GAP}, {AFRESH}"
            )
        if checkpoint is None or is_foreign:
            first = oldest if found is None else noted.first if noted else 0
            if first is None or first < oldest:
                raise InputError(
                    f"Redis has no checkpoint for {self._name}, and the records to rebuild it from "
                    f"have expired; use `hedgerow restore`, {AFRESH}"
                )
            if is_foreign:
                blank = Header(layout.ids[self.source], first, Provenance(layout.partitions, first))
                self._key.replace(blank, processor.store.snapshot(), even_if_later=True)
            return State(processor, first, first)
        header = checkpoint.header
        header.provenance.check(self.place.topic, layout.partitions, self._defaults)
        try:
            processor.store.restore(checkpoint.parts, header.format)
        except InputError as error:
            raise InputError(f"the checkpoint {self._key.name} cannot be used: {error}") from error
        origin = header.provenance
        self._budgets = self._budgets or origin.budgets
        return State(processor, header.offset, origin.first, origin.last, header)

    async def _check_log(self, log: Consumer, offset: int, last: Fingerprint | None) -> None:
        """Stop unless the log still holds what was read before this offset."""
        async with asyncio.timeout(3 * REQUEST_SECONDS):
            cut = await find_cut(log, self.place, offset, last) if offset else None
        if cut is not None:
            raise InputError(
                f"Kafka has lost records that were learned: {self._name} was read up to offset "
                f"{offset}, and has been cut at {cut}; go on from there with {ACROSS_GAP}, {AFRESH}"
            )

    def _believe(self, found: Committed | None) -> None:
        """Ask again if the offset has gone backwards, and stop if that goes on.

        A Kafka 4 group coordinator that loses and regains its partition while loading it can
        answer with offsets that are minutes old. Going on from one would repeat outputs.
        """
        if (offset := found.offset if found else 0) >= self.committed:
            self.committed, self._doubted_since = offset, None
            return
        reported = f"the offset {offset}" if found else "no offset"
        doubt = f"Kafka reports {reported} for {self._name}, where {self.committed} was committed"
        self._doubted_since = self._doubted_since or time.monotonic()
        if time.monotonic() - self._doubted_since < PATIENCE_SECONDS:
            raise Unreachable(doubt)
        raise InputError(
            f"{doubt}; restart the group's coordinator, or if the offsets have expired or were "
            "moved, go on from the checkpoints with `hedgerow snapshot` and `hedgerow restore`"
        )

    async def save_often(self) -> None:
        while True:
            await asyncio.sleep(self.context.config.checkpoint_seconds)
            await self.save()

    async def save(self) -> None:
        """Bring the checkpoint up to date, beside the work and never in its way."""
        try:
            async with self.context.copying:
                await self._save()
            self._cannot_save = False
        except redis.RedisError as error:
            self.log.warning("no checkpoint: %s", error)
            self._key.reconnect()
            is_stale = time.monotonic() - self.saved_at > PATIENCE_SECONDS
            self._cannot_save = is_stale or isinstance(error, redis.ResponseError)

    async def _save(self) -> None:
        stored = await asyncio.to_thread(self._key.header)
        state, now = self.state, time.monotonic()
        if state is None or self.fetched is None or (stored and stored.offset > state.offset):
            return
        header = Header(self.context.layout.ids[self.source], state.offset, self._provenance(state))
        if stored and (stored.offset, stored.format) == (header.offset, header.format):
            self.saved_at = now
            return
        store, follows = state.processor.store, state.saved
        is_update = stored is not None and stored == follows and store.knows_changes
        parts, state.saved = store.changes() if is_update else store.snapshot(), None
        while self.committed < header.offset and not header.is_blank:
            if self.fetched is None:
                return
            await asyncio.sleep(0.005)
        if stored and is_update:
            written = await asyncio.to_thread(self._key.update, stored, header, parts)
        else:
            written = await asyncio.to_thread(self._key.replace, header, parts)
        if written:
            state.saved, self.saved_at = header, now
            metrics.CHECKPOINT_BYTES.labels(self.source).inc(sum(map(len, parts.values())))

    def _provenance(self, state: State) -> Provenance:
        uses_defaults = Scope(self._defaults) in state.processor.store.stages
        settings = self._defaults if uses_defaults else None
        return Provenance(
            self.context.layout.partitions, state.first, settings, state.last, self._budgets
        )

    @property
    def _name(self) -> str:
        return f"partition {self.partition} of {self.place.topic}"
