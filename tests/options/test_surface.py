from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tests.stages import logs

import hedgerow
from hedgerow.engine.simulation import START
from hedgerow.files import read_log
from hedgerow.options.black import option_price
from hedgerow.options.simulation import Market, simulate_trades

NOW = datetime.fromtimestamp(START, UTC)


def assert_no_arbitrage(forecaster, time, **ask):
    """At the strikes seen and at far ones, for the books' own expiries and for others."""
    seen = forecaster.surface(time=time, **ask)
    if seen.is_empty():
        return 0
    own = seen["expiry"].unique().sort().to_list()
    others = [time + (own[-1] - time) * share for share in (0.003, 0.2, 0.61, 1.01, 3)]
    centre = seen["forward"][0]
    strikes = np.unique(
        [*seen["strike"].unique().sort()[:150], *centre * np.geomspace(0.05, 20, 91)]
    )
    for shock in (None, 0.8, 1.2):
        level = shock and centre * shock
        whole = forecaster.surface(
            time=time, forward=level, strikes=strikes, expiries=own + others, **ask
        )
        whole = whole.with_columns(pl.col("price") - pl.col("exercise").fill_null(0))
        assert (
            whole.select(pl.col("iv", "price", "delta", "gamma", "vega", "theta").is_finite())
            .to_numpy()
            .all()
        )
        assert ((whole["low"] < whole["iv"]) & (whole["iv"] < whole["high"])).all()
        for book in whole.partition_by("expiry"):
            forward, discount = book.select("forward", "discount").row(0)
            calls, puts = (
                book.filter(type=t)["price"].to_numpy() / discount for t in ("call", "put")
            )
            np.testing.assert_allclose(calls - puts, forward - strikes, atol=1e-12 * strikes[-1])
            slopes, rounding = (
                np.diff(calls) / np.diff(strikes),
                1e-13 * forward / np.diff(strikes).min(),
            )
            assert min(calls.min(), puts.min()) >= -1e-12 * forward
            assert -1 - rounding <= slopes.min() <= slopes.max() <= rounding
            assert np.diff(slopes).min() >= -rounding

    # Calendar spreads are at equal K/F, and each expiry is asked for alone.
    shares = []
    for expiry in sorted(own + others):
        strikes = 100 * np.geomspace(0.3, 3, 41)
        (point,) = forecaster.smile(
            time=time, expiry=expiry, forward=100, strikes=[100], type="call", **ask
        )
        smile = forecaster.surface(
            time=time,
            expiry=expiry,
            forward=100,
            strikes=strikes * point["forward"] / 100,
            type="call",
            style="european",
            **ask,
        )
        shares.append(smile["price"] / smile["forward"] / smile["discount"])
    assert np.diff(shares, axis=0).min() >= -1e-12
    return len(own)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("seed", range(3))
def test_a_log_of_junk_gives_no_arbitrage_at_any_time(preset, seed):
    forecaster, books = hedgerow.VolForecaster(preset), 0
    events = logs.make("trades", seed)
    for start, end in [(0, 4), (4, 30), (30, 150), (150, 400)]:
        forecaster._pipeline.process(logs.batch("trades", events[start:end]))
        time = datetime.fromtimestamp(np.median([e["time"] for e in events[:end][-9:]]), UTC)
        books += assert_no_arbitrage(forecaster, time, underlying="A")
    assert books > 4


@pytest.mark.parametrize(
    "file",
    [
        "trades/txo_2021-08.csv",
        "trades/btc_2022-12.csv",
        "trades/cboe_vix_2016-06-01.csv",
        "intraday/nse_nifty_2025-08-29.parquet",
    ],
)
def test_a_real_log_gives_no_arbitrage_at_any_time(real_data, file):
    events = pl.DataFrame(read_log(real_data / file, kind="trades").events)
    forecaster = hedgerow.VolForecaster()
    for start, end in [(0, 20), (20, 700), (700, 2000), (2000, 19_000)]:
        forecaster._pipeline.process(events[start:end].to_arrow().combine_chunks().to_batches()[0])
        last = events[:end].row(-1, named=True)
        assert assert_no_arbitrage(forecaster, last["time"], underlying=last["underlying"])


