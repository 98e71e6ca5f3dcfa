"""A user's own experts as a domain."""

from hedgerow.advice.events import Advice, AdviceForecast
from hedgerow.engine.domain import Domain
from hedgerow.engine.vocabulary import TRUTH, Vocabulary

ADVICE = Domain(
    name="advice",
    event=Advice,
    reply=AdviceForecast,
    vocabulary=Vocabulary(words={"outcome": TRUTH, "advice": TRUTH}),
    settings=("loss", "bounds", "quantile", "patience"),
    reader="hedgerow.advice.reading:READER",
    screen="hedgerow.advice.reading:without_placeholders",
    noun="steps",
    stages=("hedgerow.advice.stages:AdviceAggregator",),
    topics=("advice", "forecasts"),
)
