import numpy as np
import pytest
from tests.options.experts.market import advise, at_prices, changed, market, prices_of

from hedgerow.options.experts.prints import Prints


def advised_prices(prices):
    """Each member's advice, as prices, on one contract that trades at `prices`."""
    trades, _ = market(len(prices), gap=0.5)
    trades = at_prices(changed(trades, slice(None), strike=104.0, is_call=True), np.array(prices))
    advice = advise(trades)["prints"].advice
    as_prices = (prices_of(trades._replace(vol=vols.copy())) for vols in advice.T)
    return dict(zip(Prints.members, as_prices, strict=True))


def test_the_last_and_the_other_price_are_moved_to_the_new_forward():
    advised = advised_prices([0.8, 0.8, 0.85, 0.85, 0.85, 0.8, 0.9])
    nan = np.nan
    np.testing.assert_allclose(advised["last price"], [nan, 0.8, 0.8, 0.85, 0.85, 0.85, 0.8])
    np.testing.assert_allclose(advised["other price"], [nan, nan, nan, 0.8, 0.8, 0.8, 0.85])


def test_the_nearest_tick_is_on_the_grid():
    ticks = advised_prices([0.8, 0.85, 0.9, 0.8, 0.95, 0.85, 0.8])["nearest tick"][2:] / 0.05
    assert ticks == pytest.approx(np.rint(ticks))


def test_a_call_and_a_put_keep_their_own_prints():
    trades, _ = market(4)
    trades = changed(trades, slice(None), strike=100.0, is_call=[True, False, True, False])
    last = advise(trades)["prints"].advice[:, 0]
    np.testing.assert_array_equal(last, [np.nan, np.nan, *trades.vol[:2]])
