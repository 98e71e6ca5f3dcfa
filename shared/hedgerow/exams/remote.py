"""`ExamForecaster`'s own methods, through a gateway."""

from collections.abc import Sequence
from typing import Any

from hedgerow.client import Remote


class RemoteAnswers(Remote):
    def chances(self, student: Any, questions: Sequence[Any], **fields: Any) -> dict[str, float]:
        """The student's chance of success on each question."""
        reply = self.ask("chances", student=student, questions=questions, **fields)
        return {each["question"]: each["chance"] for each in reply["chances"]}

    def strengths(self, student: Any, tags: Sequence[Any], **fields: Any) -> dict[str, float]:
        """The student's chance of success on a new question with each tag."""
        reply = self.ask("chances", student=student, tags=tags, **fields)
        return {each["tag"]: each["chance"] for each in reply["strengths"]}

    def forget(self, student: Any, course: Any = None) -> None:
        """Erase all that is known of the student."""
        self._send({"kind": "forget", "student": student, "course": course})
