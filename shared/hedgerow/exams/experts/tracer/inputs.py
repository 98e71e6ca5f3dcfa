"""What the tracer's network sees. The factors are, in effect, prior standard deviations."""

import math

from hedgerow.compiled import formula
from hedgerow.exams.experts.tracer.history import soft_log1p
from hedgerow.exams.experts.tracer.records import Rows
from hedgerow.exams.experts.tracer.regression import Fit, Tags
from hedgerow.exams.experts.tracer.vectors import Vector, load, sqrt, vector

RECALL_SCALES = (0.4, 0.35, 0.2, 0.2, 0.7, 0.7, 0.7, 0.7, 1.6, 1.5, 0.6, 0.5, 0.6)
TREND_SCALES = (1.8, 5.0, 1.0, 1.0, 0.4, 0.4, 0.4)


@formula
def _novelty(rows: Rows, pause: float) -> Vector:
    """Near 1 for a question, topic, route or sitting that is new, and falling with use."""
    counts = vector((
        rows.question.material.answers,
        rows.topic.answers,
        rows.question.arrivals[rows.student.last_route].answers,
        rows.transition.answers,
        0 if pause else rows.student.sitting,
    ))  # fmt: skip
    return 1 / sqrt(1 + counts)


@formula
def inputs(
    rows: Rows, on_question: Vector, tags: Tags, fitted: Fit, log_odds: float, pause: float
) -> Vector:
    """The regression's terms and doubts, the student's history, and recent surprises."""
    student, question = rows.student, rows.question
    experience = soft_log1p(vector((student.answers, 0.4 * pause)))
    return vector((
        1.7,
        0.85 * (log_odds - 1),
        math.sqrt(fitted.variance) - 1,
        0.6 * (1 - 2 * question.ease.explained),
        fitted.terms,
        on_question * vector(RECALL_SCALES),
        tags.recalled * vector(RECALL_SCALES),
        0.6 * (rows.trace.tries > 0 and rows.trace.step == tags.step),
        load(student.trends) * vector(TREND_SCALES),
        0.25 * student.lags[0],
        0.2 * (experience - vector((3.0, 0.0))),
        1.6 * _novelty(rows, pause),
        10 * rows.course.surprise,
        4 * question.material.surprise,
        4 * rows.topic.surprise,
        12 * question.excess_noise,
    ))  # fmt: skip
