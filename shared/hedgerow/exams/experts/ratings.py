"""An online Rasch model: the log odds are the course's ease, the question's, and the ability.

With so few weights it learns quickly, and leads while a course is too young for the tracer.
"""

from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store
from hedgerow.exams.answers import CAP, Answers
from hedgerow.exams.experts.tracer import gaussian
from hedgerow.exams.experts.tracer.records import EFFECT, Located, locate, record_at
from hedgerow.family import Family, Panels

PRIOR = gaussian.Prior(variance=1.0, fade=1e-5)


class Ratings(Family[Answers]):
    """One expert per course. When `frozen`, only the students' abilities learn."""

    name = "ratings"
    priors = 1000.0

    def __init__(self, store: Store, frozen: bool = False) -> None:
        self._frozen = frozen
        self._courses = store.table("ratings-courses", EFFECT)
        self._questions = store.table("ratings-questions", EFFECT)
        self._students = store.table("ratings-students", EFFECT)

    def advise(self, events: Answers, earlier: Mapping[str, Panels]) -> Panels:
        teaches = events.learns & (not self._frozen)
        advice = _advise(
            locate(self._courses, events.stream, events.stream, teaches),
            locate(self._questions, events.question, events.stream, teaches),
            locate(self._students, events.student, events.student, events.learns),
            events,
            teaches,
        )
        return Panels.one_each(events.stream, advice)


@kernel
def _advise(
    courses: Located, questions: Located, students: Located, events: Answers, teaches: np.ndarray
) -> np.ndarray:
    advice = np.empty(len(teaches))
    for i in range(len(advice)):
        course, question, student = (
            record_at(courses, i),
            record_at(questions, i),
            record_at(students, i),
        )
        mean = variance = 0.0
        for effect in (course, question, student):
            mean += effect.mean
            variance += gaussian.doubt(effect.explained, 1.0, PRIOR)
        chance = gaussian.logistic(mean * gaussian.damping(variance))
        advice[i] = min(max(chance, CAP), 1 - CAP)
        news = gaussian.evidence(events.correct[i] - chance, chance, variance)
        if teaches[i]:
            gaussian.learn_effect(course, 1.0, PRIOR, news)
            gaussian.learn_effect(question, 1.0, PRIOR, news)
        if events.learns[i]:
            gaussian.learn_effect(student, 1.0, PRIOR, news)
    return advice
