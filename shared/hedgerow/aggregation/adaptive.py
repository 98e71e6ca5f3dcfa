"""Exponential weights for sleeping experts, at a rate that tunes itself to the losses.

An awake expert's weight is its prior times exp(η x the regret against it), and the forecast is the
weighted mean of the advice. As in AdaHedge, the `gap` Δ adds up what each step adds to
ln(total weight) / η, where that is positive, and η = 1 / Δ. So over an expert's awake steps

    regret <= Δ (1 + ln(total prior / its prior)),

and for any convex loss Δ² <= 5/4 of the sum of the squared ranges of each step's losses.
Most of the prior goes to the three `blends`. The proof is in docs/guarantees.md.
"""

import math
from typing import Any

import numpy as np

from hedgerow.aggregation import blends as blending
from hedgerow.aggregation.blends import BLENDS, Blends, blends_of
from hedgerow.aggregation.games import capped, loaded_game, loss
from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    SCORE_FIELDS,
    Awake,
    Rule,
    awake_of,
    charge,
    mean_advice,
    share_weight,
    still_awake,
    wake,
)
from hedgerow.compiled import formula, tight
from hedgerow.engine.native import Record, array_at, record_at
from hedgerow.fastmath import exp, log

BLEND_PRIORS = (10.0, 30.0, 10.0)
"""Each blend's prior, over the total prior of the experts that are awake on the first step."""
_LEAST_GAP = 1e-200

_EACH = ("f8", (BLENDS,))
_EXPERT = np.dtype([*EXPERT_FIELDS, *SCORE_FIELDS, ("leads", *_EACH), ("variances", *_EACH)])
_LEARNER = np.dtype(
    [*LEARNER_FIELDS, ("scores", *_EACH)]
    + [(name, "f8") for name in ("gap", "first_prior", "largest_square")]
)


class AdaptiveRule(Rule):
    """The rule, with fixed share if `share` > 0. An expert's `score` is in units of loss."""

    dtypes = _EXPERT, _LEARNER

    @staticmethod
    @tight
    def forecast(round: Record) -> None:
        game, awake, blends = loaded_game(round.game), awake_of(round), blends_of(round)
        experts, learner = array_at(round.experts, 0, _EXPERT), record_at(round.learner, _LEARNER)
        count = wake(game, round, awake)
        if count:
            blending.advise(blends, awake, count, experts, learner)
            round.first_prior = _seat_blends(awake, count, learner)
            eta = 1 / max(learner.gap, _LEAST_GAP)
            round.top, round.total = _weigh(awake, count, experts, learner, eta)
            _pass_down(blends, awake, count)
            round.forecast = capped(game, mean_advice(round, awake, count))

    @staticmethod
    @tight
    def learn(round: Record) -> None:
        game, awake, blends = loaded_game(round.game), awake_of(round), blends_of(round)
        experts, learner = array_at(round.experts, 0, _EXPERT), record_at(round.learner, _LEARNER)
        count, outcome, share = still_awake(round, awake), round.outcome, round.share
        eta = 1 / max(learner.gap, _LEAST_GAP)
        ours = round.loss = loss(game, outcome, round.forecast)
        for k in range(count):
            expert = experts[awake.rows[k]]
            theirs = charge(game, expert, learner, awake.priors[k], awake.advice[k], outcome, ours)
            expert.score += ours - theirs
        learner.first_prior = round.first_prior
        for blend in range(BLENDS):
            learner.scores[blend] += ours - loss(game, outcome, blends.advice[blend])
        top, total = _weigh(awake, count, experts, learner, eta)
        learner.gap += max(0.0, top - round.top + log(total / round.total) / eta)
        if share > 0:
            share_weight(awake, count, experts, share, eta)
        blending.learn(game, blends, awake, count, experts, learner, outcome, 1 - share)

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        total_prior = learners["total_prior"] + sum(BLEND_PRIORS) * learners["first_prior"]
        nats = np.log(total_prior / experts["prior"]) - experts["steps"] * math.log1p(-self.share)
        return np.maximum(learners["gap"], _LEAST_GAP) * (1 + nats)


@formula
def _weigh(
    awake: Awake, count: int, experts: np.ndarray, learner: Any, eta: float
) -> tuple[float, float]:
    """Weigh the experts and then the blends, relative to the top score. Returns it and the sum."""
    for k in range(count):
        awake.weights[k] = experts[awake.rows[k]].score
    for blend in range(BLENDS):
        awake.weights[count + blend] = learner.scores[blend]
    top, total = -np.inf, 0.0
    for k in range(count + BLENDS):
        top = max(top, awake.weights[k])
    for k in range(count + BLENDS):
        awake.weights[k] = awake.priors[k] * exp(eta * (awake.weights[k] - top))
    for k in range(count + BLENDS):
        total += awake.weights[k]
    return top, total


@formula
def _seat_blends(awake: Awake, count: int, learner: Any) -> float:
    prior = learner.first_prior
    if prior == 0:
        for k in range(count):
            prior += awake.priors[k]
    for blend in range(BLENDS):
        awake.priors[count + blend] = BLEND_PRIORS[blend] * prior
    return prior


@formula
def _pass_down(blends: Blends, awake: Awake, count: int) -> None:
    """Give each blend's weight to the experts that it is made of."""
    for blend in range(BLENDS):
        weight = awake.weights[count + blend]
        for k in range(count):
            awake.weights[k] += weight * blends.weights[blend, k]
