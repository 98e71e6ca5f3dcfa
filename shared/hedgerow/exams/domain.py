"""Students' answers as a domain."""

from hedgerow.engine.domain import Domain
from hedgerow.exams.events import Answer, ExamForecast

ANSWERS = Domain(
    name="answers",
    event=Answer,
    reply=ExamForecast,
    stream="course",
    outcomes=("correct",),
    wide_kinds=("chances",),
    settings=("counts", "frozen"),
    stages=(
        "hedgerow.stages.answer_pool:AnswerPool",
        "hedgerow.stages.answer_aggregator:AnswerAggregator",
    ),
    topics=("answers", "exam-advice", "exam-forecasts"),
)
