"""Summaries of earlier answers: how much practice, how long ago, and how it went.

A student's clock runs only during breaks, in whole half hours. An answer may be stamped when it
was submitted, so a finer clock would show the time taken to answer, which is not known beforehand.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.exams.experts.tracer.records import BUCKETS, PATTERNS
from hedgerow.exams.experts.vectors import Vector, load, sqrt, store, vector

# Places in `history_features`. The first eight, tallies included, are logarithms.
TRIES, GAP, HOURS, AGE = range(4)
SEEN, RECENCY, RETENTION, RESIDUAL, LAST = range(8, 13)
NO_HISTORY = (0.0,) * (LAST + 1)

MOST_TRIES = 2**16 - 1
TICK_SECONDS, LONGEST_PAUSE_HOURS = 1800.0, 24.0 * 365


@formula
def _latest_was_stray(clock: Record, time: float) -> bool:
    """Whether time has gone back towards where it stood before the latest answer."""
    return abs(time - clock.earlier) < abs(time - clock.latest)


@formula
def read_clock(clock: Record, time: float) -> tuple[float, float]:
    """The hours of the break that ends at `time`, and of all breaks so far."""
    if math.isnan(time) or not clock.started:
        return 0.0, clock.hours
    since, hours = clock.latest, clock.hours
    if _latest_was_stray(clock, time):
        since, hours = clock.earlier, clock.hours - clock.pause
    ticks = np.floor(max(time - since, 0.0) / TICK_SECONDS)
    pause = min(ticks * TICK_SECONDS / 3600, LONGEST_PAUSE_HOURS)
    return pause, hours + pause


@formula
def advance_clock(clock: Record, time: float) -> None:
    """Move on to `time`, taking back a break that came of one mistyped or late time."""
    if math.isnan(time):
        return
    pause, hours = read_clock(clock, time)
    if not clock.started:
        clock.earlier = time
    elif not _latest_was_stray(clock, time):
        clock.earlier = clock.latest
    clock.latest, clock.pause, clock.hours, clock.started = time, pause, hours, True


@formula
def soft_log1p(x: Vector) -> Vector:
    """16·tanh(ln(1 + x)/16), which is near ln(1 + x), bounded, and needs only square roots."""
    root = sqrt(sqrt(sqrt(1 + x)))
    return 16 * (root - 1) / (root + 1)


@formula
def _decayed_tallies(p: Record, history: Record, gap: int) -> Vector:
    quick, slow = p.tally_half_lives[0], p.tally_half_lives[1]
    half_lives = vector((quick, quick, slow, slow))
    return load(history.tallies) * half_lives / (half_lives + (gap + 1))


@formula
def history_features(p: Record, history: Record, student: Record, hours: float) -> Vector:
    """The student's history on a question or tag, as of now. All zeros if there is none."""
    gap, age = student.answers - history.step, student.answers - history.first_step
    elapsed = p.hours_scale * max(hours - history.hours, 0.0)
    logs = soft_log1p(vector((history.tries, gap, elapsed, age, _decayed_tallies(p, history, gap))))
    recency, last = 1 / (1.0 + gap) ** 0.5, (history.pattern & 1) - 0.5
    features = vector((logs, 1, recency, history.retention, history.residual, last))
    return features * (history.tries > 0)


@formula
def _extended(pattern: int, right: bool) -> int:
    """The code of the last three outcomes, after one more."""
    longer = 2 * max(pattern, 1) + right
    return longer if longer < PATTERNS else PATTERNS // 2 + longer % (PATTERNS // 2)


@formula
def update_history(
    p: Record, history: Record, student: Record, hours: float, correct: float, residual: float
) -> None:
    """Add a try. One that follows a long gap says more about retention than a quick repeat."""
    gap = student.answers - history.step
    spacing = soft_log1p(vector((gap,)))[0] if history.tries else 0.0
    outcome = vector((correct, 1 - correct, correct, 1 - correct))
    store(history.tallies, _decayed_tallies(p, history, gap) + outcome)
    rate = min(p.retention_rate + p.retention_spacing * spacing * spacing, 1.0)
    history.retention += rate * (2 * correct - 1 - history.retention)
    history.residual += p.history_residual_rate * (residual - history.residual)
    history.pattern = _extended(history.pattern, correct >= 0.5)
    history.step, history.hours = student.answers + 1, hours
    if history.tries == 0:
        history.first_step = history.step
    history.tries = min(history.tries + 1, MOST_TRIES)


@formula
def update_student(
    p: Record,
    student: Record,
    on_question: Vector,
    on_tags: Vector,
    correct: float,
    residual: float,
) -> None:
    """Move the student's averages of residuals, of success, and of how practice is spaced."""
    score = 2 * correct - 1
    spacing = vector((on_question[GAP], on_tags[GAP], on_question[SEEN]))
    latest, trends = vector((residual, residual, score, score, spacing)), load(student.trends)
    store(student.trends, trends + load(p.trend_rates) * (latest - trends))
    lags = load(student.lags)
    store(student.lags, vector((residual, lags[0], lags[1], lags[2], lags[3], lags[4])))
    student.last_right = correct >= 0.5
    student.answers += 1


@formula
def update_item(p: Record, item: Record, residual: float) -> None:
    item.residual += p.item_residual_rate * (residual - item.residual)
    item.answers += 1


@formula
def update_question(
    p: Record, question: Record, course: Record, chance: float, residual: float
) -> None:
    """Count an answer. A new question takes the course's next bucket."""
    answers = question.common.answers
    if answers == 0:
        course.questions += 1
        question.bucket = course.questions % BUCKETS
    excess = residual * residual - chance * (1 - chance) - question.overdispersion
    question.overdispersion += excess / (answers + p.dispersion_prior_answers)
    update_item(p, question.common, residual)
