"""No expert's bound is ever exceeded, in any game and under any rule."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow

CASES = {
    "square": {"loss": "square", "bounds": (-3, 7), "rule": "aa"},
    "square, slower": {"loss": "square", "bounds": (0, 1), "eta": 0.3},
    "log": {"loss": "log"},
    "absolute": {"loss": "absolute", "rule": "aa"},
    "absolute, fast": {"loss": "absolute", "eta": 6.0},
    "simple": {"loss": "simple"},
    "simple, slow": {"loss": "simple", "eta": 0.1},
    "square, fixed share": {"loss": "square", "bounds": (0, 1), "rule": "fixed-share"},
    "simple, fixed share": {"loss": "simple", "rule": "fixed-share", "share": 0.1},
    "adaptive square": {"loss": "square", "rule": "adaptive"},
    "adaptive log": {"loss": "log", "rule": "adaptive"},
    "adaptive absolute": {"loss": "absolute", "rule": "adaptive"},
    "adaptive pinball": {"loss": "pinball", "quantile": 0.9, "rule": "adaptive"},
    "robust square": {"loss": "square"},
    "robust square, bounded": {"loss": "square", "bounds": (-3, 7)},
    "robust absolute": {"loss": "absolute", "rule": "robust"},
    "robust pinball": {"loss": "pinball", "quantile": 0.9},
    "adaptive fixed share": {"loss": "square", "rule": "fixed-share"},
}
every_case = pytest.mark.parametrize("options", CASES.values(), ids=CASES)
seeds = st.integers(0, 2**32 - 1)


def true_loss(options, outcome, forecast):
    miss = outcome - forecast
    match options["loss"]:
        case "square":
            return miss**2
        case "log":
            chance = np.clip(forecast, 1e-6, 1 - 1e-6)
            return -outcome * np.log(chance) - (1 - outcome) * np.log(1 - chance)
        case "pinball":
            return np.maximum(options["quantile"] * miss, (options["quantile"] - 1) * miss)
    return np.abs(miss)


def random_advice(options, random, steps):
    low, high = options.get("bounds", (0, 1))
    width = random.integers(1, 7)
    advice = random.beta(*random.choice([0.05, 1, 5], 2), (steps, width))
    if options["loss"] == "simple":
        advice = advice.round()
    advice[random.random(advice.shape) < random.choice([0, 0.3, 0.9])] = np.nan
    advice[: random.integers(steps), -1] = np.nan
    return low + (high - low) * advice, 10 ** random.uniform(-3, 0, width)


def assert_within(regret, bound):
    assert np.all(regret <= bound + 1e-9 * (1 + np.abs(bound)))


@every_case
@given(seed=seeds)
def test_random_outcomes(options, seed):
    random = np.random.default_rng(seed)
    advice, prior = random_advice(options, random, steps=random.integers(1, 200))
    low, high = options.get("bounds", (0, 1))
    outcomes = random.uniform(low, high, len(advice))
    if options["loss"] in ("simple", "absolute") and options.get("rule") in (
        None,
        "aa",
        "fixed-share",
    ):
        outcomes = outcomes.round()
    run = hedgerow.aggregate(advice, outcomes, prior=prior, **options)

    ours = true_loss(options, outcomes, run.forecasts)
    regret = np.nansum(ours[:, None] - true_loss(options, outcomes[:, None], advice), axis=0)
    np.testing.assert_allclose(run.regret, regret, atol=1e-8)
    assert_within(regret, run.bound)
    for regret, bound in run.pool.values():
        assert_within(regret, bound)


@every_case
@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("seed", range(4))
def test_an_opponent_who_sees_the_forecast(options, delay, seed):
    random = np.random.default_rng(seed)
    advice, prior = random_advice(options, random, steps=150)
    ends = np.array(options.get("bounds", (0, 1)), float)
    merger, waiting, regret = hedgerow.Aggregator(prior=prior, **options), [], 0
    for row in advice[~np.isnan(advice).all(axis=1)]:
        forecast = merger.predict(row)
        # Odd seeds hurt the learner most, and even ones favour one expert over it.
        harm = true_loss(options, ends, forecast)
        if seed % 2 == 0 and not np.isnan(row[0]):
            harm -= true_loss(options, ends, row[0])
        waiting.append((row, ends[harm.argmax()], forecast))
        if len(waiting) > delay:
            row, outcome, issued = waiting.pop(0)
            merger.learn(row, outcome, issued=issued)
            regret += np.nan_to_num(
                true_loss(options, outcome, issued) - true_loss(options, outcome, row)
            )
            np.testing.assert_allclose(list(merger.regret.values()), regret, atol=1e-8)
            assert_within(regret, np.array(list(merger.bound.values())))


@pytest.mark.parametrize(
    ("options", "c", "eta"),
    [
        ({"loss": "square", "bounds": (0, 5)}, 1, 2 / 25),
        ({"loss": "log"}, 1, 1),
        ({"loss": "absolute"}, 1 / (2 * math.log(2 / (1 + math.exp(-1)))), 1),
        ({"loss": "simple", "eta": 2}, 2 / math.log(2 / (1 + math.exp(-2))), 2),
    ],
)
def test_the_bound_has_the_constants_of_the_slides(options, c, eta):
    advice, outcomes = np.tile([0.0, 1, 1, 1], (3, 1)), np.array([1.0, 0, 1])
    run = hedgerow.aggregate(advice, outcomes, rule="aa", **options)
    theirs = true_loss(options, outcomes[:, None], advice).sum(axis=0)
    np.testing.assert_allclose(run.bound, (c - 1) * theirs + c / eta * math.log(4))


@given(seed=seeds)
def test_the_adaptive_bound_is_at_most_its_formula_in_the_ranges_of_loss(seed):
    random = np.random.default_rng(seed)
    advice = random.standard_cauchy((300, 5)) * 10.0 ** random.integers(-6, 7)
    outcomes = advice[:, 0] * random.uniform(0, 2, 300)
    run = hedgerow.aggregate(advice, outcomes, rule="adaptive")
    nearest = np.clip(outcomes, advice.min(axis=1), advice.max(axis=1))
    ranges = ((advice - outcomes[:, None]) ** 2).max(axis=1) - (nearest - outcomes) ** 2
    assert_within(run.regret, run.bound)
    assert_within(run.bound, math.sqrt(1.25 * (ranges**2).sum()) * (1 + math.log(51 * 5)))
