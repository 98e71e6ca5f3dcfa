"""A pipeline under a steady load, and the faults that it must come through."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from tests.services import events
from tests.services.deployment import Deployment, samples
from tests.services.processes import Cluster, kafka_server, redis_server, wait_until

from hedgerow.domains import DOMAINS
from hedgerow_services.runtime.broker.admin import admin
from hedgerow_services.runtime.topics import topics

TICK_SECONDS = 0.2
AMENDED = {"trades": {"iv": 0.33}, "answers": {"correct": 0}, "advice": {"outcome": 0.125}}
SOURCES = {"iv": 1, "expert-pool": 2, "aggregator": 3}


@contextmanager
def chaos(folder, seconds, rate=50, brokers=1):
    """It has servers of its own, and `rate` events a second of each kind for up to `seconds`."""
    with (
        kafka_server(folder / "kafka") if brokers == 1 else Cluster(folder, brokers) as kafka,
        redis_server(folder / "redis") as redis,
        Deployment(folder, kafka.wait(), redis.wait()) as deployment,
        ThreadPoolExecutor(1) as pool,
    ):
        made = Chaos(deployment.serve(), seconds * rate, round(rate * TICK_SECONDS))
        made.load = pool.submit(made.send_steadily)
        try:
            yield made
        finally:
            made.ended.set()


class Chaos:
    def __init__(self, deployment, count, per_tick):
        self.deployment, self.ended, self.load = deployment, threading.Event(), None
        self._events = {
            kind: list(_with_mistakes(kind, getattr(events, kind)(count, streams=4)))
            for kind in ("trades", "answers", "advice")
        }
        self.sent, self._per_tick = 0, per_tick
        self._sending = threading.Lock()

    def send_steadily(self):
        while not self.ended.wait(TICK_SECONDS):
            with self._sending:
                for kind, supply in self._events.items():
                    due = supply[self.sent : self.sent + self._per_tick]
                    assert due, "the supply of events has run out"
                    # All advice goes to one partition, from which some must be forwarded.
                    key = "astray" if kind == "advice" else events.stream_of(kind)
                    self.deployment.send(kind, due, key)
                self.sent += self._per_tick

    def verify(self):
        """Every event so far has its embedded forecast or its reject, once."""
        with self._sending:
            assert not self.load.done(), self.load.exception()
            refused = []
            for kind, supply in self._events.items():
                sent = supply[: self.sent]
                expected = events.embedded(kind, sent)
                found = self.deployment.read(DOMAINS[kind].topics[-1], len(expected))
                assert events.by_stream(kind, found) == expected, f"{kind} differ"
                refused.append(len(sent) - len(expected))
            origins = [tuple(r["origin"].values()) for r in self.deployment.read("rejects")]
            assert len(set(origins)) == len(origins) == sum(refused)

    def kill(self, name):
        process = self._working(name)
        process.kill()
        self._takes_events(process.start())

    def stop(self, name):
        process = self._working(name)
        assert process.stop() == 0
        self._takes_events(process.start())

    def join_and_leave(self, name):
        replica = self._takes_events(self.deployment.replica(name))
        assert replica.stop() == 0
        self._owns_all(self.deployment.services[name], name)

    def freeze(self, name):
        """It wakes, perhaps in mid-transaction, to find that a replica has moved on."""
        replica = self._takes_events(self.deployment.replica(name))
        frozen = self._working(name)
        frozen.signal(signal.SIGSTOP)
        self._owns_all(replica, name)
        time.sleep(2 * self.deployment.config.checkpoint_seconds)
        frozen.signal(signal.SIGCONT)
        wait_until(
            lambda: self._owned(replica) < self._all(name), what="the frozen worker's return"
        )
        self._takes_events(frozen)
        replica.kill()
        self._owns_all(frozen, name)

    def restart_broker(self, name):
        self.deployment.kafka.stop()
        self.deployment.kafka.start().wait()
        self._working(name)

    def kill_broker(self, name):
        self.deployment.kafka.kill()
        self.deployment.kafka.start().wait()
        self._working(name)

    def kill_leader(self, name):
        """Of a partition that the service reads."""
        [source, *_] = (topic for topic, found in topics().items() if found.reader == name)
        with admin(self.deployment.config) as client:
            [topic] = client.describe_topics([self.deployment.config.topic(source)])
        self._without_broker(topic["partitions"][0]["leader_id"])

    def kill_group_coordinator(self, name):
        client = AdminClient(self.deployment.config.librdkafka_options())
        [group] = client.describe_consumer_groups([self.deployment.config.topic(name)]).values()
        self._without_broker(group.result().coordinator.id)

    def kill_transaction_coordinator(self, name):
        source = min(topic for topic, found in topics().items() if found.reader == name)
        with admin(self.deployment.config) as client:
            id = self.deployment.config.topic(f"{source}-0")
            self._without_broker(client.describe_transactions([id])[id].coordinator_id)

    def _without_broker(self, node):
        """Every service goes on with the other two."""
        broker = self.deployment.kafka.brokers[node]
        broker.kill()
        wait_until(lambda: self._fewest_in_sync() == 2, what="new leaders")
        for name in SOURCES:
            self._working(name)
        broker.start().wait()
        wait_until(lambda: self._fewest_in_sync() == 3, what="the broker's return")

    def _fewest_in_sync(self):
        with suppress(KafkaException):
            found = AdminClient(self.deployment.config.librdkafka_options()).list_topics(timeout=5)
            return min(len(p.isrs) for t in found.topics.values() for p in t.partitions.values())

    def restart_redis(self, name):
        """The work goes on without it, and a new owner then starts from what it kept."""
        self.deployment.redis.kill()
        self._working(name)
        self.deployment.redis.start().wait()
        self.kill(name)

    def empty_redis(self, name):
        """One service rebuilds from its topics, and the others write their state again."""
        process = self._working(name)
        process.kill()
        self.deployment.store.flushall()
        self._takes_events(process.start())
        count = sum(map(self._all, SOURCES))
        wait_until(lambda: self.deployment.store.dbsize() >= count, what="new checkpoints")

    def _working(self, name):
        return self._takes_events(self.deployment.services[name])

    def _takes_events(self, process):
        def taken():
            return sum(samples(process, "hedgerow_events_total"))

        process.wait("/ready")
        before = taken()
        wait_until(lambda: taken() > before, what=f"events in {process.log_file}")
        return process

    def _owns_all(self, process, name):
        wait_until(lambda: self._owned(process) == self._all(name), what=process.log_file)
        self._takes_events(process)

    def _owned(self, process):
        return len(samples(process, "hedgerow_partition_ready"))

    def _all(self, name):
        return SOURCES[name] * self.deployment.partitions


FAULTS = [
    Chaos.kill,
    Chaos.stop,
    Chaos.join_and_leave,
    Chaos.freeze,
    Chaos.restart_broker,
    Chaos.kill_broker,
    Chaos.restart_redis,
    Chaos.empty_redis,
]
CLUSTER_FAULTS = [
    *(fault for fault in FAULTS if "broker" not in fault.__name__),
    Chaos.kill_leader,
    Chaos.kill_group_coordinator,
    Chaos.kill_transaction_coordinator,
]


def _with_mistakes(kind, supply):
    """Of every fifty events one is sent twice, and an earlier one is cancelled and one amended."""
    changes = {20: {"kind": "cancel"}, 45: {"kind": "amend", **AMENDED[kind]}}
    stream = DOMAINS[kind].stream
    for number, event in enumerate(supply):
        yield from [event] * (1 + (number % 50 == 0))
        if change := changes.get(number % 50):
            earlier = supply[number - 17]
            yield {"id": earlier["id"], stream: earlier[stream], **change}
