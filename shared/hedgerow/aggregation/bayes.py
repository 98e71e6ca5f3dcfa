"""The Aggregating Algorithm for log loss at its full rate, where it is Bayes' rule.

An awake expert's weight is multiplied by its likelihood over the learner's. Keeping that product,
and not its logarithm, spares an exponential and a logarithm for each expert on each step. The
regret against an expert is ln(weight / prior), which cannot exceed ln(total prior / prior).
"""

import math
from typing import Any

import numpy as np

from hedgerow.aggregation.games import Game, capped, loaded_game, loss
from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    Entries,
    Rule,
    attend,
    entries_of,
)
from hedgerow.compiled import formula, kernel, tight
from hedgerow.engine.native import Record, array_at, record_at

# A weight is `weight` x TINY^`depth`, so that an expert can come back from any distance.
TINY = 2.0**-500
_EXPERT = np.dtype([*EXPERT_FIELDS, ("weight", "f8"), ("depth", "i8")])
_LEARNER = np.dtype(LEARNER_FIELDS)
_BY_DEPTH = np.array([1.0, TINY, 0.0])


class BayesRule(Rule):
    dtypes = _EXPERT, _LEARNER

    @staticmethod
    @tight
    def forecast(round: Record) -> None:
        game, given = loaded_game(round.game), entries_of(round)
        experts = array_at(round.experts, 0, _EXPERT)
        total, weighted = _mix(game, given, experts, 0)
        if total < TINY:
            total, weighted = _mix(game, given, experts, _least_depth(given, experts))
        if total > 0:
            round.forecast = capped(game, weighted / total)
            for entry in range(len(given.shares) * round.wants_shares):
                given.shares[entry] /= total

    @staticmethod
    @tight
    def learn(round: Record) -> None:
        game, given, outcome = loaded_game(round.game), entries_of(round), round.outcome
        experts, learner = array_at(round.experts, 0, _EXPERT), record_at(round.learner, _LEARNER)
        ours = round.loss = loss(game, outcome, round.forecast)
        surprise = 1 / _likelihood(outcome, round.forecast)
        for entry in range(len(given.advice)):
            if not math.isnan(given.advice[entry]):
                expert = experts[np.uint32(given.rows[entry])]
                if expert.steps == 0:
                    expert.weight = given.priors[entry]
                attend(expert, learner, given.priors[entry], ours)
                _multiply(
                    expert, surprise * _likelihood(outcome, capped(game, given.advice[entry]))
                )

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


@formula
def _mix(game: Game, given: Entries, experts: np.ndarray, top: int) -> tuple[float, float]:
    """The awake experts' total weight, over TINY^`top`, and the sum of weight x advice."""
    total, weighted = 0.0, 0.0
    for entry in range(len(given.advice)):
        weight = 0.0
        if not math.isnan(given.advice[entry]):
            expert = experts[np.uint32(given.rows[entry])]
            weight = expert.weight if expert.steps else given.priors[entry]
            weight *= _BY_DEPTH[np.uint64(min(expert.depth - top, 2))]
            total += weight
            weighted += weight * capped(game, given.advice[entry])
        given.shares[entry] = weight
    return total, weighted


@formula
def _least_depth(given: Entries, experts: np.ndarray) -> int:
    depth = 1 << 62
    for entry in range(len(given.advice)):
        if not math.isnan(given.advice[entry]):
            depth = min(depth, experts[given.rows[entry]].depth)
    return depth


@formula
def _likelihood(outcome: float, chance: float) -> float:
    if (outcome == 0) | (outcome == 1):
        return abs(1 - outcome - chance)
    return chance**outcome * (1 - chance) ** (1 - outcome)


@formula
def _multiply(expert: Any, factor: float) -> None:
    expert.weight *= factor
    if expert.weight < TINY:
        expert.weight, expert.depth = expert.weight / TINY, expert.depth + 1
    elif (expert.weight > 1) & (expert.depth > 0):
        expert.weight, expert.depth = expert.weight * TINY, expert.depth - 1
