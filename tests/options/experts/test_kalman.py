import numpy as np
import pytest

from hedgerow.options.experts.smile import kalman

FACTORS, STATES, OWN = 3, 6, 4


@pytest.fixture
def belief():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(STATES, STATES))
    return rng.normal(size=STATES), root @ root.T


def test_an_observation_gives_the_gaussian_posterior(belief):
    mean, cov = belief
    loadings, covariances, noise, seen = np.array([1.0, -0.5, 2.0]), np.empty(STATES), 0.3, 1.7
    row = np.r_[loadings, np.arange(FACTORS, STATES) == OWN]
    posterior = np.linalg.inv(np.linalg.inv(cov) + np.outer(row, row) / noise)
    expected = posterior @ (np.linalg.solve(cov, mean) + row * seen / noise)

    variance = kalman.project(cov, loadings, OWN, covariances)
    assert variance == pytest.approx(row @ cov @ row)
    kalman.correct(
        mean, cov, covariances, seen - kalman.dot(mean, loadings) - mean[OWN], variance + noise
    )

    np.testing.assert_allclose(mean, expected)
    np.testing.assert_allclose(cov, posterior, atol=1e-10)
    np.testing.assert_array_equal(cov, cov.T)


def test_two_reversions_are_one(belief):
    twice, once = belief, (belief[0].copy(), belief[1].copy())
    kalman.revert(*twice, OWN, 0.8, 2.0)
    kalman.revert(*twice, OWN, 0.5, 2.0)
    kalman.revert(*once, OWN, 0.4, 2.0)
    np.testing.assert_allclose(twice[0], once[0])
    np.testing.assert_allclose(twice[1], once[1])


def test_a_restart_is_a_full_reversion(belief):
    reverted = belief[0].copy(), belief[1].copy()
    kalman.revert(*reverted, OWN, 0.0, 2.0)
    kalman.restart(*belief, OWN, 0.0, 2.0)
    np.testing.assert_array_equal(belief[0], reverted[0])
    np.testing.assert_array_equal(belief[1], reverted[1])
