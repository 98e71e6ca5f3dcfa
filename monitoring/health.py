"""Whether the pipeline keeps up, and what it uses."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.parts import board, lines

OURS = '{job="hedgerow"}'


def pipeline() -> Dashboard:
    firing = 'ALERTS{alertname=~"Hedgerow.*", alertstate="firing"}'
    busy = _per_second(f"process_cpu_seconds_total{OURS}")
    unread = _rate("hedgerow_unread_fields_total", "topic, field")
    panels = [
        lines(
            "Events",
            "Taken from each topic and committed, per second.",
            {"{{topic}}": _rate("hedgerow_events_total", "topic")},
        ),
        lines(
            "Alerts",
            "Those that fire. Each one's line on what to do is on Prometheus's page of alerts.",
            {"{{alertname}}": f"sum by (alertname) ({firing})" + _or_none("alertname")},
        ),
        lines(
            "Lag",
            "Records not yet committed. One record between services is a whole batch of events.",
            {"{{topic}}": "sum by (topic) (hedgerow_lag_records)"},
        ),
        lines(
            "Latency, 99th percentile",
            "From a record's arrival on a topic to the commit of its results.",
            {"{{topic}}": _quantile(0.99, "hedgerow_latency_seconds", "topic")},
            "s",
        ),
        lines(
            "Rejects",
            "Per second. Each is kept on the rejects topic, with its cause.",
            {
                "{{topic}} {{reason}}": f"{_rate('hedgerow_rejects_total', 'topic, reason')} > 0"
                + _or_none("reason")
            },
        ),
        lines(
            "Unread fields",
            "Events per second that were learned with a field that nothing reads. Is one misspelt?",
            {"{{topic}} {{field}}": f"{unread} > 0" + _or_none("field")},
        ),
        lines(
            "Corrections",
            "Sent per second, and those whose event was not among its stream's recent ones.",
            {
                "{{kind}}": _rate("hedgerow_corrections_total", "kind"),
                "{{reason}}": _rate('hedgerow_rejects_total{reason="unknown id"}', "reason"),
            },
        ),
        lines(
            "Live streams",
            "Of each kind of event, in all partitions. `hedgerow streams list` names them.",
            {"{{topic}}": "sum by (topic) (hedgerow_streams)"},
        ),
        lines(
            "Budget of streams",
            "How much of it the fullest partition has used. At 100% it rejects new streams.",
            {"{{topic}}": "max by (topic) (hedgerow_streams / hedgerow_streams_limit)"},
            "percentunit",
        ),
        lines(
            "Checkpoint age",
            "A new owner would have to recompute this much.",
            {"{{topic}}": "max by (topic) (hedgerow_checkpoint_age_seconds)"},
            "s",
        ),
        lines(
            "Replicas and recovery",
            "Replicas that answer, and partitions that are rebuilding their state.",
            {
                "{{service}}": f"sum by (service) (up{OURS})",
                "partitions recovering": "sum(1 - hedgerow_partition_ready)",
            },
        ),
        lines(
            "Checkpoint writes",
            "State written to Redis.",
            {"{{topic}}": _rate("hedgerow_checkpoint_bytes_total", "topic")},
            "Bps",
        ),
        lines(
            "Processor",
            "The busiest replica. It works on one core, so add replicas as it nears 100%.",
            {"{{service}}": f"max by (service) ({busy})"},
            "percentunit",
        ),
        lines(
            "Memory",
            "The largest replica.",
            {"{{service}}": f"max by (service) (process_resident_memory_bytes{OURS})"},
            "bytes",
        ),
        lines(
            "Gateway requests",
            "Per second, by status.",
            {"{{status}}": _rate("hedgerow_gateway_requests_total", "status")},
        ),
        lines(
            "Feed",
            "Events sent to Kafka, per second.",
            {"{{venue}} {{kind}}": _rate("hedgerow_feed_events_total", "venue, kind")},
        ),
        lines(
            "Time since a feed's last trade",
            "Quotes can go on while trades have stopped.",
            {"{{venue}}": "time() - max by (venue) (hedgerow_feed_last_trade_timestamp_seconds)"},
            "s",
        ),
    ]
    return board("pipeline", "pipeline", [], panels)


def _per_second(series: str) -> str:
    return f"rate({series}[$__rate_interval])"


def _rate(counter: str, by: str) -> str:
    return f"sum by ({by}) ({_per_second(counter)})"


def _quantile(level: float, histogram: str, by: str) -> str:
    return f"histogram_quantile({level}, {_rate(f'{histogram}_bucket', f'le, {by}')})"


def _or_none(label: str) -> str:
    """A line at zero, so that a quiet panel does not look like a broken one."""
    return f' or on () label_replace(vector(0), "{label}", "none", "", "")'
