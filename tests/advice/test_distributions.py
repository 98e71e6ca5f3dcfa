"""Quantiles and classes."""

import math

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from tests.services.runtime.hosts import processor, records
from tests.stages import logs

import hedgerow
from hedgerow.advice.events import AdviceForecast
from hedgerow.files import read_log
from hedgerow.replaying import replay_log

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
CLASSES = ["away", "draw", "home"]


def quantile_log(steps=1500):
    """Three experts that are too sure of themselves. One sleeps at times, and one is once wild."""
    random = np.random.default_rng(0)
    centres = random.normal(50, 10, steps)
    values = centres[:, None, None] + random.normal(size=(steps, 3, 1)) * [[0.2], [0.5], [2]]
    values = values + 0.6 * norm.ppf(LEVELS)
    values[steps // 2, 0, 0] = 1e7
    step, expert, level = np.indices(values.shape).reshape(3, -1)
    log = {"time": step, "expert": np.array(list("abc"))[expert], "quantile": LEVELS[level]}
    log |= {"value": values.ravel(), "outcome": (centres + random.normal(size=steps))[step]}
    return pl.DataFrame(log).remove(pl.col("time") % 7 == 0, expert="b")


def class_log(steps=300):
    random = np.random.default_rng(1)
    chances = random.dirichlet([1, 1, 1], (steps, 4))
    chances[:, 3] = np.eye(3)[random.integers(3, size=steps)]
    happened = np.array([random.choice(CLASSES, p=row) for row in chances[:, 0]])
    step, expert, label = np.indices(chances.shape).reshape(3, -1)
    log = {"time": step, "expert": np.array(list("abcd"))[expert], "value": chances.ravel()}
    return pl.DataFrame(log | {"class": np.array(CLASSES)[label], "outcome": happened[step]})


def matrix(result, name="forecast"):
    return result.forecasts[name].to_numpy().reshape(len(result.table), -1)


def test_quantiles_never_cross_and_are_calibrated():
    result = hedgerow.replay(quantile_log())
    forecasts, outcomes = matrix(result), matrix(result, "outcome")
    assert (np.diff(forecasts) >= 0).all()
    assert np.abs(forecasts - outcomes).max() < 20
    np.testing.assert_allclose((outcomes <= forecasts).mean(axis=0), LEVELS, atol=0.025)
    errors = outcomes - forecasts
    assert result.summary["mean_loss"] == pytest.approx(np.mean(errors * (LEVELS - (errors < 0))))
    assert result.forecasts["loss"].mean() == pytest.approx(result.summary["mean_loss"])
    assert result.summary["mean_loss"] < result.summary["baselines"]["median"]
    assert (result.weights["regret"] <= result.weights["bound"]).all()


def test_quantiles_are_made_from_points():
    points = quantile_log().filter(quantile=0.5).drop("quantile")
    result = hedgerow.replay(points, quantiles=LEVELS[::-1])
    assert result.forecasts["quantile"][:5].to_list() == LEVELS.tolist()
    assert list(result.summary["quantiles"].values()) == pytest.approx(LEVELS, abs=0.025)
    assert (np.diff(matrix(result)) >= 0).all()
    theirs = result.weights.filter(expert="c").select(pl.col("loss") / pl.col("steps")).item()
    assert result.summary["experts"]["c"]["mean_loss"] == pytest.approx(theirs)


@pytest.mark.parametrize("loss", ["log", "brier", "square"])
def test_classes_have_the_bound_of_the_aggregating_algorithm(loss):
    result = hedgerow.replay(class_log(), loss=loss)
    chances, happened = matrix(result), matrix(result, "class") == matrix(result, "outcome")
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    ours = -np.log(chances[happened]) if loss == "log" else ((chances - happened) ** 2).sum(axis=1)
    assert result.summary["mean_loss"] == pytest.approx(ours.mean())
    assert result.summary["best_expert"] == "a"
    for expert in result.weights.to_dicts():
        theirs = result.summary["experts"][expert["expert"]]["mean_loss"] * 300
        assert expert["regret"] == pytest.approx(ours.sum() - theirs, abs=0.01)  # The cap.
        assert expert["regret"] <= expert["bound"] + 1e-9
        assert expert["bound"] == pytest.approx(math.log(4))


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_an_opponent_who_sees_the_chances_stays_within_the_bound(loss):
    random, pipeline = np.random.default_rng(2), logs.pipeline("advice", loss=loss)
    for _ in range(60):
        event = {"expert": list("aaaabbbbcccc"), "class": list("wxyz") * 3}
        event["value"] = random.dirichlet([0.2] * 4, 3).ravel().tolist()
        (levels,) = pipeline.process(logs.batch("advice", [event])).rows["distribution"].to_pylist()
        surprises = np.array([level["forecast"] for level in levels]) - event["value"][:4]
        pipeline.process(
            logs.batch("advice", [event | {"outcome_class": "wxyz"[surprises.argmin()]}])
        )
        assert max(pipeline.aggregator.weights()["regret"].to_pylist()) <= math.log(3) + 1e-9


@pytest.mark.parametrize(
    ("log", "settings"),
    [(quantile_log(60), {}), (class_log(60), {}), (class_log(60), {"loss": "log"})],
    ids=["quantiles", "brier", "log"],
)
def test_late_outcomes_batch_cuts_and_row_order_change_nothing(log, settings):
    log = log.with_columns(outcome_time=pl.col("time") + 3)
    whole = hedgerow.replay(log, **settings)
    shuffled = read_log(log.sample(fraction=1, shuffle=True, seed=1))
    in_pieces = replay_log(shuffled, logs.pipeline("advice", **settings), batch_rows=7)
    np.testing.assert_array_equal(matrix(whole), matrix(in_pieces))

    # The same events, with outcomes that come by target.
    sent, events = whole.log.events.drop_columns(["row", "time", "outcome_time"]).to_pylist(), []
    outcomes = [{n: event.pop(n) for n in ("outcome", "outcome_class")} for event in sent]
    for step, event in enumerate(sent):
        events += [outcomes[step - 3] | {"target": step - 3}] * (step >= 3)
        events.append({n: v for n, v in event.items() if v} | {"target": step})
    rows, rejects = logs.run("advice", events, **settings)
    assert rejects.is_empty()
    issued, settled = rows.filter(pl.col("loss").is_null()), rows.drop_nulls("loss")
    assert issued["distribution"].to_list() == whole.table["distribution"].to_pylist()
    assert settled["distribution"].to_list() == issued["distribution"][:-3].to_list()
    assert settled["loss"].to_list() == whole.table["loss"][:-3].to_pylist()


def test_an_expert_may_leave_out_a_quantile_or_give_them_crossed():
    event = {
        "expert": list("aabbc"),
        "quantile": [0.9, 0.1, 0.1, 0.9, 0.1],
        "value": [1, 3, 1, 3, 2],
    }
    ((low, high),) = logs.run("advice", [event])[0]["distribution"]
    assert (low["quantile"], high["quantile"]) == (0.1, 0.9)
    assert 1 < low["forecast"] < high["forecast"] < 3


TWO = {"expert": ["a", "a"], "value": [0.4, 0.6]}


@pytest.mark.parametrize(
    ("event", "settings", "detail"),
    [
        (TWO, {}, "lists of one length"),
        (TWO | {"quantile": [0.5]}, {}, "lists of one length"),
        (TWO | {"quantile": [0.1, 0.9], "advice": {"b": 1}}, {}, "lists of one length"),
        (TWO | {"quantile": [10, 90]}, {}, "`quantile` is 10, not between 0 and 1"),
        (TWO | {"quantile": [0.5, 0.5]}, {}, "a advises twice"),
        (TWO | {"quantile": [0.1, 0.9]}, {"bounds": (0, 0.5)}, "`value` is 0.6, not from 0 to 0.5"),
        (TWO | {"quantile": [0.1, 0.9]}, {"rule": "adaptive"}, "need the robust rule"),
        (TWO | {"quantile": [0.1, 0.9]}, {"quantiles": (0.25, 0.75)}, "quantiles of its own"),
        (TWO | {"quantile": [0.1, 0.9]}, {"quantiles": (0.1,)}, "quantiles of its own"),
        (TWO | {"class": ["x", "y"]}, {"quantiles": (0.1, 0.9)}, "classes have no `quantiles`"),
        (TWO | {"class": ["x", "y"], "value": [0.4, 0.1]}, {}, "sum to 0.5"),
        (TWO | {"class": ["x", "y"], "outcome_class": "z"}, {}, "'z' is none of the classes"),
        (TWO | {"class": ["x", "y"], "outcome": 1}, {}, "is the `outcome_class`"),
        (TWO | {"class": ["x", "y"]}, {"loss": "absolute"}, "loss=log or loss=brier"),
        ({"advice": {"a": 0.5}}, {"loss": "brier"}, "is for classes"),
        ({"expert": [*range(400)], "class": [*range(400)], "value": [1] * 400}, {}, "100,000"),
    ],
)
def test_a_reject_names_its_cause(event, settings, detail):
    assert detail in logs.run("advice", [event], **settings)[1]["detail"].item()


def test_the_setting_may_repeat_a_tables_own_quantiles():
    assert logs.run("advice", [TWO | {"quantile": [0.9, 0.1]}], quantiles=(0.1, 0.9))[1].is_empty()


def test_a_stream_of_numbers_takes_no_classes():
    events = [{"advice": {"a": 1}, "outcome": 1}, TWO | {"class": ["x", "y"], "outcome_class": "x"}]
    assert "both classes and numbers" in logs.run("advice", events)[1]["detail"].item()


def test_real_forecasts_are_merged_better_than_by_their_median_or_mean(real_data):
    flu = hedgerow.replay(real_data / "advice" / "flusight_2023-2025.parquet")
    assert flu.summary["baselines"]["median"] == pytest.approx(32.30, abs=0.005)
    assert flu.summary["mean_loss"] < 0.93 * 32.30
    assert 0.87 < flu.summary["quantiles"]["0.95"] - flu.summary["quantiles"]["0.05"] < 0.93
    for level, share in flu.summary["quantiles"].items():
        assert share == pytest.approx(float(level), abs=0.035)
    assert (np.diff(matrix(flu)) >= 0).all()
    for name, most in {"de": 0.995 * 3.330, "np": 0.975 * 1.631}.items():
        log = real_data / "advice" / f"power_{name}.csv.gz"
        assert hedgerow.replay(log).summary["mean_absolute_error"] < most
        shares = hedgerow.replay(log, quantiles=LEVELS).summary["quantiles"]
        assert list(shares.values()) == pytest.approx(LEVELS, abs=0.02)


def test_a_service_replies_with_the_distribution():
    sent = [
        TWO | {"stream": "q", "quantile": [0.1, 0.9]},
        TWO | {"class": [0, 1], "outcome_class": 1},
    ]
    (output,) = processor("advice").process(records(sent)).outputs
    quantiles, classes = (msgspec.json.decode(v, type=AdviceForecast) for v in output.values)
    assert [(q.quantile, q.forecast) for q in quantiles.distribution] == [(0.1, 0.4), (0.9, 0.6)]
    assert [level.label for level in classes.distribution] == ["0", "1"]
    assert classes.loss == pytest.approx(2 * 0.4**2)


def test_an_expert_is_scored_on_the_quantiles_that_it_left_out_too():
    rows = {"expert": list("aaab"), "quantile": [0.1, 0.5, 0.9, 0.9], "value": [8.0, 9, 12, 12]}
    experts = hedgerow.replay(pl.DataFrame(rows | {"time": 1, "outcome": 10.0})).summary["experts"]
    assert [each["mean_loss"] for each in experts.values()] == pytest.approx([0.3, 0.3])


def test_quantiles_that_are_far_too_wide_are_soon_narrowed():
    centres = pl.col("value").median().over("time", "expert")
    wide = quantile_log(1000).with_columns(value=centres + 7 * (pl.col("value") - centres))
    result = hedgerow.replay(wide.filter(pl.col("value") < 1000))
    below = matrix(result, "outcome") <= matrix(result)
    np.testing.assert_allclose(below[200:].mean(axis=0), LEVELS, atol=0.03)
