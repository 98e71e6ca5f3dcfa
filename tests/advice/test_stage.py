import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tests.stages import logs

import hedgerow
from hedgerow.engine.state import file
from hedgerow.settings import Settings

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


@pytest.mark.parametrize("settings", [{}, {"rule": "adaptive"}, {"loss": "log"}], ids=str)
def test_rows_that_share_a_time_never_learn_from_each_other(settings):
    random = np.random.default_rng(2)
    log = pl.DataFrame(random.random((60, 3)), ["a", "b", "outcome"])
    log = log.with_columns(time=1.9e9 + np.arange(60) // 10)
    changed = log.with_columns(outcome=np.where(np.arange(60) < 30, log["outcome"], 0.0))
    first, second = (hedgerow.replay(each, **settings) for each in (log, changed))
    same = first.forecasts["forecast"] == second.forecasts["forecast"]
    assert same.to_list() == [True] * 40 + [False] * 20
    assert first.weights["steps"].to_list() == [60, 60]
    assert first.pipeline.aggregator.scores().sums["scored"].tolist() == [60]


def test_distinct_times_give_what_no_times_give_and_reading_weights_changes_nothing():
    random = np.random.default_rng(3)
    events = [
        {"advice": dict(zip("ab", row, strict=False)), "outcome": row[2]}
        for row in random.random((40, 3))
    ]
    pipeline, rows = logs.pipeline("advice"), []
    for step, event in enumerate(events):
        rows.append(pipeline.process(logs.batch("advice", [event | {"time": step}])).rows)
        assert pipeline.aggregator.weights()["steps"].to_pylist() == [step + 1] * 2
    ask = {"advice": ADVICE | {"a": 0.5}}
    rows.append(pipeline.process(logs.batch("advice", [ask])).rows)
    assert logs.frame(rows)["forecast"].equals(logs.run("advice", [*events, ask])[0]["forecast"])


def test_one_outcome_settles_every_horizon_that_aimed_at_it():
    issue = {"advice": ADVICE, "target": "friday", "series": "north"}
    events = [issue | {"horizon": h} for h in (3, 2, 2, 1)] + [issue | {"series": "south"}]
    events += [{"target": "friday", "series": "north", "outcome": 3}] * 2
    pipeline = logs.pipeline("advice")
    rejects = logs.frame([pipeline.process(logs.batch("advice", events)).rejects])
    assert rejects.select("row", "reason").rows() == [(2, "repeated target"), (6, "unknown target")]
    weights = pl.DataFrame(pipeline.aggregator.weights())
    assert weights.select("expert", "steps", "regret").rows() == [("high", 3, 3), ("low", 3, -9)]


def many_series(count, steps, noise):
    """`noise` gives each series' and expert's error, as a part of the series' scale."""
    random = np.random.default_rng(4)
    scales = 10 ** random.uniform(-4, 4, count)
    outcomes = random.normal(10, 1, (steps, count))
    advice = outcomes[..., None] + random.normal(size=(steps, count, 3)) * noise
    log = pl.DataFrame((advice * scales[:, None]).reshape(-1, 3), ["a", "b", "c"]).with_columns(
        outcome=(outcomes * scales).ravel(),
        series=np.tile(np.arange(count), steps),
        time=np.repeat(np.arange(steps), count),
    )
    return log, scales


def scaled_losses(log, scales, **options):
    losses = hedgerow.replay(log, **options).forecasts["loss"].to_numpy()
    return losses.reshape(-1, len(scales)) / scales**2


def test_series_of_any_scales_share_what_is_learned():
    log, scales = many_series(2000, 3, [0.1, 1, 2])
    assert scaled_losses(log, scales)[1:].mean() < 0.03
    assert scaled_losses(log.rename({"series": "stream"}), scales)[1:].mean() > 0.1


@pytest.mark.parametrize("part", ["series", "horizon"])
def test_a_series_or_horizon_departs_as_its_own_evidence_grows(part):
    noise = np.tile([0.1, 1, 2], (20, 1))
    noise[0] = 2, 1, 0.1
    log, scales = many_series(20, 400, noise)
    losses = scaled_losses(log.rename({"series": part}), scales, columns={"outcome_time": ""})
    assert losses[200:, 0].mean() < 0.1
    assert losses[200:, 1:].mean() < 0.015


def test_a_wild_outcome_at_many_horizons_is_soon_forgotten():
    log, _ = many_series(24, 200, [0.1, 1, 2])
    log = log.rename({"series": "horizon"}).with_columns(outcome_time=pl.col("time") + 1)
    wild = log.with_columns(outcome=pl.when(time=100).then(1e30).otherwise("outcome"))
    clean, after = (hedgerow.replay(each).forecasts["loss"][101 * 24 :] for each in (log, wild))
    assert after.mean() < 1.1 * clean.mean()


def test_a_stream_of_format_1_goes_on_from_its_weights_and_bounds(tmp_path):
    stored = Path(__file__).parents[1] / "engine" / "formats" / "1" / "advice-default.state.gz"
    (tmp_path / "state").write_bytes(gzip.decompress(stored.read_bytes()))
    old, new = logs.pipeline("advice", rule="adaptive"), logs.pipeline("advice")
    for pipeline in (old, new):
        pipeline.__setstate__(file.load(tmp_path / "state", "advice").stages)
    assert_frame_equal(*(pl.DataFrame(each.aggregator.weights()) for each in (old, new)))


@pytest.mark.parametrize(("bounds", "rule"), [(None, "adaptive"), ((0, 4), "aa")])
def test_an_aggregator_of_format_1_keeps_the_rule_that_was_its_default(bounds, rule, tmp_path):
    old = hedgerow.Aggregator(bounds=bounds, rule=rule)
    old.learn(ADVICE, 2.5)
    (parts,) = old.__getstate__().stages
    del parts["memos"]
    file.save(tmp_path / "state", file.Saved("an Aggregator", Settings(bounds=bounds), [parts]))
    new = hedgerow.Aggregator.load(tmp_path / "state")
    assert (new.learn(ADVICE, 1.0), new.bound) == (old.learn(ADVICE, 1.0), old.bound)


SMALL, LARGE = {"a": 0.25, "b": 0.5}, {"a": 100.0, "b": 140.0}
QUANTILES = {"expert": ["a", "b"], "quantile": [0.5, 0.5], "value": [0.25, 0.5]}
CLASSES = {"expert": ["a", "a"], "class": ["won", "lost"], "value": [1.0, 0.0]}


def after_a_change(before, later, old, new):
    """The forecasts of `later`, and the stage, if the settings change just before them."""
    first, second = logs.pipeline("advice", **old), logs.pipeline("advice", **new)
    assert not first.process(logs.batch("advice", before)).rejects
    second.aggregator.adopt(first.aggregator, "default", same_settings=False)
    rows, rejects = second.process(logs.batch("advice", later))
    assert not rejects
    return logs.frame([rows]), second.aggregator


@pytest.mark.parametrize("waits", ["for another time", "for its time", "for its target"])
@pytest.mark.parametrize(
    ("advice", "outcome", "new"),
    [
        ({"advice": LARGE}, {"outcome": 120}, {"loss": "log"}),
        ({"advice": LARGE}, {"outcome": 1}, {"bounds": (0, 1)}),
        ({"advice": LARGE}, {"outcome": 1}, {"bounds": (0, 1), "rule": "aa"}),
        (QUANTILES, {"outcome": 1}, {"loss": "log"}),
        (CLASSES, {"outcome_class": "won"}, {"loss": "absolute"}),
    ],
    ids=str,
)
def test_what_waits_and_does_not_suit_the_new_game_is_not_learned(advice, outcome, new, waits):
    before, first = advice | outcome | {"time": 1}, []
    if waits == "for its time":
        before |= {"outcome_time": 2}
    elif waits == "for its target":
        before = advice | {"target": "x"}
        first = [{"target": "x"} | (outcome if advice is CLASSES else {"outcome": 1})]
    later = [{"advice": SMALL, "outcome": 1, "time": time} for time in (3, 4, 5)]
    forecasts, stage = after_a_change([before], [*first, *later], {}, new)
    expected = logs.run("advice", later, **new)[0]
    for column in ("forecast", "loss"):
        assert forecasts[column].to_list() == [None] * len(first) + expected[column].to_list()
    assert stage.scores().sums["scored"].tolist() == [3]


def test_quantiles_that_were_issued_outside_the_new_bounds_are_scored_within_them():
    old = {"loss": "pinball", "quantiles": (0.1, 0.5, 0.9)}
    before = [*[{"advice": SMALL, "outcome": -50}] * 20, {"advice": SMALL, "target": "x"}]
    later = [{"target": "x", "outcome": 1}]
    forecasts, _ = after_a_change(before, later, old, old | {"bounds": (0, 1)})
    assert forecasts["forecast"][0] == 0 < forecasts["loss"][0] < 1


def test_what_waits_and_still_suits_the_new_game_is_learned():
    issue = {"target": "x", "advice": SMALL}
    before = [issue | {"horizon": 3}, issue | {"horizon": 2, "advice": LARGE}, issue]
    before += [{"advice": SMALL, "outcome": outcome, "time": 1} for outcome in (120, 1)]
    later = [{"target": "x", "outcome": 1, "time": 2}]
    forecasts, stage = after_a_change(before, later, {}, {"loss": "log"})
    assert forecasts["loss"].to_list() == pytest.approx([-np.log(0.375)])
    assert stage.weights()["steps"].to_pylist() == [3, 3]


@pytest.mark.parametrize(
    ("issue", "outcome"),
    [({"advice": {"a": 0.0}}, {"outcome": 1}), (CLASSES, {"outcome_class": "lost"})],
    ids=["a point", "classes"],
)
def test_a_forecast_issued_as_certain_has_a_finite_log_loss(issue, outcome):
    before, later = [issue | {"target": "x"}], [outcome | {"target": "x"}]
    forecasts, stage = after_a_change(before, later, {}, {"loss": "log"})
    assert forecasts["loss"].to_list() == pytest.approx([-np.log(1e-6)])
    assert np.isfinite(stage.weights()["bound"]).all()
