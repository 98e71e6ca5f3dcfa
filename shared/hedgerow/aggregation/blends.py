"""Three running mixtures of the awake experts, which the adaptive rule counts as further experts.

Each follows its own linearised regret against every expert: the sum `lead` of the gains
slope x (blend - advice), and the sum `variance` of their squares. So each competes with the best
fixed mixture, and not only with the best expert. An expert's weight is its prior times

    ML-Poly    max(lead, about 0) / (variance + the largest squared gain)
    BOA        exp(lead / s) / s, with s² = 2.2 variance, and each gain less its square over s
    bold       exp(2 lead / s) / s, with s² = variance

The first two are those of the opera package. The third moves faster than any theory allows. No
guarantee rests on them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.aggregation.games import Game, slope
from hedgerow.aggregation.steps import Awake, scratch
from hedgerow.compiled import formula
from hedgerow.fastmath import exp

POLY, BOA, BOLD = range(3)
BLENDS = 3
_BOA_SCALE = 2.2
_BOLDNESS = 2.0
# ML-Poly would drop an expert that trails, whatever its prior. This floor lets a large prior count.
_LEAST_LEAD = 1e-3


class Blends(NamedTuple):
    """Scratch space for one step: blends by awake experts, and each blend's own advice."""

    leads: np.ndarray
    variances: np.ndarray
    weights: np.ndarray
    advice: np.ndarray


@formula
def blends_of(round: Any) -> Blends:
    leads, variances = scratch(round, 5, BLENDS), scratch(round, 5 + BLENDS, BLENDS)
    return Blends(
        leads, variances, scratch(round, 5 + 2 * BLENDS, BLENDS), scratch(round, 14, 1)[0]
    )


@formula
def _polynomial(blends: Blends, count: int, largest: float) -> None:
    for k in range(count):
        variance = blends.variances[POLY, k] + largest
        lead = max(blends.leads[POLY, k], _LEAST_LEAD * math.sqrt(variance))
        blends.weights[POLY, k] = lead / variance if variance > 0 else 0.0


@formula
def _exponential(blends: Blends, count: int, blend: int, pace: float, logs: np.ndarray) -> None:
    """An expert that has no variance yet gets no weight."""
    for k in range(count):
        variance = blends.variances[blend, k]
        blends.weights[blend, k] = 1 / math.sqrt(variance) if variance > 0 else 0.0
        logs[k] = pace * blends.leads[blend, k] * blends.weights[blend, k]
    top = -np.inf
    for k in range(count):
        top = max(top, logs[k])
    for k in range(count):
        blends.weights[blend, k] *= exp(logs[k] - top)


@formula
def _mix(blends: Blends, blend: int, awake: Awake, count: int) -> None:
    total = 0.0
    for k in range(count):
        blends.weights[blend, k] *= awake.priors[k]
        total += blends.weights[blend, k]
    if not 1e-290 < total < np.inf:
        total = 0.0
        for k in range(count):
            blends.weights[blend, k] = awake.priors[k]
            total += awake.priors[k]
    offset = 0.0
    for k in range(count):
        blends.weights[blend, k] *= 1 / total
        offset += blends.weights[blend, k] * (awake.advice[k] - awake.advice[0])
    blends.advice[blend] = awake.advice[0] + offset


@formula
def advise(blends: Blends, awake: Awake, count: int, experts: np.ndarray, learner: Any) -> None:
    for k in range(count):
        expert = experts[awake.rows[k]]
        for blend in range(BLENDS):
            blends.leads[blend, k] = expert.leads[blend]
            blends.variances[blend, k] = expert.variances[blend]
    _polynomial(blends, count, learner.largest_square)
    _exponential(blends, count, BOA, 1 / math.sqrt(_BOA_SCALE), awake.weights)
    _exponential(blends, count, BOLD, _BOLDNESS, awake.weights)
    for blend in range(BLENDS):
        _mix(blends, blend, awake, count)


@formula
def learn(
    game: Game,
    blends: Blends,
    awake: Awake,
    count: int,
    experts: np.ndarray,
    learner: Any,
    outcome: float,
    memory: float,
) -> None:
    """With `memory` below 1 the bold blend forgets, and so follows a best expert that changes."""
    for blend in range(BLENDS):
        advice, kept = blends.advice[blend], memory if blend == BOLD else 1.0
        steepness = slope(game, outcome, advice)
        for k in range(count):
            gain = steepness * (advice - awake.advice[k])
            variance = blends.variances[blend, k] = kept * blends.variances[blend, k] + gain**2
            if blend == BOA and variance > 0:
                gain -= gain**2 / math.sqrt(_BOA_SCALE * variance)
            blends.leads[blend, k] = kept * blends.leads[blend, k] + gain

    steepness = slope(game, outcome, blends.advice[POLY])
    for k in range(count):
        gain = steepness * (blends.advice[POLY] - awake.advice[k])
        learner.largest_square = max(learner.largest_square, gain**2)
        expert = experts[awake.rows[k]]
        for blend in range(BLENDS):
            expert.leads[blend] = blends.leads[blend, k]
            expert.variances[blend] = blends.variances[blend, k]
