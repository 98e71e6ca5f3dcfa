import numpy as np
import pandas as pd
import polars as pl
import pytest

import hedgerow
from hedgerow.files import read_log
from hedgerow.options.black import option_price
from hedgerow.options.implied import STATUSES, implied_vol_and_status
from hedgerow.options.reading import PRICES, with_implied_vols

DAY, START = 86400.0, 1.9e9


def binomial(vol, strike, years, is_call, rate, dividend_yield, dividends=(), steps=3000):
    """Cox, Ross and Rubinstein's tree, on a spot of 100 less the dividends' present value."""
    wait, up = years / steps, np.exp(vol * np.sqrt(years / steps))
    chance = (np.exp((rate - dividend_yield) * wait) - 1 / up) / (up - 1 / up)

    def owed(now):
        return sum(cash * np.exp(rate * (now - time)) for time, cash in dividends if now < time)

    values = np.zeros(steps + 2)
    for step in range(steps, -1, -1):
        spots = (100 - owed(0)) * up ** np.arange(-step, step + 1, 2) + owed(step * wait)
        held = np.exp(-rate * wait) * (chance * values[1:] + (1 - chance) * values[:-1])
        values = np.maximum(held, (spots - strike) * (1 if is_call else -1))
    return values[0]


@pytest.mark.parametrize(
    "case",
    [
        (0.25, 110, 1.0, False, 0.05, 0.0),
        (0.6, 80, 2.0, False, 0.02, 0.06),
        (0.2, 90, 0.5, True, 0.01, 0.05),
        (0.1, 103, 1.0, False, -0.01, -0.04),
        (0.25, 95, 0.3, True, 0.05, 0.0, [(0.05, 1.5), (0.28, 1.5)]),
        (0.25, 108, 0.3, False, 0.05, 0.0, [(0.02, 1.5)]),
    ],
    ids=str,
)
def test_prices_are_a_trees_and_give_their_volatility_back(case):
    names = ("strike", "years", "is_call", "rate", "dividend_yield", "dividends")
    terms = dict(zip(names, case[1:], strict=False)) | {"spot": 100}
    price = option_price(case[0], style="american", **terms)
    assert price == pytest.approx(binomial(*case), abs=0.004)
    assert price > option_price(case[0], **terms) + 0.004
    assert hedgerow.implied_vol(price, style="american", **terms) == pytest.approx(
        case[0], rel=1e-7
    )


def test_a_price_with_no_volatility_says_why():
    terms = {"strike": 150, "years": 1, "is_call": False, "spot": 100, "rate": 0.05}
    prices = [49.0, 50.0, 151.0, np.nan, 52.0, 49.0]
    vols, statuses = implied_vol_and_status(prices, style=[*["american"] * 5, "european"], **terms)
    reasons = ["below intrinsic", "no time value", "above the maximum", "missing value", "ok", "ok"]
    assert [STATUSES[status] for status in statuses] == reasons
    assert np.isfinite(vols).tolist() == [False] * 4 + [True] * 2
    with pytest.raises(hedgerow.InputError, match="bermudan"):
        hedgerow.implied_vol(52, style="bermudan", **terms)


@pytest.fixture(scope="module")
def trades():
    random, count = np.random.default_rng(0), 200
    strike, is_call = random.choice([96.0, 100, 104], count), random.random(count) < 0.5
    terms = {"strike": strike, "spot": 100.0, "rate": 0.05}
    price = option_price(
        0.25,
        years=40 / 365,
        is_call=is_call,
        style="american",
        dividends=[(20 / 365, 1.5)],
        **terms,
    )
    same = {"time": START, "expiry": START + 40 * DAY, "underlying": "ZZZ", "style": "american"}
    return pl.DataFrame(terms | same | {"price": price, "type": np.where(is_call, "call", "put")})


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_replay_reads_a_flat_market_as_flat(trades, preset):
    forecaster = hedgerow.VolForecaster(preset)
    run = forecaster.replay(trades, dividends={START + 20 * DAY: 1.5})
    np.testing.assert_allclose(run.forecasts["outcome"].drop_nulls(), np.full(200, 0.25), rtol=1e-4)

    def surface(spot=100.0):
        return forecaster.surface(underlying="ZZZ", time=START, spot=spot, strikes=[96, 100, 104])

    both = trades.join(surface(), ["strike", "type"])
    np.testing.assert_allclose(both["price_right"], both["price"], atol=0.02)
    assert both["exercise"].max() > 0.3


def test_a_later_dividend_on_the_same_date_replaces_the_first(trades):
    forecaster = hedgerow.VolForecaster()
    for days, cash in [(20, 9.0), (90, 1.0), (-5, 1.0), (20, 1.5)]:
        forecaster.dividend(underlying="ZZZ", time=START, ex_date=START + days * DAY, dividend=cash)
    assert forecaster.replay(trades).forecasts["outcome"].max() == pytest.approx(0.25, rel=1e-4)


