import asyncio
import itertools
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.services import events
from tests.services.deployment import samples
from tests.services.feeds.exchange import CALL, DAY, EXPIRY, PUT, TRADES, Exchange
from tests.services.processes import wait_until

from hedgerow import InputError
from hedgerow.dpp.live.stage import BeliefStage
from hedgerow_services.feeds import cursor, deribit, rpc, running

FEED = [sys.executable, "-m", "hedgerow_services", "feed"]


@pytest.fixture
def exchange():
    with Exchange() as exchange:
        yield exchange


def start(deployment, exchange):
    return deployment.replica("feed", [*FEED, "deribit", "btc", "--url", exchange.url])


def wait_for_ticker(exchange, name=CALL):
    wait_until(lambda: f"ticker.{name}.agg2" in exchange.channels)


def test_trades_marks_and_quotes_arrive_in_cash(deploy, exchange):
    deployment = deploy()
    feed = start(deployment, exchange)
    wait_for_ticker(exchange)
    exchange.push("heartbeat", {"type": "test_request"})
    exchange.tick(seconds_ago=2)
    exchange.tick(seconds_ago=-2, mark_iv=55.0, best_bid_price=0.25)
    exchange.tick(underlying_price="broken")
    exchange.trade()
    exchange.trade("BTC-CS-25DEC65-70000_80000")
    exchange.notify("instrument.state.option.BTC", {"instrument_name": PUT, "state": "open"})
    wait_for_ticker(exchange, PUT)
    exchange.tick(PUT)

    quotes = [(q["type"], q.get("bid"), q["ask"]) for q in deployment.read("quotes", 3)]
    assert quotes == [("call", None, 30_500), ("call", 15_250, 30_500), ("put", None, 30_500)]
    (trade,) = deployment.read("trades", 1)
    assert trade.pop("time") == pytest.approx(time.time(), abs=100)
    assert trade == {
        **{"id": "0", "underlying": "BTC", "expiry": EXPIRY, "strike": 70_000, "type": "call"},
        **{"spot": 60_000, "forward": 61_000, "price": 3050, "iv": 0.55, "reference": 0.5},
        **{"ask": 30_500, "mark": pytest.approx(3111), "side": "sell", "size": 0.3},
    }
    assert "public/test" in exchange.calls
    assert samples(feed, "hedgerow_feed_events_total", kind="quotes") == [3]
    assert feed.get("/ready")
    assert feed.stop() == 0


