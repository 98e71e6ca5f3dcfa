"""Replicas in this process, on real servers, with each step of their work made to fail."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import confluent_kafka
import msgspec
import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from tests.services import events
from tests.services.deployment import Deployment

from hedgerow.errors import InputError
from hedgerow_services.aggregator import figures
from hedgerow_services.runtime.app import Replica
from hedgerow_services.runtime.broker import transactions
from hedgerow_services.runtime.broker.admin import current_layout
from hedgerow_services.runtime.broker.transactions import Committed, GroupMember
from hedgerow_services.runtime.gauges import OTHER, PartitionGauges
from hedgerow_services.runtime.partitions import staged, worker
from hedgerow_services.runtime.service import Solver, route

ADVICE = route("advice", figures=figures)


@pytest.fixture
def deployment(deploy, monkeypatch) -> Deployment:
    monkeypatch.setattr(worker, "RETRY_SECONDS", 0.05)
    return deploy(partitions=1, checkpoint_seconds=0.1)


async def until(replica, condition):
    while not condition():
        assert not replica.ended.is_set()
        await asyncio.sleep(0.01)


@asynccontextmanager
async def working(deployment, work, port=5):
    """A replica, which is cut off when the block ends. The lowest port gets the partition."""
    config = deployment.config
    replica = Replica(config, "aggregator", [work], current_layout(config), port)
    async with asyncio.timeout(240), replica.running():
        await until(replica, lambda: replica.workers)
        yield replica


def worker_of(replica):
    return next(iter(replica.workers.values()))


async def feed(deployment, replica, sent):
    """Send events, and wait until the replica has committed them."""
    end = (await asyncio.to_thread(deployment.send, "advice", sent))[-1].offset + 1
    await until(replica, lambda: worker_of(replica).committed == end and replica.is_ready())


def forecasts(deployment, count):
    return events.by_stream("advice", deployment.read("forecasts", count))


def test_any_request_or_reply_of_a_commit_may_be_lost(deployment, monkeypatch):
    def unreliable(name):
        def call(producer, *arguments):
            if not doomed or doomed[0][0] != name:
                return getattr(Producer, name)(producer, *arguments)
            producer.flush()
            if doomed.pop()[1] == "reply":
                getattr(Producer, name)(producer, *arguments)
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

        return call

    async def scenario():
        async with working(deployment, ADVICE) as replica:
            for number, fault in enumerate(faults):
                doomed.append(fault)
                part = sent[10 * number : 10 * number + 10]
                await feed(deployment, replica, [*part, part[0]])
                assert not doomed

    calls = ["begin_transaction", "send_offsets_to_transaction", "commit_transaction"]
    methods = {name: unreliable(name) for name in calls}
    monkeypatch.setattr(transactions, "Producer", type("Unreliable", (Producer,), methods))
    doomed, faults = [], list(itertools.product(calls, ["request", "reply"]))
    sent = events.advice(10 * len(faults))
    asyncio.run(scenario())
    assert forecasts(deployment, len(sent)) == events.embedded("advice", sent)
    assert len(deployment.read("rejects")) == len(faults)


def test_a_replica_that_has_not_heard_of_its_loss_duplicates_nothing(deployment, monkeypatch):
    async def deaf(member, topics, on_change):
        def first_only(assignment):
            if not heard.get(member) or "-9-" not in member.instance:
                heard[member] = assignment
                on_change(assignment)

        await attend(member, topics, first_only)

    async def scenario():
        async with working(deployment, ADVICE, port=9) as zombie:
            await feed(deployment, zombie, sent[:10])
            async with working(deployment, ADVICE):
                for start in range(10, len(sent), 10):
                    await asyncio.to_thread(deployment.send, "advice", sent[start : start + 10])
                    await asyncio.sleep(0.1)
                assert zombie.workers
        async with working(deployment, ADVICE) as heir:
            await feed(deployment, heir, last)

    heard, attend = {}, GroupMember.attend
    monkeypatch.setattr(GroupMember, "attend", deaf)
    sent, last = events.advice(300), events.advice(10, seed=1)
    asyncio.run(scenario())
    assert forecasts(deployment, 310) == events.embedded("advice", sent + last)


def test_two_replicas_with_one_name_end_up_with_two(deployment):
    async def scenario():
        async with working(deployment, ADVICE) as first, working(deployment, ADVICE) as second:
            members = [replica._context.member for replica in (first, second)]
            await until(first, lambda: members[0].instance != members[1].instance)
            await asyncio.to_thread(deployment.send, "advice", sent)
            return await asyncio.to_thread(forecasts, deployment, len(sent))

    sent = events.advice(20)
    assert asyncio.run(scenario()) == events.embedded("advice", sent)


def test_a_committed_offset_that_has_gone_backwards_is_not_believed(deployment, monkeypatch):
    lies, committed = [], GroupMember.committed

    async def stale(member, place):
        found = await committed(member, place)
        return lies.pop() if lies else found

    async def scenario():
        async with working(deployment, ADVICE) as replica:
            await feed(deployment, replica, sent[:30])
            await worker_of(replica).save()
            await feed(deployment, replica, sent[30:60])
        lies.extend([None, Committed(10, "")])
        async with working(deployment, ADVICE) as heir:
            await feed(deployment, heir, sent[60:])
            await worker_of(heir).save()

    async def without_offsets():
        async with working(deployment, ADVICE) as replica:
            await replica.ended.wait()

    monkeypatch.setattr(GroupMember, "committed", stale)
    sent = events.advice(90)
    asyncio.run(scenario())
    assert forecasts(deployment, 90) == events.embedded("advice", sent)

    monkeypatch.setattr(staged, "PATIENCE_SECONDS", 0.3)
    lies.extend([None] * 100)
    with pytest.raises(InputError, match=r"no offset .* 90 was committed"):
        asyncio.run(without_offsets())


class Brittle:
    """It learns the whole batch, and only then chokes on an event in it."""

    def __init__(self, settings):
        self._stage = ADVICE.stage(settings)
        self.state = self._stage.state

    def process(self, batch):
        output = self._stage.process(batch)
        if "poison" in batch.column("id").to_pylist():
            raise ZeroDivisionError
        return output


def test_an_event_that_makes_the_stage_raise_is_rejected_and_leaves_no_trace(deployment):
    async def scenario():
        async with working(deployment, brittle) as replica:
            await feed(deployment, replica, sent[:40])
            await feed(deployment, replica, [*sent[40:50], poison, *sent[50:70], poison])
            await worker_of(replica).save()
        async with working(deployment, brittle) as from_checkpoint:
            await feed(deployment, from_checkpoint, sent[70:80])
        deployment.store.delete(deployment.config.topic("advice:0"))
        async with working(deployment, brittle) as from_topic:
            await feed(deployment, from_topic, sent[80:])

    brittle = replace(ADVICE, stage=Brittle)
    sent = events.advice(100)
    poison = sent[0] | {"id": "poison", "outcome": 50}
    asyncio.run(scenario())
    assert forecasts(deployment, 100) == events.embedded("advice", sent)
    found = [(r["reason"], r["origin"]["offset"]) for r in deployment.read("rejects")]
    assert found == [("fault", 50), ("fault", 71)]


def test_a_committed_offset_is_not_read_while_its_transaction_is_open(deployment):
    """Without `require_stable`, Kafka would answer 900."""

    def send_offset(offset):
        producer.begin_transaction()
        position = [confluent_kafka.TopicPartition(*place, offset)]
        producer.send_offsets_to_transaction(position, outsider.consumer_group_metadata(), 30)

    async def scenario():
        member = GroupMember(config, "aggregator", 1)
        asking = asyncio.create_task(member.committed(place))
        await asyncio.sleep(1)
        assert not asking.done()
        producer.commit_transaction(30)
        found = await asking
        await member.close()
        return found

    config = deployment.config
    options, place = config.librdkafka_options(), (config.topic("advice"), 0)
    outsider = confluent_kafka.Consumer(options | {"group.id": config.topic("aggregator")})
    producer = Producer(options | {"transactional.id": config.topic("outsider")})
    producer.init_transactions(30)
    send_offset(900)
    producer.commit_transaction(30)
    send_offset(1000)
    with closing(outsider):
        assert asyncio.run(scenario()).offset == 1000


def test_new_streams_are_rejected_past_the_budget_that_held_at_the_time(deployment):
    async def scenario():
        for number, budget in enumerate([2, 3, 4]):
            # Each replica rebuilds from the topic, under another budget than the last.
            deployment.store.delete(deployment.config.topic("advice:0"))
            deployment.config = msgspec.structs.replace(deployment.config, partition_streams=budget)
            async with working(deployment, ADVICE) as replica:
                await feed(deployment, replica, sent[50 * number : 50 * number + 50])

    sent = events.advice(150, streams=5)
    asyncio.run(scenario())
    kept = [event for number, event in enumerate(sent) if number % 5 < 2 + number // 50]
    assert forecasts(deployment, len(kept)) == events.embedded("advice", kept)
    rejects = deployment.read("rejects")
    assert len(rejects) == len(sent) - len(kept)
    assert all("HEDGEROW_PARTITION_STREAMS" in reject["detail"] for reject in rejects)


def test_streams_past_the_limit_share_one_label(deployment):
    async def scenario():
        async with working(deployment, ADVICE) as replica:
            await feed(deployment, replica, events.advice(100, streams=10))
            return list(PartitionGauges(replica.workers, most_streams=3).collect())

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
