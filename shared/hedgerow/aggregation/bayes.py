"""The Aggregating Algorithm for log loss at its full rate, where it is Bayes' rule.

An awake expert's weight is multiplied by its likelihood over the learner's. Keeping that product,
and not its logarithm, spares an exponential and a logarithm for each expert on each step. The
regret against an expert is ln(weight / prior), which cannot exceed ln(total prior / prior).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow.aggregation.games import Game, capped, loss
from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    Merged,
    Steps,
    attend,
    blank_results,
)
from hedgerow.compiled import inline, kernel, tight

# A weight is `weight` x TINY^`depth`, so that an expert can come back from any distance.
TINY = 2.0**-500
_EXPERT = np.dtype([*EXPERT_FIELDS, ("weight", "f8"), ("depth", "i8")])
_BY_DEPTH = np.array([1.0, TINY, 0.0])


class BayesRule(NamedTuple):
    game: Game

    @property
    def dtypes(self) -> tuple[np.dtype, np.dtype]:
        return _EXPERT, np.dtype(LEARNER_FIELDS)

    def run(self, steps: Steps, experts: np.ndarray, learners: np.ndarray) -> Merged:
        results = blank_results(steps)
        _run(tuple(self.game), tuple(steps), experts, learners, results)
        return Merged(*results)

    def regrets(self, experts: np.ndarray) -> np.ndarray:
        return _regrets(experts, self.game.unit)

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        return self.game.unit * np.log(learners["total_prior"] / experts["prior"])


@kernel
def _regrets(experts: np.ndarray, unit: float) -> np.ndarray:
    regrets = np.zeros(len(experts))
    for row in range(len(experts)):
        expert = experts[row]
        if expert.steps:
            nats = math.log(expert.weight / expert.prior) + expert.depth * math.log(TINY)
            regrets[row] = unit * nats
    return regrets


@inline
def _entries(steps: Steps, step: int) -> range:
    return range(np.uint64(steps.starts[step]), np.uint64(steps.starts[step + 1]))


@inline
def _mix(
    game: Game, steps: Steps, step: int, experts: np.ndarray, top: int, weights: np.ndarray
) -> tuple[float, float]:
    """The awake experts' total weight, over TINY^`top`, and the sum of weight x advice."""
    total, weighted = 0.0, 0.0
    for entry in _entries(steps, step):
        weight = 0.0
        if not math.isnan(steps.advice[entry]):
            expert = experts[np.uint32(steps.experts[entry])]
            weight = expert.weight if expert.steps else steps.priors[entry]
            weight *= _BY_DEPTH[np.uint64(min(expert.depth - top, 2))]
            total += weight
            weighted += weight * capped(game, steps.advice[entry])
        weights[entry] = weight
    return total, weighted


@inline
def _least_depth(steps: Steps, step: int, experts: np.ndarray) -> int:
    depth = 1 << 62
    for entry in _entries(steps, step):
        if not math.isnan(steps.advice[entry]):
            depth = min(depth, experts[steps.experts[entry]].depth)
    return depth


@inline
def _likelihood(outcome: float, chance: float) -> float:
    if (outcome == 0) | (outcome == 1):
        return abs(1 - outcome - chance)
    return chance**outcome * (1 - chance) ** (1 - outcome)


@inline
def _multiply(expert: Any, factor: float) -> None:
    expert.weight *= factor
    if expert.weight < TINY:
        expert.weight, expert.depth = expert.weight / TINY, expert.depth + 1
    elif (expert.weight > 1) & (expert.depth > 0):
        expert.weight, expert.depth = expert.weight * TINY, expert.depth - 1


@tight
def _run(
    rules: tuple, columns: tuple, experts: np.ndarray, learners: np.ndarray, results: tuple
) -> None:
    game, steps, merged = Game(*rules), Steps(*columns), Merged(*results)
    for step in range(len(steps.outcomes)):
        total, weighted = _mix(game, steps, step, experts, 0, merged.shares)
        if total < TINY:
            top = _least_depth(steps, step, experts)
            total, weighted = _mix(game, steps, step, experts, top, merged.shares)
        merged.forecasts[step] = merged.losses[step] = np.nan
        if total == 0:
            continue
        for entry in _entries(steps, step):
            merged.shares[entry] /= total
        forecast = merged.forecasts[step] = capped(game, weighted / total)

        outcome, learner = steps.outcomes[step], learners[steps.learners[step]]
        if math.isnan(outcome):
            continue
        ours = merged.losses[step] = loss(game, outcome, forecast)
        surprise = 1 / _likelihood(outcome, forecast)
        for entry in _entries(steps, step):
            if not math.isnan(steps.advice[entry]):
                expert = experts[np.uint32(steps.experts[entry])]
                if expert.steps == 0:
                    expert.weight = steps.priors[entry]
                attend(expert, learner, steps.priors[entry], ours)
                _multiply(
                    expert, surprise * _likelihood(outcome, capped(game, steps.advice[entry]))
                )
