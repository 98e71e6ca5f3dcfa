"""`hedgerow.Client` beside the embedded forecasters."""

import json
import math
import re
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal
from tests.services import events
from tests.services.gateway.conftest import TOKEN

import hedgerow
from hedgerow.client import Forbidden, NotFound, Rejected, Unavailable


class LossyProxy(socketserver.ThreadingTCPServer):
    """Hangs up part of the way through the first piece of a reply that is over `budget` bytes."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self.port = f"http://127.0.0.1:{self.server_address[1]}", port
        self.budget, self.cuts = None, 0

    def finish_request(self, caller, _):
        def upstream():
            with suppress(OSError):
                while data := caller.recv(65536):
                    gateway.sendall(data)

        with socket.create_connection(("127.0.0.1", self.port)) as gateway, suppress(OSError):
            threading.Thread(target=upstream, daemon=True).start()
            while data := gateway.recv(65536):
                if self.budget is not None and len(data) > self.budget:
                    caller.sendall(data[: self.budget])
                    self.budget, self.cuts = None, self.cuts + 1
                    return
                caller.sendall(data)


@pytest.fixture
def proxy(deployment):
    with LossyProxy(deployment.services["gateway"].port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def live(proxy):
    with hedgerow.Client(proxy.url, TOKEN) as client:
        yield client


def test_trades_are_forecast_as_the_embedded_forecaster_does(live):
    local, trades = hedgerow.VolForecaster(), events.trades(40)
    with pytest.warns(UserWarning, match="no trade or quote"):
        assert live.trades.predict(trades[0]) is None
    with pytest.raises(NotFound):
        live.trades.smile(trades[0])
    assert [live.trades.learn(trade) for trade in trades] == [local.learn(t) for t in trades]
    for call in ("predict", "explain", "smile"):
        assert getattr(live.trades, call)(trades[-1]) == getattr(local, call)(trades[-1])
    now = {name: trades[-1][name] for name in ("underlying", "time")}
    contract = now | {name: trades[-1][name] for name in ("expiry", "strike", "type")}
    for forecaster in (live.trades, local):
        forecaster.quote(contract, bid=0.9 * trades[-1]["price"], ask=1.1 * trades[-1]["price"])
        forecaster.dividend(now, ex_date="2040-01-01", dividend=1.0)
    assert live.trades.explain(contract) == local.explain(contract)
    assert live.trades.surface(now, bounds=True).equals(local.surface(now, bounds=True))


def test_a_surface_too_large_for_one_record_comes_whole(live):
    trades, local = events.trades(60, streams=1), hedgerow.VolForecaster()
    trades = [trade | {"underlying": "WIDE"} for trade in trades]
    for forecaster in (live.trades, local):
        forecaster.replay(trades)
    strikes = [trades[-1]["forward"] * (0.8 + k / 1000) for k in range(400)]
    ask = {"underlying": "WIDE", "time": trades[-1]["time"], "strikes": strikes}
    ask["expiries"] = ["2031-01-17", "2031-02-21", "2031-03-21", "2031-06-20"]
    for more in ({}, {"forward": 1.1 * trades[-1]["forward"]}):
        assert_frame_equal(live.trades.surface(ask, **more), local.surface(ask, **more))


def test_answers_are_forecast_as_the_embedded_forecaster_does(live):
    def calls(forecaster):
        yield [forecaster.learn(answer) for answer in answers]
        yield forecaster.chances(student, range(3), course="course-0")
        yield forecaster.strengths(student, answers[0]["tags"], course="course-0")
        yield forecaster.describe("fresh", ["proofs"], 1.5, course="course-0")
        yield forecaster.test(student, ["fresh", answers[0]["question"]], course="course-0")
        yield forecaster.recommend(student, 0.4, 3, course="course-0").rows()
        yield forecaster.mastery(course="course-0").rows()
        yield forecaster.questions(course="course-0").rows()
        yield forecaster.export(student, "course-0")["mastery"]
        yield forecaster.forget(student, "course-0")
        yield forecaster.predict(answers[0])

    answers = events.answers(30)
    student = answers[0]["student"]
    assert list(calls(live.answers)) == list(calls(hedgerow.ExamForecaster()))


def test_advice_is_merged_as_the_embedded_aggregator_does(live):
    local = hedgerow.Aggregator()
    for event in events.advice(10):
        assert live.advice.predict(event["advice"]) == pytest.approx(local.predict(event["advice"]))
        live.advice.learn(event["advice"], event["outcome"])
        local.learn(event["advice"], event["outcome"])
    issued = live.advice.predict([1.0, float("nan"), 3.0], stream="late", target="friday")
    assert live.advice.learn({"stream": "late", "target": "friday", "outcome": 3}) == issued == 2


def test_a_log_goes_in_batches_and_a_lost_reply_changes_nothing(live, proxy, monkeypatch):
    monkeypatch.setattr(hedgerow.client, "BATCH_EVENTS", 100)
    log = [
        {name: value for name, value in trade.items() if name != "id"}
        | {"underlying": f"log-{trade['underlying']}"}
        for trade in events.trades(350, streams=3)
    ]
    log[7]["price"], log[120]["strike"] = 1e9, "high"
    proxy.budget = 0
    ours, expected = live.trades.replay(log), hedgerow.replay(log)
    assert proxy.cuts == 1
    columns = ["row", "time", "underlying", "forecast", "outcome"]
    assert_frame_equal(ours.forecasts[columns], expected.forecasts[columns], check_exact=True)
    assert_frame_equal(ours.rejects, expected.rejects[["row", "reason", "detail"]])
    assert {7, 120} <= set(ours.rejects["row"])


def test_a_call_whose_reply_is_lost_is_learned_once_and_gets_its_forecast(live, proxy):
    local = hedgerow.ExamForecaster()
    for answer in events.answers(3, seed=1):
        answer |= {"course": "lossy"}
        assert live.answers.predict(answer) == local.predict(answer)
        proxy.budget = 0
        assert live.answers.learn(answer) == local.learn(answer)
    proxy.budget = 0
    assert live.advice.predict({"a": 1}, stream="lossy", target="t") == 1
    assert proxy.cuts == 4
    with pytest.raises(Rejected, match="repeated id"):
        live.answers.learn(answer)


def test_corrections_give_what_the_corrected_log_gives_though_replies_are_lost(live, proxy):
    answers = [answer | {"course": "mended"} for answer in events.answers(30, seed=4)]
    live.answers.replay(answers)
    proxy.budget = 0
    live.answers.cancel(answers[3]["id"], course="mended")
    proxy.budget = 0
    live.answers.amend(answers[9]["id"], course="mended", correct=0.5)
    again = [{"kind": "cancel", "id": answers[29]["id"], "course": "mended"}, answers[29]]
    assert (live.answers.post(again), proxy.cuts) == ([], 2)

    local = hedgerow.ExamForecaster()
    local.replay([*answers[:3], *answers[4:9], answers[9] | {"correct": 0.5}, *answers[10:]])
    assert live.answers.predict(answers[9]) == local.predict(answers[9])
    with pytest.raises(Rejected, match="unknown id"):
        live.answers.cancel(answers[3]["id"], course="mended")
    with pytest.raises(Rejected, match="out of range"):
        live.answers.amend(answers[9]["id"], course="mended", correct=85)


def test_an_amended_event_that_drops_out_is_a_warning(live):
    book = {"underlying": "LATE", "time": "2030-01-02", "expiry": "2030-03-15", "forward": 100}
    contract, said = book | {"strike": 100, "type": "call"}, []
    for forecaster in (live.trades, hedgerow.VolForecaster()):
        forecaster.learn(contract, iv=0.2, id="a")
        forecaster.learn(contract, price=6, id="b")
        with pytest.warns(UserWarning, match="amended event 'b' is rejected") as caught:  # noqa: PT031
            forecaster.amend("b", underlying="LATE", price=600)
            forecast = forecaster.predict(contract)
        said.append((forecast, str(caught[0].message)))
    assert said[0] == said[1]


def test_an_amended_settlement_that_drops_out_is_always_a_warning(live):
    for id in range(50):
        live.advice.predict({"a": 1}, stream="dropped", target=id)
        live.advice.learn(stream="dropped", target=id, outcome=1, id=id)
        with pytest.warns(UserWarning, match="no advice is pending"):
            live.advice.amend(id, stream="dropped", target="another")


@pytest.mark.parametrize("other", [{"series": "south"}, {"horizon": 2}], ids=str)
def test_an_id_used_for_another_series_or_horizon_is_no_retry(live, other):
    ask = {"stream": f"parts {other}", "id": "x", "target": "f", "series": "north", "horizon": 1}
    assert live.advice.predict({"a": 1}, **ask) == live.advice.predict({"a": 1}, **ask) == 1
    with pytest.raises(Rejected, match="repeated id"):
        live.advice.predict({"a": 9}, **ask | other)


@pytest.mark.parametrize("freed_by", ["cancel", "reset"])
def test_a_retry_gets_the_forecast_of_the_newest_event_with_its_id(live, freed_by):
    live.advice.learn({"a": 1}, 1, id="k", stream=freed_by)
    if freed_by == "cancel":
        live.advice.cancel("k", stream=freed_by)
    else:
        live.streams.reset("advice", freed_by)
    event = {"id": "k", "stream": freed_by, "advice": {"a": 50}, "outcome": 50}
    assert live.advice.learn(event) == 50
    receipt = live.post("advice?wait=true&retry=true", json.dumps(event).encode())
    assert receipt["forecasts"][0]["forecast"] == 50


def test_a_retry_waits_for_an_event_that_took_over_a_cancelled_id(live, deployment):
    answer = {"id": "k", "course": "slow", "student": "ann", "question": "q", "correct": 1}
    live.answers.learn(answer)
    live.answers.cancel("k", course="slow")
    deployment.services["aggregator"].kill()
    try:
        live.answers.post([answer | {"correct": 0}])
        with ThreadPoolExecutor() as threads:
            body = json.dumps(answer | {"correct": 0}).encode()
            retry = threads.submit(live.post, "answers?wait=true&retry=true", body)
            wait([retry], timeout=2)
            deployment.services["aggregator"].start()
            assert retry.result()["forecasts"][0]["outcome"] == 0
    finally:
        deployment.services["aggregator"].wait("/ready")


def test_infinity_is_refused_and_not_taken_for_a_blank(live):
    book = {"underlying": "INF", "time": "2030-01-02", "expiry": "2030-03-15", "forward": 100}
    contract = book | {"strike": 100, "type": "call"}
    live.trades.learn(contract, iv=0.2, id="a")
    for call in (
        lambda: live.trades.learn(contract, price=math.inf),
        lambda: live.trades.amend("a", underlying="INF", iv=math.inf),
        lambda: live.trades.quote(contract, bid=1, ask=math.inf),
        lambda: live.advice.learn([1, -math.inf], 1, stream="inf"),
        lambda: live.advice.predict({"a": 1, "b": math.inf}, stream="inf"),
        lambda: live.streams.set("advice", "inf", eta=math.inf),
    ):
        with pytest.raises(Rejected):
            call()
    assert len(live.trades.post([contract | {"price": math.inf}])) == 1


def test_a_replay_takes_dividends(live):
    book = {"underlying": "PAYS", "expiry": "2030-06-21", "spot": 100, "strike": 100}
    log = [book | {"time": f"2030-01-0{n}", "type": "call", "price": 5 + n} for n in (2, 3, 4)]
    ours, theirs = (
        forecaster.replay(log, dividends={"2030-03-01": 2.0}).forecasts.drop_nulls("outcome")
        for forecaster in (live.trades, hedgerow.VolForecaster())
    )
    columns = ["row", "forecast", "outcome"]
    assert_frame_equal(ours[columns], theirs[columns], check_exact=True)


def test_advice_may_be_a_list_in_any_call(live):
    live.advice.learn([1.0, 3.0], 1, id="x", stream="listed")
    live.advice.amend("x", advice=[1.0, 5.0], stream="listed")
    live.advice.learn(advice=[1.0, 5.0], outcome=1, stream="unlisted")
    listed, unlisted = (live.advice.predict([1, 5], stream=s) for s in ("listed", "unlisted"))
    assert listed == unlisted < 3


def test_a_follower_misses_and_repeats_nothing_when_its_connection_breaks(live, proxy):
    sent = [event | {"stream": "followed"} for event in events.advice(60, seed=2)]
    records = live.follow("forecasts", "followed")
    with hedgerow.Client(f"http://127.0.0.1:{proxy.port}", TOKEN) as direct:
        proxy.budget = 300
        assert direct.advice.post(sent[:30]) == []
        seen = [next(records)]
        assert direct.advice.post(sent[30:]) == []
    seen += islice(records, 59)
    assert ([record["id"] for record in seen], proxy.cuts) == ([e["id"] for e in sent], 1)


def test_a_post_goes_on_past_a_batch_of_bad_events(live, monkeypatch):
    monkeypatch.setattr(hedgerow.client, "BATCH_EVENTS", 2)
    marks = [85, 85, 1, 85, 85]
    answers = ({"student": "a", "question": "q", "correct": m, "school": "x"} for m in marks)
    with pytest.warns(UserWarning, match="school"):
        assert [problem["index"] for problem in live.answers.post(answers)] == [0, 1, 3, 4]


def test_errors_have_types(live, proxy):
    with pytest.raises(Rejected) as rejected:
        live.answers.learn(student="a", question="q", correct=85)
    assert isinstance(rejected.value, hedgerow.InputError)
    assert rejected.value.reason == "out of range"
    with pytest.raises(hedgerow.InputError, match="did you mean `tags`"):
        live.answers.predict(student="a", question="q", tag="t")
    for token in (None, "reader"):
        with pytest.raises(Forbidden):
            hedgerow.Client(proxy.url, token).advice.learn({"a": 1}, 1)
    with socket.socket() as closed, pytest.raises(Unavailable):  # noqa: PT012
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        hedgerow.Client(url, retries=1).advice.predict({"a": 1})


def test_the_manual_s_example_runs(proxy, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "http.md").read_text()
    (code,) = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    monkeypatch.setenv("HEDGEROW_TOKEN", TOKEN)
    names = {}
    exec(code.replace("http://127.0.0.1:8080", proxy.url), names)
    assert len(names["result"].forecasts) == 1000
