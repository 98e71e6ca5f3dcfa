"""What the tracer remembers. In every record, zeros mean that nothing has been seen."""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.native import Record, structure

INPUTS = 64
HIDDEN = 16
READINESS, DEMANDS = 16, 14
"""The lengths of the two vectors of regressors in `regression`."""
LAGS = 6
PATTERNS = 16
"""Codes for up to three outcomes: a leading 1, then a bit for each. 0 is none."""
ROUTES = 8
"""A question tells this many predecessors apart, by their place in the course."""


# A Gaussian belief. `explained` is the share of the prior variance that answers have removed.
EFFECT = structure(mean="f4", explained="f4")
SLOPES = structure(mean=("f4", READINESS), explained=("f4", READINESS))

# A student's history on one question or tag. There are millions, so every byte counts.
TRACE = structure(
    effect=EFFECT,
    tries="u2",
    pattern="u1",
    # The student's count of answers, and their clock, after the first and the latest try.
    first_step="i4",
    step="i4",
    hours="f4",
    # Right and wrong answers, fading quickly and then slowly.
    tallies=("f4", 4),
    mastery="f4",
    surprise="f4",
)

CLOCK = structure(latest="f8", earlier="f8", hours="f4", pause="f4", started="?")

STUDENT = structure(
    ability=EFFECT,
    form=EFFECT,
    slopes=structure(mean=("f4", DEMANDS), explained=("f4", DEMANDS)),
    embedding=("f4", HIDDEN),
    clock=CLOCK,
    # The latest surprises, newest first. A surprise is an outcome less its forecast.
    lags=("f4", LAGS),
    # Moving averages: see `history.note_student`.
    trends=("f4", 7),
    answers="i4",
    sitting="i4",
    last_topic="u8",
    last_route="u1",
    last_right="u1",
)

TAG = structure(ease=EFFECT, answers="i8")

# Questions and topics are both material. A topic is a set of tags.
MATERIAL = structure(
    after_pattern=(EFFECT, PATTERNS),
    slopes=SLOPES,
    embedding=("f4", HIDDEN),
    answers="i8",
    surprise="f4",
)

# How students do on arriving from elsewhere, after a wrong answer and after a right one.
ARRIVAL = structure(after=(EFFECT, 2), answers="f4")

QUESTION = structure(
    ease=EFFECT,
    material=MATERIAL,
    arrivals=(ARRIVAL, ROUTES),
    # By how much its squared surprises exceed what the forecasts implied.
    excess_noise="f4",
    route="u1",
)

NETWORK = structure(
    covariance=("f4", (INPUTS, INPUTS)),
    hidden=("f4", (INPUTS, HIDDEN)),
    direct=("f4", INPUTS),
)

COURSE = structure(
    network=NETWORK, slopes=SLOPES, ease=EFFECT, answers="i8", questions="i8", surprise="f4"
)


class Rows(NamedTuple):
    """The records that one answer consults, apart from those of each tag."""

    course: Record
    student: Record
    question: Record
    topic: Record
    transition: Record
    """The arrival at this topic from the topic of the student's previous answer."""
    trace: Record
    """The student's history on this question."""


class TagRows(NamedTuple):
    """The tables of tags and of students' traces on them, and the rows of one answer's tags."""

    tags: np.ndarray
    traces: np.ndarray
    tag_rows: np.ndarray
    trace_rows: np.ndarray
