"""Answers as users send them, and their forecasts."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from hedgerow.engine.events import MAX_ASKED, Event, Extra, Name
from hedgerow.engine.replies import Forecast

MAX_TAGS = 200


class Answer(Event, kw_only=True):
    """A student's answer. Without `correct` it asks for a forecast.

    The kind "chances" asks for the student's chance on each of `questions`, and their strength in
    each of `tags` or else in those questions' tags. The kind "forget" erases the student.
    """

    kind: Literal["chances", "forget"] | None = None
    course: Name | None = None
    student: Name
    question: Name | None = None
    correct: float | bool | None = None
    tags: Annotated[list[Name], Meta(max_length=MAX_TAGS)] | None = None
    extra: Extra | None = None
    questions: Annotated[list[Name], Meta(max_length=MAX_ASKED)] | None = None


class Chance(msgspec.Struct):
    question: str
    chance: float | None


class Strength(msgspec.Struct):
    tag: str
    chance: float | None


class ExamForecast(Forecast, kw_only=True):
    """The chance that an answer is correct, forecast before it."""

    course: str
    student: str
    question: str | None
    tags: list[str] | None
    course_mean: float | None = msgspec.field(name="baseline:course mean")
    student_mean: float | None = msgspec.field(name="baseline:student mean")
    question_mean: float | None = msgspec.field(name="baseline:question mean")
    chances: list[Chance] | None
    strengths: list[Strength] | None
