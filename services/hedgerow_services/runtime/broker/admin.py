"""Creating and describing the topics."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from kafka import KafkaAdminClient, errors

from hedgerow.errors import InputError
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.topics import services, topics

DAY_MS = 86_400_000

# Its errors reach us as exceptions; it would also print each failed attempt.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


class Unreachable(InputError):
    """Kafka or Redis did not answer, or refused a request."""


class Layout(NamedTuple):
    """`ids` tells a topic from an earlier one of its name, and from another cluster's."""

    partitions: int
    ids: dict[str, str]


@contextmanager
def admin(config: Config, seconds: float = 10) -> Iterator[KafkaAdminClient]:
    """A client whose failures become one line for the user."""
    options = {"bootstrap_timeout_ms": int(seconds * 1000), "reconnect_backoff_max_ms": 500}
    try:
        with closing(KafkaAdminClient(**config.kafka_options(), **options)) as client:
            yield client
    except errors.KafkaError as error:
        raise Unreachable(
            f"cannot use Kafka at {config.kafka} ({error}); "
            "check that it runs, and the HEDGEROW_KAFKA_* settings for TLS and SASL"
        ) from None


def ensure_topics(config: Config, seconds: float = 10) -> Layout:
    """Create the topics that are missing, with as many partitions as those that exist."""
    with admin(config, seconds) as client:
        names = {config.topic(name) for name in topics()}
        existing = names & set(client.list_topics())
        if missing := names - existing:
            found = client.describe_topics(sorted(existing)[:1]) if existing else []
            options = {
                "num_partitions": len(found[0]["partitions"]) if found else config.partitions,
                "replication_factor": config.replication or _replication(client),
                "configs": topic_settings(config),
            }
            reply = client.create_topics(dict.fromkeys(missing, options), raise_errors=False)
            for topic in reply["topics"]:
                if topic["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                    raise InputError(f"cannot create {topic['name']}: {topic['error_message']}")
            client.wait_for_topics(sorted(names), timeout_ms=60_000)
        return describe(client, config)


def current_layout(config: Config) -> Layout:
    with admin(config, seconds=3) as client:
        return describe(client, config)


def topic_settings(config: Config) -> dict[str, str]:
    retention = int(config.retention_days * DAY_MS)
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(retention),
        # Only closed segments expire.
        "segment.ms": str(min(retention, DAY_MS)),
        # Otherwise a producer that stamps records with an old event's time has them deleted.
        "message.timestamp.type": "LogAppendTime",
    }


def describe(client: KafkaAdminClient, config: Config) -> Layout:
    found = client.describe_topics([config.topic(name) for name in topics()])
    for topic in found:
        if topic["error_code"]:
            cause = errors.for_code(topic["error_code"]).__name__
            raise Unreachable(f"cannot use the topic {topic['name']}: {cause}")
    counts = {len(topic["partitions"]): topic["name"] for topic in found}
    if len(counts) > 1:
        found = ", ".join(f"{name} has {count}" for count, name in sorted(counts.items()))
        raise InputError(
            f"the partition count has changed or differs between topics ({found}), so a stream "
            "could be learned in two partitions; give all the same count, then `hedgerow reset`"
        )
    ids = {topic["name"]: str(topic["topic_id"]) for topic in found}
    return Layout(next(iter(counts)), {name: ids[config.topic(name)] for name in topics()})


def running_services(client: KafkaAdminClient, config: Config) -> set[str]:
    """The services with a replica in their group. One that was killed lingers for its session."""
    groups = client.describe_groups([config.topic(service) for service in services()])
    return {service for service in services() if groups[config.topic(service)]["members"]}


def _replication(client: KafkaAdminClient) -> int:
    return min(3, len(client.describe_cluster()["brokers"]))
