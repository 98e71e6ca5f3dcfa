"""The steps of a Kalman filter whose observation is a sum of factors, plus one other state.

The factors come first in `mean` and `cov`, and `loadings` has one entry for each of them.
"""

import math

import numpy as np

from hedgerow.compiled import formula


@formula
def dot(values: np.ndarray, loadings: np.ndarray) -> float:
    """The factors' part of the observation."""
    total = 0.0
    for factor in range(len(loadings)):
        total += values[factor] * loadings[factor]
    return total


@formula
def restart(mean: np.ndarray, cov: np.ndarray, state: int, value: float, variance: float) -> None:
    """Replace a state by one that is independent of the others."""
    for other in range(len(mean)):
        cov[state, other] = cov[other, state] = 0.0
    mean[state], cov[state, state] = value, variance


@formula
def revert(mean: np.ndarray, cov: np.ndarray, state: int, kept: float, variance: float) -> None:
    """An Ornstein-Uhlenbeck step of one state, towards zero and its long-run `variance`."""
    mean[state] *= kept
    for other in range(len(mean)):
        cov[state, other] *= kept
    for other in range(len(mean)):
        cov[other, state] *= kept
    cov[state, state] += (1 - kept * kept) * variance


@formula
def project(cov: np.ndarray, loadings: np.ndarray, state: int, covariances: np.ndarray) -> float:
    """The variance of the observation's mean. `covariances` gets those with each state."""
    for other in range(len(covariances)):
        total = cov[state, other]
        for factor in range(len(loadings)):
            total += loadings[factor] * cov[factor, other]
        covariances[other] = total
    return max(dot(covariances, loadings) + covariances[state], 0.0)


@formula
def correct(
    mean: np.ndarray, cov: np.ndarray, covariances: np.ndarray, error: float, variance: float
) -> None:
    """Condition on an error of this variance. It uses up `covariances`."""
    scale = 1 / math.sqrt(variance)
    for state in range(len(covariances)):
        covariances[state] *= scale
        mean[state] += covariances[state] * error * scale
    for state in range(len(covariances)):
        gain = covariances[state]
        for other in range(len(covariances)):
            cov[state, other] -= gain * covariances[other]
