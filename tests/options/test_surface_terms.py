"""The forwards, rates, clocks and bounds of small books whose right answers are known."""

import math

import polars as pl
import pytest

import hedgerow
from hedgerow.options.black import option_price

DAY, NOW = 86400, 1893578400.0


@pytest.fixture
def market():
    return hedgerow.VolForecaster()


def quote(market, days, level=100.0, *, interest=0.0, strikes=range(80, 125, 5), **fields):
    """Quotes at a volatility of 25% on a share that stands at `level`."""
    fields = {"time": NOW, "expiry": NOW + days * DAY, "style": "european"} | fields
    terms = {"years": (fields["expiry"] - fields["time"]) / 365 / DAY, "style": fields["style"]}
    for type in fields.pop("types", ("call", "put")):
        for strike in strikes:
            price = option_price(
                0.25, strike=strike, is_call=type == "call", spot=level, rate=interest, **terms
            )
            sides = {"bid": max(price - 0.03, 0), "ask": price + 0.03}
            market.quote(strike=strike, type=type, **sides, **fields)


def call(market, days=30, strike=100, time=NOW, **ask):
    ask |= {"expiries": [NOW + days * DAY], "strikes": [strike], "type": "call"}
    return market.surface(time=time, **ask).row(0, named=True)


def trade(market, days=30, **fields):
    market.learn(
        **{"time": NOW, "expiry": NOW + days * DAY, "strike": 100, "type": "call"} | fields
    )


@pytest.mark.parametrize("spot", [None, 100, 110])
@pytest.mark.parametrize("days", [1, 135, 730])
def test_books_with_no_spot_keep_their_carry_at_any_expiry(market, spot, days):
    for listed in (90, 180):
        quote(market, listed, interest=0.05)
    true = (spot or 100) * math.exp(0.05 * days / 365)
    assert call(market, days, spot=spot)["forward"] == pytest.approx(true, rel=1e-3)


@pytest.mark.parametrize("payout", [0, 0.02, 0.08])
def test_the_forward_grows_past_the_last_book(market, payout):
    trade(market, spot=100, rate=0.05, dividend_yield=payout, price=3.06)
    assert call(market, 365)["forward"] == pytest.approx(100 * math.exp(0.05 - payout))


def test_bounds_follow_the_spot(market):
    for days in (30, 60):
        quote(market, days, spot=100)
    quote(market, 30, 102, strikes=[100], time=NOW + 300, spot=102)
    fresh = call(market, time=NOW + 300, bounds=True)
    assert 3.9 < fresh["lower"] < fresh["price"] < fresh["upper"] < 4.1
    stale = call(market, 60, time=NOW + 300, bounds=True)
    assert stale["lower"] < stale["price"] < stale["upper"]


@pytest.mark.parametrize(
    "junk",
    [
        {"price": 40},
        {"price": 20, "strike": 120},
        {"price": 2, "strike": 120},
        {"bid": 2, "ask": 2.1, "strike": 130},
        {"bid": 9, "ask": 9.01, "strike": 100},
    ],
)
@pytest.mark.parametrize("days", [10, 20])
def test_junk_in_a_nearer_expiry_leaves_a_quoted_book_inside_its_quotes(market, junk, days):
    quote(market, 30, forward=100)
    event = {"time": NOW, "expiry": NOW + days * DAY, "strike": 100, "type": "call"} | junk
    (market.learn if "price" in junk else market.quote)(forward=100, **event)
    for strike in range(80, 125, 5):
        true = option_price(0.25, strike=strike, years=30 / 365, is_call=True, forward=100)
        assert call(market, strike=strike)["price"] == pytest.approx(true, abs=0.03)


@pytest.mark.parametrize("delays", [[600], [600, 500, 400], [7200], [365 * DAY]])
def test_a_late_trade_does_not_rewind_the_book(market, delays):
    quote(market, 30, spot=100)
    for delay in delays:
        trade(market, time=NOW - delay, spot=97, price=1.6)
    point = call(market)
    assert (point["forward"], point["age"]) == (pytest.approx(100, abs=0.01), 0)
    assert point["price"] == pytest.approx(2.859, abs=0.03)


@pytest.mark.parametrize("ahead", [3600, 20 * DAY])
def test_the_clock_recovers_from_trades_that_were_dated_ahead(market, ahead):
    for _ in range(20):
        trade(market, time=NOW + ahead, spot=97, price=1.6)
    quote(market, 30, spot=100)
    point = call(market, time=NOW + 5)
    assert (point["forward"], point["age"]) == (pytest.approx(100, abs=0.01), 5)


