"""The topics, who reads each, and which partition a stream belongs to."""

from functools import lru_cache
from typing import NamedTuple

from aiokafka.partitioner import murmur2


class Topic(NamedTuple):
    reader: str | None
    """The service that consumes it."""
    inner: bool
    """Whether it carries Arrow batches between services."""
    summary: str


TOPICS = {
    "trades": Topic("iv", False, "Option trades and asks, keyed by underlying"),
    "vols": Topic("expert-pool", True, "Trades with their implied volatility"),
    "vol-advice": Topic("aggregator", True, "Each awake expert's volatility"),
    "vol-forecasts": Topic(None, False, "A forecast for each trade or ask"),
    "answers": Topic("expert-pool", False, "Students' answers and asks, keyed by course"),
    "exam-advice": Topic("aggregator", True, "Each awake expert's chance of success"),
    "exam-forecasts": Topic(None, False, "A forecast for each answer or ask"),
    "advice": Topic("aggregator", False, "Advice from your own experts, keyed by stream"),
    "forecasts": Topic(None, False, "A forecast for each piece of advice"),
    "quotes": Topic("dpp", False, "Quotes and belief queries, keyed by underlying"),
    "programs": Topic("dpp", False, "Whole programs in the belief language"),
    "beliefs": Topic(None, False, "Lower and upper expectations"),
    "rejects": Topic(None, False, "Each event that could not be used, with the reason"),
}

SERVICES = sorted({topic.reader for topic in TOPICS.values() if topic.reader})

CHAINS = {
    "trades": ("trades", "vols", "vol-advice", "vol-forecasts"),
    "answers": ("answers", "exam-advice", "exam-forecasts"),
    "advice": ("advice", "forecasts"),
    "quotes": ("quotes", "beliefs"),
}
"""The topics that each kind of event passes through, always in the same partition."""

STAGED = [topic for chain in CHAINS.values() for topic in chain[:-1]]
"""The topics that a stage reads, and so have checkpoints."""


@lru_cache(maxsize=65_536)
def partition_of(stream: str, partitions: int) -> int:
    """Where Kafka's Java client puts the key `stream`.

    >>> partition_of("21", 1000)
    340
    """
    return (murmur2(stream.encode()) & 0x7FFFFFFF) % partitions
