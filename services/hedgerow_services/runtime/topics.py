"""The topics that the domains name, who reads each, and which partition a stream belongs to."""

from functools import lru_cache
from typing import NamedTuple

from aiokafka.partitioner import murmur2

from hedgerow.domains import DOMAINS


class Topic(NamedTuple):
    reader: str | None
    """The service that consumes it."""
    inner: bool
    """Whether it carries Arrow batches between services."""
    summary: str


def topics() -> dict[str, Topic]:
    """Every topic, by its name without the prefix. A stream keeps its partition in all of them."""
    found = {}
    for name, domain in DOMAINS.items():
        first, *inner, last = domain.topics
        hosts = domain.hosts
        found[first] = Topic(hosts[0], False, f"Events and queries, keyed by `{domain.stream}`")
        for topic, writer, reader in zip(inner, hosts, hosts[1:], strict=False):
            found[topic] = Topic(reader, True, f"Batches of {name}, from {writer} to {reader}")
        found[last] = Topic(None, False, f"The replies to {name}")
    return found | {
        "programs": Topic("dpp", False, "Whole programs in the belief language"),
        "rejects": Topic(None, False, "Each event that could not be used, with the reason"),
        "streams": Topic(None, False, "The replies to commands about streams, keyed by their id"),
    }


def services() -> list[str]:
    return sorted({topic.reader for topic in topics().values() if topic.reader})


def stage_topics() -> list[str]:
    """The topics that a stage reads, and so have checkpoints."""
    return [topic for domain in DOMAINS.values() for topic in domain.topics[:-1]]


@lru_cache(maxsize=65_536)
def partition_of(stream: str, partitions: int) -> int:
    """Where Kafka's Java client puts the key `stream`.

    >>> partition_of("21", 1000)
    340
    """
    return (murmur2(stream.encode()) & 0x7FFFFFFF) % partitions
