"""One event at a time: the quick way in, and what a failure leaves behind."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.stages import logs

import hedgerow
from hedgerow.family import Family
from hedgerow.simulation import simulate_answers, simulate_trades

NAMES = st.text(st.characters(codec="utf-8"), max_size=300) | st.integers(-(2**65), 2**65)
NAMES |= st.sampled_from([" a", "e\u0301", "é", 7.0, np.int64(7), np.str_("a"), "x" * 1001])
MOMENTS = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1))
ZONED = MOMENTS.map(lambda t: t.replace(tzinfo=timezone(timedelta(hours=-5))))
TIMES = MOMENTS | ZONED | (MOMENTS | ZONED).map(datetime.isoformat) | MOMENTS.map(pd.Timestamp)
TIMES |= st.floats(-1e9, 2e12) | st.sampled_from(
    [None, pd.NaT, date(2030, 1, 2), "20300102", 10**9]
)


def outcome(call):
    try:
        return call()
    except hedgerow.InputError:
        return "refused"


@given(student=NAMES, question=NAMES, tags=st.lists(NAMES, max_size=20), time=TIMES)
def test_the_quick_way_reads_an_event_as_the_general_decoder_does(student, question, tags, time):
    event = {"student": student, "question": question, "tags": tags, "time": time}
    forecaster = hedgerow.ExamForecaster("paper", counts="tag")

    def as_a_batch():
        (reply,) = forecaster._process(event, explain=True).drop_columns("row").to_pylist()
        return reply

    outcome(lambda: forecaster.learn(event, correct=True))
    assert outcome(lambda: forecaster.explain(event)) == outcome(as_a_batch)


def test_a_trade_is_explained_as_a_replay_explains_it():
    log = simulate_trades(200, seed=1)
    forecaster, last = hedgerow.VolForecaster(), log.row(-1, named=True)
    forecaster.replay(log[:-1])
    replayed = hedgerow.replay(log, explain=True).table.drop_columns("row").to_pylist()[-1]
    unknown = dict.fromkeys(["outcome", "loss", "severity_widths", "severity_ticks"])
    assert forecaster.explain(last) == replayed | unknown | {"flagged": False}
    assert forecaster.explain(last)["time"].tzinfo == UTC


class Faulty(hedgerow.Expert):
    name, fails = "faulty", None

    def predict(self, event):
        if self.fails == "predict":
            raise ZeroDivisionError
        return 0.3

    def learn(self, event, outcome):
        if self.fails == "learn":
            raise ZeroDivisionError


@pytest.mark.parametrize("method", ["predict", "learn"])
@pytest.mark.parametrize(
    ("kind", "simulate"),
    [(hedgerow.VolForecaster, simulate_trades), (hedgerow.ExamForecaster, simulate_answers)],
)
def test_an_expert_that_raises_leaves_nothing_learned(kind, simulate, method):
    expert, log = Faulty(), simulate(50, seed=1)
    forecaster, last = kind(experts=[expert]), log.row(-1, named=True)
    forecaster.replay(log[:-1])
    before, forecast = forecaster._pipeline.__getstate__(), forecaster.predict(last)
    expert.fails = method
    with pytest.raises(ZeroDivisionError):
        forecaster.learn(last, id="retried")
    assert forecaster._pipeline.__getstate__() == before
    expert.fails = None
    assert forecaster.learn(last, id="retried") == forecast


class Raises(Family):
    name = "raises"

    def __init__(self, store):
        pass

    @staticmethod
    @numba.njit
    def advise(state, trade, out):
        if trade.strike == 13:
            raise ZeroDivisionError


def test_so_does_a_compiled_family():
    forecaster, log = hedgerow.VolForecaster(experts=[Raises]), simulate_trades(50, seed=1)
    forecaster.replay(log)
    before = forecaster._pipeline.__getstate__()
    with pytest.raises(ZeroDivisionError):
        forecaster.learn(log.row(-1, named=True), strike=13, iv=0.2)
    assert forecaster._pipeline.__getstate__() == before


def test_threads_may_share_a_forecaster():
    forecaster, log = hedgerow.ExamForecaster(), simulate_answers(3000, seed=1)
    forecaster.replay(log)
    events = log.to_dicts()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(forecaster.predict, events)) == list(
            map(forecaster.predict, events)
        )


def test_an_ask_releases_no_held_outcome_but_sees_those_that_are_due():
    advice = {"advice": {"low": 0.0, "high": 1.0}}
    held = [advice | {"outcome": 1, "time": n, "outcome_time": 100 + n} for n in range(5)]
    asks = [advice | {"time": "2100-01-01"}, advice | {"time": 50}]
    later = advice | {"outcome": 1, "time": 200}
    forecasts = logs.run("advice", [*held, *asks, later])[0]["forecast"].to_list()
    assert forecasts[-3] == forecasts[-1] > forecasts[-2] == forecasts[0]


def test_a_settlement_that_came_too_soon_can_be_sent_again():
    settle = {"id": "s", "target": "x", "outcome": 1}
    _, rejects = logs.run("advice", [settle, {"advice": {"a": 1}, "target": "x"}, settle])
    assert rejects.select("row", "reason").rows() == [(0, "unknown target")]


@pytest.mark.parametrize("setting", [{"quantile": 0.9}, {"share": 0.1}])
def test_a_setting_that_would_be_ignored_is_refused(setting):
    with pytest.raises(hedgerow.InputError, match="would be ignored without"):
        hedgerow.Aggregator(**setting)


class Echo(hedgerow.Expert):
    name = "echo"

    def __init__(self):
        self.seen = []

    def predict(self, event):
        self.seen.append((event["id"], event["extra"]))


@pytest.mark.parametrize(
    ("kind", "simulate"),
    [(hedgerow.VolForecaster, simulate_trades), (hedgerow.ExamForecaster, simulate_answers)],
)
def test_an_expert_sees_the_id_and_further_fields_by_every_way_in(kind, simulate):
    echo, extra = Echo(), {"venue": "CBOE", "lots": 3}
    log, forecaster = simulate(20, seed=1)[:1], kind(experts=[echo])
    forecaster.learn(log.row(0, named=True), id=1, extra=extra)
    forecaster.replay(log.with_columns(id=2, extra=extra))
    rows = logs.batch(kind.kind, [json.loads(log.write_ndjson()) | {"id": 3, "extra": extra}])
    for stage in logs.pipeline(kind.kind, experts=[echo]).stages:
        rows = stage.process(rows).rows
    assert echo.seen == [(id, extra) for id in "123"]
