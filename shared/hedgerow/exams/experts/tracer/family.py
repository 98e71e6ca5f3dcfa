"""The tracer as a family of experts: finding an answer's records, forecasting, and learning."""

import math

import numpy as np

from hedgerow.compiled import formula, inline, tight
from hedgerow.engine.family import Family
from hedgerow.engine.mixing import Shares, note_sizes
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.panels import panel
from hedgerow.engine.record import members
from hedgerow.engine.state import Store, pair, write
from hedgerow.engine.state.index import claim, find, warm
from hedgerow.engine.state.index import records as records_of
from hedgerow.exams.answers import AUTHOR_VARIANCE, capped, tag_key
from hedgerow.exams.events import MAX_TAGS
from hedgerow.exams.experts import gaussian
from hedgerow.exams.experts.gaussian import Gain
from hedgerow.exams.experts.tracer import features, network, records, regression
from hedgerow.exams.experts.tracer.parameters import FITTED, Parameters
from hedgerow.exams.experts.tracer.records import Rows, TagRows
from hedgerow.exams.experts.vectors import load, store, vector

_PARTS = (*regression.TERMS, "the network's correction")
# The two chances of a right answer, and the working that learning needs.
_FORECAST = structure(
    inputs=("f4", records.INPUTS),
    gradient=("f4", records.HIDDEN),
    student_features=("f4", records.STUDENT_FEATURES),
    attempt_features=("f4", records.ATTEMPT_FEATURES),
    on_question=("f4", len(features.NO_HISTORY)),
    on_tags=("f4", len(features.NO_HISTORY)),
    parts=("f4", len(_PARTS)),
    **dict.fromkeys(["regression", "network", "variance", "kappa", "pause", "hours"], "f8"),
    tag_pattern="u1",
)


class Tracer(Family):
    """Two experts per course: the regression alone, and with the network's correction.

    When `frozen`, only what belongs to a student learns, as in a model that was trained once.
    """

    name, members, priors = "tracer", ("network", "regression"), (1000.0, 300.0)
    counted = True

    def __init__(self, store: Store, frozen: bool = False, parameters: Parameters = FITTED) -> None:
        self.shares = Shares(store, self.name, _PARTS)
        self.state = bind(
            shares=self.shares.table,
            forecast=_FORECAST,
            parameters=parameters.record(),
            courses=store.table("tracer-courses", records.COURSE),
            questions=store.table("tracer-questions", records.QUESTION),
            tags=store.table("tracer-tags", records.TAG),
            topics=store.table("tracer-topics", records.ITEM),
            transitions=store.table("tracer-transitions", records.TRANSITION),
            students=store.table("tracer-students", records.STUDENT),
            question_histories=store.table("tracer-student-questions", records.HISTORY),
            tag_histories=store.table("tracer-student-tags", records.HISTORY),
            tag_rows=np.zeros(MAX_TAGS, np.uint32),
            history_rows=np.zeros(MAX_TAGS, np.uint32),
            frozen=frozen,
        )

    @staticmethod
    @tight
    def prefetch(state: Record, answer: Record) -> None:
        warm(state.students, answer.owner)
        warm(state.questions, answer.question.key)
        warm(state.question_histories, pair(answer.owner, answer.question.key))
        for tag in members(answer.tags):
            warm(state.tag_histories, pair(answer.owner, tag.text.key))

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        tag_rows, topic = _locate_tags(state, answer, False, False)
        rows = _locate(state, answer, topic, False, False)
        _forecast(state.parameters, rows, tag_rows, answer.time, state.forecast)
        advice = panel(out, answer.stream_key)
        advice[0], advice[1] = capped(state.forecast.network), capped(state.forecast.regression)

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        p, forecast, correct = state.parameters, state.forecast, answer.outcome
        if not answer.learns:
            if not math.isnan(answer.described_ease):
                question = write(state.questions, answer.question.key, answer.stream_key)
                ease, is_new = answer.described_ease, question.common.answers == 0
                gaussian.observe(question.ease, ease, AUTHOR_VARIANCE, p.question_ease, is_new)
            return
        teaches = not state.frozen
        tag_rows, topic = _locate_tags(state, answer, True, teaches)
        rows = _locate(state, answer, topic, True, teaches)
        chance = forecast.regression + p.network_share * (forecast.network - forecast.regression)
        gain = gaussian.kalman_gain(correct - chance, chance, forecast.variance, forecast.kappa)
        # What is shared goes first, since the student's state chooses its weights.
        if teaches:
            _learn_shared(p, rows, tag_rows, forecast, correct, chance, gain)
            note_sizes(state.shares, answer.stream_key, forecast.parts)
        _learn_own(p, rows, tag_rows, forecast, correct, chance, gain)
        features.advance_clock(rows.student.clock, answer.time)
        rows.student.last_topic = topic


