"""Forecasting answers from Python."""

from collections.abc import Sequence
from typing import Any

from hedgerow.forecasters import Forecaster


class ExamForecaster(Forecaster):
    """Forecasts whether a student answers correctly.

    >>> forecaster = ExamForecaster("paper")
    >>> round(forecaster.learn(student="s1", question="q1", correct=1), 3)
    0.5
    >>> round(forecaster.predict(student="s1", question="q2"), 3)
    0.567
    """

    kind = "answers"

    def chances(self, student: Any, questions: Sequence[Any], **fields: Any) -> dict[str, float]:
        """The student's chance of success on each question."""
        ask = {"kind": "chances", "student": student, "questions": questions, **fields}
        return {c["question"]: c["chance"] for c in self._process(ask)["chances"][0].as_py()}

    def strengths(self, student: Any, tags: Sequence[Any], **fields: Any) -> dict[str, float]:
        """The student's chance of success on a new question with each tag."""
        ask = {"kind": "chances", "student": student, "tags": tags, **fields}
        return {s["tag"]: s["chance"] for s in self._process(ask)["strengths"][0].as_py()}

    def forget(self, student: Any, course: Any = None) -> None:
        """Erase all that is known of the student."""
        self._process({"kind": "forget", "student": student, "course": course})
