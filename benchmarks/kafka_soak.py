"""Seeded random faults under load: `python -m benchmarks.kafka_soak [FAULTS] [SEED] [BROKERS]`.

It takes ten to twenty minutes. After every tenth fault, each forecast and reject so far is
compared with the embedded pipeline's. The logs are kept if anything differs.

Beside the events, one stream of each kind is imported over and over, and each time exported and
compared with its file. Before every fifth fault, the load's own streams are exported, reset and
imported, which their later forecasts must not show.
"""

import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

from tests.services import events
from tests.services.chaos import CLUSTER_FAULTS, FAULTS, chaos
from tests.services.deployment import PIPELINE

from hedgerow.domains import DOMAINS
from hedgerow.engine.state.file import Saved
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import Unreachable
from hedgerow_services.runtime.operations.streams import run

MOST_SECONDS_PER_FAULT = 60
KINDS, IMPORTED = ("trades", "answers", "advice"), "imported"


def state_files(kind):
    """Two of one stream under different settings, each with further events of that stream."""
    sent = [e | {DOMAINS[kind].stream: IMPORTED} for e in getattr(events, kind)(3000, seed=9)]
    for settings, count in [(Settings(), 2900), (Settings(rule="fixed-share"), 2000)]:
        pipeline = Pipeline(kind, settings)
        pipeline.process(events.batch_of(kind, sent[:count]))
        yield Saved(kind, settings, pipeline.__getstate__()), events.batch_of(kind, sent[2900:])


def forecasts(saved, batch):
    pipeline = Pipeline(saved.kind, saved.settings)
    pipeline.__setstate__(saved.stages)
    return pipeline.process(batch).rows["forecast"].to_pylist()


def import_steadily(loaded):
    """Gives how many imports it checked."""
    supply, checked = cycle([each for kind in KINDS for each in state_files(kind)]), 0
    while not loaded.ended.wait(0.5):
        saved, later = next(supply)

        async def there_and_back(streams, saved=saved):
            await streams.import_(saved)
            return await streams.export(saved.kind, IMPORTED)

        try:
            exported = run(loaded.deployment.config, 5 * MOST_SECONDS_PER_FAULT, there_and_back)
        except Unreachable:
            continue
        assert forecasts(exported, later) == forecasts(saved, later), f"{saved.kind} differ"
        checked += 1
    return checked


async def take_out_and_put_back(streams):
    for kind in KINDS:
        # Once this is answered, no event is still to be forwarded, and so could be overtaken.
        for name in {each.stream for each in await streams.all(kind)} - {IMPORTED}:
            saved = await streams.export(kind, name)
            await streams.reset(kind, [name])
            await streams.import_(saved)


def main(count=100, seed=1, brokers=1):
    choices, start = random.Random(seed), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="hedgerow-soak-"))
    faults = FAULTS if brokers == 1 else CLUSTER_FAULTS
    print(f"logs are in {folder}")
    seconds = (count + 5) * MOST_SECONDS_PER_FAULT
    with ThreadPoolExecutor(1) as pool, chaos(folder, seconds, rate=15, brokers=brokers) as loaded:
        imports = pool.submit(import_steadily, loaded)
        for number in range(1, count + 1):
            assert not imports.done(), imports.exception()
            if number % 5 == 2:
                # An import would undo any event that came after its export.
                with loaded._sending:
                    run(loaded.deployment.config, MOST_SECONDS_PER_FAULT, take_out_and_put_back)
            fault, service = choices.choice(faults), choices.choice(PIPELINE)
            time.sleep(choices.random() / 2)
            fault(loaded, service)
            print(
                f"{number} {fault.__name__} {service} {time.monotonic() - start:.0f} s", flush=True
            )
            if number % 10 == 0 or number == count:
                loaded.verify()
                print(f"all of {3 * loaded.sent:,} events are accounted for, once", flush=True)
        loaded.ended.set()
        print(f"all of {imports.result():,} imports were exact")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
