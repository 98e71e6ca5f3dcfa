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
    merger = fitted.partial_fit(advice[20:-1], outcomes[20:-1]).aggregator_
    assert merger.predict(advice.iloc[-1]) == expected
    assert fitted.predict(advice[-1:]) == merger.predict_ahead(advice.iloc[-1])
    model, (*rows, last) = river.AggregatingRegressor(prior={"b": 3}), advice.to_dict("records")
    for row, outcome in zip(rows, outcomes, strict=False):
        model.learn_one(row, outcome)
    assert model.predict_one(last) == expected


@pytest.mark.parametrize("prior", [[1, 3], {"b": 3}, pd.Series({"b": 3, "a": 1})], ids=type)
def test_priors_follow_a_frames_columns(prior):
    advice = pd.DataFrame({"a": [1.0], "b": [5.0]})
    # Both miss by as much, so the weights stay as they were.
    fitted = sklearn.AggregatingRegressor(bounds=(0, 6), rule="aa", prior=prior).fit(advice, [3.0])
    assert fitted.aggregator_.weights == pytest.approx({"a": 0.25, "b": 0.75})


@pytest.mark.parametrize(("prior", "cause"), [({"B": 3}, "names 'B'"), ([1, 2, 3], "must be 2")])
def test_a_prior_that_fits_no_column_is_refused(prior, cause):
    with pytest.raises(hedgerow.InputError, match=cause):
        sklearn.AggregatingRegressor(prior=prior).fit(pd.DataFrame({"a": [1], "b": [5]}), [3])
