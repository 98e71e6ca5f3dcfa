"""The tracer as a family of experts: it finds each answer's records, and takes a `step` on them."""

import numpy as np

from hedgerow.compiled import formula, inline, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import panel
from hedgerow.engine.record import members
from hedgerow.engine.state import Store, pair
from hedgerow.engine.state.index import claim, find, warm
from hedgerow.engine.state.index import records as records_of
from hedgerow.exams.answers import CAP
from hedgerow.exams.events import MAX_TAGS
from hedgerow.exams.experts.tracer import clock, records, step
from hedgerow.exams.experts.tracer.records import Rows, TagRows


class Tracer(Family):
    """Two experts per course: the regression alone, and with the network's correction.

    When `frozen`, only what belongs to a student learns, as in a model that was trained once.
    """

    name = "tracer"
    members = ("network", "regression")
    priors = (1000.0, 300.0)

    def __init__(self, store: Store, frozen: bool = False) -> None:
        self.state = bind(
            made=step.FORECAST,
            courses=store.table("tracer-courses", records.COURSE),
            questions=store.table("tracer-questions", records.QUESTION),
            tags=store.table("tracer-tags", records.TAG),
            topics=store.table("tracer-topics", records.MATERIAL),
            transitions=store.table("tracer-transitions", records.ARRIVAL),
            students=store.table("tracer-students", records.STUDENT),
            question_traces=store.table("tracer-student-questions", records.TRACE),
            tag_traces=store.table("tracer-student-tags", records.TRACE),
            tag_rows=np.zeros(MAX_TAGS, np.uint32),
            trace_rows=np.zeros(MAX_TAGS, np.uint32),
            frozen=frozen,
        )

    @staticmethod
    @tight
    def prefetch(state: Record, answer: Record) -> None:
        warm(state.students, answer.owner)
        warm(state.questions, answer.question.key)
        warm(state.question_traces, pair(answer.owner, answer.question.key))
        for tag in members(answer.tags):
            warm(state.tag_traces, pair(answer.owner, tag.text.key))

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        tags, topic = _locate_tags(state, answer, False, False)
        step.forecast(_locate(state, answer, topic, False, False), tags, answer.time, state.made)
        advice = panel(out, answer.stream_key)
        advice[0] = min(max(state.made.network, CAP), 1 - CAP)
        advice[1] = min(max(state.made.regression, CAP), 1 - CAP)

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        teaches = not state.frozen
        tags, topic = _locate_tags(state, answer, True, teaches)
        rows = _locate(state, answer, topic, True, teaches)
        if teaches:
            step.learn_shared(rows, tags, state.made, answer.outcome)
        step.learn_own(rows, tags, state.made, answer.outcome)
        clock.advance(rows.student.clock, answer.time)
        rows.student.last_topic = topic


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
    """The tags' rows, and the key of their topic. `own` and `shared` say which will be written.

    An answer with no tags gets one that stands for the whole course.
    """
    course, student, count = answer.stream_key, answer.owner, max(answer.tags.size, 1)
    # A sum, so that the order of the tags does not matter.
    combined = np.uint64(0)
    for k in range(count):
        tag = members(answer.tags)[k].text.key if answer.tags.size else course
        state.tag_rows[k] = _row(state.tags, tag, course, shared)
        state.trace_rows[k] = _row(state.tag_traces, pair(student, tag), student, own)
        combined += tag
    tags, traces = records_of(state.tags), records_of(state.tag_traces)
    return TagRows(tags, traces, state.tag_rows[:count], state.trace_rows[:count]), pair(
        course, combined
    )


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
        _record(state.question_traces, pair(answer.owner, question), answer.owner, own),
    )
