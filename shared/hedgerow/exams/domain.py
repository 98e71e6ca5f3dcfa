"""Students' answers as a domain."""

from hedgerow.engine.domain import Ask, Domain
from hedgerow.engine.vocabulary import TRUTH, Vocabulary
from hedgerow.exams.events import Answer, ExamForecast

_MARKS = TRUTH | dict.fromkeys(["correct", "right", "ok", "✓", "✔"], "1")
_MARKS |= dict.fromkeys(
    ["incorrect", "wrong", "error", "bug", "hint", "initial_hint", "✗", "✘"], "0"
)
_ANN = {"course": "EXAMPLE", "student": "ann"}

ANSWERS = Domain(
    name="answers",
    event=Answer,
    reply=ExamForecast,
    stream="course",
    outcomes=("correct",),
    vocabulary=Vocabulary(
        words={"correct": _MARKS}, separators={"tags": "~~|[;|,]", "questions": "[,;|]"}
    ),
    asks=(
        Ask(
            summary="The chance that a student answers a question correctly",
            needs=("student", "question"),
            unused=("questions",),
            example=_ANN | {"question": "q3", "tags": ["fractions"]},
        ),
        Ask(
            name="chances",
            summary="A student's chance on each of `questions`, and strength in each tag",
            kind="chances",
            needs=("student",),
            unused=("question",),
            example=_ANN | {"questions": ["q1", "q2"]},
        ),
    ),
    examples=(
        _ANN | {"question": "q1", "tags": ["fractions"], "correct": 1},
        _ANN | {"question": "q2", "tags": ["decimals"], "correct": 0},
    ),
    remote="hedgerow.exams.remote:RemoteAnswers",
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
