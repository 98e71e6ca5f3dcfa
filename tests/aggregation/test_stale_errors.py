"""The latest errors foretell the next outcome, but not those long after it."""

import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.aggregation.sklearn import AggregatingRegressor

KNOWN, STEPS = 1000, 1500


@pytest.fixture(scope="module")
def game():
    """The experts' errors run in streaks. The known outcomes end in a long one, of 4."""
    random, errors = np.random.default_rng(0), np.zeros(STEPS)
    for step in range(1, STEPS):
        errors[step] = 0.9 * errors[step - 1] + 0.4 * random.normal()
    errors[KNOWN - 20 : KNOWN] = 4
    advice = 50 + 0.1 * random.normal(size=(STEPS, 3))
    return advice, np.where(np.arange(STEPS) < KNOWN, 50 + errors, np.nan)


def by_aggregate(advice, outcomes):
    return hedgerow.aggregate(advice, outcomes).forecasts


def by_replay(advice, outcomes):
    log = pl.DataFrame(advice).with_columns(time=np.arange(STEPS), outcome=outcomes)
    return hedgerow.replay(log.fill_nan(None)).forecasts["forecast"].to_numpy()


@pytest.mark.parametrize("merge", [by_aggregate, by_replay])
def test_rows_long_after_the_last_outcome_are_not_corrected_by_its_error(game, merge):
    forecasts = merge(*game)
    assert forecasts[KNOWN] > 52
    assert np.abs(forecasts[KNOWN + 2 :] - 50).max() < 0.5


def test_a_table_and_a_log_agree_on_rows_without_outcomes(game, monkeypatch):
    monkeypatch.setattr("hedgerow.aggregation.dense._SLICE", 3 * (KNOWN + 1))
    np.testing.assert_allclose(by_aggregate(*game), by_replay(*game))


def test_a_fitted_regressor_does_not_add_its_last_error_to_every_row(game):
    advice, outcomes = game
    fitted = AggregatingRegressor().fit(advice[:KNOWN], outcomes[:KNOWN])
    assert np.abs(fitted.predict(advice[KNOWN:]) - 50).max() < 0.5


def test_a_forecast_far_ahead_leaves_the_next_one_alone(game):
    merger, advice = hedgerow.Aggregator(), {0: 50.0, 1: 50.0, 2: 50.0}
    for row, outcome in zip(*game, strict=True):
        merger.learn(row, outcome)
    soon = merger.predict(advice)
    assert merger.predict_ahead(advice) < 50.5 < 52 < soon == merger.learn(advice, 50.0)
