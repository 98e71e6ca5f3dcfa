"""The services beside those of release 0.1, on one broker, by turns.

Latencies are wall-clock figures, so run it on a quiet machine. The argument is the number of
rounds.
"""

import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np
from tests.services.deployment import PIPELINE, Deployment, released_command
from tests.services.processes import kafka_server, redis_server

from benchmarks import timing
from benchmarks.gateway import session
from benchmarks.kafka import accepted_trades
from benchmarks.kafka_load import flat_out, steadily

RATE, STEADY, FLAT_OUT, ASKS = 200, 1000, 50_000, 100


async def asking(deployment, trade):
    ask, seconds = {k: v for k, v in trade.items() if k not in ("id", "price")}, []
    async with session(deployment) as http:
        for _ in range(ASKS):
            start = time.perf_counter()
            await (await http.post("/v1/trades/forecast", json=ask)).read()
            seconds.append(time.perf_counter() - start)
    return seconds[10:]


def one_round(deployment, trades, found):
    def used():
        processes = [deployment.kafka, *deployment.services.values()]
        return sum(process.processor_seconds() for process in processes)

    sent, start = list(islice(trades, FLAT_OUT)), used()
    found["an event, flat out"].append(asyncio.run(flat_out(deployment, sent)) / FLAT_OUT)
    found["its processor time"].append((used() - start) / FLAT_OUT)
    sent = list(islice(trades, STEADY))
    found[f"latency at {RATE}/s"] += list(asyncio.run(steadily(deployment, sent, RATE))[RATE:])
    found["an ask over HTTP"] += asyncio.run(asking(deployment, sent[-1]))


def compare(folder, kafka, redis, streams, rounds):
    trades = accepted_trades((rounds + 1) * (FLAT_OUT + STEADY), streams)
    options = {"partitions": 8, "session_seconds": 10, "checkpoint_seconds": 5}
    with ExitStack() as stack:
        new, old = (stack.enter_context(Deployment(folder, kafka, redis, **options)) for _ in "ab")
        new.serve(*PIPELINE, "gateway")
        old.serve(*PIPELINE, "gateway", command=released_command())
        sides = [(new, iter(trades), defaultdict(list)), (old, iter(trades), defaultdict(list))]
        for deployment, supply, _ in sides:
            one_round(deployment, supply, defaultdict(list))
        for side in sides * rounds:
            one_round(*side)
    ours, theirs = (found for _, _, found in sides)
    latency = {1: 2, 8: 3}[streams]
    targets = {"an event, flat out": {50: 1}, "its processor time": {50: 1}}
    targets |= {f"latency at {RATE}/s": {50: latency, 99: latency}, "an ask over HTTP": {50: 2}}
    for name, shares in targets.items():
        for share, target in shares.items():
            mine, others = (np.percentile(found[name], share) for found in (ours, theirs))
            timing.report(f"{streams} underlying(s): {name}, p{share}", mine, "0.1", others, target)


def main(rounds=3):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with kafka_server(folder / "kafka") as kafka, redis_server(folder / "redis") as redis:
            for streams in (1, 8):
                compare(folder, kafka.wait(), redis.wait(), streams, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
