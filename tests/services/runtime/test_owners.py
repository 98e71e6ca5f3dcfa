"""Owners in this process, on real servers, with each step of their work made to fail."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError
from tests.services import events
from tests.services.deployment import Deployment

from hedgerow.advice.stages import AdviceAggregator
from hedgerow.errors import InputError
from hedgerow_services.aggregator import figures
from hedgerow_services.runtime.broker.admin import current_layout
from hedgerow_services.runtime.broker.transactions import Committed, Transactions
from hedgerow_services.runtime.gauges import OTHER, PartitionGauges
from hedgerow_services.runtime.partitions import floor
from hedgerow_services.runtime.partitions import owner as owning
from hedgerow_services.runtime.partitions.owner import Seat
from hedgerow_services.runtime.partitions.solving import SolvingOwner
from hedgerow_services.runtime.partitions.staged import StagedOwner
from hedgerow_services.runtime.service import Solver, route

ADVICE = route("advice", figures=figures)
STEPS = ["Fetch", "AddPartitionsToTxn", "AddOffsetsToTxn", "Produce", "TxnOffsetCommit", "EndTxn"]


@pytest.fixture
def deployment(deploy, monkeypatch) -> Deployment:
    monkeypatch.setattr(owning, "RETRY_SECONDS", 0.05)
    return deploy(partitions=1, checkpoint_seconds=0.1)


@asynccontextmanager
async def working(deployment, work):
    """An owner of the partition, which is cut off when the block ends, as if killed."""
    seat = Seat(
        deployment.config, "aggregator", deployment.store, current_layout(deployment.config)
    )
    seat.in_group.set()
    owner = (SolvingOwner if isinstance(work, Solver) else StagedOwner)(seat, work, 0)
    async with asyncio.timeout(240), asyncio.TaskGroup() as group:
        task = group.create_task(owner.run())
        yield owner
        task.cancel()


async def feed(deployment, owner, sent):
    """Send events, and wait until the owner has committed them."""
    end = (await asyncio.to_thread(deployment.send, "advice", sent))[-1].offset + 1
    while not ((position := owner._settled()) and position.offset == end):
        await asyncio.sleep(0.01)


def forecasts(deployment, count):
    return events.by_stream("advice", deployment.read("forecasts", count))


def test_any_request_or_reply_of_a_commit_may_be_lost(deployment, monkeypatch):
    doomed, send = [], AIOKafkaClient.send

    async def unreliably(client, node, request, **options):
        if not doomed or type(request).__name__ != f"{doomed[0][0]}Request":
            return await send(client, node, request, **options)
        if doomed.pop()[1] == "reply":
            await send(client, node, request, **options)
        raise KafkaConnectionError

    async def scenario():
        async with working(deployment, ADVICE) as owner:
            for number, fault in enumerate(faults):
                doomed.append(fault)
                part = sent[10 * number : 10 * number + 10]
                await feed(deployment, owner, [*part, part[0]])
                while doomed:
                    await asyncio.sleep(0.01)

    monkeypatch.setattr(AIOKafkaClient, "send", unreliably)
    faults = list(itertools.product(STEPS, ["request", "reply"]))
    sent = events.advice(10 * len(faults))
    asyncio.run(scenario())
    assert forecasts(deployment, len(sent)) == events.embedded("advice", sent)
    assert len(deployment.read("rejects")) == len(faults)


def test_two_owners_that_both_believe_in_their_claim_duplicate_nothing(deployment):
    async def scenario():
        async with working(deployment, ADVICE), working(deployment, ADVICE):
            for start in range(0, len(sent), 10):
                await asyncio.to_thread(deployment.send, "advice", sent[start : start + 10])
                await asyncio.sleep(0.05)
        async with working(deployment, ADVICE) as heir:
            await feed(deployment, heir, last)

    sent, last = events.advice(300), events.advice(10, seed=1)
    asyncio.run(scenario())
    assert forecasts(deployment, 310) == events.embedded("advice", sent + last)


def test_a_committed_offset_that_has_gone_backwards_is_not_believed(deployment, monkeypatch):
    lies, fence = [], Transactions.fence

    async def stale(writer):
        found = await fence(writer)
        return lies.pop() if lies else found

    async def scenario():
        async with working(deployment, ADVICE) as owner:
            await feed(deployment, owner, sent[:30])
            await owner.checkpointer.save()
            await feed(deployment, owner, sent[30:60])
        lies.extend([{}, {0: Committed(10, "")}])
        async with working(deployment, ADVICE) as heir:
            await feed(deployment, heir, sent[60:])
            await heir.checkpointer.save()

    async def without_offsets():
        async with working(deployment, ADVICE):
            await asyncio.Event().wait()

    monkeypatch.setattr(Transactions, "fence", stale)
    sent = events.advice(90)
    asyncio.run(scenario())
    assert forecasts(deployment, 90) == events.embedded("advice", sent)

    monkeypatch.setattr(floor, "PATIENCE_SECONDS", 0.3)
    lies.extend([{}] * 100)
    with pytest.RaisesGroup(pytest.RaisesExc(InputError, match="no offset .* 90 was committed")):
        asyncio.run(without_offsets())


class Brittle(AdviceAggregator):
    """It learns the whole batch, and only then chokes on an event in it."""

    def process(self, batch):
        output = super().process(batch)
        if "poison" in batch.column("id").to_pylist():
            raise ZeroDivisionError
        return output


def test_an_event_that_makes_the_stage_raise_is_rejected_and_leaves_no_trace(deployment):
    async def scenario():
        async with working(deployment, brittle) as owner:
            await feed(deployment, owner, sent[:40])
            await feed(deployment, owner, [*sent[40:50], poison, *sent[50:70], poison])
            await owner.checkpointer.save()
        async with working(deployment, brittle) as from_checkpoint:
            await feed(deployment, from_checkpoint, sent[70:80])
        deployment.store.delete(deployment.config.topic("advice:0"))
        async with working(deployment, brittle) as from_topic:
            await feed(deployment, from_topic, sent[80:])

    brittle = replace(ADVICE, stage=lambda settings: Brittle(settings, explain=True))
    sent = events.advice(100)
    poison = sent[0] | {"id": "poison", "outcome": 50}
    asyncio.run(scenario())
    assert forecasts(deployment, 100) == events.embedded("advice", sent)
    found = [(r["reason"], r["origin"]["offset"]) for r in deployment.read("rejects")]
    assert found == [("fault", 50), ("fault", 71)]


def test_streams_past_the_limit_share_one_label(deployment):
    async def scenario():
        async with working(deployment, ADVICE) as owner:
            await feed(deployment, owner, events.advice(100, streams=10))
            return list(PartitionGauges({("advice", 0): owner}, most_streams=3).collect())

    [scored] = [family for family in asyncio.run(scenario()) if "scored" in family.name]
    counts = {sample.labels["stream"]: sample.value for sample in scored.samples}
    assert counts.pop(OTHER) == 70
    assert list(counts.values()) == [10, 10, 10]


def test_a_slow_record_holds_up_no_other_and_is_answered_after_a_crash(deployment):
    async def answer(value):
        if value == b"unusable":
            raise InputError("no good")
        if value == b'"slow"' and not crashed:
            await asyncio.Event().wait()
        return value

    async def scenario():
        solver = Solver("programs", "beliefs", answer)
        async with working(deployment, solver):
            await asyncio.to_thread(deployment.send, "programs", ["slow", b"unusable", "quick"])
            assert await asyncio.to_thread(deployment.read, "beliefs", 1) == ["quick"]
        crashed.append(True)
        async with working(deployment, solver):
            return await asyncio.to_thread(deployment.records, "beliefs", 3)

    crashed = []
    assert {json.loads(record.value) for record in asyncio.run(scenario())} == {"slow", "quick"}
    assert {reject["detail"] for reject in deployment.read("rejects", 1)} == {"no good"}
