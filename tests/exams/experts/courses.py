"""Made-up courses, as the experts see them."""

import numpy as np

from hedgerow.engine.state import Store, combine
from hedgerow.exams.answers import Answers


def answers(student, question, correct, tags=None, time=None, course=0):
    """Students, questions and tags are whole numbers. `tags` has a row for each answer."""
    count = len(correct)
    stream = combine(np.full(count, course, np.uint64), np.uint64(0))
    tags = np.zeros((count, 0)) if tags is None else np.reshape(tags, (count, -1))

    def keys(kind, numbers):
        return combine(combine(stream[0], np.uint64(kind)), np.ravel(numbers).astype(np.uint64))

    correct = np.array(correct, float)
    return Answers(
        stream,
        keys(1, student),
        keys(2, question),
        np.arange(count + 1) * tags.shape[1],
        keys(3, tags),
        np.full(count, np.nan) if time is None else np.array(time, float),
        correct,
        correct == correct,
    )


def lead_advice(family, events):
    """The advice of a new family's first member."""
    return family(Store()).advise(events, {}).advice[:, 0]


def draw(log_odds, seed=0):
    """Outcomes with these log odds, and their true chances."""
    chances = 1 / (1 + np.exp(-log_odds))
    return np.random.default_rng([seed, 1]).random(len(chances)) < chances, chances


def excess_loss(advice, chances):
    """Expected log loss above that of the true chances, in nats, over the second half."""
    p, q = chances[len(chances) // 2 :], advice[len(chances) // 2 :]
    return np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


def rasch(count, students=50, questions=40, seed=0):
    """Random students and questions, and the log odds of a Rasch model."""
    random = np.random.default_rng(seed)
    student, question = (
        random.integers(students, size=count),
        random.integers(questions, size=count),
    )
    return (
        student,
        question,
        random.normal(size=students)[student] - random.normal(size=questions)[question],
    )
