"""The Aggregating Algorithm for the Brier game, on any number of classes.

The loss is Σ (chance of the class - whether it happened)². Vovk and Zhdanov showed that the game
is mixable at the rate 1, so the regret against an expert is at most ln(total prior / its prior).
`chances` has a row for each class, and a column for each awake expert.
"""

import math

import numpy as np

from hedgerow.aggregation.steps import Awake, attend
from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.fastmath import exp


@formula
def weigh(awake: Awake, count: int, experts: np.ndarray) -> None:
    top = -np.inf
    for k in range(count):
        top = max(top, experts[awake.rows[k]].regret)
    for k in range(count):
        awake.weights[k] = awake.priors[k] * exp(experts[awake.rows[k]].regret - top)


@formula
def substitute(
    weights: np.ndarray, chances: np.ndarray, squares: np.ndarray, forecast: np.ndarray
) -> None:
    """With g the mixture's loss if a class happens, its chance is max(s - g, 0)/2 for some s."""
    squares[:] = 0.0
    for row in chances:
        for k in range(len(weights)):
            squares[k] += row[k] ** 2
    for place, row in enumerate(chances):
        total = 0.0
        for k in range(len(weights)):
            total += weights[k] * exp(2 * row[k] - squares[k])
        forecast[place] = -math.log(total)
    # Each pass leaves out the classes that get no chance, until the chances sum to 1.
    level, active = np.inf, len(forecast) + 1
    while True:
        total, count = 2.0, 0
        for g in forecast:
            total, count = total + g * (g < level), count + (g < level)
        if count >= active:
            break
        level, active = total / count, count
    for place in range(len(forecast)):
        forecast[place] = max(level - forecast[place], 0.0) / 2


@formula
def brier_loss(chances: np.ndarray, happened: int) -> float:
    total = 0.0
    for place in range(len(chances)):
        total += (chances[place] - (place == happened)) ** 2
    return total


@formula
def learn(
    awake: Awake,
    count: int,
    experts: np.ndarray,
    learner: Record,
    chances: np.ndarray,
    happened: int,
    ours: float,
) -> None:
    for k in range(count):
        expert = experts[awake.rows[k]]
        attend(expert, learner, awake.priors[k], ours)
        expert.regret += ours - brier_loss(chances[:, k], happened)
