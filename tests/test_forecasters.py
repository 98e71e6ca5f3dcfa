import copy
import pickle
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hedgerow
from hedgerow.options.black import option_price
from hedgerow.simulation import simulate_answers, simulate_trades

BOOK = {"time": "2030-01-01", "expiry": "2031-01-01", "forward": 100}


@pytest.mark.parametrize(
    ("kind", "simulate"),
    [(hedgerow.VolForecaster, simulate_trades), (hedgerow.ExamForecaster, simulate_answers)],
)
def test_one_event_at_a_time_gives_what_a_replay_gives(kind, simulate, tmp_path):
    log = simulate(60, seed=3)
    replayed = hedgerow.replay(log).forecasts
    forecaster, forecasts = kind(), []
    for row in replayed["row"]:
        event = log.row(row, named=True)
        forecasts.append(forecaster.predict(event))
        assert forecaster.learn(event) == forecasts[-1]
        if row == 30:
            forecaster.save(tmp_path / "state")
            forecaster = kind.load(tmp_path / "state")
    assert forecasts == replayed["forecast"].to_list()


def test_a_forecaster_takes_logs_and_single_events_in_turn():
    log = simulate_answers(90, seed=3)
    forecaster = hedgerow.ExamForecaster()
    forecasts = forecaster.replay(log[:40]).forecasts["forecast"].to_list()
    forecaster.explain(log.row(40, named=True))
    forecasts += [forecaster.learn(event) for event in log[40:50].to_dicts()]
    forecasts += forecaster.replay(log[50:]).forecasts["forecast"].to_list()
    assert forecasts == hedgerow.replay(log).forecasts["forecast"].to_list()
    with pytest.raises(hedgerow.InputError, match="student"):
        forecaster.replay(simulate_trades(5))


def test_a_row_of_a_pandas_frame_is_an_event():
    trades = [BOOK | {"strike": 100, "type": "put", "iv": 0.2, "id": "a"}]
    frame = pd.DataFrame([*trades, BOOK | {"strike": 100, "type": "put"}])
    forecaster = hedgerow.VolForecaster("paper")
    forecaster.learn(frame.iloc[0])
    assert forecaster.predict(frame.iloc[1]) == pytest.approx(0.2)
    with pytest.raises(hedgerow.InputError, match="give its price or iv"):
        forecaster.learn(frame.iloc[1])


def test_any_blank_is_absent_and_any_collection_is_a_list():
    forecaster, plain = hedgerow.ExamForecaster(), hedgerow.ExamForecaster()
    forecaster.learn(student=1, question=2, correct=False, time=pd.NaT, course=pd.NA, tags=range(2))
    plain.learn(student=1, question=2, correct=0, tags=[0, 1])
    for questions in (range(2, 4), {2: "a", 3: "b"}.keys(), pl.Series([2, 3]), pd.Index([2, 3])):
        assert forecaster.chances(1, questions) == plain.chances(1, [2, 3])


def test_values_may_come_as_csv_pandas_numpy_or_a_database_gives_them():
    plain, forecaster = hedgerow.VolForecaster(), hedgerow.VolForecaster()
    plain.learn(BOOK, underlying="7", strike=100, type="put", price=5.5)
    given = {"underlying": 7.0, "strike": "100", "price": Decimal("5.5"), "iv": ""}
    forecaster.learn(BOOK, time=np.datetime64("2030-01-01", "ns"), type="put", **given)
    ask = BOOK | {"underlying": "7", "strike": 100, "type": "put"}
    assert forecaster.predict(ask) == plain.predict(ask) > 0
    assert forecaster.predict(ask, underlying="007") is None


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_as_its_original_does(clone):
    steps = [({"a": step / 9, "b": 0.5}, step % 2) for step in range(9)]
    for model, events in [
        (hedgerow.Aggregator(), steps),
        (hedgerow.ExamForecaster(), [(event,) for event in simulate_answers(9).to_dicts()]),
        (
            hedgerow.VolForecaster(),
            [(BOOK | {"strike": k, "type": "put", "iv": k / 400},) for k in range(90, 99)],
        ),
    ]:
        for event in events[:3]:
            model.learn(*event)
        twin = clone(model)
        assert [twin.learn(*e) for e in events[3:]] == [model.learn(*e) for e in events[3:]]


