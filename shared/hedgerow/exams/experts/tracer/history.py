"""Summaries of earlier answers: how much practice, how long ago, and how it went."""

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.exams.experts.tracer.records import PATTERNS, ROUTES
from hedgerow.exams.experts.tracer.vectors import Vector, load, sqrt, store, vector

# Places in a recollection. The first eight, tallies included, are logarithms.
TRIES, STEPS, HOURS, AGE = range(4)
SEEN, CLOSENESS, MASTERY, SURPRISE, LAST = range(8, 13)
NOTHING = (0.0,) * (LAST + 1)

# A tally halves over a gap of this many other answers.
QUICK_FADE, SLOW_FADE = 24.0, 350.0
MOST_TRIES = 2**16 - 1


@formula
def soft_log1p(x: Vector) -> Vector:
    """16·tanh(ln(1 + x)/16), which is near ln(1 + x), bounded, and needs only square roots."""
    root = sqrt(sqrt(sqrt(1 + x)))
    return 16 * (root - 1) / (root + 1)


@formula
def _faded_tallies(trace: Record, steps: int) -> Vector:
    spans = vector((QUICK_FADE, QUICK_FADE, SLOW_FADE, SLOW_FADE))
    return load(trace.tallies) * spans / (spans + (steps + 1))


@formula
def recall(trace: Record, student: Record, hours: float) -> Vector:
    """The student's history on a question or tag, as of now. All zeros if there is none."""
    steps = student.answers - trace.step
    elapsed = 0.4 * max(hours - trace.hours, 0.0)
    age = student.answers - trace.first_step
    logs = soft_log1p(vector((trace.tries, steps, elapsed, age, _faded_tallies(trace, steps))))
    last = (trace.pattern & 1) - 0.5
    closeness = 1 / (1.0 + steps) ** 0.5
    return vector((logs, 1, closeness, trace.mastery, trace.surprise, last)) * (trace.tries > 0)


@formula
def _extended(pattern: int, right: bool) -> int:
    """The code of the last three outcomes, after one more."""
    longer = 2 * max(pattern, 1) + right
    return longer if longer < PATTERNS else PATTERNS // 2 + longer % (PATTERNS // 2)


@formula
def note_trace(
    trace: Record, student: Record, hours: float, correct: float, surprise: float
) -> None:
    """Add a try. One that follows a long gap says more about mastery than a quick repeat."""
    steps = student.answers - trace.step
    gap = soft_log1p(vector((steps,)))[0] if trace.tries else 0.0
    outcome = vector((correct, 1 - correct, correct, 1 - correct))
    store(trace.tallies, _faded_tallies(trace, steps) + outcome)
    trace.mastery += min(0.1 + 0.02 * gap * gap, 1.0) * (2 * correct - 1 - trace.mastery)
    trace.surprise += 0.4 * (surprise - trace.surprise)
    trace.pattern = _extended(trace.pattern, correct >= 0.5)
    trace.step, trace.hours = student.answers + 1, hours
    if trace.tries == 0:
        trace.first_step = trace.step
    trace.tries = min(trace.tries + 1, MOST_TRIES)


@formula
def note_student(
    student: Record, on_question: Vector, on_tags: Vector, correct: float, surprise: float
) -> None:
    """Move the student's averages of surprise, of success, and of how practice is spaced."""
    score = 2 * correct - 1
    spacing = vector((on_question[STEPS], on_tags[STEPS], on_question[SEEN]))
    latest = vector((surprise, surprise, score, score, spacing))
    rates = vector((0.5, 0.05, 0.25, 0.03, 0.02, 0.02, 0.1))
    trends = load(student.trends)
    store(student.trends, trends + rates * (latest - trends))
    lags = load(student.lags)
    store(student.lags, vector((surprise, lags[0], lags[1], lags[2], lags[3], lags[4])))
    student.last_right = correct >= 0.5
    student.answers += 1


@formula
def note_material(material: Record, surprise: float) -> None:
    """Count an answer on a question or topic."""
    material.surprise += 0.02 * (surprise - material.surprise)
    material.answers += 1


@formula
def note_question(question: Record, course: Record, chance: float, surprise: float) -> None:
    """Count an answer. A new question takes the course's next route."""
    answers = question.material.answers
    if answers == 0:
        course.questions += 1
        question.route = course.questions % ROUTES
    excess = surprise * surprise - chance * (1 - chance)
    question.excess_noise += (excess - question.excess_noise) / (answers + 5)
    note_material(question.material, surprise)
