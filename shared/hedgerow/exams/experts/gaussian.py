"""Bayesian logistic regression with an independent, drifting Gaussian belief about each weight.

The log odds are Σ x·w, with mean M = Σ x·m and variance V = Σ x²·v. The forecast p has log odds κM,
where κ = (1 + πV/8)^-½. An outcome y brings one approximate Kalman step:

    m += v·x·κ(y - p)/(1 + hV),    v -= (v·x)²·h/(1 + hV),    with h = κ·p(1 - p).

The formulas take numbers and vectors alike.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record, bind, structure
from hedgerow.exams.experts.vectors import Vector, load, store, total
from hedgerow.fastmath import exp

EFFECT = structure(mean="f4", explained="f4")
"""The belief about one weight. `explained` is the share of the prior variance that answers have
removed, so that zeros are the prior."""


def slopes(count: int) -> np.dtype:
    """The beliefs about a vector of weights."""
    return structure(mean=("f4", count), explained=("f4", count))


class Prior(NamedTuple):
    """A weight starts at zero with this variance, and each use takes it a share of the way back."""

    variance: Any
    decay: float = 1e-5
    """By default too slow to cost anything, but enough that a weight never stops learning."""


class Gain(NamedTuple):
    """The factors of the Kalman step that all weights share."""

    step: float
    information: float


def as_record(parameters: Mapping[str, Any]) -> np.ndarray:
    """Parameters as kernels read them from a step's state, so that new values need no compiling.

    >>> as_record({"ease": Prior(2.0), "scales": (1.0, 0.5)})["ease"]["variance"]
    array(2.)
    """

    def field(value: Any) -> Any:
        if isinstance(value, Prior):
            return as_record(value._asdict())
        return np.array(value, np.float32) if isinstance(value, tuple) else float(value)

    return bind(**{name: field(value) for name, value in parameters.items()})


@formula
def logistic(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))


@formula
def shrinkage(variance: float) -> float:
    """κ, by which the variance of the log odds pulls a forecast towards one half."""
    return 1 / math.sqrt(1 + math.pi / 8 * variance)


@formula
def kalman_gain(residual: float, chance: float, variance: float, kappa: float) -> Gain:
    """What is learned from an outcome that exceeded `chance` by `residual`."""
    curvature = kappa * chance * (1 - chance)
    share = 1 / (1 + curvature * variance)
    return Gain(kappa * residual * share, curvature * share)


@formula
def variance_of(explained: Vector, x: Vector, prior: Prior) -> Vector:
    """x²·v, the weight's part in the variance of the log odds."""
    return x * x * prior.variance * (1 - explained)


@formula
def posterior(
    mean: Vector, explained: Vector, x: Vector, prior: Prior, gain: Gain
) -> tuple[Vector, Vector]:
    """The belief after an outcome and one step of drift."""
    covariance = x * prior.variance * (1 - explained)
    kept = 1 - prior.decay
    return (
        (mean + covariance * gain.step) * kept,
        (explained + (1 - explained) * covariance * x * gain.information) * kept * kept,
    )


@formula
def learn_effect(effect: Record, x: float, prior: Prior, gain: Gain) -> None:
    effect.mean, effect.explained = posterior(effect.mean, effect.explained, x, prior, gain)


@formula
def observe(effect: Record, value: float, noise: float, prior: Prior, is_new: bool) -> None:
    """Take an estimate of the weight, with variance `noise`. For a new one it is the prior."""
    variance = variance_of(effect.explained, 1.0, prior)
    trust = 1.0 if is_new else variance / (variance + noise)
    effect.mean += trust * (value - effect.mean)
    effect.explained = 1 - trust * noise / prior.variance


@formula
def weigh_slopes(weights: Record, x: Vector, prior: Prior) -> tuple[float, float]:
    """The mean and variance that a vector of weights adds to the log odds."""
    return total(x * load(weights.mean)), total(variance_of(load(weights.explained), x, prior))


@formula
def learn_slopes(weights: Record, x: Vector, prior: Prior, gain: Gain) -> None:
    mean, explained = posterior(load(weights.mean), load(weights.explained), x, prior, gain)
    store(weights.mean, mean)
    store(weights.explained, explained)
