"""The best fixed mixture of sleeping experts, in hindsight.

Fixed weights u forecast Σ u·advice / Σ u, with both sums over the experts that are awake. With
nobody asleep the mean loss is convex in u, and the search finds its minimum. Otherwise the
minimum that it finds may be a local one.
"""

import numpy as np
from scipy.optimize import minimize

from hedgerow.aggregation.games import Game, capped, loss, slope
from hedgerow.aggregation.steps import Steps
from hedgerow.compiled import kernel

# Above zero, so that an expert who is alone awake still makes the forecast.
LEAST_WEIGHT = 1e-9
MAX_ROUNDS = 100


def best_mixture(game: Game, steps: Steps, count: int) -> tuple[np.ndarray, float]:
    """Weights that sum to 1, and their mean loss. Experts are numbered below `count`.

    Every step must have an outcome, and only awake entries.
    """
    uniform = np.ones(count)
    # Tolerances are for losses near 1, and a squared volatility error is near 1e-6.
    scale = _loss_and_gradient(game, steps, uniform)[0] or 1.0

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mean, gradient = _loss_and_gradient(game, steps, weights)
        return mean / scale, gradient / scale

    bounds = [(LEAST_WEIGHT, None)] * count
    options = {"maxfun": MAX_ROUNDS, "ftol": 1e-11, "gtol": 1e-10}
    found = minimize(
        objective, uniform, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    return found / found.sum(), _loss_and_gradient(game, steps, found)[0]


@kernel
def _loss_and_gradient(game: Game, steps: Steps, weights: np.ndarray) -> tuple[float, np.ndarray]:
    starts, _, outcomes, experts, advice, _ = steps
    total, gradient = 0.0, np.zeros(len(weights))
    for step in range(len(outcomes)):
        weight, weighted = 0.0, 0.0
        for entry in range(starts[step], starts[step + 1]):
            weight += weights[experts[entry]]
            weighted += weights[experts[entry]] * capped(game, advice[entry])
        forecast = weighted / weight
        total += loss(game, outcomes[step], forecast)
        pull = slope(game, outcomes[step], forecast) / weight
        for entry in range(starts[step], starts[step + 1]):
            gradient[experts[entry]] += pull * (capped(game, advice[entry]) - forecast)
    return total / len(outcomes), gradient / len(outcomes)
