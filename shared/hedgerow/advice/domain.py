"""A user's own experts as a domain."""

from hedgerow.advice.events import Advice, AdviceForecast
from hedgerow.engine.domain import Domain

ADVICE = Domain(
    name="advice",
    event=Advice,
    reply=AdviceForecast,
    settings=("loss", "bounds", "quantile", "patience"),
    stages=("hedgerow.stages.advice_aggregator:AdviceAggregator",),
    topics=("advice", "forecasts"),
)
