import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.options import exact

from hedgerow import InputError, implied_vol
from hedgerow.options.black import option_price
from hedgerow.options.implied import STATUSES, implied_vol_and_status
from hedgerow.options.implied_kernels import OK, black_vol, discounted_vol

AT_THE_MONEY = {"strike": 100.0, "years": 1.0, "is_call": True, "forward": 100.0}


def test_error_is_below_1e_12_wherever_the_price_determines_that():
    vols, terms = exact.random_options(2000, seed=1)
    prices, vegas = exact.prices_and_vegas(vols, terms)
    found = implied_vol(prices, **terms)
    with np.errstate(divide="ignore", over="ignore"):
        last_digit = np.spacing(prices) / (vegas * vols)
    assert np.mean(last_digit < 5e-13) > 0.8
    assert np.isfinite(found[last_digit < 1e-8]).all()
    for i in np.flatnonzero(np.isfinite(found)):
        error = exact.relative_error(found[i], prices[i], *(c[i] for c in terms.values()))
        assert error < (1e-12 if last_digit[i] < 5e-13 else 10 * last_digit[i])


def test_every_price_between_the_bounds_is_solved():
    rng = np.random.default_rng(2)
    count = 100_000
    tiny, huge = np.exp(-np.exp(rng.uniform(0, 6.5, count))), 1 - np.exp(-rng.uniform(0, 34, count))
    prices = np.concatenate([tiny, rng.random(count), huge])
    strikes = np.exp(np.exp(rng.uniform(-37, 6.5, len(prices))))
    found = implied_vol(prices, strike=strikes, years=1, is_call=True, forward=1)
    assert np.isfinite(found).all()
    checked = [i for i in range(0, len(prices), 300) if found[i] > 1e-40]
    assert (
        max(exact.relative_error(found[i], prices[i], strikes[i], 1, 1, 1) for i in checked) < 5e-14
    )


def test_the_smallest_price_is_solved():
    vol = implied_vol(5e-324, strike=200, years=1, is_call=True, forward=100)
    assert exact.relative_error(vol, 5e-324, 200, 1, True, 100) < 1e-14


@settings(max_examples=400)
@given(st.floats(), st.floats(), st.floats(), st.booleans(), st.floats(), st.floats())
def test_any_numbers_give_a_volatility_or_a_reason(price, strike, years, is_call, spot, rate):
    terms = {"strike": strike, "years": years, "is_call": is_call, "spot": spot, "rate": rate}
    if abs(rate) > 1:
        with pytest.raises(InputError, match="rate is a fraction"):
            implied_vol_and_status(price, **terms)
        terms["rate"] = [rate]
    vol, status = (np.ravel(each)[0] for each in implied_vol_and_status(price, **terms))
    assert 0 < vol < np.inf if status == OK else np.isnan(vol)
    vols, statuses = implied_vol_and_status([price] * 9, **terms)
    np.testing.assert_array_equal(vols, vol)
    np.testing.assert_array_equal(statuses, status)


@pytest.mark.parametrize(
    ("price", "changes", "status"),
    [
        (0.0, {}, "no time value"),
        (0.3, {"forward": 100.3}, "no time value"),
        (0.1, {"strike": 100.1, "is_call": False}, "no time value"),
        (-1.0, {}, "below intrinsic"),
        (100.0, {}, "above the maximum"),
        (85.0, {"strike": 80.0, "is_call": False}, "above the maximum"),
        (5.0, {"years": -1.0}, "expired"),
        (5.0, {"strike": 0.0}, "invalid value"),
        (5.0, {"forward": -100.0}, "invalid value"),
        (5.0, {"forward": np.inf}, "invalid value"),
        (5.0, {"years": np.inf}, "invalid value"),
        (np.inf, {}, "invalid value"),
        (1e-320, {}, "invalid value"),
        (None, {}, "missing value"),
        (5.0, {"is_call": None}, "missing value"),
        *((5.0, {name: np.nan}, "missing value") for name in (*AT_THE_MONEY, "rate")),
    ],
)
def test_a_price_with_no_volatility_says_why(price, changes, status):
    vol, code = implied_vol_and_status(price, **AT_THE_MONEY | changes)
    assert np.isnan(vol)
    assert STATUSES[code] == status


def test_a_result_has_the_same_bits_in_any_batch_and_alone():
    vols, terms = exact.random_options(1000, seed=3)
    prices = option_price(vols, **terms)
    prices[::17] = np.nan
    whole = implied_vol(prices, **terms)
    for cut in (slice(1, 2), slice(3, 10), slice(5, 262), slice(7, None), slice(None, None, -3)):
        part = implied_vol(prices[cut], **{name: column[cut] for name, column in terms.items()})
        np.testing.assert_array_equal(part, whole[cut])
    alone = [implied_vol(prices[i], **{n: c[i] for n, c in terms.items()}) for i in range(1000)]
    np.testing.assert_array_equal(alone, whole)


def test_the_entries_for_stages_and_kernels_agree_with_the_public_one():
    vols, terms = exact.random_options(600, seed=4)
    columns = terms["strike"], terms["years"], terms["is_call"], terms["spot"]
    named = dict(zip(AT_THE_MONEY, columns, strict=True))
    prices = option_price(vols, **named)
    expected = implied_vol(prices, **named)
    halved = map(discounted_vol, prices / 2, *columns, np.full(600, 0.5))
    np.testing.assert_array_equal([vol for vol, _ in halved], expected)
    np.testing.assert_array_equal(list(map(black_vol, prices, *columns)), expected)


def test_arguments_broadcast_and_results_keep_their_shape():
    terms = {"strike": [90, 100, 110], "years": [[0.5], [2]], "is_call": [0, 1, 1], "spot": 100}
    found = implied_vol(option_price(0.25, **terms), **terms)
    np.testing.assert_allclose(found, np.full((2, 3), 0.25), rtol=1e-14, strict=True)
    assert isinstance(implied_vol(np.float32(5), **AT_THE_MONEY), float)
    assert implied_vol([], **AT_THE_MONEY).shape == (0,)


def test_a_column_with_gaps_spoils_only_those_rows():
    flags = pl.Series([True, None, False])
    found = implied_vol(pl.Series([5, 5, None]), **AT_THE_MONEY | {"is_call": flags})
    np.testing.assert_array_equal(found, [implied_vol(5, **AT_THE_MONEY), np.nan, np.nan])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spot": 100}, "either forward= or spot="),
        ({"forward": None}, "either forward= or spot="),
        ({"is_call": "put"}, "is_call must be"),
        ({"is_call": np.array(["put"], dtype=object)}, "is_call must be"),
        ({"is_call": [1, -1]}, "is_call must be"),
        ({"strike": "high"}, "expected numbers"),
        ({"years": np.timedelta64(30, "D")}, "not dates or durations"),
        ({"strike": [1, 2], "years": [1, 2, 3]}, "shapes do not match"),
    ],
)
def test_a_mistaken_argument_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        implied_vol(5.0, **AT_THE_MONEY | changes)
