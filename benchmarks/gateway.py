"""The gateway beside the topics: an ask's latency, and the rate of bulk posts.

Both are timed from the first event sent to the last forecast read, through the three services.
These are wall-clock figures, so run it on a quiet machine.
"""

import asyncio
import json
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
from tests.services.deployment import PIPELINE, Deployment
from tests.services.processes import kafka_server, redis_server

from benchmarks import timing
from benchmarks.kafka import accepted_trades
from benchmarks.kafka_load import flat_out
from hedgerow_services.runtime.broker.clients import producer, reader

ROUND, ROUNDS, A_POST = 50_000, 3, 5_000
WARM_UP, ASKS = 50, 500


def session(deployment):
    url = f"http://{deployment.services['gateway'].address}"
    return aiohttp.ClientSession(url, raise_for_status=True)


async def in_bulk(deployment, trades):
    """Each post waits for the one before, as it must to keep a stream in order."""
    bodies = [json.dumps(trades[at : at + A_POST]).encode() for at in range(0, len(trades), A_POST)]
    async with (
        reader(deployment.config, ["vol-forecasts"], deployment.partitions) as replies,
        session(deployment) as http,
        asyncio.timeout(300),
    ):
        start, unanswered = time.perf_counter(), len(trades)
        for body in bodies:
            headers = {"Content-Type": "application/json"}
            await (await http.post("/v1/trades", data=body, headers=headers)).read()
        while unanswered:
            unanswered -= sum(map(len, (await replies.getmany(timeout_ms=1000)).values()))
        return time.perf_counter() - start


async def asking(deployment, ask):
    """The latency of one ask at a time, over HTTP and on the topics by turns."""
    config, key, value = deployment.config, ask["underlying"].encode(), json.dumps(ask).encode()
    async with (
        reader(config, ["vol-forecasts"], deployment.partitions) as replies,
        producer(config) as sender,
        session(deployment) as http,
        asyncio.timeout(300),
    ):
        ours, direct = [], []
        for _ in range(WARM_UP + ASKS):
            start = time.perf_counter()
            await (await http.post("/v1/trades/forecast", json=ask)).read()
            ours.append(time.perf_counter() - start)
            await replies.getone()

            start = time.perf_counter()
            await sender.send(config.topic("trades"), value, key)
            await replies.getone()
            direct.append(time.perf_counter() - start)
    return ours[WARM_UP:], direct[WARM_UP:]


def measure(deployment, trades):
    rounds = [trades[at : at + ROUND] for at in range(0, len(trades), ROUND)]
    seconds = [
        asyncio.run(send(deployment, events)) / ROUND
        for send, events in zip([flat_out, in_bulk] * ROUNDS, rounds, strict=True)
    ]
    ask = {name: value for name, value in trades[-1].items() if name != "price"}
    ours, direct = asyncio.run(asking(deployment, ask))

    peer = "JSON records on the topics"
    job = f"A trade, posted {A_POST:,} at a time"
    timing.report(job, min(seconds[1::2]), peer, min(seconds[::2]), 0.5)
    for percentile in (50, 99):
        mine, others = (np.percentile(latencies, percentile) for latencies in (ours, direct))
        timing.report(f"An ask over HTTP: p{percentile} latency", mine, peer, others, "-")


def main():
    trades = accepted_trades(2 * ROUNDS * ROUND, 4)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with kafka_server(folder / "kafka") as kafka, redis_server(folder / "redis") as redis:
            options = {"partitions": 8, "session_seconds": 10, "checkpoint_seconds": 5}
            with Deployment(folder, kafka.wait(), redis, **options) as deployment:
                measure(deployment.serve(*PIPELINE, "gateway"), trades)


if __name__ == "__main__":
    main()