def test_a_table_of_prices_takes_dividends_as_a_file_or_as_text(trades, tmp_path):
    (tmp_path / "paid.csv").write_text("Ticker;Ex Date;Amount\nZZZ;2030-04-06 17:46:40;1,5\n")
    for dividends in (str(tmp_path / "paid.csv"), "2030-04-06T17:46:40=1.5"):
        vols = with_implied_vols(read_log(trades, kind=PRICES), dividends)["iv"]
        np.testing.assert_allclose(vols, 0.25, rtol=1e-6)
    for bad, message in [
        ("1.5", "as in 2030"),
        ("soon=1", "dividend 1"),
        ("2030-04-06=-1", "zero"),
    ]:
        with pytest.raises(hedgerow.InputError, match=message):
            with_implied_vols(read_log(trades, kind=PRICES), bad)


def monthly_calls(months, life=3):
    times = START + 30 * DAY * np.arange(months)
    terms = {"strike": 100.0, "type": "call", "spot": 100.0, "price": 5.0}
    return pl.DataFrame({"time": times, "expiry": times + 30 * DAY * life} | terms)


def monthly_dividends(months):
    return {START + DAY * (30 * month + 10): 0.5 for month in months}


def test_a_schedule_of_any_length_reaches_every_trade():
    trades, paid = monthly_calls(100), monthly_dividends(range(-70, 200))
    run = hedgerow.VolForecaster().replay(trades, dividends=paid)
    assert run.rejects.is_empty()
    assert run.forecasts.drop_nulls("outcome")["forward"].to_list() == [98.5] * 100


def test_dividends_past_the_limit_are_refused_and_not_lost():
    paid = monthly_dividends(range(70))
    with pytest.raises(hedgerow.InputError, match="spans over 64 dividends"):
        hedgerow.VolForecaster().replay(monthly_calls(1, life=70), dividends=paid)
    forecaster = hedgerow.VolForecaster()
    for ex_date in list(paid)[:64]:
        forecaster.dividend(time=START, ex_date=ex_date, dividend=0.5)
    forecaster.dividend(time=START, ex_date=min(paid), dividend=1.5)
    with pytest.raises(hedgerow.InputError, match="at most 64 dividends"):
        forecaster.dividend(time=START, ex_date=max(paid), dividend=0.5)
    run = forecaster.replay(monthly_calls(1), dividends={max(paid): 0.5})
    assert run.rejects["reason"].to_list() == ["too large"]
    assert run.forecasts["forward"].to_list() == [97.5]


def test_dividends_on_one_date_add_up_however_their_underlying_is_spelled(trades):
    both = pl.concat([trades, trades.with_columns(underlying=pl.lit("YYY"))])
    amounts = {"ticker": ["ZZZ", "zzz", "yyy", "YYY"], "amount": [1.0, 0.5, 1.5, 1.5]}
    paid = pl.DataFrame(amounts).with_columns(ex_date=START + 20 * DAY)
    replayed = hedgerow.VolForecaster().replay(both, paid).forecasts["outcome"].drop_nulls()
    for vols in (replayed, with_implied_vols(read_log(both, kind=PRICES), paid)["iv"]):
        np.testing.assert_allclose(vols, np.full(400, 0.25), rtol=1e-4)


def test_many_dividends_as_text(trades):
    text = ",".join(["2030-04-06T17:46:40=1.5", *(f"{year}-01-10=1" for year in range(2031, 2060))])
    vols = with_implied_vols(read_log(trades, kind=PRICES), text)["iv"]
    np.testing.assert_allclose(vols, 0.25, rtol=1e-6)


def test_a_blank_style_leaves_the_symbol_to_say():
    put = {"time": "2020-01-02", "symbol": "AAPL200619P00110000", "spot": 100, "price": 11}
    log = read_log(pl.DataFrame(put | {"style": ["european", None]}))
    assert log.events["style"].to_pylist() == ["european", "american"]


def test_arguments_that_are_missing_or_do_not_fit():
    terms = {"strike": 60, "years": 0.25, "spot": 60}
    plain = hedgerow.implied_vol(3, is_call=True, **terms)
    assert hedgerow.implied_vol(3, is_call=True, dividends=None, **terms) == plain
    flags = pd.Series([True, None], dtype="boolean")
    np.testing.assert_allclose(hedgerow.implied_vol(3, is_call=flags, **terms), [plain, np.nan])
    with pytest.raises(hedgerow.InputError, match="style has the shape"):
        hedgerow.implied_vol([3, 3, 3], is_call=True, style=["a", "e"], **terms)
