"""A network with one hidden layer that corrects the regression's log odds, learned online.

For inputs x, the correction is direct·x + Σ ±c·√(a² + s), where a = x·hidden + embeddings. Half of
the units add and half subtract, so between them they can bend either way.

Steps go along P·x rather than x. P is the covariance that a Kalman filter on `direct` would keep,
so it undoes the inputs' correlations and shrinks as answers come. That natural gradient is what
lets the network learn in one pass.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.engine.state.keys import pair, scramble
from hedgerow.exams.experts.tracer.records import HIDDEN, INPUTS
from hedgerow.exams.experts.tracer.vectors import (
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
UNIT_WEIGHT = 0.12
SOFTNESS = 0.7
FIRST_SPREAD = 0.17
PRIOR_VARIANCE = 0.017
# The network's memory is about a million answers.
DRIFT = INPUTS * 1e-6
DIRECT_RATE, HIDDEN_RATE = 1.5, 3.5
LEAST_CURVATURE = 0.01
# Once this many answers have settled the covariance, one in so many updates it.
SETTLED, SAMPLING = 4096, 16


class Activity(NamedTuple):
    """The network's correction for one answer, and its working."""

    correction: float
    slopes: Vector
    """The derivative of the correction in each unit's sum, over `UNIT_WEIGHT`."""


@formula
def start(network: Record) -> None:
    """Give each pair of units the same scattered weights, so that they cancel at first."""
    for k in range(INPUTS):
        network.covariance[k, k] = PRIOR_VARIANCE
        for unit in range(HIDDEN):
            bits = pair(np.uint64(k), np.uint64(unit // 2))
            scatter = (bits & np.uint64(0xFFFF)) / 0x8000 - 1
            network.hidden[k, unit] = FIRST_SPREAD * scatter


@formula
def activate(network: Record, inputs: Vector, embedding: Vector) -> Activity:
    """Run the network. It writes nothing."""
    sums = product(inputs, network.hidden) + embedding
    units = sqrt(sums * sums + SOFTNESS)
    bend = UNIT_WEIGHT * total(vector(SIGNS) * (units - math.sqrt(SOFTNESS)))
    direct = total(inputs * load(network.direct))
    return Activity(direct + bend, vector(SIGNS) * sums / units)


@formula
def learn(
    network: Record, inputs: Vector, slopes: Vector, chance: float, correct: float, answers: int
) -> None:
    """Take one natural-gradient step on the log loss, after this many earlier answers."""
    direction = product(inputs, network.covariance)
    curvature = max(chance * (1 - chance), LEAST_CURVATURE)
    doubt = abs(total(direction * inputs))
    step = direction * ((correct - chance) / (1 + curvature * doubt))
    store(network.direct, load(network.direct) + DIRECT_RATE * step)
    add_outer(network.hidden, step, HIDDEN_RATE * slopes)
    weight = _sample_weight(answers)
    if weight:
        # The same vector on both sides keeps the covariance exactly symmetric.
        explained = direction * math.sqrt(weight * curvature / (1 + weight * curvature * doubt))
        add_outer(network.covariance, explained, -1 * explained)
    _drift(network, answers)


@formula
def _sample_weight(answers: int) -> int:
    """For how many answers this one stands in the covariance, whose update is the dearest step.

    The sample is scattered, since a fixed stride could fall in with a course's own rhythm.
    """
    if answers < SETTLED:
        return 1
    return SAMPLING if scramble(np.uint64(answers)) % np.uint64(SAMPLING) == 0 else 0


@formula
def _drift(network: Record, answers: int) -> None:
    """Forget a little of one input, each in turn, so that learning neither stops nor wanders."""
    k = answers % INPUTS
    network.covariance[k, k] += DRIFT * (PRIOR_VARIANCE - network.covariance[k, k])
    for unit in range(HIDDEN):
        network.hidden[k, unit] *= 1 - DRIFT


@formula
def learn_student(student: Record, slopes: Vector, error: float) -> None:
    """Move a student's embedding, which fades as they change."""
    store(student.embedding, 0.9988 * load(student.embedding) + 0.05 * error * slopes)


@formula
def learn_material(material: Record, slopes: Vector, error: float) -> None:
    """Move the embedding of a question or topic, by less as it settles."""
    rate = 0.08 / math.sqrt(1 + material.answers / 50)
    store(material.embedding, load(material.embedding) + rate * error * slopes)
