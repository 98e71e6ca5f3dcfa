"""Bayesian logistic regression with an independent, drifting Gaussian belief about each weight.

The log odds are Σ x·w, with mean M = Σ x·m and variance V = Σ x²·v. The forecast p has log odds κM,
where κ = (1 + πV/8)^-½. An outcome y brings one approximate Kalman step:

    m += v·x·κ(y - p)/(1 + hV),    v -= (v·x)²·h/(1 + hV),    with h = κ·p(1 - p).

The formulas take numbers and vectors alike.
"""

import math
from typing import NamedTuple

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.exams.experts.tracer.vectors import Vector, load, store, total
from hedgerow.fastmath import exp


class Prior(NamedTuple):
    """A weight starts at zero with this variance, and each use takes it a share of the way back."""

    variance: float
    fade: float


class Evidence(NamedTuple):
    """The factors of the Kalman step that all weights share."""

    step: float
    information: float


@formula
def logistic(log_odds: float) -> float:
    """The probability with these log odds."""
    return 1 / (1 + exp(-log_odds))


@formula
def damping(variance: float) -> float:
    """κ, by which doubt about the log odds pulls a forecast towards one half."""
    return 1 / math.sqrt(1 + math.pi / 8 * variance)


@formula
def evidence(surprise: float, chance: float, variance: float) -> Evidence:
    """What is learned from an outcome that exceeded `chance` by `surprise`."""
    kappa = damping(variance)
    curvature = kappa * chance * (1 - chance)
    share = 1 / (1 + curvature * variance)
    return Evidence(kappa * surprise * share, curvature * share)


@formula
def doubt(explained: Vector, x: Vector, prior: Prior) -> Vector:
    """x²·v, the weight's part in the variance of the log odds."""
    return x * x * prior.variance * (1 - explained)


@formula
def posterior(
    mean: Vector, explained: Vector, x: Vector, prior: Prior, news: Evidence
) -> tuple[Vector, Vector]:
    """The belief after an outcome and one step of drift."""
    reach = x * prior.variance * (1 - explained)
    kept = 1 - prior.fade
    return (
        (mean + reach * news.step) * kept,
        (explained + (1 - explained) * reach * x * news.information) * kept * kept,
    )


@formula
def learn_effect(effect: Record, x: float, prior: Prior, news: Evidence) -> None:
    """Update one weight."""
    effect.mean, effect.explained = posterior(effect.mean, effect.explained, x, prior, news)


@formula
def weigh_slopes(slopes: Record, x: Vector, prior: Prior) -> tuple[float, float]:
    """The mean and variance that a vector of weights adds to the log odds."""
    return total(x * load(slopes.mean)), total(doubt(load(slopes.explained), x, prior))


@formula
def learn_slopes(slopes: Record, x: Vector, prior: Prior, news: Evidence) -> None:
    """Update a vector of weights."""
    mean, explained = posterior(load(slopes.mean), load(slopes.explained), x, prior, news)
    store(slopes.mean, mean)
    store(slopes.explained, explained)
