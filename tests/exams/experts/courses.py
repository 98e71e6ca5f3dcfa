"""Made-up courses, as the experts see them."""

import numpy as np
import pyarrow as pa
from benchmarks.fit_answers import Alone

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import TEXT, TIME


def answers(student, question, correct, tags=None, time=None, course=0):
    """Students, questions and tags are whole numbers. `tags` has a row for each answer."""
    count = len(correct)
    tags = np.zeros((count, 0)) if tags is None else np.reshape(tags, (count, -1))

    def names(numbers):
        return pa.array(np.ravel(numbers).astype(np.int64)).cast(TEXT)

    given = {
        "row": pa.array(np.arange(count)),
        "course": names(np.full(count, course)),
        "student": names(student),
        "question": names(question),
        "tags": pa.LargeListArray.from_arrays(np.arange(count + 1) * tags.shape[1], names(tags)),
        "correct": pa.array(np.array(correct, float)),
    }
    if time is not None:
        given["time"] = pa.array((np.array(time, float) * 1e6).astype(np.int64)).cast(TIME)
    schema = DOMAINS["answers"].schema
    return pa.record_batch([given.get(f.name, pa.nulls(count, f.type)) for f in schema], schema)


def lead_advice(family, events):
    """The advice of a new family's first member."""
    return Alone(family).advice(events)[:, 0]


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
