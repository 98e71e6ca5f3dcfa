"""Creating and describing the topics."""

import logging
import struct
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from kafka import KafkaAdminClient, errors
from kafka.admin import MemberToRemove

from hedgerow.errors import InputError
from hedgerow_services.runtime.config import Config, describe_settings
from hedgerow_services.runtime.topics import services, topics

DAY_MS = 86_400_000

# Its errors reach us as exceptions; it would also print each failed attempt.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class Unreachable(InputError):
    """Kafka or Redis did not answer, or refused a request."""


class TopicSet(NamedTuple):
    """`ids` tells a topic from an earlier one of its name, and from another cluster's."""

    partitions: int
    ids: dict[str, str]

    def has(self, topic: str, id: str) -> bool:
        """Whether this may be the topic's id. Before Kafka 2.8, topics had none."""
        return id == self.ids[topic] or not (id and self.ids[topic])


@contextmanager
def admin(config: Config, seconds: float = 10) -> Iterator[KafkaAdminClient]:
    """A client whose failures become one line for the user."""
    options = {"bootstrap_timeout_ms": int(seconds * 1000), "reconnect_backoff_max_ms": 500}
    try:
        with closing(KafkaAdminClient(**config.kafka_options(), **options)) as client:
            yield client
    except errors.KafkaError as error:
        raise _unreachable(config, error) from None


@contextmanager
def _topics_admin(config: Config) -> Iterator[AdminClient]:
    """librdkafka's, which is safe to retry: kafka-python's can hang, or leak, in an outage."""
    try:
        yield AdminClient(config.librdkafka_options())
    except KafkaException as error:
        raise _unreachable(config, error.args[0].str()) from None


def _unreachable(config: Config, cause: object) -> Unreachable:
    return Unreachable(
        f"cannot use Kafka at {config.kafka} ({cause}); "
        "check that it runs, and the HEDGEROW_KAFKA_* settings for TLS and SASL"
    )


def ensure_topics(config: Config, seconds: float = 10, all_needed: bool = True) -> TopicSet:
    """Create the topics that are missing, with as many partitions as those that exist.

    Unless `all_needed`, it leaves out those on which this login has no rights.
    """
    with _topics_admin(config) as client:
        cluster, names = client.list_topics(timeout=seconds), list(topics())
        counts = [len(t.partitions) for n in names if (t := cluster.topics.get(config.topic(n)))]
        partitions = counts[0] if counts else config.partitions
        replicas = config.replication or min(3, len(cluster.brokers))
        settings = topic_settings(config, replicas)
        for name in [name for name in names if config.topic(name) not in cluster.topics]:
            new = NewTopic(config.topic(name), partitions, replicas, config=settings)
            error: Any = client.create_topics([new], request_timeout=60)[new.topic].exception()
            code = error.args[0].code() if error else None
            if code == KafkaError.TOPIC_AUTHORIZATION_FAILED and counts and not all_needed:
                names.remove(name)
            elif code not in (None, KafkaError.TOPIC_ALREADY_EXISTS):
                raise InputError(f"cannot create {new.topic}: {error.args[0].str()}")
        # The brokers learn of a new topic a moment after the controller.
        for _ in range(100 * (len(counts) < len(names))):
            with suppress(KafkaException):
                return _describe(client, config, names, seconds)
            time.sleep(0.1)
        return _describe(client, config, names, seconds)


def current_layout(config: Config) -> TopicSet:
    with _topics_admin(config) as client:
        return _describe(client, config, list(topics()), seconds=3)


def topic_settings(config: Config, replicas: int) -> dict[str, str]:
    retention = int(config.retention_days * DAY_MS)
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(retention),
        # Only closed segments expire.
        "segment.ms": str(min(retention, DAY_MS)),
        # Otherwise a producer that stamps records with an old event's time has them deleted.
        "message.timestamp.type": "LogAppendTime",
        # Otherwise a write is acknowledged while one broker alone has it.
        "min.insync.replicas": "2" if replicas >= 3 else "1",
    }


def _describe(client: AdminClient, config: Config, names: list[str], seconds: float) -> TopicSet:
    wanted = TopicCollection([config.topic(name) for name in names])
    replies = client.describe_topics(wanted, request_timeout=seconds)
    described = {name: replies[config.topic(name)].result() for name in names}
    counts = {len(topic.partitions): topic.name for topic in described.values()}
    if len(counts) > 1:
        found = ", ".join(f"{name} has {count}" for count, name in sorted(counts.items()))
        raise InputError(
            f"the partition count has changed or differs between topics ({found}), so a stream "
            "could be learned in two partitions; give all the same count, then `hedgerow "
            "snapshot` and `hedgerow restore --accept-gap`"
        )
    ids = {name: _id_text(topic.topic_id) for name, topic in described.items()}
    return TopicSet(next(iter(counts)), ids)


def _id_text(id: Any) -> str:
    halves = (id.get_most_significant_bits(), id.get_least_significant_bits()) if id else (0, 0)
    return str(uuid.UUID(bytes=struct.pack(">qq", *halves))) if any(halves) else ""


def running_services(client: KafkaAdminClient, config: Config) -> set[str]:
    """The services with a replica in their group. One that was killed lingers for its session."""
    groups = client.describe_groups([config.topic(service) for service in services()])
    return {service for service in services() if groups[config.topic(service)]["members"]}


def client_id(config: Config, service: str) -> str:
    """A replica shows its settings in its group, where the other services look for them."""
    return f"{config.topic(service)} {describe_settings(config.settings())}"


def leave_group(config: Config, service: str, instance: str) -> None:
    with admin(config, seconds=2) as client:
        member = MemberToRemove(group_instance_id=instance)
        client.remove_group_members(config.topic(service), [member])
