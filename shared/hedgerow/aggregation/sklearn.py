"""`Aggregator` as a scikit-learn regressor. It needs scikit-learn."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hedgerow.aggregation.dense import priors_of
from hedgerow.aggregation.online import Aggregator


class AggregatingRegressor(RegressorMixin, BaseEstimator):
    """Each feature is an expert's advice, and NaN is asleep. The rows are learned in order.

    It can be the `final_estimator` of a `StackingRegressor`. The parameters are `Aggregator`'s.
    """

    def __init__(
        self,
        loss: str = "square",
        bounds: tuple[float, float] | None = None,
        *,
        quantile: float = 0.5,
        rule: str | None = None,
        prior: Any = None,
    ) -> None:
        self.loss, self.bounds, self.quantile = loss, bounds, quantile
        self.rule, self.prior = rule, prior

    def fit(self, X: Any, y: Any) -> Self:
        self.__dict__.pop("aggregator_", None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any) -> Self:
        is_first = not hasattr(self, "aggregator_")
        X, y = validate_data(self, X, y, reset=is_first, y_numeric=True, **_CHECKS)
        if is_first:
            prior = dict(zip(self._names(), priors_of(self.prior, self._names()), strict=True))
            self.aggregator_ = Aggregator(**self.get_params() | {"prior": prior})
        for advice, outcome in zip(self._named(X), y.tolist(), strict=True):
            self.aggregator_.learn(advice, outcome)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The rows may be of any time, so the latest errors do not correct them."""
        check_is_fitted(self, "aggregator_")
        rows = self._named(validate_data(self, X, reset=False, **_CHECKS))
        return np.array(list(map(self.aggregator_.predict_ahead, rows)), float)

    def _names(self) -> list:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _named(self, X: np.ndarray) -> Any:
        names = self._names()
        return (dict(zip(names, row.tolist(), strict=True)) for row in X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Features that are not forecasts of the target make poor advice.
        tags.input_tags.allow_nan = tags.regressor_tags.poor_score = True
        return tags


_CHECKS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