@pytest.fixture(scope="module")
def traded():
    trades, forecaster = simulate_trades(3000), hedgerow.VolForecaster()
    trades = trades[forecaster.replay(trades).forecasts["row"]]
    return forecaster, {"underlying": "SIM1", "time": trades["time"][-1]}, trades


def test_the_fair_value_is_near_the_true_one(traded):
    forecaster, ask, trades = traded
    recent = trades.tail(200).join(forecaster.surface(ask), ["expiry", "strike", "type"])
    assert abs((recent["iv"] / recent["reference"]).mean() - 1) < 0.01
    assert (recent["iv"] / recent["reference"] - 1).abs().mean() < 0.015


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.15])
def test_low_and_high_hold_nine_in_ten_trades_however_noisy_the_market(noise):
    random, forecaster = np.random.default_rng(0), hedgerow.VolForecaster()
    strikes = random.choice(np.arange(90.0, 111), 4000)
    columns = {"time": START + 5.0 * np.arange(4000), "expiry": START + 30 * 86400, "forward": 100}
    columns |= {"strike": strikes, "type": np.where(strikes < 100, "put", "call")}
    trades = pl.DataFrame(columns | {"iv": 0.2 * np.exp(random.normal(0, noise, 4000))})
    held = []
    for part in trades.iter_slices(100):
        surface = forecaster.surface(time=part["time"][0] - 5)
        both = part.join(surface.drop("iv"), ["strike", "type"])
        held.append(both["iv"].is_between(both["low"], both["high"]))
        forecaster.replay(part)
    assert 0.86 <= pl.concat(held[10:]).mean() <= 0.95


def test_the_interval_widens_away_from_what_was_seen(traded):
    forecaster, ask, trades = traded
    expiry, forward = trades["expiry"].max(), trades["forward"][-1]

    def ratio(**changes):
        terms = ask | {"expiry": expiry, "strikes": [forward], "type": "call"} | changes
        (point,) = forecaster.smile(terms)
        return np.log(point["high"] / point["low"])

    assert ratio(strikes=[2 * forward]) > 2 * ratio()
    assert ratio(expiry=expiry + timedelta(days=90)) > 2 * ratio()
    assert ratio(time=ask["time"] + timedelta(days=1)) > 2 * ratio()


@pytest.mark.parametrize("forward", [2500.0, 4000.0, 5500.0])
def test_a_call_and_a_put_at_the_forward_are_equal(traded, forward):
    forecaster, ask, trades = traded
    call, put = forecaster.smile(
        ask, expiry=trades["expiry"][-1], forward=forward, strikes=[forward]
    )
    assert call["price"] == put["price"]
    assert (call["forward"], call["forward_source"], call["age"]) == (forward, "given", 0)
    assert call["observations"] == len(trades.filter(expiry=trades["expiry"][-1]))


def test_greeks_agree_with_bumped_prices(traded):
    forecaster, ask, _ = traded
    surface = forecaster.surface(ask)
    years = (surface["expiry"] - ask["time"]).dt.total_microseconds().to_numpy() / 365 / 86400e6
    forward, h = surface["forward"].to_numpy(), 1e-5

    def price(vol=0.0, move=0.0, wait=0.0):
        terms = {"strike": surface["strike"], "is_call": surface["type"] == "call", "rate": 0.03}
        return option_price(
            surface["iv"] + vol, years=years - wait, forward=forward + move, **terms
        )

    bumped = {
        "price": price(),
        "delta": (price(move=h) - price(move=-h)) / (2 * h),
        "gamma": (price(move=0.1) - 2 * price() + price(move=-0.1)) / 0.01,
        "vega": (price(vol=h) - price(vol=-h)) / (2 * h),
        "theta": (price(wait=h) - price(wait=-h)) / (2 * h),
    }
    for name, values in bumped.items():
        np.testing.assert_allclose(surface[name], values, rtol=1e-4, atol=1e-7, err_msg=name)


