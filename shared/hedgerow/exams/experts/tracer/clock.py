"""A student's clock, which runs only during breaks, in whole half hours.

An answer may be stamped when it was submitted. A finer clock would then show the time taken to
answer, which is not known beforehand.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record

TICK_SECONDS = 1800.0
LONGEST_PAUSE_HOURS = 24.0 * 365


@formula
def _latest_was_stray(clock: Record, time: float) -> bool:
    """Whether time has gone back towards where it stood before the latest answer."""
    return abs(time - clock.earlier) < abs(time - clock.latest)


@formula
def read(clock: Record, time: float) -> tuple[float, float]:
    """The hours of the break that ends at `time`, and of all breaks so far."""
    if math.isnan(time) or not clock.started:
        return 0.0, clock.hours
    since, hours = clock.latest, clock.hours
    if _latest_was_stray(clock, time):
        since, hours = clock.earlier, clock.hours - clock.pause
    ticks = np.floor(max(time - since, 0.0) / TICK_SECONDS)
    pause = min(ticks * TICK_SECONDS / 3600, LONGEST_PAUSE_HOURS)
    return pause, hours + pause


@formula
def advance(clock: Record, time: float) -> None:
    """Move on to `time`, taking back a break that came of one mistyped or late time."""
    if math.isnan(time):
        return
    pause, hours = read(clock, time)
    if not clock.started:
        clock.earlier = time
    elif not _latest_was_stray(clock, time):
        clock.earlier = clock.latest
    clock.latest, clock.pause, clock.hours, clock.started = time, pause, hours, True
