"""Answers and queries as users send them, and the replies."""

from types import UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import pyarrow as pa
from msgspec import Meta

from hedgerow.engine.events import MAX_ASKED, NUMBER, TEXT, Event, Extra, Name
from hedgerow.engine.replies import Forecast

MAX_TAGS = 200
TARGET, COUNT = 0.7, 10
"""What `recommend` aims at, unless it is told."""
PAGE_ROWS = 2_000
"""Of a table, in one reply."""
NO_TAGS = {"field": "tags", "name": ""}
"""Among a reply's unknown names, if the query needs tags and the course has none."""
QUERIES = ("chances", "test", "recommend", "mastery", "questions", "export")
Kind = Literal[
    "chances", "test", "recommend", "mastery", "questions", "export", "describe", "forget"
]


class Answer(Event, kw_only=True):
    """A student's answer. Without `correct` it asks for a forecast.

    These kinds change nothing. "chances" asks for the student's chance on each of `questions`, and
    their mastery of each of `tags` or else of those questions' tags. "test" asks how they would do
    on `questions` with no feedback. "recommend" asks for the `count` questions on which their
    chance is nearest to `target`. "mastery", "questions" and "export" each ask for a table.

    "describe" gives a question `tags` or a `difficulty`, and "forget" erases a student.
    """

    kind: Kind | None = None
    course: Name | None = None
    student: Name | None = None
    question: Name | None = None
    correct: float | bool | None = None
    tags: Annotated[list[Name], Meta(max_length=MAX_TAGS)] | None = None
    extra: Extra | None = None
    questions: Annotated[list[Name], Meta(max_length=MAX_ASKED)] | None = None
    students: Annotated[list[Name], Meta(max_length=MAX_ASKED)] | None = None
    difficulty: float | None = None
    """The log odds that an average student fails the question."""
    target: float | None = None
    count: int | None = None
    weakest: float | bool | None = None
    """Recommend only within this many of the student's weakest tags."""
    skip: int | None = None
    """The rows of a table to pass over, for its later pages."""


class Chance(msgspec.Struct):
    question: str
    chance: float | None


class Strength(msgspec.Struct):
    """A tag's `mastery`."""

    tag: str
    chance: float | None


class TagMastery(msgspec.Struct):
    """The chance of a right answer to a typical question on the tag, with its 90% interval."""

    student: str
    tag: str
    mastery: float | None
    """Null if the student or the tag is unknown."""
    low: float | None
    high: float | None
    answers: int


class Question(msgspec.Struct):
    question: str
    tags: list[str]
    difficulty: float | None
    """The log odds that an average student fails it, with its 90% interval. Null if unknown."""
    low: float | None
    high: float | None
    answers: int
    discrimination: float | None
    """The correlation between students' standing and their marks on it."""
    suspect: bool
    """Whether that is so far below zero that its key may be wrong."""


class Score(msgspec.Struct):
    """A test's mean score, with its 90% interval."""

    score: float
    low: float
    high: float
    distribution: list[float]
    """The chance of getting 0, 1, 2, ... of the questions right."""


class Held(msgspec.Struct):
    """One record about a student."""

    table: str
    about: str | None
    """A question or a tag."""
    values: str
    """As JSON."""


class Unknown(msgspec.Struct):
    """A name in a query that the course has never met."""

    field: str
    name: str


class Result(msgspec.Struct):
    """What a query found. The parts that its kind does not ask for are null."""

    unknown: list[Unknown]
    test: Score | None
    mastery: list[TagMastery] | None
    questions: list[Question] | None
    export: list[Held] | None
    rows: int | None
    """Of the whole table. A reply has at most 2,000 of them."""


class ExamForecast(Forecast, kw_only=True):
    """The chance that an answer is correct, forecast before it."""

    course: str
    student: str | None
    question: str | None
    tags: list[str] | None
    course_mean: float | None = msgspec.field(name="baseline:course mean")
    student_mean: float | None = msgspec.field(name="baseline:student mean")
    question_mean: float | None = msgspec.field(name="baseline:question mean")
    chances: list[Chance] | None
    strengths: list[Strength] | None
    result: Result | None


def arrow_type(hint: Any) -> pa.DataType:
    """Of a column that holds one of these replies' parts."""
    if isinstance(hint, UnionType):
        return arrow_type(get_args(hint)[0])
    if get_origin(hint) is list:
        return pa.large_list(arrow_type(get_args(hint)[0]))
    if issubclass(hint, msgspec.Struct):
        return pa.struct({f.name: arrow_type(f.type) for f in msgspec.structs.fields(hint)})
    return {str: TEXT, float: NUMBER, int: pa.int64(), bool: pa.bool_()}[hint]


TABLES = {
    kind: pa.schema(arrow_type(row))
    for kind, row in {"mastery": TagMastery, "questions": Question, "export": Held}.items()
}
"""The columns of each kind of query that gives a table."""
