import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError

from hedgerow.exams.experts.tracer.features import soft_log1p
from hedgerow.exams.experts.vectors import (
    add_outer,
    load,
    product,
    sqrt,
    store,
    total,
    vector,
)

# Sizes that fill no register exactly, with neighbours that a stray write would hit.
RECORD = np.dtype([("a", "f4", 6), ("b", "f4", 14), ("c", "f4", 14), ("m", "f4", (6, 14))])


@pytest.fixture
def records():
    numbers = np.random.default_rng(0).uniform(0.1, 2, 2 * RECORD.itemsize // 4)
    return numbers.astype("f4").view(RECORD)


def test_arithmetic_has_numpys_bits(records):
    @njit
    def work(r):
        b, c = load(r.b), load(r.c)
        store(r.b, (2 - sqrt(b)) * c / (b + 0.3) - 1 / c)

    expected = records.copy()
    b, c = records["b"][0], records["c"][0]
    expected["b"][0] = (2 - np.sqrt(b)) * c / (b + 0.3) - 1 / c
    work(records[0])
    assert records.tobytes() == expected.tobytes()


def test_joining_indexing_and_summing(records):
    @njit
    def work(r):
        joined = vector((7, load(r.a), True))
        return joined[0], joined[3], joined[7], total(joined), total(load(r.b))

    a, b = records["a"][0], records["b"][0]
    assert work(records[0]) == pytest.approx((7, a[2], 1, 8 + a.sum(), b.sum()))


def test_matrix_products(records):
    @njit
    def work(r):
        store(r.c, product(load(r.a), r.m))
        add_outer(r.m, load(r.a), load(r.b))

    before = records.copy()
    work(records[0])
    a, b, _, m = before[0]
    np.testing.assert_allclose(records["c"][0], a @ m, rtol=1e-6)
    np.testing.assert_allclose(records["m"][0], m + np.outer(a, b), rtol=1e-6)
    assert records[1] == before[1]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda r: total(load(r.a) + load(r.b)),
        lambda r: store(r.a, load(r.b)),
        lambda r: total(product(load(r.b), r.m)),
    ],
)
def test_sizes_that_differ_do_not_compile(records, mistake):
    with pytest.raises(TypingError):
        njit(mistake)(records[0])


def test_the_soft_logarithm_follows_its_formula():
    soft = njit(lambda x: soft_log1p(vector((x,)))[0])
    for x in (0.0, 1.0, 30.0, 1e9):
        assert soft(x) == pytest.approx(16 * np.tanh(np.log1p(x) / 16), rel=1e-5)
