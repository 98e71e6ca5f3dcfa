"""The counters of every service. `topic` is the input topic, without its prefix."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from hedgerow.engine.events import CORRECTIONS
from hedgerow_services.runtime.hosting.outbox import Outbox
from hedgerow_services.runtime.records import Record

disable_created_metrics()

EVENTS = Counter("hedgerow_events", "Events taken and committed", ["topic"])
REJECTS = Counter("hedgerow_rejects", "Events rejected", ["topic", "reason"])
UNREAD = Counter(
    "hedgerow_unread_fields", "Events taken with a field that nothing reads", ["topic", "field"]
)
CORRECTED = Counter("hedgerow_corrections", "Corrections sent", ["topic", "kind"])
RECOVERIES = Counter("hedgerow_recoveries", "Times a partition started over", ["topic"])
CHECKPOINT_BYTES = Counter("hedgerow_checkpoint_bytes", "State written to Redis", ["topic"])
LAST_EVENT = Gauge(
    "hedgerow_last_event_timestamp_seconds", "When the latest event reached Kafka", ["topic"]
)
LATENCY = Histogram(
    "hedgerow_latency_seconds",
    "For each commit, the time since its oldest record reached the input topic",
    ["topic"],
    buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
)
MOST_FIELDS, OTHER_FIELDS = 20, "(other)"
_labelled_fields: defaultdict[str, set[str]] = defaultdict(set)


def declare(topic: str) -> None:
    """Start the series at zero, so that Prometheus sees their first increase."""
    for metric in (EVENTS, RECOVERIES, CHECKPOINT_BYTES, LATENCY):
        metric.labels(topic)
    UNREAD.labels(topic, OTHER_FIELDS)
    for kind in CORRECTIONS:
        CORRECTED.labels(topic, kind)
    for reason in REASONS:
        REJECTS.labels(topic, reason)


REASONS = (
    "malformed",
    "missing value",
    "out of range",
    "too large",
    "repeated id",
    "unknown id",
    "expired",
    "cancelled",
    "no volatility",
    "repeated target",
    "unknown target",
    "wrong partition",
    "unknown run",
    "settings",
    "fault",
)


def count_unread(topic: str, unread: Mapping[str, int]) -> None:
    """Producers choose the names, so only a topic's first few get a label."""
    for name, count in unread.items():
        labelled = _labelled_fields[topic]
        if len(labelled) < MOST_FIELDS and 0 < len(name) <= 40 and name.isprintable():
            labelled.add(name)
        UNREAD.labels(topic, name if name in labelled else OTHER_FIELDS).inc(count)


def count_commit(topic: str, outbox: Outbox, records: Sequence[Record]) -> None:
    if not records:
        return
    EVENTS.labels(topic).inc(outbox.events)
    for reason, count in outbox.reasons.items():
        REJECTS.labels(topic, reason).inc(count)
    for kind, count in outbox.corrections.items():
        CORRECTED.labels(topic, kind).inc(count)
    count_unread(topic, outbox.unread)
    LATENCY.labels(topic).observe(max(0, time.time() - records[0].timestamp / 1000))
    LAST_EVENT.labels(topic).set(records[-1].timestamp / 1000)
