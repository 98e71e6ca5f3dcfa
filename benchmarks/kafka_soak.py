"""Seeded random faults under load: `python -m benchmarks.kafka_soak [FAULTS] [SEED] [BROKERS]`.

It takes ten to twenty minutes. After every tenth fault, each forecast and reject so far is
compared with the embedded pipeline's. The logs are kept if anything differs.
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.services.chaos import CLUSTER_FAULTS, FAULTS, chaos
from tests.services.deployment import PIPELINE

MOST_SECONDS_PER_FAULT = 60


def main(count=100, seed=1, brokers=1):
    choices, start = random.Random(seed), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="hedgerow-soak-"))
    faults = FAULTS if brokers == 1 else CLUSTER_FAULTS
    print(f"logs are in {folder}")
    with chaos(
        folder, seconds=(count + 5) * MOST_SECONDS_PER_FAULT, rate=15, brokers=brokers
    ) as loaded:
        for number in range(1, count + 1):
            fault, service = choices.choice(faults), choices.choice(PIPELINE)
            time.sleep(choices.random() / 2)
            fault(loaded, service)
            print(
                f"{number} {fault.__name__} {service} {time.monotonic() - start:.0f} s", flush=True
            )
            if number % 10 == 0 or number == count:
                loaded.verify()
                print(f"all of {3 * loaded.sent:,} events are accounted for, once", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