@pytest.mark.parametrize("level", [{}, {"spot": 100}])
def test_a_quote_with_no_rate_keeps_the_books(market, level):
    terms = {"interest": 0.05, "types": ["call"]}
    quote(market, 365, spot=100, rate=0.05, **terms)
    quote(market, 365, strikes=[100], time=NOW + 1, **terms, **level)
    point = call(market, 365, time=NOW + 1)
    assert (point["discount"], point["forward"]) == pytest.approx((0.951229, 105.1271), rel=1e-5)


def test_a_date_alone_means_the_book_of_that_day(market):
    quote(market, 30, forward=100)
    for day, seen in [("2030-02-01", 18), ("2030-02-01T00:00", 0), ("2030-02-02", 0)]:
        assert market.surface(time=NOW, expiries=[day])["observations"][0] == seen
    assert market.smile(time=NOW, expiry="2030-02-01")[0]["observations"] == 18
    assert market.surface(time=NOW + 30 * DAY - 60, expiries=["2030-02-01"]).height == 18


def test_american_deltas_are_met(market):
    quote(market, 180, interest=0.05, spot=100, rate=0.05, style="american")
    deltas = [0.75, -0.25, -0.75, -0.9]
    found = market.surface(time=NOW, deltas=deltas)["delta"].to_list()
    assert found == pytest.approx(deltas, abs=2e-4)


@pytest.mark.parametrize("given", [{}, {"rate": 0.05}])
def test_american_quotes_alone_are_on_a_share(market, given):
    quote(market, 365, interest=0.05, strikes=range(60, 135, 5), style="american", **given)
    for point in market.surface(time=NOW).iter_rows(named=True):
        terms = {"strike": point["strike"], "is_call": point["type"] == "call", "style": "american"}
        true = option_price(0.25, years=1, spot=100, rate=0.05, **terms)
        assert point["price"] == pytest.approx(true, abs=0.05)


def test_a_yahoo_chain_is_priced_near_its_quotes_and_bounded_at_any_rate(market, real_data):
    file = real_data / "quotes" / "yfinance_aapl_2025-10-06.csv"
    ask = {"underlying": "AAPL", "time": pl.DataFrame(market.replay(file).table)["time"][-1]}
    ask |= {"expiries": ["2027-12-17T21:00"], "type": "call"}
    deep, near = market.surface(ask, strikes=[200, 260], bounds=True).iter_rows(named=True)
    assert near["upper"] > 46.25
    assert (deep["price"], near["price"]) == pytest.approx((83, 46.5), abs=1)


def test_marks_alone_give_a_surface(market):
    for strike in (90, 100, 110):
        mark = option_price(0.25, strike=strike, years=30 / 365, is_call=True, forward=100)
        market.quote(
            time=NOW, expiry=NOW + 30 * DAY, strike=strike, type="call", spot=100, mark=mark
        )
    surface = market.surface(time=NOW, type="call")
    assert surface.select("strike", "observations").rows() == [(90, 3), (100, 3), (110, 3)]
    assert surface["iv"].to_list() == pytest.approx([0.25] * 3, abs=0.02)


def test_a_late_trade_does_not_set_the_forward_of_a_later_quote(market):
    quote(market, 30, spot=100, types=["call"])
    trade(market, time=NOW - 600, spot=97, price=1.6)
    quote(market, 30, strikes=[100], types=["call"], time=NOW + 1)
    assert call(market, time=NOW + 1)["forward"] == pytest.approx(100)


def test_american_quotes_alone_are_on_a_share_that_pays_the_dividends_given(market):
    market.dividend(time=NOW, ex_date=NOW + 300 * DAY, dividend=3)
    terms = {"years": 1, "spot": 100, "rate": 0.05, "dividends": [(300 / 365, 3)]}
    book = {"time": NOW, "expiry": NOW + 365 * DAY, "rate": 0.05, "style": "american"}
    prices = {
        (strike, type): option_price(
            0.25, strike=strike, is_call=type == "call", style="american", **terms
        )
        for strike in range(70, 135, 5)
        for type in ("call", "put")
    }
    for (strike, type), price in prices.items():
        market.quote(book, strike=strike, type=type, bid=price - 0.03, ask=price + 0.03)
    points = market.surface(time=NOW).select("strike", "type", "price").rows()
    assert {(strike, type): price for strike, type, price in points} == pytest.approx(
        prices, abs=0.05
    )
