"""The three services beside a plain Faust chain on the same broker, with JSON in and out.

These are wall-clock figures, so run it on a quiet machine. The arguments are the preset and the
number of underlyings.
"""

import asyncio
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from tests.services import events
from tests.services.deployment import PIPELINE, Deployment
from tests.services.processes import kafka_server, redis_server

from benchmarks import timing
from benchmarks.kafka_load import flat_out, steadily
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings

# Events a second, and the target for p99. On two cores the peer falls behind at the higher rate.
RATES = {200: "-", 500: 0.33}
WARM_UP_SECONDS, STEADY_SECONDS = 3, 10


def accepted_trades(count, streams):
    """Trades that are not rejected, so that each gets a forecast from both systems."""
    trades = events.trades(count + count // 10, streams)
    rows = Pipeline("trades", Settings()).stages[0].process(events.batch_of("trades", trades)).rows
    return [trades[row] for row in rows.column("row").to_pylist()[:count]]


def measure(deployment, trades):
    """Seconds an event when flat out, and the latencies at each steady rate."""
    supply, latencies = iter(trades), {}
    asyncio.run(flat_out(deployment, list(islice(supply, 500))))
    for rate in RATES:
        sent = list(islice(supply, rate * (WARM_UP_SECONDS + STEADY_SECONDS)))
        latencies[rate] = asyncio.run(steadily(deployment, sent, rate))[rate * WARM_UP_SECONDS :]
    rest = list(supply)
    return asyncio.run(flat_out(deployment, rest)) / len(rest), latencies


def start_peer(deployment):
    for name in PIPELINE:
        command = [sys.executable, "-m", "benchmarks.kafka_peer", name]
        deployment.replica(name, command, datadir=deployment.folder / name)


def main(preset="default", streams="1"):
    trades = accepted_trades(210_000, int(streams))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with kafka_server(folder / "kafka") as kafka, redis_server(folder / "redis") as redis:
            kafka.wait()
            options = {"partitions": 8, "session_seconds": 10, "checkpoint_seconds": 5}
            # Idle partitions would make the peer wait out Faust's fetches of 1.5 s.
            with Deployment(folder, kafka, redis, partitions=min(8, int(streams))) as peer:
                start_peer(peer)
                theirs, their_latencies = measure(peer, trades[:14_000])
            with Deployment(folder, kafka, redis, preset=preset, **options) as hedgerow:
                ours, our_latencies = measure(hedgerow.serve(), trades)

    job, peer = f"`{preset}` through Kafka, {streams} underlying(s)", "plain Faust chain"
    timing.report(f"{job}: an event, flat out", ours, peer, theirs, 25)
    for rate, goal in RATES.items():
        for share, target in ((50, "-"), (99, goal)):
            mine, others = (np.percentile(x[rate], share) for x in (our_latencies, their_latencies))
            timing.report(f"{job}: p{share} latency at {rate}/s", mine, peer, others, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
