"""Times the product beside a peer, in one run and on one thread.

Import this module first: the libraries read their thread counts as they load.
"""

import os
import time

for pool in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[pool] = "1"


def best_seconds(job, repeats=5):
    """The shortest processor time of several runs, after one to warm up."""
    return by_turns(job, repeats=repeats)[0]


def by_turns(*jobs, repeats=7):
    """The same for each of some jobs. They alternate, so that a slow spell falls on them all."""
    times = [[] for _ in jobs]
    for _ in range(repeats + 1):
        for job, taken in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            taken.append(time.process_time() - start)
    return [min(taken[1:]) for taken in times]


def report(job, ours, peer, theirs, target):
    """Print one row of a Markdown table. `ours` and `theirs` are seconds per item."""
    print(
        f"| {job} | {ours * 1e6:,.3f} µs | {peer} | {theirs * 1e6:,.3f} µs "
        f"| {theirs / ours:,.1f}x | {target}x |",
        flush=True,
    )
