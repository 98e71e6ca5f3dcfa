"""Students' answers as a domain."""

from hedgerow.engine.domain import Domain
from hedgerow.engine.vocabulary import TRUTH, Vocabulary
from hedgerow.exams.events import Answer, ExamForecast

_MARKS = TRUTH | dict.fromkeys(["correct", "right", "ok", "✓", "✔"], "1")
_MARKS |= dict.fromkeys(
    ["incorrect", "wrong", "error", "bug", "hint", "initial_hint", "✗", "✘"], "0"
)

ANSWERS = Domain(
    name="answers",
    event=Answer,
    reply=ExamForecast,
    stream="course",
    outcomes=("correct",),
    vocabulary=Vocabulary(
        words={"correct": _MARKS}, separators={"tags": "~~|[;|,]", "questions": "[,;|]"}
    ),
    wide_kinds=("chances",),
    settings=("counts", "frozen"),
    stages=(
        "hedgerow.exams.stages:AnswerPool",
        "hedgerow.exams.stages:AnswerAggregator",
    ),
    reader="hedgerow.exams.reading:READER",
    noun="answers",
    loss="log10 loss",
    report="hedgerow.exams.report:sections",
    simulator="hedgerow.exams.simulation:simulate_answers",
    studies={"holdout": "hedgerow.exams.studies:study_holdout"},
    topics=("answers", "exam-advice", "exam-forecasts"),
)
