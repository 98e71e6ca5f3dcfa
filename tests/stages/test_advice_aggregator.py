import numpy as np
import polars as pl
import pytest
from tests.stages import logs

import hedgerow

ADVICE = {"low": 1.0, "high": 3.0}


def test_a_log_of_advice_gives_what_the_table_gives():
    random = np.random.default_rng(0)
    outcomes = random.normal(size=300)
    advice = outcomes[:, None] + random.normal(size=(300, 3)) * [0.1, 1, 2]
    advice[random.random(advice.shape) < 0.4] = np.nan
    result = hedgerow.replay(pl.DataFrame(advice, ["a", "b", "c"]).with_columns(outcome=outcomes))
    run = hedgerow.aggregate(advice, outcomes)
    np.testing.assert_array_equal(result.forecasts["forecast"].to_numpy(), run.forecasts)
    np.testing.assert_allclose(result.weights.sort("expert")["bound"], run.bound)


def test_the_issued_forecast_is_scored_when_its_target_settles():
    events = [{"advice": ADVICE, "target": "x"}, {"advice": ADVICE, "target": "y"}]
    events += [{"target": "y", "outcome": 3}, {"advice": ADVICE}, {"target": "x", "outcome": 3}]
    pipeline = logs.pipeline("advice")
    forecasts = logs.frame([pipeline.process(logs.batch("advice", events)).rows])
    assert forecasts["loss"].to_list() == [None, None, 1, None, 1]
    assert forecasts["forecast"][3] > forecasts["forecast"][4] == 2
    weights = pl.DataFrame(pipeline.aggregator.weights())
    assert weights.select("expert", "regret").rows() == [("high", 2), ("low", -6)]
    assert (weights["regret"] <= weights["bound"]).all()


def test_a_target_is_pending_once_settles_once_and_lapses():
    issue, settle = {"advice": ADVICE, "target": "x"}, {"target": "x", "outcome": 2}
    others = [{"advice": ADVICE, "outcome": 2}] * 3
    events = [settle, issue, issue, settle, settle, issue, *others, settle]
    _, rejects = logs.run("advice", events, patience=3)
    assert rejects.select("row", "reason").rows() == [
        (0, "unknown target"),
        (2, "repeated target"),
        (4, "unknown target"),
        (9, "unknown target"),
    ]


@pytest.mark.parametrize("delay", [1, 5])
def test_a_replay_learns_each_outcome_at_its_time_and_no_sooner(delay, tmp_path):
    random = np.random.default_rng(1)
    outcomes = np.cumsum(random.normal(size=80))
    advice = outcomes[:, None] + random.normal(size=(80, 2)) * [0.3, 2]
    times = 1.9e9 + np.arange(80)
    log = pl.DataFrame(advice, ["a", "b"]).with_columns(
        outcome=outcomes, time=times, outcome_time=times + delay
    )
    merger, issued = hedgerow.Aggregator(), []
    for step in range(80):
        if step >= delay:
            merger.learn(advice[step - delay], outcomes[step - delay], issued[step - delay])
        issued.append(merger.predict(advice[step]))

    halves = [hedgerow.replay(half, state=tmp_path / "state") for half in (log[:40], log[40:])]
    forecasts = pl.concat([half.forecasts for half in halves])
    assert forecasts["forecast"].to_list() == issued
    np.testing.assert_allclose(forecasts["loss"], (issued - outcomes) ** 2)
    np.testing.assert_allclose(halves[1].weights.sort("expert")["bound"], [*merger.bound.values()])


def test_advice_outside_the_bounds_is_rejected_by_name():
    _, rejects = logs.run("advice", [{"advice": ADVICE, "outcome": 1}], bounds=(0, 2))
    assert rejects["detail"].to_list() == ["'high' advises 3, not from 0 to 2"]
