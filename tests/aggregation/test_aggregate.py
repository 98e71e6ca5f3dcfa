import pickle

import numpy as np
import pandas as pd
import pytest

import hedgerow

RULES = [
    {},
    {"bounds": (0, 1), "rule": "aa"},
    {"rule": "adaptive"},
    {"rule": "fixed-share"},
    {"loss": "log"},
]
every_rule = pytest.mark.parametrize("options", RULES, ids=str)


@pytest.fixture
def game():
    random = np.random.default_rng(5)
    outcomes = random.uniform(0.2, 0.8, 400)
    advice = (outcomes[:, None] + random.normal(size=(400, 4)) * [0.02, 0.1, 0.2, 0.4]).clip(0, 1)
    advice[random.random(advice.shape) < 0.3] = np.nan
    return advice, outcomes


@every_rule
def test_a_step_with_nobody_awake_is_as_if_it_had_not_happened(game, options):
    advice, outcomes = game
    run = hedgerow.aggregate(
        np.insert(advice, 9, np.nan, axis=0), np.insert(outcomes, 9, 0.5), **options
    )
    assert np.isnan(run.forecasts[9])
    plain = hedgerow.aggregate(advice, outcomes, **options)
    np.testing.assert_array_equal(np.delete(run.forecasts, 9), plain.forecasts)


@every_rule
def test_a_later_outcome_changes_no_earlier_forecast(game, options):
    advice, outcomes = game
    changed = np.append(outcomes[:200], 1 - outcomes[200:])
    first, second = (
        hedgerow.aggregate(advice, y, **options).forecasts for y in (outcomes, changed)
    )
    np.testing.assert_array_equal(first[:201], second[:201])
    assert not np.allclose(first[201:], second[201:], equal_nan=True)


@every_rule
def test_the_order_of_columns_does_not_matter(game, options):
    advice, outcomes = game
    first, second = (hedgerow.aggregate(x, outcomes, **options) for x in (advice, advice[:, ::-1]))
    np.testing.assert_allclose(first.forecasts, second.forecasts, rtol=1e-9)


@every_rule
def test_steps_with_asks_and_a_restore_give_what_the_table_gives(game, options, tmp_path):
    advice, outcomes = game
    merger, forecasts = hedgerow.Aggregator(**options), []
    for step, (row, outcome) in enumerate(zip(advice, outcomes, strict=True)):
        merger.predict({"stranger": 0.5, "a": 0.1})
        named = {name: x for name, x in zip("abcd", row, strict=True) if step % 2 or x == x}
        forecast = merger.predict(named)
        assert merger.learn(named, outcome) == forecast
        forecasts.append(forecast)
        if step % 150 == 0:
            merger.save(tmp_path / "state")
            merger = hedgerow.Aggregator.load(tmp_path / "state")
    run = hedgerow.aggregate(advice, outcomes, **options)
    np.testing.assert_array_equal(np.array(forecasts, float), run.forecasts)
    assert merger.bound == pytest.approx(dict(zip("abcd", run.bound, strict=True)))
    assert merger.weights == pytest.approx(dict(zip("abcd", run.final_weights, strict=True)))


@every_rule
def test_the_others_forecast_when_a_far_leader_sleeps(options):
    advice = np.tile([1.0, 0.0, 0.0], (5000, 1))
    advice[-2] = np.nan, 0.3, 0.3
    run = hedgerow.aggregate(advice, np.ones(5000), **options)
    assert run.forecasts[-2] == pytest.approx(0.3)
    assert run.forecasts[-1] > 0.9


def test_products_of_likelihoods_give_what_their_logarithms_give():
    # Each expert falls thousands of nats behind and returns, and at times only laggards are awake.
    random = np.random.default_rng(3)
    outcomes = np.repeat([0, 1, 0.3, 0], 1500)
    advice = np.tile([0.001, 0.999, 0.4, 0.9], (len(outcomes), 1))
    advice[random.random(advice.shape) < 0.2] = np.nan
    products = hedgerow.aggregate(advice, outcomes, loss="log", prior=[1, 2, 3, 4])
    logarithms = hedgerow.aggregate(advice, outcomes, loss="log", prior=[1, 2, 3, 4], eta=1)
    for name in ("forecasts", "weights", "regret", "bound"):
        np.testing.assert_allclose(getattr(products, name), getattr(logarithms, name), atol=1e-7)
    assert products.regret.min() < -2000


