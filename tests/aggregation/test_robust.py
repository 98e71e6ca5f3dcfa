"""The default rule: wild values, changes of leader, calibration, and what its guard covers."""

import numba
import numpy as np
import pytest
from benchmarks import wild
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow.aggregation.median import middles

SIZES = [13, 16, 25, 100, 9999, -1e12, 1e49]


def noisy(sizes=(0.1, 1, 2), steps=2000, seed=0):
    random = np.random.default_rng(seed)
    outcomes = 10 + random.normal(size=steps)
    return outcomes[:, None] + random.normal(size=(steps, len(sizes))) * sizes, outcomes


@pytest.mark.parametrize("loss", ["square", "absolute"])
@pytest.mark.parametrize("sizes", [(0.1, 1, 2), (0.1, 1), (1, 1, 1, 1, 1, 1)], ids=len)
@pytest.mark.parametrize("step", [0, 5, 900])
@pytest.mark.parametrize("culprit", [0, 1, -1], ids=["the best", "another", "the outcome"])
def test_one_wild_value_is_soon_forgotten(loss, sizes, step, culprit):
    table, after = np.column_stack(noisy(sizes)), slice(step + 1, step + 1001)
    clean = hedgerow.aggregate(table[:, :-1], table[:, -1], loss).losses[after].mean()
    # On the first step, only what dwarfs the values themselves can be known to be wild.
    for size in SIZES if step else SIZES[2:]:
        table[step, culprit] = size
        run = hedgerow.aggregate(table[:, :-1], table[:, -1], loss)
        # At the very start, one step that teaches nothing is itself a cost.
        assert run.losses[after].mean() < (1.1 if step > 5 else 1.3) * clean, size
        assert (run.regret <= run.bound).all()


@pytest.mark.parametrize("sizes", [(0.1, 1, 2), (0.1, 1)], ids=len)
@pytest.mark.parametrize("size", SIZES[2:])
def test_a_wild_expert_pulls_neither_its_forecast_nor_the_bound(sizes, size):
    advice, outcomes = noisy(sizes)
    clean = hedgerow.aggregate(advice, outcomes)
    advice[900, 0] = size
    run = hedgerow.aggregate(advice, outcomes)
    assert advice[900, 1:].min() - 3 < run.forecasts[900] < advice[900, 1:].max() + 3
    assert run.bound[0] < clean.bound[0] + 50


def test_an_expert_that_alone_foresees_rare_spikes_comes_to_be_believed():
    advice, outcomes = noisy((0.2, 1, 1, 1, 1), steps=3000)
    outcomes[400::400] += 200
    advice[400::400, 0] += 200
    misses = (outcomes - hedgerow.aggregate(advice, outcomes).forecasts)[400::400]
    assert misses[0] > 150
    assert (misses[1:] < 50).all()


def test_it_follows_a_change_of_leader_however_late():
    (first, early), (second, late) = noisy(steps=100_000), noisy((2, 1, 0.1), steps=1000, seed=1)
    run = hedgerow.aggregate(np.vstack([first, second]), np.append(early, late))
    assert run.losses[-900:].mean() < 0.02


def test_bounds_do_not_slow_it():
    advice, outcomes = noisy()
    bounded = hedgerow.aggregate(advice, outcomes, bounds=(-1000, 1000))
    np.testing.assert_array_equal(bounded.forecasts, hedgerow.aggregate(advice, outcomes).forecasts)
    assert bounded.losses[100:].mean() < 0.012


def test_it_may_leave_the_experts_range_but_not_its_bounds():
    advice, outcomes = noisy((0.1, 0.1, 0.1))
    assert hedgerow.aggregate(advice + 5, outcomes).losses[1000:].mean() < 0.5
    run = hedgerow.aggregate((advice - 5).clip(0, 6), np.full(2000, 6), bounds=(0, 6))
    assert run.forecasts.max() == 6


def test_square_loss_on_rare_outcomes_gives_their_mean():
    random = np.random.default_rng(0)
    chances = random.beta(1, 15, 20_000)
    advice = chances[:, None] * np.exp(random.normal(size=(20_000, 3)) * [0.1, 0.5, 1])
    forecasts = hedgerow.aggregate(advice, random.random(20_000) < chances).forecasts
    assert forecasts.mean() == pytest.approx(chances.mean(), rel=0.1)
    assert forecasts.min() >= 0


@pytest.mark.parametrize("level", [0.05, 0.9])
def test_a_quantile_of_point_forecasts_covers_its_share(level):
    advice, outcomes = noisy((1, 1, 2))
    run = hedgerow.aggregate(advice, outcomes, "pinball", quantile=level)
    assert np.mean(outcomes <= run.forecasts) == pytest.approx(level, abs=0.02)


