"""The tracer's work on one answer: a forecast that writes nothing, and then the learning."""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record, structure
from hedgerow.exams.experts.tracer import clock, gaussian, history, network, regression
from hedgerow.exams.experts.tracer.inputs import inputs
from hedgerow.exams.experts.tracer.records import DEMANDS, HIDDEN, INPUTS, READINESS, Rows, TagRows
from hedgerow.exams.experts.tracer.regression import TAG_EASE, TAG_SKILL, Tags
from hedgerow.exams.experts.tracer.vectors import load, store, vector

# The two chances of a right answer, and the working that learning needs.
FORECAST = structure(
    inputs=("f4", INPUTS),
    slopes=("f4", HIDDEN),
    readiness=("f4", READINESS),
    demands=("f4", DEMANDS),
    on_question=("f4", len(history.NOTHING)),
    on_tags=("f4", len(history.NOTHING)),
    **dict.fromkeys(["regression", "network", "variance", "pause", "hours"], "f8"),
    tag_pattern="u1",
)


@formula
def _sum_tags(rows: Rows, tag_rows: TagRows, hours: float) -> Tags:
    """Histories are averaged in favour of rare tags, which say more about the question."""
    ease = skill = variance = weights = 0.0
    recalled = vector(history.NOTHING)
    rarest = (0.0, np.int32(0), np.uint8(0))
    for k in range(len(tag_rows.tag_rows)):
        tag, trace = tag_rows.tags[tag_rows.tag_rows[k]], tag_rows.traces[tag_rows.trace_rows[k]]
        ease += tag.ease.mean
        skill += trace.effect.mean
        variance += gaussian.doubt(tag.ease.explained, 1.0, TAG_EASE)
        variance += gaussian.doubt(trace.effect.explained, 1.0, TAG_SKILL)
        rarity = 1 / (1 + tag.answers)
        weights += rarity
        recalled = recalled + rarity * history.recall(trace, rows.student, hours)
        # Ties go by history, so that the order of the tags does not matter.
        candidate = (rarity, trace.step, trace.pattern)
        if candidate > rarest:
            rarest = candidate
    _, step, pattern = rarest
    share = 1 / len(tag_rows.tag_rows)
    x = math.sqrt(share)
    return Tags(x * ease, x * skill, share * variance, recalled / weights, step, pattern)


@formula
def forecast(rows: Rows, tag_rows: TagRows, time: float, made: Record) -> None:
    """Forecast an answer given at `time`, which may be NaN."""
    pause, hours = clock.read(rows.student.clock, time)
    on_question = history.recall(rows.trace, rows.student, hours)
    tags = _sum_tags(rows, tag_rows, hours)
    fitted = regression.fit(rows, on_question, tags)
    log_odds = fitted.mean * gaussian.damping(fitted.variance)
    embedding = (
        load(rows.student.embedding)
        + load(rows.question.material.embedding)
        + load(rows.topic.embedding)
    )
    seen = inputs(rows, on_question, tags, fitted, log_odds, pause)
    activity = network.activate(rows.course.network, seen, embedding)
    made.regression = gaussian.logistic(log_odds)
    made.network = gaussian.logistic(log_odds + activity.correction)
    made.variance, made.pause, made.hours = fitted.variance, pause, hours
    made.tag_pattern = tags.pattern
    store(made.inputs, seen)
    store(made.slopes, activity.slopes)
    store(made.readiness, fitted.readiness)
    store(made.demands, fitted.demands)
    store(made.on_question, on_question)
    store(made.on_tags, tags.recalled)


@formula
def _appraise(made: Record, correct: float) -> tuple[float, float, gaussian.Evidence]:
    """The chance against which the regression learns, the surprise, and the evidence.

    That chance is halfway to the network's. The weights then need not explain what the network
    already does, yet the regression stays a forecast in its own right.
    """
    chance = (made.regression + made.network) / 2
    surprise = correct - chance
    return chance, surprise, gaussian.evidence(surprise, chance, made.variance)


@formula
def learn_shared(rows: Rows, tag_rows: TagRows, made: Record, correct: float) -> None:
    """Update what students share. It goes first, as the student's state chooses the weights."""
    course, question = rows.course, rows.question
    chance, surprise, news = _appraise(made, correct)
    regression.learn_shared(rows, made.tag_pattern, load(made.readiness), news)
    x = 1 / math.sqrt(len(tag_rows.tag_rows))
    for k in range(len(tag_rows.tag_rows)):
        tag = tag_rows.tags[tag_rows.tag_rows[k]]
        gaussian.learn_effect(tag.ease, x, TAG_EASE, news)
        tag.answers += 1

    slopes = load(made.slopes)
    if course.answers == 0:
        network.start(course.network)
    else:
        network.learn(
            course.network, load(made.inputs), slopes, made.network, correct, course.answers
        )
    network.learn_material(question.material, slopes, correct - made.network)
    network.learn_material(rows.topic, slopes, correct - made.network)

    history.note_question(question, course, chance, surprise)
    history.note_material(rows.topic, surprise)
    question.arrivals[rows.student.last_route].answers += 1
    rows.transition.answers += 1
    course.surprise += 0.01 * (surprise - course.surprise)
    course.answers += 1


@formula
def learn_own(rows: Rows, tag_rows: TagRows, made: Record, correct: float) -> None:
    """Update what belongs to the student."""
    student = rows.student
    _, surprise, news = _appraise(made, correct)
    regression.learn_own(rows, made.tag_pattern, load(made.demands), news)
    network.learn_student(student, load(made.slopes), correct - made.network)
    x = 1 / math.sqrt(len(tag_rows.tag_rows))
    for k in range(len(tag_rows.tag_rows)):
        trace = tag_rows.traces[tag_rows.trace_rows[k]]
        gaussian.learn_effect(trace.effect, x, TAG_SKILL, news)
        history.note_trace(trace, student, made.hours, correct, surprise)
    history.note_trace(rows.trace, student, made.hours, correct, surprise)
    history.note_student(student, load(made.on_question), load(made.on_tags), correct, surprise)
    student.sitting = 1 if made.pause else student.sitting + 1
    student.last_route = rows.question.route
