"""Quotes, marks and sides in the forecast, a forward that is wrong, and surveillance."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

import hedgerow
from hedgerow.options.black import option_price
from hedgerow.options.experts import quoted
from hedgerow.options.implied import implied_vol

START, TICK = 1.9e9, 0.05
TERMS = ["time", "expiry", "strike", "type", "forward"]


def market(count=2000, seed=0, drift=0.004):
    """Trades at the bid or the ask, about a volatility that moves between them."""
    random = np.random.default_rng(seed)
    time, buys = START + 5.0 * np.arange(count), random.random(count) < 0.5
    strike, is_call = random.choice(np.arange(960.0, 1050, 20), count), random.random(count) < 0.5
    forward = np.round(1000 * np.exp(np.cumsum(random.normal(0, 1e-4, count))), 1)
    vol, years = (
        0.2 * np.exp(np.cumsum(random.normal(0, drift, count))),
        0.1 - (time - START) / 365 / 86400,
    )
    value = option_price(vol, strike=strike, years=years, is_call=is_call, forward=forward)
    bid = np.round((np.floor(value / TICK) - 1) * TICK, 2)
    ask = np.round(bid + 3 * TICK, 2)
    columns = {
        "time": time,
        "expiry": START + 0.1 * 365 * 86400,
        "strike": strike,
        "forward": forward,
    }
    columns |= {"type": np.where(is_call, "call", "put"), "price": np.where(buys, ask, bid)}
    return pl.DataFrame(
        columns | {"bid": bid, "ask": ask, "mark": value, "side": np.where(buys, "B", "S")}
    )


def price_errors(trades, run):
    rows = run.forecasts.filter(pl.col("loss").is_not_null()).tail(1500)
    terms = {name: rows[name] for name in ("strike", "years", "forward")}
    prices = option_price(rows["forecast"], is_call=rows["type"] == "call", **terms)
    return np.abs(prices - trades["price"].gather(rows["row"]).to_numpy())


def test_each_further_field_helps():
    trades = market()
    alone, marked, mids, sided = (
        price_errors(trades, hedgerow.replay(trades.select(*TERMS, "price", *more))).mean()
        for more in ([], ["mark"], ["bid", "ask"], ["bid", "ask", "side"])
    )
    assert max(marked, mids) < 0.75 * alone
    assert sided < 0.3 * mids


def test_the_mid_and_the_mark_are_scored_where_they_are_given():
    trades = market(300).with_columns(mark=pl.when(pl.col("strike") == 1000).then("mark"))
    run = hedgerow.replay(trades)
    rows = run.forecasts
    terms = {name: rows[name] for name in ("strike", "years", "forward")} | {
        "is_call": rows["type"] == "call"
    }
    np.testing.assert_allclose(
        rows["baseline:mid"], implied_vol((trades["bid"] + trades["ask"]) / 2, **terms)
    )
    np.testing.assert_allclose(rows["baseline:mark"], implied_vol(trades["mark"], **terms))
    marked = rows.drop_nulls("baseline:mark")
    theirs = ((marked["baseline:mark"] - marked["outcome"]) ** 2).mean()
    assert run.summary["loss_ratios"]["mark"] == pytest.approx(marked["loss"].mean() / theirs)


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_of_quotes_is_merged_by_time_and_never_comes_before_its_own_trade(order):
    trades = market(300)
    prints, quotes = trades.select(*TERMS, "price"), trades.select(*TERMS, "bid", "ask")

    def mids(wait):
        run = hedgerow.replay([prints, quotes.with_columns(pl.col("time") + wait)][::order])
        assert run.summary["events"] == 600
        return run.forecasts.filter(pl.col("kind").is_null())["baseline:mid"]

    assert_series_equal(mids(-1.0), hedgerow.replay(trades).forecasts["baseline:mid"])
    assert_series_equal(mids(0.0), mids(1.0))


def test_quotes_alone_teach_the_forecaster_and_lapse():
    forecaster, book = hedgerow.VolForecaster(), {"time": START, "expiry": START + 365 * 86400}
    with pytest.raises(hedgerow.InputError, match="`spot` or `forward` is missing"):
        forecaster.predict(book, strike=100, type="call")
    for strike in (95, 100, 105):
        for type in ("call", "put"):
            mid = option_price(0.3, strike=strike, years=1, is_call=type == "call", forward=101)
            forecaster.quote(book, strike=strike, type=type, bid=mid - 0.05, ask=mid + 0.05)
    assert forecaster.predict(book, strike=98, type="put") == pytest.approx(0.3, rel=0.01)
    reply = forecaster.explain(book, strike=100, type="put")
    assert (reply["forward"], reply["baseline:mid"]) == pytest.approx((101, 0.3))
    assert (
        forecaster.explain(book, strike=100, type="put", time=START + 901)["baseline:mid"] is None
    )
    forecaster.quote(book, strike=100, type="put")
    assert forecaster.explain(book, strike=100, type="put")["baseline:mid"] is None


def test_a_side_column_that_means_something_else_is_left_alone():
    run = hedgerow.replay(market(50).with_columns(side=pl.lit("long")))
    assert run.summary["rejected"] == 0
    assert "nothing reads 'side'" in run.log.note


def test_a_wrong_forward_is_named_and_set_aside():
    trades = market(drift=0.0002).select(*TERMS, "price")
    right, wrong = (
        hedgerow.replay(trades.with_columns(pl.col("forward") - off)) for off in (0, 20)
    )
    assert price_errors(trades, wrong).mean() < 1.1 * price_errors(trades, right).mean()
    assert right.forecasts["forward_source"].unique().to_list() == ["given"]
    assert wrong.forecasts["forward_source"][100:].unique().to_list() == ["parity"]
    assert wrong.summary["rejected"] < 5
    assert ("parity disagrees" in right.log.note, "parity disagrees" in wrong.log.note) == (
        False,
        True,
    )


def scaled(trades, factors):
    price = trades["price"].to_numpy().copy()
    price[list(factors)] *= list(factors.values())
    return trades.with_columns(price=price.round(2))


def test_a_wild_print_does_not_hide_the_next_bad_one():
    trades = market(drift=0.0002).select(*TERMS, "price")
    rows = trades.with_row_index().filter(strike=1040, type="call")["index"].to_list()[40:]
    wild, bad = rows[:-3:10], rows[1:-2:10]
    run = hedgerow.replay(scaled(trades, dict.fromkeys(wild, 10) | dict.fromkeys(bad, 1.15)))
    flagged = set(run.forecasts.filter("flagged")["row"])
    assert flagged >= {*wild, *bad}
    assert len(flagged) <= len(wild + bad) + 1


def test_severity_is_in_ticks_and_widths_and_quotes_excuse_a_trade():
    trades = scaled(market(drift=0.0002), {1500: 1.2})
    run = hedgerow.replay(trades.select(*TERMS, "price"))
    rows = run.forecasts.tail(1500)
    np.testing.assert_allclose(rows["severity_ticks"], price_errors(trades, run) / TICK, rtol=1e-3)
    widths = (rows["outcome"] - rows["forecast"]).abs() / (rows["high"] - rows["forecast"])
    np.testing.assert_allclose(rows["severity_widths"], widths)
    assert rows.filter("flagged")["row"].to_list() == [1500]
    for ask, flagged in [(pl.col("ask"), [1500]), (pl.max_horizontal("ask", "price"), [])]:
        forecasts = hedgerow.replay(trades.with_columns(ask=ask)).forecasts
        assert forecasts.filter("flagged")["row"].to_list() == flagged


def test_one_tick_after_a_long_run_at_one_price_is_not_flagged():
    trade = {"expiry": START + 3e6, "strike": 120, "type": "call", "forward": 100}
    prices = [0.15, 0.1] * 3 + [0.15] * 400 + [0.2]
    last = hedgerow.replay(
        [trade | {"time": START + k, "price": p} for k, p in enumerate(prices)]
    ).forecasts[-1]
    assert last["severity_ticks"][0] == pytest.approx(1, abs=0.05)
    assert not last["flagged"][0]


def test_a_price_with_no_volatility_is_flagged_as_well_as_rejected():
    trades = market(100).select(*TERMS, "price")
    usual, run = hedgerow.replay(trades), hedgerow.replay(scaled(trades, {99: 1000}))
    assert run.summary["flagged"] == usual.summary["flagged"] + 1
    assert run.rejects["detail"][0].startswith("flagged: the price")


def test_a_forecast_is_within_the_trades_own_quotes_however_far_the_smile_is():
    forecaster, trades = hedgerow.VolForecaster(), market(20)
    forecaster.replay(trades.select(*TERMS, "price"))
    ask = trades.select(TERMS).row(-1, named=True) | {"strike": 1000.0, "type": "call"}
    reply = forecaster.explain(ask, bid=70.0, ask=72.0)
    terms = {name: reply[name] for name in ("strike", "years", "forward")}
    assert 69.99 < option_price(reply["forecast"], is_call=True, **terms) < 72


@pytest.mark.parametrize(("ask", "side"), [(70.0, None), (700.0, None), (70.0, "B")])
def test_with_no_side_a_bid_below_intrinsic_lifts_the_forecast(monkeypatch, ask, side):
    trades = market(300).drop("mark")
    last = {"strike": 960.0, "type": "call", "price": 52.0, "bid": 30.0, "ask": ask, "side": side}
    trades.extend(pl.DataFrame([trades.row(-1, named=True) | last], trades.schema))
    leaning = hedgerow.replay(trades).forecasts["forecast"][-1]
    upright = quoted.Parameters(lean=0.0)
    monkeypatch.setattr(quoted, "Parameters", lambda: upright)
    ratio = leaning / hedgerow.replay(trades).forecasts["forecast"][-1]
    assert ratio == 1 if side else 1.1 < ratio <= 1.25


def test_quotes_one_at_a_time_teach_what_a_table_of_them_does():
    quotes = market(300).select(*TERMS, "bid", "ask").with_columns(underlying=pl.lit("X"))
    one_by_one, whole = hedgerow.VolForecaster(), hedgerow.VolForecaster()
    for quote in quotes.to_dicts():
        one_by_one.quote(quote)
    whole.replay(quotes)
    with pytest.raises(hedgerow.InputError, match="`strike`"):
        one_by_one.quote(quote, strike=-1)
    ask = {name: quote[name] for name in (*TERMS, "underlying")}
    assert one_by_one.explain(ask) == whole.explain(ask)
    assert one_by_one.smile(ask, strike=None) == whole.smile(ask, strike=None)