@formula
def _forecast(p: Record, rows: Rows, tag_rows: TagRows, time: float, forecast: Record) -> None:
    student = rows.student
    pause, hours = features.read_clock(student.clock, time)
    on_question = features.history_features(p, rows.history, student, hours)
    tags = regression.pool_tags(p, student, tag_rows, hours)
    fit = regression.fit(p, rows, on_question, tags)
    forecast.kappa = gaussian.shrinkage(fit.variance)
    log_odds = fit.mean * forecast.kappa
    embedding = load(student.embedding) + load(rows.question.common.embedding)
    inputs = network.inputs(p, rows, on_question, tags, fit, log_odds, pause)
    correction, gradient = network.forward(
        p, rows.course.network, inputs, embedding + load(rows.topic.embedding)
    )
    forecast.regression = gaussian.logistic(log_odds)
    forecast.network = gaussian.logistic(log_odds + correction)
    forecast.variance, forecast.pause, forecast.hours = fit.variance, pause, hours
    forecast.tag_pattern = tags.pattern
    store(forecast.inputs, inputs)
    store(forecast.parts, vector((fit.terms, correction)))
    store(forecast.gradient, gradient)
    store(forecast.student_features, fit.student_features)
    store(forecast.attempt_features, fit.attempt_features)
    store(forecast.on_question, on_question)
    store(forecast.on_tags, tags.history)


@formula
def _learn_shared(
    p: Record,
    rows: Rows,
    tag_rows: TagRows,
    forecast: Record,
    correct: float,
    chance: float,
    gain: Gain,
) -> None:
    course, question, residual = rows.course, rows.question, correct - chance
    regression.learn_shared(p, rows, forecast.tag_pattern, load(forecast.student_features), gain)
    x = 1 / math.sqrt(len(tag_rows.tag_rows))
    for row in tag_rows.tag_rows:
        gaussian.learn_effect(tag_rows.tags[row].ease, x, p.tag_ease, gain)
        tag_rows.tags[row].answers += 1

    gradient = load(forecast.gradient)
    if course.answers == 0:
        network.initialise(p, course.network)
    else:
        network.learn(p, course, load(forecast.inputs), gradient, forecast.network, correct)
    network.learn_item(p, question.common, gradient, correct - forecast.network)
    network.learn_item(p, rows.topic, gradient, correct - forecast.network)

    features.update_question(p, question, course, chance, residual)
    features.update_item(p, rows.topic, residual)
    question.transitions[rows.student.last_bucket].answers += 1
    rows.transition.answers += 1
    course.residual += p.course_residual_rate * (residual - course.residual)
    course.answers += 1


@formula
def _learn_own(
    p: Record,
    rows: Rows,
    tag_rows: TagRows,
    forecast: Record,
    correct: float,
    chance: float,
    gain: Gain,
) -> None:
    student, hours, residual = rows.student, forecast.hours, correct - chance
    regression.learn_own(p, rows, forecast.tag_pattern, load(forecast.attempt_features), gain)
    network.learn_student(p, student, load(forecast.gradient), correct - forecast.network)
    x = 1 / math.sqrt(len(tag_rows.tag_rows))
    for row in tag_rows.history_rows:
        gaussian.learn_effect(tag_rows.histories[row].skill, x, p.tag_skill, gain)
        features.update_history(p, tag_rows.histories[row], student, hours, correct, residual)
    features.update_history(p, rows.history, student, hours, correct, residual)
    on_question, on_tags = load(forecast.on_question), load(forecast.on_tags)
    features.update_student(p, student, on_question, on_tags, correct, residual)
    student.session_answers = 1 if forecast.pause else student.session_answers + 1
    student.last_bucket = rows.question.bucket


@formula
def _row(table: Record, key: np.uint64, owner: np.uint64, writes: bool) -> np.uint32:
    return np.uint32(claim(table, key, owner, 1) if writes else find(table, key))


@formula
def _record(table: Record, key: np.uint64, owner: np.uint64, writes: bool) -> Record:
    return records_of(table)[_row(table, key, owner, writes)]


@formula
def _locate_tags(
    state: Record, answer: Record, own: bool, shared: bool
) -> tuple[TagRows, np.uint64]:
    """The tags' rows, and the key of their topic. `own` and `shared` say which will be written."""
    course, student, count = answer.stream_key, answer.owner, max(answer.tags.size, 1)
    # A sum, so that the order of the tags does not matter.
    combined = np.uint64(0)
    for k in range(count):
        tag = tag_key(answer, k)
        state.tag_rows[k] = _row(state.tags, tag, course, shared)
        state.history_rows[k] = _row(state.tag_histories, pair(student, tag), student, own)
        combined += tag
    tags, histories = records_of(state.tags), records_of(state.tag_histories)
    rows = TagRows(tags, histories, state.tag_rows[:count], state.history_rows[:count])
    return rows, pair(course, combined)


# Inlined by numba, which cannot return records of several types.
@inline
def _locate(state: Record, answer: Record, topic: np.uint64, own: bool, shared: bool) -> Rows:
    course, question = answer.stream_key, answer.question.key
    student = _record(state.students, answer.owner, answer.owner, own)
    return Rows(
        _record(state.courses, course, course, shared),
        student,
        _record(state.questions, question, course, shared),
        _record(state.topics, topic, course, shared),
        _record(state.transitions, pair(student.last_topic, topic), course, shared),
        _record(state.question_histories, pair(answer.owner, question), answer.owner, own),
    )
