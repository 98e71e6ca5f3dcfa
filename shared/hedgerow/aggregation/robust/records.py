"""What the robust rule keeps, and what it works on in one step."""

from typing import NamedTuple

import numpy as np

from hedgerow.aggregation.games import PINBALL, Game
from hedgerow.aggregation.regression import FEATURES, REGRESSION
from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    SCORE_FIELDS,
    Awake,
    awake_of,
    scratch,
)
from hedgerow.compiled import formula
from hedgerow.engine.native import Record, address_of, array_at, location, record_at, structure

POOL = ("median", "trimmed mean", "regression")
"""The guard covers these as it does the experts."""
SPARE = len(POOL)


def _numbers(names: str) -> list[tuple[str, str]]:
    return [(name, "f8") for name in names.split()]


EVIDENCE = np.dtype(_numbers("lead variance"))
"""The sum of some gains, and the sum of their squares."""
PART = np.dtype(
    _numbers("count median_error error usual_error peak bias last_error level time lag")
)
"""What is known of the errors of one series at one horizon. `time` is that of the latest forecast
whose error is known. `lag` is the longest, of late, from that time to the next scored forecast."""
# `score` is the regret after taming. `reach` is how far from the median the expert has been right,
# and `missed` is whether it was wrong when it was last far off.
EXPERT = np.dtype(
    EXPERT_FIELDS
    + SCORE_FIELDS
    + _numbers("lead variance recent_loss recent_steps reach squares missed")
)
# `lead` is the quick blend's over the slow one. `signed` is whether an outcome has been negative.
LEARNER = np.dtype(
    [
        *LEARNER_FIELDS,
        *_numbers("learned lead variance overshoot signed has_classes"),
        *[("part", PART), ("regression", REGRESSION), ("pool", EXPERT, (SPARE,))],
    ]
)

MEMO = np.dtype(
    [
        *_numbers("forecast proposal base blend rift unit learned time lag"),
        ("features", "f8", (FEATURES,)),
    ]
)
"""How a forecast was made. An outcome that comes late must be learned from this, and not from what
is known by then."""
LEVEL = structure(
    quantile="f8",
    regression="i8",  # its address, or 0 for the learner's own
    **dict.fromkeys(["centre", "slow", "quick"], "f8"),
    now=MEMO,
    issued=MEMO,
)
POINT, FROM_POINTS, QUANTILES, CLASSES = range(4)
CONTEXT = structure(
    form="i8",  # of the forecast: a point, quantiles from points or from quantiles, or chances
    levels="i8",  # the address of a `LEVEL` for each quantile or class
    count="i8",
    middle="i8",  # the level whose forecast stands for them all
    happened="i8",  # the class
    # Unless the form is POINT: two matrices, of levels by the experts and `SPARE`. The first holds
    # the advice. After them is a number for each level.
    grid="i8",
    part="i8",  # the addresses of two `PART`s, or 0 for the learner's own
    series="i8",
    departures="i8",  # of a matrix, of `scopes` by the experts, with addresses of `EVIDENCE`
    scopes="i8",
    **dict.fromkeys(["tolerance", "spread", "ahead"], "f8"),
)
"""What a step has besides its `ROUND`."""
_NUMBER, _ADDRESS = np.dtype("f8"), np.dtype("i8")


class Context:
    """A `CONTEXT`, at first for a point forecast with no series."""

    def __init__(self, game: Game, most_levels: int = 1) -> None:
        self.record, self.levels = np.zeros((), CONTEXT), np.zeros(most_levels, LEVEL)
        self.address = location(self.record)
        self.record["levels"], self.record["count"] = location(self.levels), 1
        self.levels["quantile"][0] = game.quantile if game.code == PINBALL else 0.5


class Work(NamedTuple):
    """Scratch space for one step. Its last columns are for the `POOL`."""

    levels: np.ndarray
    advice: np.ndarray
    tamed: np.ndarray
    forecasts: np.ndarray
    slow: np.ndarray
    quick: np.ndarray
    excess: np.ndarray
    accuracy: np.ndarray
    """The blend's recent error over each expert's, or 0 for one that is new."""
    reach: np.ndarray
    room: np.ndarray


@formula
def levels_of(context: Record) -> np.ndarray:
    return array_at(context.levels, context.count, LEVEL)


@formula
def work_of(round: Record, context: Record, count: int) -> Work:
    shape, rows = (context.count, count + SPARE), scratch(round, 5, 7)
    advice, tamed, forecasts = address_of(awake_of(round).advice), address_of(rows[0]), 0
    if context.form == POINT:
        forecasts = address_of(rows[4])
    else:
        size = 8 * shape[0] * shape[1]
        advice, tamed, forecasts = context.grid, context.grid + size, context.grid + 2 * size
    return Work(
        levels_of(context),
        array_at(advice, shape, _NUMBER),
        array_at(tamed, shape, _NUMBER),
        array_at(forecasts, shape[0], _NUMBER),
        *(rows[1][:count], rows[2][:count], rows[3], rows[5], rows[6], scratch(round, 12, 3)),
    )


@formula
def part_of(address: int, learner: Record) -> Record:
    return record_at(address or address_of(learner.part), PART)


@formula
def regression_of(level: Record, learner: Record) -> Record:
    return record_at(level.regression or address_of(learner.regression), REGRESSION)


@formula
def departure_of(context: Record, count: int, scope: int, k: int) -> Record:
    addresses = array_at(context.departures, (context.scopes, count), _ADDRESS)
    return record_at(addresses[scope, k], EVIDENCE)


@formula
def member_of(awake: Awake, count: int, experts: np.ndarray, learner: Record, k: int) -> Record:
    return experts[awake.rows[k]] if k < count else learner.pool[k - count]
