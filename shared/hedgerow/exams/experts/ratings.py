"""An online Rasch model: the log odds are the course's ease, the question's, and the ability.

With so few weights it learns quickly, and leads while a course is too young for the tracer.
"""

from hedgerow.compiled import tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write
from hedgerow.engine.state.index import warm
from hedgerow.exams.answers import CAP
from hedgerow.exams.experts.tracer import gaussian
from hedgerow.exams.experts.tracer.records import EFFECT

PRIOR = gaussian.Prior(variance=1.0, fade=1e-5)


class Ratings(Family):
    """One expert per course. When `frozen`, only the students' abilities learn."""

    name = "ratings"
    priors = 1000.0

    def __init__(self, store: Store, frozen: bool = False) -> None:
        self.state = bind(
            courses=store.table("ratings-courses", EFFECT),
            questions=store.table("ratings-questions", EFFECT),
            students=store.table("ratings-students", EFFECT),
            frozen=frozen,
            chance=0.0,
            variance=0.0,
        )

    @staticmethod
    @tight
    def prefetch(state: Record, answer: Record) -> None:
        warm(state.questions, answer.question.key)
        warm(state.students, answer.owner)

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        mean = variance = 0.0
        for effect in (
            read(state.courses, answer.stream_key),
            read(state.questions, answer.question.key),
            read(state.students, answer.owner),
        ):
            mean += effect.mean
            variance += gaussian.doubt(effect.explained, 1.0, PRIOR)
        state.chance, state.variance = (
            gaussian.logistic(mean * gaussian.damping(variance)),
            variance,
        )
        panel(out, answer.stream_key)[0] = min(max(state.chance, CAP), 1 - CAP)

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        news = gaussian.evidence(answer.outcome - state.chance, state.chance, state.variance)
        course = answer.stream_key
        if not state.frozen:
            gaussian.learn_effect(write(state.courses, course, course), 1.0, PRIOR, news)
            gaussian.learn_effect(
                write(state.questions, answer.question.key, course), 1.0, PRIOR, news
            )
        gaussian.learn_effect(write(state.students, answer.owner, answer.owner), 1.0, PRIOR, news)
