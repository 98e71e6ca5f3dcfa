"""Times the product beside a peer, in one run and on one thread.

Import this module first: the libraries read their thread counts as they load.
"""

import os
import time

for pool in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[pool] = "1"


def best_seconds(job, repeats=5):
    """The shortest processor time of several runs, after one to warm up."""
    job()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def report(job, ours, peer, theirs, target):
    """Print one row of a Markdown table. `ours` and `theirs` are seconds per item."""
    print(
        f"| {job} | {ours * 1e6:,.3f} µs | {peer} | {theirs * 1e6:,.3f} µs "
        f"| {theirs / ours:,.1f}x | {target}x |",
        flush=True,
    )
