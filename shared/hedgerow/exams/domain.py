"""Students' answers as a domain."""

from hedgerow.engine.domain import Ask, Domain
from hedgerow.engine.events import Event
from hedgerow.engine.vocabulary import TRUTH, Vocabulary
from hedgerow.exams.events import QUERIES, Answer, ExamForecast

_MARKS = TRUTH | dict.fromkeys(["correct", "right", "ok", "✓", "✔"], "1")
_MARKS |= dict.fromkeys(
    ["incorrect", "wrong", "error", "bug", "hint", "initial_hint", "✗", "✘"], "0"
)
_COURSE = {"course": "EXAMPLE"}
_ANN = _COURSE | {"student": "ann"}


def _ask(name: str, summary: str, needs: str = "", takes: str = "", example: dict = _COURSE) -> Ask:
    read = {*Event.__struct_fields__, *f"kind course correct extra {needs} {takes}".split()}
    return Ask(
        name=name,
        summary=summary,
        kind=name if name in QUERIES else None,
        needs=tuple(needs.split()),
        unused=tuple(field for field in Answer.__struct_fields__ if field not in read),
        example=example,
    )


ANSWERS = Domain(
    name="answers",
    event=Answer,
    reply=ExamForecast,
    stream="course",
    outcomes=("correct",),
    vocabulary=Vocabulary(
        words={"correct": _MARKS, "weakest": TRUTH},
        separators={"tags": "~~|[;|,]", "questions": "[,;|]", "students": "[,;|]"},
    ),
    asks=(
        _ask(
            "forecast",
            "The chance that a student answers a question correctly",
            needs="student question",
            takes="tags",
            example=_ANN | {"question": "q3", "tags": ["fractions"]},
        ),
        _ask(
            "chances",
            "A student's chance on each of `questions`, and mastery of each tag",
            needs="student",
            takes="questions tags",
            example=_ANN | {"questions": ["q1", "q2"]},
        ),
        _ask(
            "test",
            "How a student would do on `questions`, with no feedback in between",
            needs="student questions",
            example=_ANN | {"questions": ["q1", "q2"]},
        ),
        _ask(
            "recommend",
            "The questions on which a student's chance is nearest to `target`",
            needs="student",
            takes="questions tags target count weakest",
            example=_ANN | {"target": 0.7, "count": 1},
        ),
        _ask("mastery", "Each student's mastery of each tag", takes="students tags skip"),
        _ask("questions", "How hard each question is", takes="questions tags skip"),
        _ask("export", "All that is held about a student", "student", "skip", example=_ANN),
    ),
    examples=(
        _ANN | {"question": "q1", "tags": ["fractions"], "correct": 1},
        _ANN | {"question": "q2", "tags": ["decimals"], "correct": 0},
    ),
    remote="hedgerow.exams.remote:RemoteAnswers",
    wide_kinds=QUERIES,
    settings=("counts", "frozen"),
    stages=(
        "hedgerow.exams.stages:AnswerPool",
        "hedgerow.exams.stages:AnswerAggregator",
    ),
    reader="hedgerow.exams.reading:READER",
    noun="answers",
    loss="log10 loss",
    measures="hedgerow.exams.measures:summarise",
    report="hedgerow.exams.report:sections",
    simulator="hedgerow.exams.simulation:simulate_answers",
    studies={"holdout": "hedgerow.exams.studies:study_holdout"},
    topics=("answers", "exam-advice", "exam-forecasts"),
)
