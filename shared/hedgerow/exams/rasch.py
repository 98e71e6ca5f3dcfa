"""The Rasch model: P(correct) = logistic(level + strength of student - difficulty of question).

It is fitted in batch. Strengths and difficulties have standard normal priors, which keep them
finite for a student or question whose answers are all alike. The level has no prior.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from hedgerow.compiled import kernel

MAX_STEPS = 100
# In logits. A longer step can overshoot, and a shorter one ends the search.
LONGEST_STEP, LAST_STEP = 2.0, 1e-4


class Rasch(NamedTuple):
    """Students and questions are numbered from 0. One with no answers keeps the prior's 0."""

    level: float
    strength: np.ndarray
    difficulty: np.ndarray

    def chances(self, students: np.ndarray, questions: np.ndarray) -> np.ndarray:
        return expit(self.level + self.strength[students] - self.difficulty[questions])


def fit_rasch(
    students: np.ndarray, questions: np.ndarray, correct: np.ndarray, counts: tuple[int, int]
) -> Rasch:
    """The most probable model, by Newton's method. `counts` are of students and of questions.

    >>> students, questions = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    >>> model = fit_rasch(students, questions, np.array([1.0, 1.0, 1.0, 0.0]), (2, 2))
    >>> model.chances(students, questions).round(2)
    array([0.87, 0.76, 0.76, 0.61])
    """
    # The parameters are the strengths, then the negated difficulties, then the level.
    first, second = students.astype(np.uint32), (questions + counts[0]).astype(np.uint32)
    parameters = np.zeros(sum(counts) + 1)
    for _ in range(MAX_STEPS):
        step = _newton_step(first, second, correct, parameters)
        parameters += np.clip(step, -LONGEST_STEP, LONGEST_STEP)
        if np.abs(step).max() < LAST_STEP:
            break
    return Rasch(parameters[-1], parameters[: counts[0]], -parameters[counts[0] : -1])


def _newton_step(
    first: np.ndarray, second: np.ndarray, correct: np.ndarray, parameters: np.ndarray
) -> np.ndarray:
    size = len(parameters)
    # The level's slight prior matters only when every answer is right, or every one wrong.
    precision = np.append(np.ones(size - 1), 1e-6)
    chances = expit(_logits(first, second, parameters))
    variances = chances * (1 - chances)
    gradient = _totals(first, second, correct - chances, size) - precision * parameters
    diagonal = _totals(first, second, variances, size) + precision

    def curvature(direction: np.ndarray) -> np.ndarray:
        moves = _logits(first, second, direction)
        moves *= variances
        return _totals(first, second, moves, size) + precision * direction

    hessian = LinearOperator((size, size), curvature, dtype=float)
    return cg(hessian, gradient, rtol=1e-2, M=diags_array(1 / diagonal))[0]


@kernel
def _logits(first: np.ndarray, second: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    logits, level = np.empty(len(first)), parameters[-1]
    for i in range(len(first)):
        logits[i] = level + parameters[first[i]] + parameters[second[i]]
    return logits


@kernel
def _totals(first: np.ndarray, second: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """For each parameter, the sum of the values of the answers that depend on it."""
    totals = np.zeros(size)
    for i in range(len(values)):
        totals[first[i]] += values[i]
        totals[second[i]] += values[i]
    totals[-1] = values.sum()
    return totals
