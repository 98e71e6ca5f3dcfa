import numpy as np
import pytest
from tests.options import exact, fits

from hedgerow.options import black_formula, black_inverse
from hedgerow.options.black import black_price, option_price


def test_prices_agree_with_exact_ones_far_into_the_tails():
    vols, terms = exact.random_options(1500, seed=0)
    prices, _ = exact.prices_and_vegas(vols, terms)
    np.testing.assert_allclose(option_price(vols, **terms), prices, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize(
    ("vol", "strike", "years", "call", "put"),
    [
        (0.0, 90, 1, 10, 0),
        (0.0, 100, 1, 0, 0),
        (0.3, 110, 0, 0, 10),
        (1e-200, 110, 1, 0, 10),
        (1e200, 110, 1, 100, 110),
        (np.inf, 110, 1, 100, 110),
        (-0.1, 100, 1, np.nan, np.nan),
        (np.nan, 90, 1, np.nan, np.nan),
        (0.3, 90, -1, np.nan, np.nan),
        (0.3, -90, 1, np.nan, np.nan),
    ],
)
def test_limits_and_unusable_terms(vol, strike, years, call, put):
    prices = option_price(vol, strike=strike, years=years, is_call=[True, False], forward=100)
    np.testing.assert_array_equal(prices, [call, put])


def test_every_entry_gives_the_same_price():
    terms = {"strike": 105.0, "years": 0.5, "is_call": False, "forward": 100.0}
    price = option_price(0.2, **terms)
    assert price == option_price([0.2] * 9, **terms)[0] == black_price(0.2, *terms.values())


def test_the_fitted_constants_can_be_derived_again():
    assert fits.fit_mills() == (black_formula.MILLS_TOP, black_formula.MILLS_BOTTOM)
    assert fits.fit_bachelier() == (black_inverse.BACHELIER_TOP, black_inverse.BACHELIER_BOTTOM)