def test_deltas_are_met_at_any_expiry_and_far_wings_decay(traded):
    forecaster, ask, _ = traded
    expiries = [ask["time"] + timedelta(days=days) for days in (1, 30, 400)]
    surface = forecaster.surface(ask, expiries=expiries, deltas=[0.1, 0.5, -0.25])
    np.testing.assert_allclose(surface["delta"], [0.1, 0.5, -0.25] * 3, atol=1e-8)
    assert surface["type"].to_list() == ["call", "call", "put"] * 3
    assert (surface["observations"] == 0).all()
    far = forecaster.surface(ask, expiries=expiries[:2], strikes=[1e5, 1e9], type="call")
    assert far["price"].max() < 1e-9


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        ({"deltas": [25]}, "a delta is 25"),
        ({"expiries": ["soon"]}, "`expiries`"),
        ({"expiries": ["2001-01-01"]}, "after `time`"),
        ({"expiries": [f"20{y}-01-01" for y in range(40, 90)], "strikes": range(1, 500)}, "fewer"),
    ],
)
def test_a_bad_ask_is_refused(traded, ask, message):
    with pytest.raises(hedgerow.InputError, match=message):
        traded[0].surface(traded[1], **ask)


@pytest.fixture(scope="module")
def quotes():
    return Market().quotes(START)


def from_quotes(quotes, **ask):
    forecaster = hedgerow.VolForecaster()
    forecaster.replay(quotes)
    return forecaster.surface(underlying="SIM1", time=NOW, **ask)


def test_quotes_alone_give_the_forward_and_the_rate_in_any_order(quotes):
    surface = from_quotes(quotes.drop("forward"))
    shuffled = quotes.drop("forward").sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(surface, from_quotes(shuffled), check_exact=True)
    both = quotes.join(surface, ["expiry", "strike", "type"])
    assert len(both) == len(quotes)
    assert both["price"].is_between(both["bid"], both["ask"]).mean() > 0.97
    np.testing.assert_allclose(both["forward_right"], both["forward"], rtol=2e-5)
    years = (both["expiry"] - NOW).dt.total_seconds() / 365 / 86400
    np.testing.assert_allclose(both["discount"], np.exp(-0.03 * years), atol=1e-4)


def test_calls_that_keep_a_bid_far_from_the_money_are_priced_inside_their_quotes():
    """As in a book's last days, when a remote jump is all that the far strikes pay for."""
    strikes, terms = np.arange(97.0, 114, 0.25), {"years": 0.01, "is_call": True}
    calm, jump = (
        option_price(0.08, strike=strikes, forward=forward, **terms) for forward in (99.98, 119.98)
    )
    prices, forecaster = 0.999 * calm + 0.001 * jump, hedgerow.VolForecaster()
    book = {"time": NOW, "expiry": NOW + timedelta(days=3.65), "type": "call", "forward": 100.0}
    quotes = {"strike": strikes, "bid": prices - 0.001, "ask": prices + 0.001}
    forecaster.replay(pl.DataFrame(book | quotes))
    fair = forecaster.surface(time=NOW, type="call")["price"]
    np.testing.assert_allclose(fair, prices, atol=0.001)


def test_a_junk_quote_bends_nothing(quotes):
    is_junk = pl.int_range(pl.len()) % 37 == 0
    junk = quotes.with_columns(
        pl.when(is_junk).then(pl.col(n) * 1.5).otherwise(n).alias(n) for n in ("bid", "ask")
    )
    both = quotes.join(from_quotes(junk), ["expiry", "strike", "type"])
    assert both["price"].is_between(both["bid"], both["ask"]).mean() > 0.97