def test_a_missing_cell_of_a_pandas_frame_sleeps():
    advice = pd.DataFrame({"a": [1, None], "b": [2, 3]}).convert_dtypes()
    assert hedgerow.aggregate(advice, [1, 2]).forecasts.tolist() == [1.5, 3]


@pytest.mark.parametrize("rule", [None, "aa"])
def test_large_equal_losses_leave_equal_weights(rule):
    advice = np.tile([1000.0, 1200.0], (10**6, 1))
    run = hedgerow.aggregate(advice, np.full(10**6, 1100.0), bounds=(0, 2000), rule=rule)
    assert np.all(run.weights == 0.5)


def test_weights_stay_usable_when_every_expert_is_surely_wrong():
    run = hedgerow.aggregate([[0, 0], [0.2, 0.6]], [1, 1], loss="log")
    assert run.forecasts[1] == pytest.approx(0.4)
    assert np.isfinite(run.regret).all()


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
@pytest.mark.parametrize("options", [{}, {"loss": "pinball"}, {"rule": "fixed-share"}], ids=str)
def test_rules_without_bounds_do_not_depend_on_scale(game, scale, options):
    advice, outcomes = game
    scaled = hedgerow.aggregate(advice * scale, outcomes * scale, **options).forecasts / scale
    np.testing.assert_allclose(scaled, hedgerow.aggregate(advice, outcomes, **options).forecasts)


@pytest.mark.parametrize(("bounds", "rule"), [((0, 1), "aa"), (None, "adaptive")])
def test_fixed_share_follows_a_best_expert_that_changes(bounds, rule):
    advice, outcomes = np.tile([0.1, 0.9], (4000, 1)), np.repeat([0.0, 1, 0, 1], 1000)
    shared = hedgerow.aggregate(advice, outcomes, bounds=bounds, rule="fixed-share")
    plain = hedgerow.aggregate(advice, outcomes, bounds=bounds, rule=rule)
    assert shared.losses.mean() < min(0.03, plain.losses.mean())


@pytest.mark.parametrize(
    ("advice", "outcomes", "options", "cause"),
    [
        ([[0.5, 1.5]], [0], {"bounds": (0, 1)}, "step 0, the advice of expert 1 is 1.5"),
        ([[0.5]], [2], {"bounds": (0, 1)}, "outcome of step 0 is 2"),
        ([[0.5]], [0.5], {"loss": "absolute", "rule": "aa"}, "not 0 or 1"),
        ([[0.5]], [1], {"loss": "simple"}, "not 0 or 1"),
        ([[np.inf]], [1], {}, "is inf"),
        ([[0.5]], [0, 1], {}, "2 steps"),
        ([["x"]], [0], {}, "must be numbers"),
        ([[0.5]], [0], {"loss": "hinge"}, "choose from square"),
        ([[0.5]], [0], {"bounds": (1, 0)}, "lower one first"),
        ([[0.5]], [0], {"bounds": (0, 1), "eta": 3}, "eta up to 2"),
        ([[0.5]], [0], {"rule": "aa"}, "needs bounds"),
        ([[0.5]], [0], {"prior": [0]}, "above zero"),
        ([[0.5]], [0], {"prior": {"a": 1}}, "names 'a', which is no column"),
        ([[0.5]], [0], {"loss": "log", "rule": "robust"}, "robust rule takes"),
        ([[0.5]], [0], {"quantiles": (0.1, 0.9)}, "hedgerow.replay"),
        ([[0.5]], [0], {"loss": "log", "game": "log"}, "old name"),
    ],
)
def test_refusals_name_their_cause(advice, outcomes, options, cause):
    with pytest.raises(hedgerow.InputError, match=cause):
        hedgerow.aggregate(advice, outcomes, **options)


def test_the_loss_may_be_called_game(game):
    by_name = (hedgerow.aggregate(*game, **{name: "log"}).forecasts for name in ("game", "loss"))
    np.testing.assert_array_equal(*by_name)


