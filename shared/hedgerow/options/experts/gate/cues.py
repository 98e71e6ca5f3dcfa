"""What the gate knows of a trade's situation. Every cue is free of units, and of size about 1."""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.options.trades import LAST_PRICE, LAST_VOL, NEAREST_TICK, OTHER_PRICE

CUES = 20
AGE = 0
NEVER = 2.5


@formula
def _log_age(seconds: float) -> float:
    return math.log(min(max(seconds, 0.0), 1e6) + 0.01) / 4


@formula
def _squash(value: float, half: float, missing: float) -> float:
    """Into (-1, 1), reaching ½ at `half`."""
    return value / (abs(value) + half) if math.isfinite(value) else missing


@formula
def read_cues(
    cues: np.ndarray, time: float, is_call: bool, view: np.record, tape: np.record, gaps: np.ndarray
) -> None:
    """`gaps` are the candidates' distances from the fair value in standard errors, or NaN."""
    traded = tape.vol > 0
    values = (
        _log_age(time - tape.last.time) if traded else NEVER,
        _log_age(time - tape.other.time + 1) if tape.tick > 0 else NEVER,
        _log_age(view.seconds),
        0.0 if traded else 1.0,
        1.0 if is_call else 0.0,
        # How sure the smile is, and where on it the trade lies.
        math.log(view.scale) / 2,
        2 * view.noise / view.scale,
        view.unrest,
        min(view.wing, 3.0),
        min(abs(view.leverage), 4.0) / 2,
        # How plausible each earlier print looks now.
        2 * _squash(tape.run, 2.0, 0.0),
        2 * _squash(tape.last.surprise, 3.0, 1.0),
        3 * _squash(abs(gaps[LAST_VOL]), 2.0, 0.5),
        3 * _squash(abs(gaps[LAST_PRICE]), 2.0, 0.5),
        3 * _squash(abs(gaps[OTHER_PRICE]), 2.0, 0.5),
        3 * _squash(abs(gaps[NEAREST_TICK]), 2.0, 0.5),
        # Whether the last print was at the bid or the ask, and the other price across from it.
        _squash(gaps[LAST_PRICE], 1.0, 0.0),
        _squash(gaps[LAST_PRICE] * gaps[OTHER_PRICE], 0.3, 0.0),
        # What the forward has done to the last price, and whether towards the fair value.
        2 * _squash(abs(gaps[LAST_PRICE] - gaps[LAST_VOL]), 0.3, 0.5),
        _squash((gaps[LAST_PRICE] - gaps[LAST_VOL]) * gaps[LAST_VOL], 0.1, 0.0),
    )
    for cue in range(CUES):
        cues[cue] = values[cue]
