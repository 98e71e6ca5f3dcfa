"""What the tracer remembers. In every record, zeros mean that nothing has been seen.

A *residual* is an outcome less its forecast. A *topic* is a set of tags, and an *item* is a
question or a topic.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.native import Record, structure
from hedgerow.exams.experts.gaussian import EFFECT, slopes

INPUTS, HIDDEN = 64, 16
STUDENT_FEATURES, ATTEMPT_FEATURES = 16, 14
LAGS = 6
PATTERNS = 16
"""Codes for up to three outcomes: a leading 1, then a bit for each. 0 is none."""
BUCKETS = 8
"""A question tells this many predecessors apart, by their place in the course."""

# A student's history on one question or tag. There are millions, so every byte counts.
HISTORY = structure(
    skill=EFFECT,
    tries="u2",
    pattern="u1",
    # The student's count of answers, and their clock, after the first and the latest try.
    first_step="i4",
    step="i4",
    hours="f4",
    # Right and wrong answers, decaying quickly and then slowly.
    tallies=("f4", 4),
    retention="f4",
    residual="f4",
)

CLOCK = structure(latest="f8", earlier="f8", hours="f4", pause="f4", started="?")

STUDENT = structure(
    ability=EFFECT,
    form=EFFECT,
    slopes=slopes(ATTEMPT_FEATURES),
    embedding=("f4", HIDDEN),
    clock=CLOCK,
    lags=("f4", LAGS),  # the latest residuals, newest first
    trends=("f4", 7),  # moving averages: see `features.update_student`
    answers="i4",
    session_answers="i4",
    last_topic="u8",
    last_bucket="u1",
    last_right="u1",
)

TAG = structure(ease=EFFECT, answers="i8")

ITEM = structure(
    after_pattern=(EFFECT, PATTERNS),
    slopes=slopes(STUDENT_FEATURES),
    embedding=("f4", HIDDEN),
    answers="i8",
    residual="f4",
)

# How students do on coming from another item, after a wrong answer and after a right one.
TRANSITION = structure(after=(EFFECT, 2), answers="f4")

QUESTION = structure(
    ease=EFFECT,
    common=ITEM,
    transitions=(TRANSITION, BUCKETS),
    overdispersion="f4",  # by how much its squared residuals exceed what the forecasts implied
    bucket="u1",
)

NETWORK = structure(
    covariance=("f4", (INPUTS, INPUTS)),
    hidden=("f4", (INPUTS, HIDDEN)),
    direct=("f4", INPUTS),
)

COURSE = structure(
    network=NETWORK,
    slopes=slopes(STUDENT_FEATURES),
    ease=EFFECT,
    answers="i8",
    questions="i8",
    residual="f4",
)


class Rows(NamedTuple):
    """The records that one answer consults, apart from those of each tag."""

    course: Record
    student: Record
    question: Record
    topic: Record
    transition: Record
    """To this topic, from that of the student's previous answer."""
    history: Record
    """The student's, on this question."""


class TagRows(NamedTuple):
    """The tables of tags and of students' histories on them, and the rows of one answer's tags."""

    tags: np.ndarray
    histories: np.ndarray
    tag_rows: np.ndarray
    history_rows: np.ndarray
