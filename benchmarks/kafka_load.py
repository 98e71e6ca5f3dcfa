"""Sending JSON trades to a deployment, and timing their forecasts."""

import asyncio
import json
import time
from collections import defaultdict

import msgspec
import numpy as np

from hedgerow.domains import DOMAINS
from hedgerow_services.runtime.broker.clients import producer, reader
from hedgerow_services.runtime.topics import partition_of


class Reply(msgspec.Struct):
    id: str


def encode(events, kind="trades"):
    return [(event[DOMAINS[kind].stream].encode(), json.dumps(event).encode()) for event in events]


async def preload(deployment, kind, events, times):
    """Put the events in their topic, so many times over."""
    records, topic = encode(events, kind), deployment.config.topic(kind)
    async with producer(deployment.config, max_batch_size=500_000) as sender:
        for _ in range(times):
            for partition, batch in _batches(sender, records, deployment.partitions):
                await (await sender.send_batch(batch, topic, partition=partition))


async def flat_out(deployment, events):
    """Seconds from the first record sent to the last forecast read."""
    config, topic = deployment.config, deployment.config.topic("trades")
    async with (
        reader(config, ["vol-forecasts"], deployment.partitions) as replies,
        producer(config, max_batch_size=500_000) as sender,
    ):
        batches = _batches(sender, encode(events), deployment.partitions)
        start, unanswered = time.perf_counter(), len(events)
        for partition, batch in batches:
            await sender.send_batch(batch, topic, partition=partition)
        async with asyncio.timeout(300):
            while unanswered:
                unanswered -= sum(map(len, (await replies.getmany(timeout_ms=1000)).values()))
        return time.perf_counter() - start


async def steadily(deployment, events, rate):
    """For each event, the seconds from when it was sent until its forecast was read."""
    config, topic = deployment.config, deployment.config.topic("trades")
    sent, latencies, records = {}, [], encode(events)

    async def send(sender):
        start = time.perf_counter()
        for number, (key, value) in enumerate(records):
            await asyncio.sleep(start + number / rate - time.perf_counter())
            sent[events[number]["id"]] = time.perf_counter()
            await sender.send(topic, value, key)

    async with (
        reader(config, ["vol-forecasts"], deployment.partitions) as replies,
        producer(config) as sender,
        asyncio.timeout(300),
    ):
        sending = asyncio.create_task(send(sender))
        while len(latencies) < len(events):
            for found in (await replies.getmany(timeout_ms=1000)).values():
                ids = [msgspec.json.decode(record.value, type=Reply).id for record in found]
                latencies += [time.perf_counter() - sent[id] for id in ids]
        await sending
    return np.array(latencies)


def _batches(sender, records, partitions):
    batches, filling = [], defaultdict(sender.create_batch)
    for key, value in records:
        partition = partition_of(key.decode(), partitions)
        while filling[partition].append(key=key, value=value, timestamp=None) is None:
            batches.append((partition, filling.pop(partition)))
    return batches + list(filling.items())