@pytest.mark.parametrize(
    ("expert", "cause"),
    [(hedgerow.Expert, "not as its class"), (hedgerow.Expert(), "`name`"), (id, "no `Family`")],
)
def test_what_is_no_expert_is_refused(expert, cause):
    with pytest.raises(hedgerow.InputError, match=cause):
        hedgerow.ExamForecaster(experts=[expert])


def test_a_smile_has_a_volatility_and_price_at_any_strike():
    forecaster = hedgerow.VolForecaster()
    assert forecaster.smile(BOOK) == []
    for strike, vol in [(110, 0.22), (90, 0.3), (100, 0.25)] * 3:
        forecaster.learn(BOOK, strike=strike, type="call", iv=vol)
    seen = forecaster.smile(BOOK)
    assert [point["strike"] for point in seen] == [90, 90, 100, 100, 110, 110]

    (point,) = forecaster.smile(BOOK, strikes=np.array([95.0]), type="put", rate=0.05)
    assert 0.25 < point["iv"] < 0.3
    assert point["low"] < point["iv"] < point["high"]
    terms = {"strike": 95, "years": 1, "is_call": False, "forward": 100, "rate": 0.05}
    assert point["price"] == pytest.approx(option_price(point["iv"], **terms))


def test_a_forecast_names_its_leading_experts():
    forecaster = hedgerow.VolForecaster("paper")
    forecaster.learn(BOOK, strike=97.5, type="put", iv=0.3)
    reply = forecaster.explain(BOOK, strike=97.5, type="put", time=datetime(2030, 1, 2))
    assert reply["leaders"] == [
        {"expert": f"vicinity 2031-01-01T00:00 97.5 97.5 {kind}", "advice": 0.3, "weight": 0.5}
        for kind in ("all", "puts")
    ]


@pytest.mark.filterwarnings("ignore:unknown question")
def test_chances_use_each_questions_tags_and_strengths_tell_tags_apart():
    forecaster = hedgerow.ExamForecaster()
    for number in range(40):
        tag = ["sums", "roots"][number % 2]
        for student in "ab":
            strong = (student == "a") == (tag == "sums")
            forecaster.learn(student=student, question=number, tags=[tag], correct=strong)
    assert forecaster.chances("a", [0, "new"]) == {
        "0": forecaster.predict(student="a", question=0, tags=["sums"]),
        "new": forecaster.predict(student="a", question="new"),
    }
    strengths = forecaster.strengths("a", ["sums", "roots"])
    assert strengths["sums"] > 0.6 > 0.4 > strengths["roots"]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_forgotten_student_is_a_stranger_and_is_not_in_the_state(preset, tmp_path):
    forecaster = hedgerow.ExamForecaster(preset, counts="student,tag")
    for question in range(9):
        forecaster.learn(student="pupil-4711", question=question, tags=["t"], correct=1)
    forecaster.save(tmp_path / "state")
    assert b"pupil-4711" in (tmp_path / "state").read_bytes()

    forecaster.forget("pupil-4711")
    forecaster.save(tmp_path / "state")
    assert b"pupil-4711" not in (tmp_path / "state").read_bytes()
    chances = [forecaster.predict(student=s, question=1, tags=["t"]) for s in ("pupil-4711", "new")]
    assert chances[0] == chances[1]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"iv": 0}, "`iv` is 0"),
        ({"price": 500}, "above the maximum"),
        ({}, "give its price or iv"),
        ({"iv": 0.2, "time": "soon"}, "'soon', not ISO 8601"),
        ({"iv": 0.2, "type": "straddle"}, "type"),
        ({"iv": 0.2, "id": "\ud800"}, "surrogates"),
    ],
)
def test_an_unusable_event_raises(fields, cause):
    with pytest.raises(hedgerow.InputError, match=cause):
        hedgerow.VolForecaster().learn(BOOK | {"strike": 100, "type": "call"} | fields)


@pytest.mark.parametrize("fold", [0, 1])
def test_a_time_in_a_zone_is_the_same_instant_as_the_clocks_go_back(fold):
    time = datetime(2029, 11, 4, 1, 30, 0, 250, ZoneInfo("America/New_York"), fold=fold)
    reply = hedgerow.ExamForecaster().explain(student="s", question="q", time=time)
    assert reply["time"] == time.astimezone(UTC)
