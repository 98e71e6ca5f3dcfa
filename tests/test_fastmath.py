import mpmath as mp
import numpy as np
import pytest
from numba import njit

from hedgerow import fastmath


@njit
def exps_and_logs(x):
    exps, logs = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        exps[i], logs[i] = fastmath.exp(x[i]), fastmath.log(x[i])
    return exps, logs


def test_a_loop_agrees_with_numpy_and_with_single_calls():
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, 1.0, 5e-324, 709.7, 710.0, -745.0, -746.0, np.inf, -np.inf, np.nan]
    sizes = np.exp(rng.uniform(-744, 709, 5000))
    x = np.concatenate([special, rng.uniform(-745, 709, 5000), rng.normal(1, 0.3, 5000), sizes])
    exps, logs = exps_and_logs(x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(exps, np.exp(x), rtol=1e-15, atol=5e-324)
        np.testing.assert_allclose(logs, np.log(x), rtol=1e-15)
    np.testing.assert_array_equal(exps, [fastmath.exp(value) for value in x])
    np.testing.assert_array_equal(logs, [fastmath.log(value) for value in x])


@pytest.mark.parametrize(
    ("a", "b"), [(100.0, 100.00000001), (2.0, 1.9999999999), (1e308, 5e-324), (1e-320, 3e-320)]
)
def test_log_ratio_keeps_its_digits_where_the_ratio_would_not(a, b):
    with mp.workdps(50):
        exact = float(mp.log(mp.mpf(a) / b))
    assert fastmath.log_ratio(a, b) == pytest.approx(exact, rel=1e-15, abs=0)
