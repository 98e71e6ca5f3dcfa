"""The owner of a partition whose records are each answered at least once, in any order."""

import asyncio

from aiokafka import errors

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.link import Fetched, Link
from hedgerow_services.runtime.broker.transactions import Committed, Transactions
from hedgerow_services.runtime.hosting.outbox import Outbox, Refusal, unread
from hedgerow_services.runtime.partitions.owner import Owner, Seat
from hedgerow_services.runtime.records import MAX_RECORD_BYTES, Outputs, Record, Tags
from hedgerow_services.runtime.service import Solver

MAX_AT_ONCE = 64


class SolvingOwner(Owner):
    """The committed offset is that of the oldest record which is still unanswered."""

    def __init__(self, seat: Seat, solver: Solver, partition: int) -> None:
        super().__init__(seat, solver.source, partition)
        self._solver = solver

    async def work(self, link: Link, writer: Transactions, found: dict[int, Committed]) -> None:
        offset = found[self.partition].offset if self.partition in found else 0
        latest = Fetched([], offset, offset)
        waiting: list[Record] = []
        jobs: dict[asyncio.Future, Record] = {}
        fetching: asyncio.Future | None = None
        self.is_ready = True
        try:
            while True:
                while waiting and len(jobs) < MAX_AT_ONCE:
                    record = waiting.pop(0)
                    jobs[asyncio.ensure_future(self._answer(record))] = record
                if fetching is None and not waiting:
                    fetching = asyncio.ensure_future(self._fetch(link, latest.next))
                await asyncio.wait(
                    [*jobs, *filter(None, [fetching])], return_when="FIRST_COMPLETED"
                )
                if fetching and fetching.done():
                    latest, fetching = fetching.result(), None
                    waiting = list(latest.records)

                outbox = Outbox(self.topic, self.partition)
                done = [job for job in jobs if job.done()]
                answered = [self._post(job.result(), jobs.pop(job), outbox) for job in done]
                reached = min((r.offset for r in [*jobs.values(), *waiting]), default=latest.next)
                if answered or reached > offset:
                    await writer.begin()
                    await writer.commit(outbox.outputs, reached, "")
                    offset = reached
                self.count(outbox, Fetched(answered, reached, latest.end))
        finally:
            for job in filter(None, [*jobs, fetching]):
                job.cancel()

    async def _fetch(self, link: Link, offset: int) -> Fetched:
        try:
            return await link.fetch(offset)
        except errors.OffsetOutOfRangeError:
            # Whoever asked these questions has long stopped waiting.
            oldest = await link.first_offset()
            return Fetched([], oldest, oldest)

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

    def _post(self, answer: bytes | Refusal, record: Record, outbox: Outbox) -> Record:
        tags = Tags(run=Tags.of(record.headers).run)
        outbox.events += 1
        if isinstance(answer, Refusal):
            outbox.payloads = {record.offset: record.value}
            id = record.key.decode(errors="replace") if record.key else None
            outbox.refuse(tags, record.offset, answer, id)
        else:
            outbox.add(Outputs(self._solver.sink, [record.key], [answer], tags))
        return record
