"""What a checkpoint costs at the slides' 179,106 students, and memory a million records behind."""

import asyncio
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from tests.services import events
from tests.services.deployment import Deployment, samples
from tests.services.processes import kafka_server, redis_server, wait_until

from benchmarks.kafka_load import preload
from hedgerow_services.runtime.partitions.checkpoints import CheckpointKey
from hedgerow_services.runtime.records import MAX_ROWS, write_arrow
from hedgerow_services.runtime.topics import partition_of

STUDENTS, FURTHER, BEHIND = 179_106, 100, 1_000_000
SOURCES = {"expert-pool": "answers", "aggregator": "exam-advice"}


def checkpoint_cost(deployment):
    def answers(students):
        batch = pa.record_batch(
            {
                "row": list(range(len(students))),
                "student": [f"student {number}" for number in students],
                "question": [f"question {number % 1000}" for number in students],
                "correct": [number % 3 > 0 for number in students],
            }
        )
        pieces = (batch.slice(start, MAX_ROWS) for start in range(0, len(batch), MAX_ROWS))
        return [value for piece in pieces for _, value in write_arrow(piece)]

    def written(total):
        """Each service's bytes of checkpoints so far, once they reflect every event."""
        for name, process in deployment.services.items():
            wait_until(lambda p=process: sum(samples(p, "hedgerow_events_total")) == total, 300)
            slot = CheckpointKey(deployment.store, deployment.config, SOURCES[name], home)
            wait_until(lambda s=slot, p=process: s.header() and is_current(p), 300)
        return {
            name: sum(samples(process, "hedgerow_checkpoint_bytes_total"))
            for name, process in deployment.services.items()
        }

    def is_current(process):
        asked = time.monotonic()
        time.sleep(2 * deployment.config.checkpoint_seconds)
        return max(samples(process, "hedgerow_checkpoint_age_seconds")) < time.monotonic() - asked

    home = partition_of("default", deployment.partitions)
    deployment.serve(*SOURCES).send("answers", answers(range(STUDENTS)))
    before = written(STUDENTS)
    deployment.send("answers", answers(range(0, STUDENTS, STUDENTS // FURTHER)[:FURTHER]))
    after = written(STUDENTS + FURTHER)
    for name, source in SOURCES.items():
        parts = CheckpointKey(deployment.store, deployment.config, source, home).load().parts
        print(
            f"{name}: {STUDENTS:,} students take {sum(map(len, parts.values())):,} bytes; "
            f"answers by {FURTHER} of them wrote {after[name] - before[name]:,.0f}"
        )


def memory_when_behind(deployment):
    """Each service starts with its whole backlog waiting. The events make no new state."""
    sample = [event | {"id": None} for event in events.answers(10_000, students=500)]
    asyncio.run(
        preload(deployment, "answers", [e | {"course": "c"} for e in sample], BEHIND // 10_000)
    )
    for name in SOURCES:
        process, sizes = deployment.replica(name).wait(), {}
        deadline = time.monotonic() + 600
        while (taken := sum(samples(process, "hedgerow_events_total"))) < BEHIND:
            assert time.monotonic() < deadline
            quarter = int(4 * taken / BEHIND)
            sizes[quarter] = max(sizes.get(quarter, 0), process.mebibytes())
            time.sleep(0.2)
        process.stop()
        peaks = ", ".join(f"{size:.0f}" for size in sizes.values())
        print(f"{name}: peak MiB in each quarter of a backlog of {BEHIND:,} answers: {peaks}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with kafka_server(folder / "kafka") as kafka, redis_server(folder / "redis") as redis:
            for measure in (checkpoint_cost, memory_when_behind):
                with Deployment(folder, kafka.wait(), redis, session_seconds=10) as deployment:
                    measure(deployment)


if __name__ == "__main__":
    main()