def test_the_bounds_hold_the_fair_price_and_are_no_wider_than_the_quotes(quotes):
    book = quotes.filter(expiry=quotes["expiry"].max())
    strikes = book["strike"].unique().sort()[15:26:5].to_list()
    surface = from_quotes(book, strikes=[*strikes, strikes[1] + 7], bounds=True, rate=0.03)
    assert ((surface["lower"] <= surface["price"]) & (surface["price"] <= surface["upper"])).all()
    both = book.join(surface, ["strike", "type"])
    assert len(both) == 6
    assert ((both["bid"] <= both["lower"] + 1e-6) & (both["upper"] <= both["ask"] + 1e-6)).all()


def test_a_venues_volatility_is_priced_on_its_own_forward():
    forecaster, expiry = hedgerow.VolForecaster(), NOW + timedelta(days=73)
    for second, strike in enumerate([90, 100, 110] * 10):
        terms = {"strike": strike, "years": 0.2, "is_call": True, "forward": 103}
        price = option_price(0.6, **terms) * 100 / 103
        forecaster.learn(
            time=START + second,
            expiry=expiry,
            strike=strike,
            type="call",
            spot=100,
            iv=0.6,
            price=price,
        )
    (point,) = forecaster.smile(
        time=START + 30, expiry=expiry, spot=100, strikes=[110], type="call"
    )
    assert point["forward"] == pytest.approx(103, rel=1e-4)
    assert point["price"] == pytest.approx(price, rel=0.01)


def test_nifty_is_priced_inside_its_quotes(real_data):
    quotes = pl.read_parquet(real_data / "intraday" / "nse_nifty_2025-08-29.parquet")
    forecaster, hits = hedgerow.VolForecaster(), []
    for snapshot in quotes.with_columns(pl.col("expiry").dt.convert_time_zone("UTC")).partition_by(
        "time"
    ):
        forecaster.replay(snapshot)
        surface = forecaster.surface(underlying="NIFTY", time=snapshot["time"][0])
        both = snapshot.filter(pl.col("bid") > 0, pl.col("ask") >= pl.col("bid"))
        both = both.filter((pl.len().over("expiry", "strike") == 2).sum().over("expiry") >= 16)
        both = both.join(surface, ["expiry", "strike", "type"], "left")
        hits.append(both["price"].is_between(both["bid"], both["ask"]).fill_null(False))
    assert pl.concat(hits).mean() >= 0.88


def test_low_and_high_hold_the_mids_of_strikes_that_nifty_withholds(real_data):
    quotes = pl.read_parquet(real_data / "intraday" / "nse_nifty_2025-08-29.parquet")
    quotes, held = quotes.with_columns(pl.col("expiry").dt.convert_time_zone("UTC")), []
    for turn, snapshot in enumerate(quotes.partition_by("time")[::6]):
        is_hidden = pl.col("strike") // 50 % 5 == turn % 5
        forecaster, time = hedgerow.VolForecaster(), snapshot["time"][0]
        forecaster.replay(snapshot.filter(~is_hidden))
        hidden = snapshot.filter(is_hidden, pl.col("bid") > 0, pl.col("ask") > 0)
        surface = forecaster.surface(
            underlying="NIFTY", time=time, strikes=hidden["strike"].unique()
        )
        both = hidden.join(surface, ["expiry", "strike", "type"])
        both = both.filter((pl.col("strike") > pl.col("forward")) == (pl.col("type") == "call"))
        terms = {
            "strike": both["strike"],
            "forward": both["forward"],
            "is_call": both["type"] == "call",
        }
        years = (both["expiry"] - time.astimezone(UTC)).dt.total_seconds() / 365 / 86400
        low, high = (option_price(both[edge], years=years, **terms) for edge in ("low", "high"))
        mids = ((both["bid"] + both["ask"]) / 2 / both["discount"]).to_numpy()
        held.extend((low <= mids) & (mids <= high))
    assert 0.84 <= np.mean(held) <= 0.95
