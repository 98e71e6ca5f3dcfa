import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.options.experts.market import (
    advise,
    at_prices,
    changed,
    forecasts,
    market,
    miss,
    prices_of,
    take,
)

from hedgerow.options.trades import MAX_VOL

NOISE = 0.004
AT = 1000


@pytest.mark.parametrize(
    "settings",
    [
        {"level": 0.05},
        {"level": 3.0},
        {"gap": 0.01},
        {"gap": 86400.0, "days": (6000,)},
        {"gap": 2.0, "days": (0.15,)},
        {"days": (2, 9, 30, 90, 365)},
    ],
    ids=str,
)
def test_one_set_of_settings_serves_any_market(settings):
    trades, truth = market(**settings)
    assert miss(forecasts(trades), truth)[750:].mean() < 0.6 * NOISE


def test_the_unit_of_price_does_not_matter():
    trades, _ = market()
    scaled = trades._replace(strike=trades.strike * 1024, forward=trades.forward * 1024)
    np.testing.assert_allclose(forecasts(scaled), forecasts(trades), rtol=1e-4)


def test_it_learns_to_trust_a_price_that_sticks():
    trades, _ = market(3000, gap=1.0, noise=0.0)
    trades = at_prices(trades, np.ceil(prices_of(trades) / 0.05) * 0.05)
    panels = advise(trades)
    gate, fair = (miss(panels[name].advice[:, 0], trades.vol) for name in ("gate", "smile"))
    assert gate[1500:].mean() < 0.6 * fair[1500:].mean()


@pytest.mark.parametrize("factor", [0.05, 0.5, 1.5, 20.0])
@pytest.mark.parametrize("wait", [0.0, 10.0])
def test_a_junk_print_drags_nothing(factor, wait):
    trades, truth = market()
    # The contract with the junk print trades again at once.
    order = np.insert(np.arange(1500), AT, AT)
    trades, truth = take(trades, order), truth[order]
    trades.time[AT] -= wait
    trades.vol[AT] *= factor
    after = miss(forecasts(trades), truth)[AT + 1 : AT + 50]
    assert after.max() < 3 * NOISE
    assert after.mean() < NOISE


def test_a_junk_order_in_many_fills_leaves_other_contracts_alone():
    trades, truth = market()
    order = np.insert(np.arange(1500), AT, [AT] * 5)
    trades, truth = take(trades, order), truth[order]
    trades.vol[AT : AT + 6] *= 3
    others = trades.strike != trades.strike[AT]
    assert miss(forecasts(trades), truth)[AT:][others[AT:]].max() < 3 * NOISE


@pytest.mark.parametrize("factor", [0.5, 1.1, 2.0])
@pytest.mark.parametrize("one_contract", [False, True])
def test_a_true_jump_is_followed(factor, one_contract):
    trades, truth = market()
    if one_contract:
        trades = changed(trades, slice(None), strike=100.0, is_call=True)
        trades, truth = trades._replace(vol=trades.vol / truth * 0.2), np.full(1500, 0.2)
    trades.vol[AT:] *= factor
    truth[AT:] *= factor
    left = miss(forecasts(trades), truth) / abs(np.log(factor))
    assert left[AT + 3 : AT + 20].mean() < 0.1
    assert miss(forecasts(trades), truth)[AT + 200 :].mean() < 1.5 * NOISE


@pytest.mark.parametrize(
    "slip",
    [{"time": 0.0, "years": 54.0}, {"time": 1.7026e9, "years": 1e-6}, {"forward": 1e3}],
    ids=str,
)
def test_a_mistyped_trade_does_no_lasting_harm(slip):
    trades, truth = market()
    assert miss(forecasts(changed(trades, AT, **slip)), truth)[AT + 100 :].mean() < 0.6 * NOISE


def test_a_junk_first_print_is_forgotten():
    trades, truth = market()
    assert miss(forecasts(changed(trades, 0, vol=4.0)), truth)[100:300].mean() < NOISE


def test_the_spread_follows_the_size_of_the_error():
    trades, truth = market(6000, noise=0.002)
    noise = np.log(trades.vol / truth) * np.where(np.abs(trades.strike - 100) > 7, 4, 1)
    trades = trades._replace(vol=truth * np.exp(noise))
    gate = advise(trades)["gate"]
    errors, spread = np.abs(gate.advice[:, 0] - trades.vol)[3000:], gate.spread[3000:]
    wings = np.abs(trades.strike[3000:] - 100) > 7
    assert np.quantile(errors / spread, 0.9) == pytest.approx(1.645, rel=0.1)
    growth = errors[wings].mean() / errors[~wings].mean()
    assert growth > 4
    assert spread[wings].mean() / spread[~wings].mean() == pytest.approx(growth, rel=0.3)


def powers(low, high):
    return st.integers(low, high).map(lambda power: 10.0**power)


wild_trades = st.fixed_dictionaries(
    {
        "time": st.sampled_from([0.0, 1.7e9, 2.5e11]),
        "years": powers(-14, 4),
        "strike": powers(-30, 30),
        "forward": powers(-30, 30),
        "vol": powers(-30, 0) | st.just(MAX_VOL),
    }
)


@given(st.dictionaries(st.integers(0, 59), wild_trades, max_size=40))
def test_advice_stays_usable_after_any_trades(wild):
    trades, _ = market(80)
    for row, values in wild.items():
        trades = changed(trades, row, **values)
    panels = advise(trades)
    assert not np.isinf(panels["prints"].advice).any()
    for advice in (panels["smile"].advice[1:], panels["gate"].advice[1:]):
        assert ((advice > 0) & (advice <= MAX_VOL)).all()
    spread = panels["gate"].spread[1:]
    assert (np.isfinite(spread) & (spread > 0)).all()
