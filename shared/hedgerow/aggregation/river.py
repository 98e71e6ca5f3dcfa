"""`Aggregator` as a river regressor. It needs river."""

from typing import Any

from river import base

from hedgerow.aggregation.online import Aggregator


class AggregatingRegressor(base.Regressor):
    """Each feature is an expert's advice. The parameters are `Aggregator`'s.

    With nobody awake it predicts 0, as river's own regressors do before they know anything.
    """

    def __init__(
        self,
        loss: str = "square",
        bounds: tuple[float, float] | None = None,
        quantile: float = 0.5,
        rule: str | None = None,
        prior: Any = None,
    ) -> None:
        self.loss, self.bounds, self.quantile = loss, bounds, quantile
        self.rule, self.prior = rule, prior
        self.aggregator = Aggregator(loss, bounds, quantile=quantile, rule=rule, prior=prior)

    def learn_one(self, x: dict, y: Any) -> None:
        self.aggregator.learn(x, y)

    def predict_one(self, x: dict) -> float:
        return self.aggregator.predict(x) or 0.0
