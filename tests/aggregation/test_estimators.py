"""The estimators pass the checks of their own libraries."""

import numpy as np
import pandas as pd
import pytest
from river import checks
from sklearn.utils.estimator_checks import check_estimator

import hedgerow
from hedgerow.aggregation import river, sklearn


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_accepts_it():
    check_estimator(sklearn.AggregatingRegressor())


def test_river_accepts_it():
    checks.check_estimator(river.AggregatingRegressor())


def test_they_forecast_as_aggregate_does():
    random = np.random.default_rng(0)
    outcomes = random.normal(size=50)
    advice = pd.DataFrame(outcomes[:, None] + random.normal(size=(50, 2)), columns=["a", "b"])
    expected = hedgerow.aggregate(advice, outcomes, prior={"b": 3}).forecasts.iloc[-1]
    fitted = sklearn.AggregatingRegressor(prior={"b": 3}).fit(advice[:20], outcomes[:20])
    assert fitted.partial_fit(advice[20:-1], outcomes[20:-1]).predict(advice[-1:]) == expected
    model, (*rows, last) = river.AggregatingRegressor(prior={"b": 3}), advice.to_dict("records")
    for row, outcome in zip(rows, outcomes, strict=False):
        model.learn_one(row, outcome)
    assert model.predict_one(last) == expected
