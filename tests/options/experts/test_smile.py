import numpy as np
import pytest
from tests.options.experts.market import (
    advise,
    at_prices,
    changed,
    market,
    miss,
    prices_of,
    take,
    true_vol,
)


def fair(trades):
    return advise(trades)["smile"].advice[:, 0]


def test_it_sleeps_on_the_first_trade_of_each_book_only():
    trades, _ = market(300, days=(10, 30, 90))
    first = np.zeros(300, bool)
    first[np.unique(trades.book, return_index=True)[1]] = True
    assert (np.isnan(advise(trades)["smile"].advice) == first[:, None]).all()


@pytest.mark.parametrize("noise", [0.0005, 0.004, 0.03])
def test_it_finds_the_size_of_the_noise_and_averages_it_away(noise):
    trades, truth = market(4000, noise=noise)
    smile = advise(trades)["smile"]
    assert np.median(smile.scale[2000:]) == pytest.approx(noise, rel=0.35)
    assert miss(smile.advice[2000:, 0], truth[2000:]).mean() < noise / 2


def test_strikes_that_never_traded_lie_on_the_curve():
    trades, _ = market()
    asks = np.arange(1500) >= 1460
    trades = changed(trades, asks, strike=np.linspace(90.1, 110.1, 40), vol=np.nan, learns=False)
    truth = true_vol(trades.strike, trades.forward, trades.years, 0.2)
    in_the_money = trades.is_call == (trades.strike < trades.forward)
    assert miss(fair(trades), truth)[asks & ~in_the_money].max() < 0.005
    # In the money a volatility is ill defined, so there it is the price that must be right.
    prices = [prices_of(trades._replace(vol=vols))[asks] for vols in (fair(trades), truth)]
    np.testing.assert_allclose(*prices, atol=0.01)


def test_a_new_book_borrows_its_shape_from_the_others():
    trades, truth = market(days=(30, 60))
    keep = (trades.book == trades.book[0]) | (np.arange(1500) > 1400)
    trades, truth = take(trades, keep), truth[keep]
    late = trades.book != trades.book[0]
    alone = miss(fair(take(trades, late)), truth[late])[1:5].mean()
    assert miss(fair(trades), truth)[late][1:5].mean() < min(alone / 3, 0.02)


def test_a_far_strike_is_expected_at_one_tick():
    tick = 0.2
    trades, _ = market()
    trades = changed(trades, -1, strike=60.0, is_call=False)
    trades = at_prices(trades, np.maximum(prices_of(trades), tick))
    assert trades.vol[-1] > 0.8
    assert fair(trades)[-1] == pytest.approx(trades.vol[-1], rel=0.03)


def test_a_wrong_forward_is_learned():
    trades, _ = market(3000, noise=0.001)
    trades = trades._replace(is_call=np.arange(3000) % 2 == 0)
    near = take(trades, np.abs(trades.strike - 100) < 6)
    skewed = at_prices(near._replace(forward=near.forward * 1.002), prices_of(near))
    assert miss(skewed.vol, near.vol).mean() > 0.04
    assert miss(fair(skewed), skewed.vol)[300:].mean() < 0.003


def test_offsets_outlast_their_place_in_the_filter():
    trades, truth = market(6000, noise=0.001)
    trades = trades._replace(is_call=np.arange(6000) % 2 == 0)
    _, contract = np.unique(trades.strike * (2 * trades.is_call - 1), return_inverse=True)
    offsets = np.exp(np.random.default_rng(1).normal(0, 0.02, 42))[contract]
    forecast = fair(trades._replace(vol=trades.vol * offsets))
    assert miss(forecast, truth * offsets)[3000:].mean() < 0.002
