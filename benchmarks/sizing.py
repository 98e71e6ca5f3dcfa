"""What the services use for each event, underlying and student, for docs/operations.md.

Processor time and memory at work are those of real services, as Linux reports them. Buffers hide
the state in those figures, so it is measured apart, by loading it into a new stage.
"""

import asyncio
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from tests.deployment.hosting import Host, wait_for_the_feed
from tests.deployment.manifests import compose_containers
from tests.services import events
from tests.services.deployment import Deployment, samples
from tests.services.processes import kafka_server, redis_server, wait_until

import hedgerow
from benchmarks import timing
from benchmarks.kafka_load import preload
from hedgerow.domains import DOMAINS
from hedgerow.engine.repeats import Repeats
from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.simulation import simulate_answers, simulate_trades
from hedgerow_services.aggregator import figures
from hedgerow_services.runtime.topics import topics

UNDERLYINGS, COURSES, STUDENTS, ANSWERS_EACH = 200, 1000, 3000, 100
SENT, WARM_UP = 50_000, 2000
BUSY = 59_000
"""The events of a stream whose history is nearly at its longest."""


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def services(kind):
    """Each one's name, and the topic that it reads."""
    return [(topics()[topic].reader, topic) for topic in DOMAINS[kind].topics[:-1]]


def usage(process):
    return process.mebibytes(), process.processor_seconds()


def learn(deployment, kind, log):
    """Send the events as JSON records, and wait for their forecasts."""
    asyncio.run(preload(deployment, kind, log, 1))
    for name, topic in services(kind):

        def has_caught_up(process=deployment.services[name], topic=topic):
            time.sleep(1)
            return max(samples(process, "hedgerow_lag_records", topic=topic)) <= 1

        wait_until(has_caught_up, 900)


def at_work(deployment, kind, log):
    running = deployment.serve(*dict(services(kind))).services
    learn(deployment, kind, log[:WARM_UP])
    before = {name: usage(process) for name, process in running.items()}
    learn(deployment, kind, log[WARM_UP:])
    for name, (idle, start) in before.items():
        busy, end = usage(running[name])
        each = (end - start) / len(log[WARM_UP:]) * 1e6
        row(f"{name}, {kind}", f"{each:.0f} µs an event", f"{idle:.0f} to {busy:.0f} MiB")
    for topic in DOMAINS[kind].topics:
        files = (deployment.folder / "kafka/data").glob(f"{deployment.config.topic(topic)}-*/*.log")
        row(f"topic {topic}", f"{sum(f.stat().st_size for f in files) / len(log):.0f} B an event")


def with_the_feed(folder, seconds=20):
    """Compose's containers, as local processes."""
    with Host(compose_containers(), folder) as host:
        wait_for_the_feed(host.start().processes["prometheus"])
        before = {name: usage(process) for name, process in host.processes.items()}
        time.sleep(seconds)
        for name, (_, start) in before.items():
            memory, end = usage(host.processes[name])
            row(
                f"{name}, with the feed",
                f"{(end - start) / seconds:.2f} cores",
                f"{memory:.0f} MiB",
            )


def sizes(store, pipeline):
    """The bytes of each stage's state: in a service, and in Redis."""
    empty, found = Pipeline(pipeline.kind, pipeline.settings), []
    for old, new in zip(pipeline.stages, empty.stages, strict=True):
        parts = old.state.snapshot()
        tracemalloc.start()
        new.state.restore(parts)
        # The index of ids is otherwise made at the next event.
        for step in (step for step in new.steps if isinstance(step, Repeats)):
            step.reindex(len(new.state.tables["id blocks"].keys))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        store.hset("sizing", mapping=parts or {"none": ""})
        found.append((held, store.memory_usage("sizing", samples=0)))
        store.delete("sizing")
    return np.array(found)


def show(kind, found, unit):
    for (name, _), (held, stored) in zip(services(kind), found, strict=True):
        row(f"{name}, {unit}", f"{held:,.0f} B held", f"{stored:,.0f} B in Redis")


def state(store, log, unit, units):
    """Without the history for corrections, which such a replay does not keep."""
    pipeline = hedgerow.replay(log).pipeline
    show(pipeline.kind, sizes(store, pipeline) / units, unit)
    return pipeline


def history(store, log, unit, units):
    """What a live stream, which can be corrected, has beyond that."""
    log = log.with_row_index("id")
    plain = hedgerow.replay(log).pipeline
    live = Pipeline(plain.kind, plain.settings)
    for batch in read_log(log).events.to_batches(4096):
        live.process(batch)
    show(plain.kind, (sizes(store, live) - sizes(store, plain)) / units, unit)


def states(store):
    trades = simulate_trades(1000 * UNDERLYINGS, underlyings=UNDERLYINGS)
    market = state(store, trades, "an underlying", UNDERLYINGS)
    seconds = timing.best_seconds(lambda: list(figures(market.aggregator)), 3)
    row("metrics, for each scrape", f"{seconds / UNDERLYINGS * 1e6:.0f} µs an underlying")

    trades = simulate_trades(100_000).with_columns(id=pl.int_range(pl.len()).cast(pl.String))
    state(store, trades, "an id", len(trades))

    for events_each, streams in [(1000, 40), (BUSY, 2)]:
        trades = simulate_trades(events_each * streams, underlyings=streams)
        history(store, trades, f"the history of {events_each:,} trades", streams)
    history(store, simulate_answers(BUSY, students=BUSY // ANSWERS_EACH), "a course's history", 1)

    courses = simulate_answers(COURSES).with_columns(course=pl.int_range(COURSES).cast(pl.String))
    state(store, courses, "a course", COURSES)

    answers = simulate_answers(STUDENTS * ANSWERS_EACH, students=STUDENTS)
    school = state(store, answers, "a student", STUDENTS)
    forget = events.batch_of("answers", [{"kind": "forget", "student": "s0"}])
    seconds = timing.best_seconds(lambda: school.process(forget), 3)
    row("forgetting one student", f"{seconds / STUDENTS * 1e6:.2f} µs a student in the partition")


def main():
    logs = {"trades": events.trades(SENT, 100), "answers": events.answers(SENT, 100)}
    options = {"partitions": 8, "session_seconds": 30, "checkpoint_seconds": 5}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with kafka_server(folder / "kafka") as kafka, redis_server(folder / "redis") as redis:
            for kind, log in logs.items():
                with Deployment(
                    folder, kafka.wait(), redis, partition_streams=10**7, **options
                ) as deployment:
                    at_work(deployment, kind, log)
            with Deployment(folder, kafka, redis, partition_streams=10**7) as deployment:
                states(deployment.store)
        with_the_feed(folder / "compose")


if __name__ == "__main__":
    main()
