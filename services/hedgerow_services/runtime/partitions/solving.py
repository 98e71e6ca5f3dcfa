"""The worker of a partition whose records are each answered at least once, in any order."""

import asyncio
from collections import deque

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.clients import Consumer
from hedgerow_services.runtime.broker.transactions import Committed
from hedgerow_services.runtime.driver import Batch
from hedgerow_services.runtime.hosting.outbox import Outbox, Refusal, unread
from hedgerow_services.runtime.partitions.worker import Context, PartitionWorker, Step
from hedgerow_services.runtime.records import MAX_RECORD_BYTES, Outputs, Record, Tags
from hedgerow_services.runtime.service import Solver

MAX_AT_ONCE = 64


class SolverWorker(PartitionWorker):
    """The committed offset is that of the oldest record which is still unanswered."""

    def __init__(self, context: Context, solver: Solver, partition: int) -> None:
        super().__init__(context, solver.source, partition)
        self._solver = solver
        self._waiting: deque[Record] = deque()
        self._jobs: dict[asyncio.Task, Record] = {}
        self._taken = self._reached = 0

    @property
    def has_room(self) -> bool:
        return super().has_room and not self._waiting

    async def recover(self, found: Committed | None, log: Consumer) -> int:
        self.steps.clear()
        oldest = (await log.beginning_offsets([self.place]))[self.place]
        end = (await log.end_offsets([self.place]))[self.place]
        # Whoever asked the questions that have expired has long stopped waiting.
        self.committed = found.offset if found and oldest <= found.offset <= end else oldest
        self._taken = self._reached = self.committed
        return self.committed

    def interrupt(self) -> None:
        super().interrupt()
        self._waiting.clear()
        while self._jobs:
            self._jobs.popitem()[0].cancel()

    def take(self, batch: Batch) -> None:
        self._waiting += batch.records
        self._taken = batch.next
        self._go_on(Outbox(*self.place), [])

    def _go_on(self, outbox: Outbox, answered: list[Record]) -> None:
        while self._waiting and len(self._jobs) < MAX_AT_ONCE:
            job = asyncio.create_task(self._answer(record := self._waiting.popleft()))
            self._jobs[job] = record
            job.add_done_callback(self._post)
        start = self._reached
        self._reached = min((record.offset for record in self._jobs.values()), default=self._taken)
        if answered or self._reached > start:
            self.steps.append(Step(start, Committed(self._reached, ""), outbox, answered))
            self.context.has_steps.set()

    async def _answer(self, record: Record) -> bytes | Refusal:
        if refusal := unread(record, Tags.of(record.headers)):
            return refusal
        if len(record.value or b"") > MAX_RECORD_BYTES:
            return Refusal("too large", f"the record is over {MAX_RECORD_BYTES:,} bytes")
        try:
            answer = await self._solver.answer(record.value or b"")
        except Exception as error:
            reason = "malformed" if isinstance(error, InputError) else "fault"
            return Refusal(reason, str(error) or repr(error))
        if len(answer) + len(record.key or b"") > MAX_RECORD_BYTES:
            return Refusal("too large", f"the answer is over {MAX_RECORD_BYTES:,} bytes")
        return answer

    def _post(self, job: asyncio.Task) -> None:
        if (record := self._jobs.pop(job, None)) is None or job.cancelled():
            return
        answer, outbox = job.result(), Outbox(*self.place)
        tags = Tags(run=Tags.of(record.headers).run)
        outbox.events += 1
        if isinstance(answer, Refusal):
            outbox.payloads = {record.offset: record.value}
            id = record.key.decode(errors="replace") if record.key else None
            outbox.refuse(tags, record.offset, answer, id)
        else:
            outbox.add(Outputs(self._solver.sink, [record.key], [answer], tags))
        self._go_on(outbox, [record])