def test_pandas_keeps_its_names_and_its_index(game):
    index = pd.date_range("2030-01-01", periods=400, name="day")
    advice, outcomes = pd.DataFrame(game[0], index, list("abcd")), pd.Series(game[1], index)
    run = hedgerow.aggregate(advice, outcomes[::-1], prior={"c": np.float32(4)})
    plain = hedgerow.aggregate(*game, prior=[1, 1, 4, 1])
    pd.testing.assert_series_equal(
        run.forecasts, pd.Series(plain.forecasts, index, name="forecast")
    )
    pd.testing.assert_frame_equal(run.weights, pd.DataFrame(plain.weights, index, list("abcd")))
    assert run.regret.to_dict() == dict(zip("abcd", plain.regret, strict=True))
    merger = hedgerow.Aggregator(prior=pd.Series({"a": 3.0}))
    assert merger.predict(pd.Series({"a": 1.0, "b": 5.0})) == 2


def test_settings_may_be_numpy_values(game):
    options = {"quantile": np.float32(0.25), "bounds": (np.int64(0), np.float64(1))}
    ours = hedgerow.aggregate(*game, np.str_("pinball"), **options)
    plain = hedgerow.aggregate(*game, "pinball", (0, 1), quantile=0.25)
    np.testing.assert_array_equal(ours.forecasts, plain.forecasts)


@pytest.mark.parametrize(
    ("advice", "outcome", "issued"),
    [
        ({"a": 0.1, "new": 0.5}, 7, None),
        ({"a": 0.1, "new": 0.5}, "high", None),
        ({"a": 0.1, "new": 7}, 0.5, None),
        ({"a": 0.1, "new": "high"}, 0.5, None),
        ({"new": 0.1, 2.5: 0.5}, 0.5, None),
        ({"a": 0.1, "new": 0.5}, 0.5, np.nan),
    ],
)
def test_a_refused_step_enrols_nobody_and_changes_nothing(advice, outcome, issued):
    merger, twin = (hedgerow.Aggregator(bounds=(0, 1)) for _ in range(2))
    for each in (merger, twin):
        each.learn({"a": 0.2, "b": 0.6}, 0.3)
    with pytest.raises(hedgerow.InputError):
        merger.learn(advice, outcome, issued)
    assert list(merger.weights) == ["a", "b"]
    assert pickle.dumps(merger) == pickle.dumps(twin)
    assert merger.learn({"a": 0.1, "new": 0.5}, 0.4) == twin.learn({"a": 0.1, "new": 0.5}, 0.4)


@pytest.mark.parametrize("labels", [[0, 1, 2], [3, 3, 1], [3, 7, 8]])
def test_indexes_that_partly_overlap_are_refused(labels):
    advice = pd.DataFrame({"a": [1.0, 2, 3]}, [1, 2, 3])
    with pytest.raises(hedgerow.InputError, match="share only some of their labels"):
        hedgerow.aggregate(advice, pd.Series([1.0, 2, 3], labels))


@pytest.mark.parametrize("labels", [[1, 1, 2], list("xyz")])
def test_equal_or_unrelated_indexes_pair_by_position(labels):
    advice = pd.DataFrame({"a": [1.0, 2, 3]}, [1, 1, 2])
    assert hedgerow.aggregate(advice, pd.Series([1.0, 2, 3], labels)).losses.sum() == 0


def test_names_may_be_numpy_values():
    merger = hedgerow.Aggregator(prior={np.int64(1): 3, np.str_("a"): 1})
    assert merger.learn({np.int64(1): 1.0, np.str_("a"): 5.0}, 2.0) == 2
    merger.learn({1: 1.0, "a": 5.0}, 2.0)
    assert list(map(type, pickle.loads(pickle.dumps(merger)).weights)) == [int, str]


def test_priors_in_order_are_refused_for_experts_with_names():
    with pytest.raises(hedgerow.InputError, match="give the prior by name"):
        hedgerow.Aggregator(prior=[1, 1000]).learn({"a": 1.0, "b": 2.0}, 1.5)
