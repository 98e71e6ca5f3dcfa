"""Services with topics of their own, on a Kafka and a Redis that they may share with others."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families
from servers.commands import HOME, ROOT
from tests.services.processes import Process, free_port, wait_until

from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import ensure_topics
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.operations.replay import replay
from hedgerow_services.runtime.partitions.checkpoints import connect

RELEASE = "e10bfb8"
PIPELINE = ("iv", "expert-pool", "aggregator")


class Deployment(ExitStack):
    """`options` are fields of `Config`. Leaving the `with` block kills what it started."""

    def __init__(self, folder, kafka, redis, /, **options):
        super().__init__()
        options = {
            "kafka": kafka.address,
            "redis": redis.address,
            "prefix": f"test-{uuid.uuid4().hex[:8]}",
            "partitions": 2,
            "session_seconds": 3,
            "checkpoint_seconds": 0.5,
        } | options
        self.folder, self.kafka, self.redis = folder, kafka, redis
        self.environment = _variables(options)
        self.config = load_config(self.environment)
        self.partitions = ensure_topics(self.config, 120).partitions
        self.store = self.enter_context(connect(self.config))
        self.services = {}
        self._producer = None

    def replica(self, name, command=None, **options):
        """Start one more process of a service, without waiting for it."""
        port = free_port()
        command = command or [sys.executable, "-m", "hedgerow_services", "serve", name]
        environment = self.environment | _variables(options | {"port": port})
        process = Process(command, port, self.folder / f"{name}-{port}.log", environment)
        return self.enter_context(process)

    def serve(self, *names, command=None, **options):
        """Start these services, or the three of the pipeline, and wait until they are ready."""
        started = {
            name: self.replica(name, command and [*command, "serve", name], **options)
            for name in names or PIPELINE
        }
        for process in started.values():
            process.wait("/ready")
        self.services |= started
        return self

    def send(self, topic, events, key=None, **options):
        """One record for each mapping or bytes. `key` may be a function of the event."""
        if self._producer is None:
            producer = KafkaProducer(**self.config.kafka_options(), reconnect_backoff_max_ms=500)
            self._producer = self.enter_context(closing(producer))
        receipts = []
        for event in events:
            value = event if isinstance(event, bytes) else json.dumps(event).encode()
            name = (key(event) if callable(key) else key) or "default"
            receipts.append(
                self._producer.send(self.config.topic(topic), value, name.encode(), **options)
            )
        return [receipt.get(120) for receipt in receipts]

    def forget_producer(self):
        """The next `send` starts a new one, whose sequence numbers no lost record has used."""
        self._producer = None

    def records(self, topic, at_least=0, seconds=180):
        """Every committed record so far, by partition and offset, once there are enough."""
        places = [TopicPartition(self.config.topic(topic), p) for p in range(self.partitions)]
        options = {"isolation_level": "read_committed", "max_poll_records": 100_000}
        found = []
        with closing(KafkaConsumer(**self.config.kafka_options(), **options)) as consumer:
            consumer.assign(places)
            consumer.seek_to_beginning()

            def has_all():
                while polled := consumer.poll(timeout_ms=100):
                    found.extend(record for records in polled.values() for record in records)
                self.check_running()
                ends = consumer.end_offsets(places)
                is_at_end = all(consumer.position(place) >= ends[place] for place in places)
                return is_at_end and len(found) >= at_least

            wait_until(has_all, seconds, f"{at_least} records on {topic} (logs in {self.folder})")
        return sorted(found, key=lambda record: (record.partition, record.offset))

    def read(self, topic, at_least=0, seconds=180):
        """The same, as decoded JSON."""
        return [json.loads(record.value) for record in self.records(topic, at_least, seconds)]

    def replay(self, kind, table, settings=None, **options):
        return replay(self.config, kind, table, settings or Settings(), **options)

    @property
    def command_environment(self):
        return os.environ | self.environment

    def check_running(self):
        for name, process in self.services.items():
            assert process.is_running(), f"{name} ended:\n{process.log()[-3000:]}"

    def stop(self, *names):
        """Stop these services, or all, cleanly."""
        for name in names or list(self.services):
            process = self.services.pop(name)
            assert process.stop() == 0, process.log()[-3000:]


def released_command():
    """The command of release 0.1. Its source and compiled kernels stay beside the servers."""
    folder = HOME / f"hedgerow-{RELEASE}"
    if not folder.exists():
        archive = subprocess.check_output(
            ["git", "-C", ROOT, "archive", RELEASE, "shared", "services"]
        )
        draft = Path(tempfile.mkdtemp(dir=HOME))
        subprocess.run(["tar", "-x", "-C", draft], input=archive, check=True)
        draft.rename(folder)
    path = f"PYTHONPATH={folder.resolve() / 'shared'}:{folder.resolve() / 'services'}"
    return ["env", path, sys.executable, "-m", "hedgerow_services"]


def samples(process, name, **labels):
    """The values of a metric's series that have these labels."""
    lines = [line for line in (process.get("/metrics") or "").splitlines() if line.startswith(name)]
    return [
        sample.value
        for family in text_string_to_metric_families("\n".join(lines))
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def _variables(options):
    return {f"HEDGEROW_{name.upper()}": str(value) for name, value in options.items()}