def test_no_trade_is_lost_or_repeated_through_drops_refusals_and_a_crash(deploy, exchange):
    deployment = deploy()
    for minutes in (50, 40, 30, 20, 10):
        exchange.trade(seconds_ago=60 * minutes)
    feed = start(deployment, exchange)
    wait_for_ticker(exchange)
    exchange.trade()
    deployment.read("trades", 6)

    exchange.refusals = 1
    exchange.drop()
    exchange.trade(seconds_ago=5)
    now = int(time.time() * 1000)
    for step in range(7):
        exchange.trade(timestamp=now + step // 3)
    wait_for_ticker(exchange)
    exchange.trade()
    deployment.read("trades", 15)
    assert samples(feed, "hedgerow_feed_reconnects_total") == [2]
    assert exchange.connections[2] - exchange.connections[1] >= 2 * running.FIRST_WAIT

    feed.kill()
    exchange.channels = set()
    exchange.trade()
    start(deployment, exchange)
    wait_for_ticker(exchange)
    exchange.trade()
    assert [trade["id"] for trade in deployment.read("trades", 17)] == list(map(str, range(17)))
    assert not exchange.overdrawn


def test_trades_made_while_kafka_is_away_are_fetched_later(deploy, kafka, exchange):
    deployment = deploy(timeout_seconds=2)
    feed = start(deployment, exchange)
    wait_for_ticker(exchange)
    kafka.signal(signal.SIGSTOP)
    try:
        exchange.trade()
        wait_until(lambda: samples(feed, "hedgerow_feed_reconnects_total") != [0])
        exchange.channels = set()
        exchange.trade()
    finally:
        kafka.signal(signal.SIGCONT)
    wait_until(lambda: {trade["id"] for trade in deployment.read("trades")} == {"0", "1"})


def test_after_a_weekend_the_last_day_is_fetched_and_the_rest_is_reported(deploy, exchange):
    deployment = deploy()
    friday = {"id": "old", "time": time.time() - 3 * DAY, "expiry": EXPIRY, "underlying": "BTC"}
    deployment.send("trades", [friday], "BTC", headers=[("hedgerow-feed", b"deribit-BTC")])
    for hours in (48, 23.9, 1):
        exchange.trade(seconds_ago=3600 * hours)
    feed = start(deployment, exchange)
    wait_for_ticker(exchange)
    assert [trade["id"] for trade in deployment.read("trades")] == ["old", "1", "2"]
    day = time.strftime("%F", time.gmtime(friday["time"] - cursor.OVERLAP))
    assert f"deribit-BTC no longer serves the trades from {day}" in feed.log()
    (found,) = samples(feed, "hedgerow_feed_last_gap_timestamp_seconds")
    assert found == pytest.approx(time.time(), abs=100)

    traded = samples(feed, "hedgerow_feed_last_trade_timestamp_seconds")
    exchange.tick()
    wait_until(lambda: samples(feed, "hedgerow_feed_events_total", kind="quotes"))
    assert samples(feed, "hedgerow_feed_last_trade_timestamp_seconds") == traded
    assert samples(feed, "hedgerow_feed_last_event_timestamp_seconds") > traded


def test_waits_double_up_to_a_minute():
    waits = list(itertools.islice(running.waits(), 8))
    for wait, least in zip(waits, (1, 2, 4, 8, 16, 32, 60, 60), strict=True):
        assert least <= wait <= 1.25 * least


async def drain(venue):
    async for _ in venue.events(time.time()):
        pass


def test_a_silent_connection_is_given_up(monkeypatch, exchange):
    monkeypatch.setattr(rpc, "SILENCE_SECONDS", 2)
    with pytest.raises(running.VenueError, match="Timeout"):
        asyncio.run(drain(deribit.venue("BTC", exchange.url)))


def test_a_subscription_that_fails_without_an_error_is_noticed(exchange):
    exchange.withheld = {TRADES}
    with pytest.raises(running.VenueError, match=f"did not subscribe to {TRADES}"):
        asyncio.run(asyncio.wait_for(drain(deribit.venue("BTC", exchange.url)), 20))


def test_a_refused_ticker_is_tried_again_and_silent_trades_end_the_connection(
    monkeypatch, exchange, caplog
):
    monkeypatch.setattr(deribit, "CHECK_SECONDS", 0)
    monkeypatch.setattr(deribit, "DELIVERY_MS", 0)
    exchange.withheld = {f"ticker.{CALL}.agg2"}

    def is_true_after_a_heartbeat(condition):
        exchange.push("heartbeat", {"type": "heartbeat"})
        return condition()

    with ThreadPoolExecutor() as pool:
        feed = pool.submit(
            asyncio.run, asyncio.wait_for(drain(deribit.venue("BTC", exchange.url)), 60)
        )
        wait_until(lambda: "did not subscribe to 1 tickers" in caplog.text)
        exchange.withheld = set()
        wait_until(lambda: is_true_after_a_heartbeat(lambda: len(exchange.channels) == 3))
        exchange.channels.remove(TRADES)
        exchange.trade()
        exchange.tick()
        with pytest.raises(running.VenueError, match="trades that its channel did not send"):
            feed.result()


def test_an_unknown_currency_is_the_user_s_mistake(exchange):
    with pytest.raises(InputError, match="no currency XYZ"):
        asyncio.run(drain(deribit.venue("XYZ", exchange.url)))


def test_the_simulated_feed_gives_every_service_events_that_it_accepts(deploy):
    deployment = deploy()
    feed = deployment.replica("feed", [*FEED, "simulated"]).wait("/ready")
    assert feed.stop() == 0
    for kind in ("trades", "answers", "advice"):
        sent = deployment.read(kind, 1)
        assert sent[-1]["time"] == pytest.approx(time.time(), abs=100)
        assert len(events.embedded(kind, sent)) >= 0.95 * len(sent)
    stage = BeliefStage()
    assert len(stage.process(events.batch_of("quotes", deployment.read("quotes", 1))).rejects) == 0
    assert len(stage.bands) == 2
    assert all(0 < lower < upper < 1 for lower, upper in stage.bands.values())
