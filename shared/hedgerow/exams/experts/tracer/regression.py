"""The terms of the tracer's regression: whose weights they are, and what they multiply."""

from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.exams.experts.tracer.gaussian import (
    Evidence,
    Prior,
    doubt,
    learn_effect,
    learn_slopes,
    weigh_slopes,
)
from hedgerow.exams.experts.tracer.history import HOURS, LAST, MASTERY, SEEN, STEPS, SURPRISE, TRIES
from hedgerow.exams.experts.tracer.records import Rows
from hedgerow.exams.experts.tracer.vectors import Vector, load, total, vector

# Slow enough to cost nothing, and enough that a weight never stops following its course.
LASTING = 1e-5

# In the order of `_effects`. The student's own come first.
EFFECT_PRIORS = (
    Prior(0.6, 5e-5), Prior(0.15, 0.0065), Prior(0.3, 0.002),
    Prior(1.8, LASTING), Prior(0.06, LASTING), Prior(0.1, LASTING),
    Prior(0.09, LASTING), Prior(0.4, LASTING), Prior(1.0, LASTING),
)  # fmt: skip
OWN_EFFECTS = 3
TAG_EASE = Prior(0.5, LASTING)
TAG_SKILL = Prior(0.12, 0.002)
QUESTION_SLOPES = Prior(0.2, LASTING)
TOPIC_SLOPES = Prior(0.025, LASTING)
COURSE_SLOPES = Prior(0.1, LASTING)
STUDENT_SLOPES = Prior(0.16, 0.02)

# In the order of `Fit.terms`. A sum over slopes is about twice the size of one effect.
TERM_SCALES = tuple(
    prior.variance**-0.5 for prior in (*EFFECT_PRIORS[:-1], TAG_EASE, TAG_SKILL)
) + tuple(
    prior.variance**-0.5 / 2
    for prior in (QUESTION_SLOPES, TOPIC_SLOPES, COURSE_SLOPES, STUDENT_SLOPES)
)


class Tags(NamedTuple):
    """An answer's n tags as one. Each has the regressor 1/√n, so their sum has one prior."""

    ease: float
    skill: float
    variance: float
    recalled: Vector
    """The student's recollections, averaged."""
    step: np.int32
    """When the student last met the rarest of them, and the pattern of outcomes on it."""
    pattern: np.uint8


class Fit(NamedTuple):
    """The regression's log odds for one answer, and its working."""

    mean: float
    variance: float
    terms: Vector
    """Each term over its prior standard deviation."""
    readiness: Vector
    demands: Vector


@formula
def _effects(rows: Rows, tag_pattern: int) -> tuple[Record, ...]:
    student, question = rows.student, rows.question
    return (
        student.ability,
        student.form,
        rows.trace.effect,
        question.ease,
        question.material.after_pattern[rows.trace.pattern],
        rows.topic.after_pattern[tag_pattern],
        question.arrivals[student.last_route].after[student.last_right],
        rows.transition.after[student.last_right],
        rows.course.ease,
    )


@formula
def _readiness(student: Record, on_question: Vector, tags: Tags) -> Vector:
    """The student's state, on which the question, the topic and the course each have slopes."""
    on_tags = tags.recalled
    return vector((
        load(student.lags) * vector((1.0, 1.0, 1.0, 0.7, 0.7, 0.7)),
        0.6 * student.ability.mean,
        2.0 * student.form.mean,
        tags.skill,
        2.0 * on_tags[SURPRISE],
        0.3 * on_question[TRIES],
        0.3 * (on_tags[TRIES] - 1.5),
        0.2 * (on_question[STEPS] - 3 * on_question[SEEN]),
        0.12 * (on_tags[STEPS] - 1.5 * on_tags[SEEN]),
        0.65 * on_question[MASTERY],
        0.06 * (on_question[HOURS] + on_tags[HOURS]),
    ))  # fmt: skip


@formula
def _demands(rows: Rows, on_question: Vector, tags: Tags) -> Vector:
    """What kind of try this is, on which the student has slopes: some learn or forget faster."""
    on_tags = tags.recalled
    return vector((
        1 - on_question[SEEN],
        1.6 * (1 - on_tags[SEEN]),
        rows.trace.tries == 1,
        on_question[LAST] < 0,
        0.7 * (tags.step != rows.trace.step),
        0.5 * (rows.question.ease.mean + tags.ease),
        0.5 * (on_question[STEPS] - 3 * on_question[SEEN]),
        0.3 * (on_tags[STEPS] - 2 * on_tags[SEEN]),
        1.3 * on_question[TRIES],
        0.3 * (on_tags[TRIES] - 1.5),
        1.8 * on_question[MASTERY],
        0.7 * on_tags[MASTERY],
        0.1 * (on_question[HOURS] + on_tags[HOURS]),
        rows.student.lags[0],
    ))  # fmt: skip


@formula
def fit(rows: Rows, on_question: Vector, tags: Tags) -> Fit:
    """Sum the terms. It writes nothing."""
    effects = _effects(rows, tags.pattern)
    variance = tags.variance
    for k in range(len(effects)):
        variance += doubt(effects[k].explained, 1.0, EFFECT_PRIORS[k])
    readiness = _readiness(rows.student, on_question, tags)
    demands = _demands(rows, on_question, tags)
    question, question_doubt = weigh_slopes(
        rows.question.material.slopes, readiness, QUESTION_SLOPES
    )
    topic, topic_doubt = weigh_slopes(rows.topic.slopes, readiness, TOPIC_SLOPES)
    course, course_doubt = weigh_slopes(rows.course.slopes, readiness, COURSE_SLOPES)
    student, student_doubt = weigh_slopes(rows.student.slopes, demands, STUDENT_SLOPES)
    variance += question_doubt + topic_doubt + course_doubt + student_doubt
    terms = vector((
        effects[0].mean, effects[1].mean, effects[2].mean, effects[3].mean,
        effects[4].mean, effects[5].mean, effects[6].mean, effects[7].mean,
        tags.ease, tags.skill, question, topic, course, student,
    ))  # fmt: skip
    mean = total(terms) + rows.course.ease.mean
    return Fit(mean, variance, terms * vector(TERM_SCALES), readiness, demands)


@formula
def learn_own(rows: Rows, tag_pattern: int, demands: Vector, news: Evidence) -> None:
    """Update the student's weights, apart from those on each tag."""
    effects = _effects(rows, tag_pattern)
    for k in range(OWN_EFFECTS):
        learn_effect(effects[k], 1.0, EFFECT_PRIORS[k], news)
    learn_slopes(rows.student.slopes, demands, STUDENT_SLOPES, news)


@formula
def learn_shared(rows: Rows, tag_pattern: int, readiness: Vector, news: Evidence) -> None:
    """Update the weights that students share, apart from those of each tag."""
    effects = _effects(rows, tag_pattern)
    for k in range(OWN_EFFECTS, len(effects)):
        learn_effect(effects[k], 1.0, EFFECT_PRIORS[k], news)
    learn_slopes(rows.question.material.slopes, readiness, QUESTION_SLOPES, news)
    learn_slopes(rows.topic.slopes, readiness, TOPIC_SLOPES, news)
    learn_slopes(rows.course.slopes, readiness, COURSE_SLOPES, news)