def test_the_bound_covers_the_median_and_the_trimmed_mean():
    advice, outcomes = noisy(np.ones(10))
    run, ordered = hedgerow.aggregate(advice, outcomes), np.sort(advice)
    for name, kept in {"median": ordered[:, 4:6], "trimmed mean": ordered[:, 2:8]}.items():
        regret, bound = run.pool[name]
        assert regret == pytest.approx((run.losses - (kept.mean(1) - outcomes) ** 2).sum())
        assert regret <= bound < 0.2 * run.losses.sum()


def test_the_guard_holds_an_opponent_to_the_square_root_of_the_steps():
    # The outcome always favours the first expert, except when the forecast has come close to it.
    merger, steps = hedgerow.Aggregator(), 20_000
    for _ in range(steps):
        merger.learn([0.0, 1.0], float(merger.predict([0.0, 1.0]) < 0.3))
    for name, regret in merger.regret.items():
        assert regret <= merger.bound[name] < 6 * np.sqrt(steps)


@pytest.mark.parametrize("loss", ["square", "pinball"])
def test_long_calm_and_extreme_scales_leave_it_usable(loss):
    random = np.random.default_rng(0)
    scales = np.repeat([0, 1e-300, 1e45, 0, 1e-20, 0, 1], [50, 50, 500, 20_000, 50, 200_000, 2000])
    outcomes = random.normal(size=len(scales)) * scales
    advice = outcomes[:, None] + random.normal(size=(len(scales), 3)) * scales[:, None] * [
        0.1,
        1,
        2,
    ]
    run = hedgerow.aggregate(advice, outcomes, loss)
    assert np.isfinite(run.forecasts).all()
    assert np.abs(run.forecasts - outcomes)[-1000:].mean() < 0.3


@numba.njit
def order_statistics(values):
    return middles(np.append(values, np.zeros(8)), len(values), np.empty(len(values)))


@given(st.integers(1, 160), st.sampled_from([5, 1000]), st.integers(0, 1000))
def test_order_statistics_are_those_of_a_sort(count, spread, seed):
    values = np.random.default_rng(seed).integers(-spread, spread, count)
    ordered, cut = np.sort(values), min((len(values) + 2) // 5, (len(values) - 1) // 2)
    kept = ordered[cut : len(values) - cut]
    middle, *rest = order_statistics(np.array(values, float))
    assert middle == np.median(values)
    assert rest == pytest.approx((kept[0], kept.mean(), kept[-1]))


def ratios_after_a_wild_value(step, size, steps=1100):
    """Of the loss over the next 1,000 steps to the clean run's, for each of 30 seeds."""
    ratios, after = [], slice(step + 1, step + 1001)
    for seed in range(30):
        advice, outcomes = noisy(steps=steps, seed=seed)
        clean = hedgerow.aggregate(advice, outcomes).losses[after].mean()
        advice[step, 0] = size
        ratios.append(hedgerow.aggregate(advice, outcomes).losses[after].mean() / clean)
    return ratios


@pytest.mark.parametrize("size", [13, 15, 9999])
def test_an_early_wild_value_of_the_best_expert_costs_little(size):
    assert max(ratios_after_a_wild_value(20, size)) < 1.1
    assert np.median(ratios_after_a_wild_value(0, size)) < 1.15


@pytest.mark.parametrize("size", [13, 15, 9999])
def test_one_slip_does_not_lose_the_best_expert_its_right_to_stand_alone(size):
    assert max(ratios_after_a_wild_value(200, size, steps=1300)) < 1.1


@pytest.mark.parametrize(
    ("first", "last", "seeds", "share", "later_share"),
    [(0, 0, 100, 0.15, 0.02), (1, 4, 30, 0.04, 0.01), (5, 50, 8, 0.002, 0.001)],
)
def test_a_wild_value_in_a_young_stream_seldom_costs_a_tenth(
    first, last, seeds, share, later_share
):
    runs = np.array([run for seed in range(seeds) for run in wild.ratios(seed, first, last)])
    over, over_later, _ = (runs > 1.1).mean(axis=0)
    assert np.median(runs[:, 0]) < 1.02
    assert over < share
    assert over_later < later_share


def test_the_best_expert_is_believed_before_it_has_proved_right_far_from_the_others():
    advice, outcomes = noisy(steps=31)
    advice[30] = outcomes[30] + np.array([0, 4, 4.5])
    assert hedgerow.aggregate(advice, outcomes).losses[30] < 0.25
