"""The tracer's regression: whose weights it has, and which features they multiply."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.exams.experts.gaussian import (
    Gain,
    learn_effect,
    learn_slopes,
    variance_of,
    weigh_slopes,
)
from hedgerow.exams.experts.tracer.features import (
    GAP,
    HOURS,
    LAST,
    NO_HISTORY,
    RESIDUAL,
    RETENTION,
    SEEN,
    TRIES,
    history_features,
)
from hedgerow.exams.experts.tracer.records import Rows, TagRows
from hedgerow.exams.experts.vectors import Vector, load, total, vector

_OWN_EFFECTS = 3
"""The first of `_effects`, which belong to the student."""
TERMS = (
    *("ability", "form", "skill on the question", "the question's ease"),
    *("recent outcomes", "recent outcomes", "the question before", "the question before"),
    *("the tags' ease", "skill on the tags", *["practice and mood"] * 4),
)
"""What each of a `Fit`'s terms stands for."""


class Tags(NamedTuple):
    """An answer's n tags as one. Each has the feature 1/√n, so their sum has one prior."""

    ease: float
    skill: float
    variance: float
    history: Vector
    """The student's `history_features` on them, averaged."""
    step: np.int32
    """When the student last met the rarest of them, and the pattern of outcomes on it."""
    pattern: np.uint8


class Fit(NamedTuple):
    """The regression's log odds for one answer, and its working."""

    mean: float
    variance: float
    terms: Vector
    student_features: Vector
    attempt_features: Vector


@formula
def pool_tags(p: Record, student: Record, rows: TagRows, hours: float) -> Tags:
    """Histories are averaged in favour of rare tags, which say more about the question."""
    ease = skill = variance = weights = 0.0
    features = vector(NO_HISTORY)
    rarest = (0.0, np.int32(0), np.uint8(0))
    for k in range(len(rows.tag_rows)):
        tag, history = rows.tags[rows.tag_rows[k]], rows.histories[rows.history_rows[k]]
        ease += tag.ease.mean
        skill += history.skill.mean
        variance += variance_of(tag.ease.explained, 1.0, p.tag_ease)
        variance += variance_of(history.skill.explained, 1.0, p.tag_skill)
        rarity = 1 / (1 + tag.answers)
        weights += rarity
        features = features + rarity * history_features(p, history, student, hours)
        # Ties go by history, so that the order of the tags does not matter.
        candidate = (rarity, history.step, history.pattern)
        if candidate > rarest:
            rarest = candidate
    _, step, pattern = rarest
    share = 1 / len(rows.tag_rows)
    x = math.sqrt(share)
    return Tags(x * ease, x * skill, share * variance, features / weights, step, pattern)


@formula
def _effects(p: Record, rows: Rows, tag_pattern: int) -> tuple[tuple[Record, Record], ...]:
    """The intercepts, each with its prior."""
    student, question, right = rows.student, rows.question, rows.student.last_right
    return (
        (student.ability, p.ability),
        (student.form, p.form),
        (rows.history.skill, p.question_skill),
        (question.ease, p.question_ease),
        (question.common.after_pattern[rows.history.pattern], p.question_pattern),
        (rows.topic.after_pattern[tag_pattern], p.topic_pattern),
        (question.transitions[student.last_bucket].after[right], p.question_transition),
        (rows.transition.after[right], p.topic_transition),
        (rows.course.ease, p.course_ease),
    )


@formula
def _student_features(p: Record, student: Record, on_question: Vector, tags: Tags) -> Vector:
    """The student's state, on which the question, the topic and the course each have slopes."""
    on_tags = tags.history
    return vector((load(p.lag_scales), load(p.student_scales))) * vector((
        load(student.lags),
        student.ability.mean,
        student.form.mean,
        tags.skill,
        on_tags[RESIDUAL],
        on_question[TRIES],
        on_tags[TRIES] - p.usual_tries,
        on_question[GAP] - p.usual_question_gap * on_question[SEEN],
        on_tags[GAP] - p.usual_tag_gaps[0] * on_tags[SEEN],
        on_question[RETENTION],
        on_question[HOURS] + on_tags[HOURS],
    ))  # fmt: skip


@formula
def _attempt_features(p: Record, rows: Rows, on_question: Vector, tags: Tags) -> Vector:
    """What kind of try this is, on which the student has slopes: some learn or forget faster."""
    on_tags = tags.history
    return vector((load(p.novelty_scales), load(p.attempt_scales))) * vector((
        1 - on_question[SEEN],
        1 - on_tags[SEEN],
        rows.history.tries == 1,
        on_question[LAST] < 0,
        tags.step != rows.history.step,
        rows.question.ease.mean + tags.ease,
        on_question[GAP] - p.usual_question_gap * on_question[SEEN],
        on_tags[GAP] - p.usual_tag_gaps[1] * on_tags[SEEN],
        on_question[TRIES],
        on_tags[TRIES] - p.usual_tries,
        on_question[RETENTION],
        on_tags[RETENTION],
        on_question[HOURS] + on_tags[HOURS],
        rows.student.lags[0],
    ))  # fmt: skip


@formula
def fit(p: Record, rows: Rows, on_question: Vector, tags: Tags) -> Fit:
    """Sum the terms. It writes nothing."""
    effects, variance = _effects(p, rows, tags.pattern), tags.variance
    for k in range(len(effects)):
        variance += variance_of(effects[k][0].explained, 1.0, effects[k][1])
    state = _student_features(p, rows.student, on_question, tags)
    attempt = _attempt_features(p, rows, on_question, tags)
    question = weigh_slopes(rows.question.common.slopes, state, p.question_slopes)
    topic = weigh_slopes(rows.topic.slopes, state, p.topic_slopes)
    course = weigh_slopes(rows.course.slopes, state, p.course_slopes)
    student = weigh_slopes(rows.student.slopes, attempt, p.student_slopes)
    variance += question[1] + topic[1] + course[1] + student[1]
    terms = vector((
        effects[0][0].mean, effects[1][0].mean, effects[2][0].mean, effects[3][0].mean,
        effects[4][0].mean, effects[5][0].mean, effects[6][0].mean, effects[7][0].mean,
        tags.ease, tags.skill, question[0], topic[0], course[0], student[0],
    ))  # fmt: skip
    return Fit(total(terms) + rows.course.ease.mean, variance, terms, state, attempt)


@formula
def learn_own(p: Record, rows: Rows, tag_pattern: int, attempt: Vector, gain: Gain) -> None:
    """Update the student's weights, apart from those on each tag."""
    effects = _effects(p, rows, tag_pattern)
    for k in range(_OWN_EFFECTS):
        learn_effect(effects[k][0], 1.0, effects[k][1], gain)
    learn_slopes(rows.student.slopes, attempt, p.student_slopes, gain)


@formula
def learn_shared(p: Record, rows: Rows, tag_pattern: int, state: Vector, gain: Gain) -> None:
    """Update the weights that students share, apart from those of each tag."""
    effects = _effects(p, rows, tag_pattern)
    for k in range(_OWN_EFFECTS, len(effects)):
        learn_effect(effects[k][0], 1.0, effects[k][1], gain)
    learn_slopes(rows.question.common.slopes, state, p.question_slopes, gain)
    learn_slopes(rows.topic.slopes, state, p.topic_slopes, gain)
    learn_slopes(rows.course.slopes, state, p.course_slopes, gain)
