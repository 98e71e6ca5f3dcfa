"""ML-Poly with priors, for sleeping experts."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.aggregation.games import Game, capped, loss, slope
from hedgerow.aggregation.steps import (
    Merged,
    Steps,
    charge,
    make_room,
    mean_advice,
    normalise,
    wake,
)
from hedgerow.compiled import kernel


class AdaptiveRule(NamedTuple):
    game: Game
    share: float

    def run(self, steps: Steps, experts: np.ndarray, learners: np.ndarray) -> Merged:
        return _run(self.game, steps, experts, learners)

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        return np.full(len(experts), np.inf)

    def log_weights(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        return np.log(experts["prior"])


@kernel
def _run(game: Game, steps: Steps, experts: np.ndarray, learners: np.ndarray) -> Merged:
    awake, merged = make_room(steps)
    for step in range(len(steps.outcomes)):
        count = wake(game, steps, step, awake)
        if count == 0:
            continue
        outcome, learner = steps.outcomes[step], learners[steps.learners[step]]
        for k in range(count):
            expert = experts[awake.rows[k]]
            spread = expert.variance + learner.scale**2 + 1e-200
            lead = max(expert.lead + math.sqrt(spread), 1e-9 * math.sqrt(spread))
            awake.weights[k] = steps.priors[awake.entries[k]] * lead / spread
        normalise(awake, count, merged.shares)
        forecast = merged.forecasts[step] = capped(game, mean_advice(awake, count))
        if math.isnan(outcome):
            continue
        ours = merged.losses[step] = loss(game, outcome, forecast)
        for k in range(count):
            expert, prior = experts[awake.rows[k]], steps.priors[awake.entries[k]]
            charge(game, expert, learner, prior, awake.advice[k], outcome, ours)
            gain = slope(game, outcome, forecast) * (forecast - awake.advice[k])
            expert.lead += gain
            expert.variance += gain**2
            learner.scale = max(learner.scale, abs(gain))
    return merged
