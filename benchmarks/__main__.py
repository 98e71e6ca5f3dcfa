"""Runs the benchmarks whose figures stand in docs/benchmarks.md, each in a process of its own."""

import subprocess
import sys

NAMES = "implied_vol surface aggregation replay interfaces beliefs rules advice wild scale reports"

SERVED = "kafka kafka_release kafka_state gateway shapes"

for name in [*NAMES.split(), *SERVED.split()]:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
