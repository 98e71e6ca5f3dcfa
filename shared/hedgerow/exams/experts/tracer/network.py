"""A network with one hidden layer that corrects the regression's log odds, learned online.

For inputs x, the correction is direct·x + Σ ±c·√(a² + s), where a = x·hidden + embeddings. Half of
the units add and half subtract, so between them they can bend either way.

Steps go along P·x rather than x. P is the covariance that a Kalman filter on `direct` would keep,
so it undoes the inputs' correlations and shrinks as answers come. That natural gradient is what
lets the network learn in one pass.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.engine.state.keys import pair, scramble
from hedgerow.exams.experts.tracer.features import soft_log1p
from hedgerow.exams.experts.tracer.records import HIDDEN, INPUTS, Rows
from hedgerow.exams.experts.tracer.regression import Fit, Tags
from hedgerow.exams.experts.vectors import (
    Vector,
    add_outer,
    load,
    product,
    sqrt,
    store,
    total,
    vector,
)

SIGNS = (-1.0, 1.0) * (HIDDEN // 2)
# Once this many answers have settled the covariance, one in so many updates it.
SETTLED, SAMPLING = 4096, 16


@formula
def inputs(
    p: Record, rows: Rows, on_question: Vector, tags: Tags, fit: Fit, log_odds: float, pause: float
) -> Vector:
    """The regression's terms and variance, the student's history, and recent residuals."""
    student, question = rows.student, rows.question
    experience = soft_log1p(vector((student.answers, p.hours_scale * pause)))
    familiarity = vector((
        question.common.answers,
        rows.topic.answers,
        question.transitions[student.last_bucket].answers,
        rows.transition.answers,
        0 if pause else student.session_answers,
    ))  # fmt: skip
    return load(p.input_scales) * vector((
        1, log_odds - 1, math.sqrt(fit.variance) - 1, 1 - 2 * question.ease.explained,
        fit.terms,
        on_question,
        tags.history,
        rows.history.tries > 0 and rows.history.step == tags.step,
        load(student.trends),
        student.lags[0], experience - vector((p.usual_experience, 0)),
        1 / sqrt(1 + familiarity),
        rows.course.residual, question.common.residual, rows.topic.residual,
        question.overdispersion,
    ))  # fmt: skip


@formula
def initialise(p: Record, network: Record) -> None:
    """Give each pair of units the same scattered weights, so that they cancel at first."""
    for k in range(INPUTS):
        network.covariance[k, k] = p.network_variance
        for unit in range(HIDDEN):
            bits = pair(np.uint64(k), np.uint64(unit // 2))
            scatter = (bits & np.uint64(0xFFFF)) / 0x8000 - 1
            network.hidden[k, unit] = p.initial_spread * scatter


@formula
def forward(p: Record, network: Record, x: Vector, embedding: Vector) -> tuple[float, Vector]:
    """The correction, and its gradient in the units' sums, over `unit_weight`."""
    sums = product(x, network.hidden) + embedding
    units = sqrt(sums * sums + p.softness)
    bend = p.unit_weight * total(vector(SIGNS) * (units - math.sqrt(p.softness)))
    return total(x * load(network.direct)) + bend, vector(SIGNS) * sums / units


@formula
def learn(
    p: Record, course: Record, x: Vector, gradient: Vector, chance: float, correct: float
) -> None:
    """Take one natural-gradient step on the log loss."""
    network = course.network
    direction = product(x, network.covariance)
    curvature = max(chance * (1 - chance), p.least_curvature)
    variance = abs(total(direction * x))
    step = direction * ((correct - chance) / (1 + curvature * variance))
    store(network.direct, load(network.direct) + p.direct_rate * step)
    add_outer(network.hidden, step, p.hidden_rate * gradient)
    weight = _sample_weight(course.answers)
    if weight:
        # The same vector on both sides keeps the covariance exactly symmetric.
        explained = direction * math.sqrt(weight * curvature / (1 + weight * curvature * variance))
        add_outer(network.covariance, explained, -1 * explained)
    # Each input in turn forgets a little, so that learning neither stops nor wanders.
    k, decay = course.answers % INPUTS, INPUTS * p.network_decay
    network.covariance[k, k] += decay * (p.network_variance - network.covariance[k, k])
    for unit in range(HIDDEN):
        network.hidden[k, unit] *= 1 - decay


@formula
def _sample_weight(answers: int) -> int:
    """For how many answers this one stands in the covariance, whose update is the dearest step.

    The sample is scattered, since a fixed stride could fall in with a course's own rhythm.
    """
    if answers < SETTLED:
        return 1
    return SAMPLING if scramble(np.uint64(answers)) % np.uint64(SAMPLING) == 0 else 0


@formula
def learn_student(p: Record, student: Record, gradient: Vector, error: float) -> None:
    """Move a student's embedding, which decays as they change."""
    kept = (1 - p.student_embedding_decay) * load(student.embedding)
    store(student.embedding, kept + p.student_embedding_rate * error * gradient)


@formula
def learn_item(p: Record, item: Record, gradient: Vector, error: float) -> None:
    """Move the embedding of a question or topic, by less as it settles."""
    rate = p.item_embedding_rate / math.sqrt(1 + item.answers / p.item_settling_answers)
    store(item.embedding, load(item.embedding) + rate * error * gradient)
