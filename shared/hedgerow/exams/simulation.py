"""Students who learn: the chance of a right answer grows with practice on a question's tags."""

import numpy as np
import polars as pl

from hedgerow.engine.simulation import START, check_sizes, timestamps

_SITTING = 12
"""Answers that a student gives in a row, on one topic."""
_AT_ONCE = 20
"""Sittings that are under way at the same time."""


class Classroom:
    """The log odds are ability - difficulty + aptitude + pace * ln(1 + practice).

    Aptitude and practice belong to a student and a topic, which is a question's first tag.
    """

    def __init__(
        self, seed: int = 0, students: int = 200, questions: int = 300, tags: int = 20
    ) -> None:
        check_sizes(students=students, questions=questions, tags=tags)
        random = self._random = np.random.default_rng(abs(seed))
        self._topics = min(tags, questions)
        self._ability = random.normal(0.2, 1, students)
        self._pace = random.gamma(4, 0.08, students)
        self._taste = random.uniform(0, 2 * np.pi, students)
        self._keenness = random.lognormal(0, 0.8, students)
        self._difficulty = random.normal(0, 1, questions)
        topic, other = np.arange(questions) % self._topics, random.integers(tags, size=questions)
        other = np.where(random.random(questions) < 0.4, other, topic)
        both = pl.concat_list("t" + pl.lit(tag).cast(pl.String) for tag in (topic, other))
        self._tags = pl.select(both.list.unique(maintain_order=True)).to_series()
        self._practice = pl.DataFrame(schema={"pair": pl.Int64, "done": pl.Int64})

    def answers(self, times: np.ndarray) -> pl.DataFrame:
        """An answer at each of these epoch seconds."""
        random, count = self._random, len(times)
        student, topic = self._sittings(count)
        in_topic = (len(self._difficulty) - 1 - topic) // self._topics + 1
        question = topic + self._topics * random.integers(in_topic)
        aptitude = 0.7 * np.sin(self._taste[student] * (topic + 1) + topic)
        learned = self._pace[student] * np.log1p(self._practise(student * self._topics + topic))
        odds = self._ability[student] - self._difficulty[question] + aptitude + learned - 0.4
        return pl.DataFrame(
            {
                "time": timestamps(times),
                "student": "s" + pl.Series(student).cast(pl.String),
                "question": "q" + pl.Series(question).cast(pl.String),
                "tags": self._tags.gather(question),
                "correct": (random.logistic(size=count) < odds).astype(np.int8),
            }
        )

    def _sittings(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The student and topic of each answer. Everyone has a sitting, if there are enough."""
        random, students = self._random, len(self._ability)
        place = np.arange(count)
        sitting = place // (_SITTING * _AT_ONCE) * _AT_ONCE + place % _AT_ONCE
        sittings = int(sitting.max(initial=0)) + 1
        keen = random.choice(
            students, max(sittings - students, 0), p=self._keenness / self._keenness.sum()
        )
        who = random.permutation(np.append(np.arange(students), keen))
        return who[sitting], random.integers(self._topics, size=sittings)[sitting]

    def _practise(self, pairs: np.ndarray) -> np.ndarray:
        """How often each pair of student and topic has come up before."""
        now = pl.DataFrame({"pair": pairs}).join(
            self._practice, "pair", "left", maintain_order="left"
        )
        now = now.with_columns(
            done=pl.col("done").fill_null(0) + pl.int_range(1, pl.len() + 1).over("pair")
        )
        self._practice = pl.concat([self._practice, now]).group_by("pair").max()
        return now["done"].to_numpy() - 1


def simulate_answers(
    events: int = 20_000,
    seed: int = 0,
    *,
    students: int | None = None,
    questions: int = 300,
    tags: int = 20,
) -> pl.DataFrame:
    """Answers about two seconds apart. By default there is a student for every hundred.

    >>> simulate_answers(3).columns
    ['time', 'student', 'question', 'tags', 'correct']
    """
    check_sizes(events=events)
    classroom = Classroom(
        seed, events // 100 + 1 if students is None else students, questions, tags
    )
    gaps = np.random.default_rng([abs(seed), 1]).exponential(2, events)
    return classroom.answers(START + gaps.cumsum())
