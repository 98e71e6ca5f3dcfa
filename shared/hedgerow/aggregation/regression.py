"""A small regression whose coefficients drift, fitted by a Kalman filter.

It corrects a blend of the advice, and may leave the experts' range. Under pinball loss it is a
quantile regression, whose intercept moves until the right share of outcomes falls below it.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record

# The features, all in the outcome's units.
INTERCEPT, SPREAD, TRIMMED, LAST_ERROR, BIAS, WIDTH = range(6)
FEATURES = 6
REGRESSION = np.dtype(
    [("coefficients", "f8", (FEATURES,)), ("covariance", "f8", (FEATURES, FEATURES))]
)

_PRIOR = np.array([0.004, 0.002, 0.01, 0.007, 0.03, 0.004])
"""The variance of each coefficient. It is small, since most advice needs little correction."""
_MEAN_DRIFT, _QUANTILE_DRIFT = 5e-5, 1e-3
"""The part of that variance which each step adds."""
# Errors are taken to be logistic, with a mean size of 1. The density at the level τ is then
# this times τ(1 - τ).
_DENSITY = 1.4


@formula
def usual_quantile(level: float) -> float:
    """Of errors whose mean size is 1."""
    return math.log(level / (1 - level)) / _DENSITY


@formula
def correction(regression: Record, features: np.ndarray) -> float:
    total = 0.0
    for k in range(FEATURES):
        total += regression.coefficients[k] * features[k]
    return total


@formula
def fit_mean(
    regression: Record, features: np.ndarray, unit: float, error: float, noise: float, weight: float
) -> None:
    """Learn an `error` whose variance is `noise` times the square of `unit`."""
    _update(regression, features, unit, error / unit, noise / weight, _MEAN_DRIFT * weight, True)


@formula
def fit_quantile(
    regression: Record,
    features: np.ndarray,
    unit: float,
    error: float,
    level: float,
    weight: float,
    is_near: bool,
) -> None:
    """Learn on which side of the forecast the outcome fell.

    The loss is curved only at the forecast, so later steps are smaller only if it `is_near`.
    """
    density = _DENSITY * level * (1 - level)
    side = level * (error > 0) - (1 - level) * (error < 0)
    noise = 1 / (_DENSITY * density * weight)
    _update(regression, features, unit, side / density, noise, _QUANTILE_DRIFT * weight, is_near)


@formula
def start(regression: Record, offset: float, stretch: float) -> None:
    """Before its first fit. The intercept may have to move by `offset`, the width by `stretch`."""
    if regression.covariance[0, 0] == 0:
        for k in range(FEATURES):
            regression.covariance[k, k] = _PRIOR[k]
        regression.covariance[INTERCEPT, INTERCEPT] += 0.2 * offset**2
        regression.covariance[WIDTH, WIDTH] += stretch**2


@formula
def _update(
    regression: Record,
    features: np.ndarray,
    unit: float,
    error: float,
    noise: float,
    drift: float,
    narrows: bool,
) -> None:
    covariance = regression.covariance
    gain = (
        _dot(covariance[0], features) / unit,
        _dot(covariance[1], features) / unit,
        _dot(covariance[2], features) / unit,
        _dot(covariance[3], features) / unit,
        _dot(covariance[4], features) / unit,
        _dot(covariance[5], features) / unit,
    )
    precision = 1 / (noise + max(_dot(gain, features) / unit, 0.0))
    for j in range(FEATURES):
        regression.coefficients[j] += gain[j] * precision * error
        for k in range(FEATURES):
            covariance[j, k] -= gain[j] * gain[k] * precision * narrows
        if covariance[j, j] < _PRIOR[j]:
            covariance[j, j] += drift * _PRIOR[j]


@formula
def _dot(first: Record, second: np.ndarray) -> float:
    total = 0.0
    for k in range(FEATURES):
        total += first[k] * second[k]
    return total
