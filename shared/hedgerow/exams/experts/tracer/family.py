"""The tracer as a family of experts: it finds each answer's rows, and steps through the batch."""

from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import inline, kernel, tight
from hedgerow.engine.state import Store
from hedgerow.engine.state.keys import pair
from hedgerow.exams.answers import CAP, Answers
from hedgerow.exams.experts.tracer import clock, records, step
from hedgerow.exams.experts.tracer.prefetch import prefetch
from hedgerow.exams.experts.tracer.records import Located, Rows, TagRows, locate, record_at
from hedgerow.exams.experts.tracer.vectors import formula
from hedgerow.family import Family, Panels


class Tracer(Family[Answers]):
    """Two experts per course: the regression alone, and with the network's correction.

    When `frozen`, only what belongs to a student learns, as in a model that was trained once.
    """

    name = "tracer"
    members = ("network", "regression")
    priors = (1000.0, 300.0)

    def __init__(self, store: Store, frozen: bool = False) -> None:
        self._frozen = frozen
        self._courses = store.table("tracer-courses", records.COURSE)
        self._questions = store.table("tracer-questions", records.QUESTION)
        self._tags = store.table("tracer-tags", records.TAG)
        self._topics = store.table("tracer-topics", records.MATERIAL)
        self._transitions = store.table("tracer-transitions", records.ARRIVAL)
        self._students = store.table("tracer-students", records.STUDENT)
        self._question_traces = store.table("tracer-student-questions", records.TRACE)
        self._tag_traces = store.table("tracer-student-tags", records.TRACE)

    def advise(self, events: Answers, earlier: Mapping[str, Panels]) -> Panels:
        stream, student, learns = events.stream, events.student, events.learns
        teaches = learns & (not self._frozen)
        starts, of_tag, tags, tag_traces, topics, traces = _keys(events)
        students = locate(self._students, student, student, learns)
        transitions = _transitions(*students, topics, learns)
        located = (
            locate(self._courses, stream, stream, teaches),
            students,
            locate(self._questions, events.question, stream, teaches),
            locate(self._topics, topics, stream, teaches),
            locate(self._transitions, transitions, stream, teaches),
            locate(self._question_traces, traces, student, learns),
        )
        of_tags = locate(self._tags, tags, stream[of_tag], teaches[of_tag])
        skills = locate(self._tag_traces, tag_traces, student[of_tag], learns[of_tag])
        advice = np.empty((len(stream), len(self.members)))
        _advise(located, of_tags, skills, starts, events, teaches, advice)
        return Panels.one_each(stream, advice)


@kernel
def _keys(events: Answers) -> tuple[np.ndarray, ...]:
    """Each answer's tags, and the keys that are made from its student, question and tags.

    An answer with no tags gets one that stands for the whole course. Returns where each answer's
    tags start; per tag its answer, its key and the student's trace on it; and per answer the topic
    and the student's trace on the question.
    """
    count = len(events.stream)
    starts = np.zeros(count + 1, np.int64)
    for i in range(count):
        starts[i + 1] = starts[i] + max(events.tag_starts[i + 1] - events.tag_starts[i], 1)
    of_tag = np.empty(starts[count], np.int64)
    tags, tag_traces = np.empty(starts[count], np.uint64), np.empty(starts[count], np.uint64)
    topics, traces = np.empty(count, np.uint64), np.empty(count, np.uint64)
    for i in range(count):
        given = events.tag_starts[i]
        tagged = events.tag_starts[i + 1] > given
        # A sum, so that the order of the tags does not matter.
        combined = np.uint64(0)
        for k in range(starts[i], starts[i + 1]):
            tag = events.tags[given + k - starts[i]] if tagged else events.stream[i]
            of_tag[k], tags[k], tag_traces[k] = i, tag, pair(events.student[i], tag)
            combined += tag
        topics[i] = pair(events.stream[i], combined)
        traces[i] = pair(events.student[i], events.question[i])
    return starts, of_tag, tags, tag_traces, topics, traces


@kernel
def _transitions(
    students: np.ndarray, rows: np.ndarray, topics: np.ndarray, learns: np.ndarray
) -> np.ndarray:
    """The key of each move from a student's last topic to this one, which becomes the last."""
    keys = np.empty(len(rows), np.uint64)
    for i in range(len(rows)):
        student = students[rows[i]]
        keys[i] = pair(student.last_topic, topics[i])
        if learns[i]:
            student.last_topic = topics[i]
    return keys


# Inlined by numba, which cannot return records of several types.
@inline
def _rows_of(located: tuple[Located, ...], i: int) -> Rows:
    """Answer i's records, from tables in the order of `Rows`."""
    courses, students, questions, topics, transitions, traces = located
    return Rows(
        record_at(courses, i),
        record_at(students, i),
        record_at(questions, i),
        record_at(topics, i),
        record_at(transitions, i),
        record_at(traces, i),
    )


@formula
def _fetch(rows: Rows, tags: TagRows) -> None:
    prefetch(rows.student)
    prefetch(rows.question)
    prefetch(rows.topic)
    prefetch(rows.transition)
    prefetch(rows.trace)
    for k in range(tags.first, tags.end):
        prefetch(record_at(tags.traces, k))


# Without reference counts, which would be atomic operations on each array at each answer.
@tight
def _advise(
    located: tuple[Located, ...],
    of_tags: Located,
    traces: Located,
    starts: np.ndarray,
    events: Answers,
    teaches: np.ndarray,
    advice: np.ndarray,
) -> None:
    for i in range(len(advice)):
        if i + 1 < len(advice):
            _fetch(_rows_of(located, i + 1), TagRows(of_tags, traces, starts[i + 1], starts[i + 2]))
        rows, tags = _rows_of(located, i), TagRows(of_tags, traces, starts[i], starts[i + 1])
        made = step.forecast(rows, tags, events.time[i])
        advice[i, 0] = min(max(made.network, CAP), 1 - CAP)
        advice[i, 1] = min(max(made.regression, CAP), 1 - CAP)
        if teaches[i]:
            step.learn_shared(rows, tags, made, events.correct[i])
        if events.learns[i]:
            step.learn_own(rows, tags, made, events.correct[i])
            clock.advance(rows.student.clock, events.time[i])
