"""A user's own experts as a domain."""

from hedgerow.advice.events import Advice, AdviceForecast
from hedgerow.engine.domain import Ask, Domain
from hedgerow.engine.vocabulary import TRUTH, Vocabulary

ADVICE = Domain(
    name="advice",
    event=Advice,
    reply=AdviceForecast,
    outcomes=("outcome", "outcome_class"),
    vocabulary=Vocabulary(words={"outcome": TRUTH, "advice": TRUTH}),
    holds=("target",),
    parts=("series", "horizon"),
    asks=(
        Ask(
            summary="Your experts' advice, merged. With a `target` it awaits its outcome",
            needs=("advice or expert",),
            unused=("outcome_time",),
            example={"stream": "EXAMPLE", "advice": {"model": 99.8, "desk": 98.1}},
        ),
    ),
    examples=(
        {"stream": "EXAMPLE", "advice": {"model": 101.2, "desk": 99.0}, "outcome": 100.9},
        {"stream": "EXAMPLE", "advice": {"model": 100.4, "desk": 98.7}, "outcome": 100.3},
    ),
    remote="hedgerow.advice.remote:RemoteAdvice",
    settings=("loss", "bounds", "quantile", "quantiles", "patience"),
    reader="hedgerow.advice.reading:READER",
    screen="hedgerow.advice.reading:without_placeholders",
    results="hedgerow.advice.results:AdviceReplay",
    noun="steps",
    stages=("hedgerow.advice.stages:AdviceAggregator",),
    topics=("advice", "forecasts"),
    report="hedgerow.advice.report:sections",
    most_streams=20_000,
)
