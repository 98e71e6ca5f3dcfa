"""Every feature of the services, on tiny inputs and odd shapes: `shapes [SCALE] [WORDS]`.

SCALE multiplies the events, and WORDS keeps the shapes whose names hold them. Time and memory are
those of the five services, without Kafka, Redis and the sender. A replay's row adds its command.
"""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import aiohttp
import msgspec
from tests.services.deployment import PIPELINE, Deployment, samples
from tests.services.processes import kafka_server, redis_server, wait_until

from benchmarks.kafka_load import preload
from benchmarks.shape_inputs import shapes
from hedgerow.domains import DOMAINS
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.routes import ask_routes
from hedgerow_services.runtime.broker.clients import reader

ONE_BY_ONE, BACKLOG = 10, 50
KINDS = {route.path.removeprefix("/v1/"): route.ask.kind for route in ask_routes()}


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


async def replies_to(deployment, shape, count, sending):
    """Send, and wait for so many replies or rejects."""
    topics = [DOMAINS[shape.kind].topics[-1], "rejects"]
    async with reader(deployment.config, topics, deployment.partitions) as replies:
        await sending
        while count > 0:
            count -= sum(map(len, (await replies.getmany(timeout_ms=1000)).values()))
            deployment.check_running()


def as_events(shape):
    """What to send, and the replies due. A quote gets none, so some streams are asked as well."""
    if shape.kind != "quotes":
        return shape.events, len(shape.events)
    streams = list(dict.fromkeys(event["underlying"] for event in shape.events))[:40]
    asks = [{"kind": "unwatch", "id": "end", "underlying": stream} for stream in streams]
    return shape.events + asks, len(asks)


async def on_topics(deployment, shape):
    sent, due = as_events(shape)
    await replies_to(deployment, shape, due, preload(deployment, shape.kind, sent, 1))


async def over_http(deployment, shape):
    sent, due = as_events(shape)
    size = min(5000, limits.BODY_BYTES // 2 // len(msgspec.json.encode(sent[0])))
    bodies = [sent[start : start + size] for start in range(0, len(sent), size)]
    await replies_to(deployment, shape, due, post(deployment, shape.kind, bodies))


async def post(deployment, path, bodies):
    url = f"http://{deployment.services['gateway'].address}/v1/{path}"
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as http:
        for body in bodies:
            reply = await http.post(url, data=msgspec.json.encode(body))
            assert reply.ok, await reply.text()
            await reply.read()


async def replaying(deployment, shape):
    log = deployment.folder / "log.jsonl"
    log.write_bytes(msgspec.json.Encoder().encode_lines(shape.events))
    command = [sys.executable, "-m", "hedgerow_services", "replay", log, "--json", "--kafka"]
    done = subprocess.run(
        [*command, deployment.kafka.address],
        env=deployment.command_environment,
        capture_output=True,
    )
    assert json.loads(done.stdout or "{}").get("scored"), done.stderr


async def backlog(deployment, shape, path):
    asks = [shape.asks[path] | {"kind": KINDS[path]}] * BACKLOG
    await replies_to(deployment, shape, BACKLOG, preload(deployment, shape.kind, asks, 1))


def measure(deployment, shape, way, count, job):
    services = deployment.services.values()

    def processor_seconds():
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return commands.ru_utime + commands.ru_stime + sum(p.processor_seconds() for p in services)

    for process in services:
        process.forget_peak()
    idle = [process.mebibytes() for process in services]
    start, before = time.perf_counter(), processor_seconds()
    asyncio.run(asyncio.wait_for(job, 900))
    wall, spent = time.perf_counter() - start, processor_seconds() - before
    growth = max(p.mebibytes("VmHWM") - was for p, was in zip(services, idle, strict=True))
    cells = (f"{count:,}", f"{wall:.2f} s", f"{spent / count * 1e6:,.0f} µs", f"{growth:.0f} MiB")
    row(shape.name, way, *cells)


def run(deployment, shape):
    """Gives the bytes that the shape's events add to the checkpoints."""
    count = len(shape.events)
    if shape.kind != "quotes":
        measure(deployment, shape, "`replay --kafka`", count, replaying(deployment, shape))
    before = stored_bytes(deployment)
    for way, job in {"topics": on_topics, "HTTP": over_http}.items():
        live = shape.apart(f"{way} {shape.name}")
        measure(deployment, shape, way, count, job(deployment, live))
    for path, ask in live.asks.items():
        one_by_one = post(deployment, path, [ask] * ONE_BY_ONE)
        measure(deployment, shape, f"`{path}`, HTTP", ONE_BY_ONE, one_by_one)
        measure(deployment, shape, f"`{path}`, topics", BACKLOG, backlog(deployment, live, path))
    return (stored_bytes(deployment) - before) / 2


def stored_bytes(deployment):
    """In Redis, once it has all that the services have committed."""
    start = time.monotonic()

    def is_current(process):
        ages = samples(process, "hedgerow_checkpoint_age_seconds")
        return max(ages, default=0) < time.monotonic() - start

    for process in deployment.services.values():
        wait_until(partial(is_current, process))
    return deployment.store.info("memory")["used_memory"]


def at_rest(deployment):
    """What all those streams leave in each service, and what it takes to load them again."""
    print("\n| Service | Memory | Series | A scrape | A restart | Its peak |\n|" + "---|" * 6)
    for name, process in deployment.services.items():
        before = process.processor_seconds()
        series = sum(line[0] != "#" for line in process.get("/metrics").splitlines())
        scrape, memory = process.processor_seconds() - before, process.mebibytes()
        process.stop()
        process.start().wait("/ready")
        restart = f"{process.processor_seconds():.1f} s", f"{process.mebibytes('VmHWM'):.0f} MiB"
        row(name, f"{memory:.0f} MiB", f"{series:,}", f"{scrape * 1e3:.0f} ms", *restart)


def main(scale="1", words=""):
    chosen = (shape for shape in shapes(float(scale)) if words in shape.name)
    options = {"partitions": 8, "session_seconds": 30, "checkpoint_seconds": 1}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (
            kafka_server(folder / "kafka") as kafka,
            redis_server(folder / "redis") as redis,
            Deployment(
                folder, kafka.wait(), redis, timeout_seconds=120, partition_streams=10**7, **options
            ) as deployment,
        ):
            deployment.serve(*PIPELINE, "dpp", "gateway")
            print("| Shape | Through | Count | Wall time | Processor, each | Most memory added |")
            print("|---|---|---|---|---|---|")
            stored = {shape.name: run(deployment, shape) for shape in chosen}
            print("\n| Shape | Checkpoints |\n|---|---|")
            for shape, size in stored.items():
                row(shape, f"{size / 2**20:.1f} MiB")
            at_rest(deployment)


if __name__ == "__main__":
    main(*sys.argv[1:])
