"""An answer as the steps of its two stages see it, and its checks.

The keys of its `student`, `question` and `tags` are different in every course. The student owns all
state that is about them. `outcome` is from 0 to 1, and is for `learn` alone. `time` may be missing,
and live answers can be out of order.
"""

import math

import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import joined_spans, parents, starts_of, texts
from hedgerow.engine.events import MAX_ASKED, MAX_NAME
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.record import (
    LIST,
    EventType,
    is_word,
    limit,
    limit_count,
    limit_length,
    members,
    reject,
    reject_value,
    require,
)
from hedgerow.engine.stage import Rows
from hedgerow.engine.state import combine, pair, text_keys
from hedgerow.exams.domain import ANSWERS
from hedgerow.exams.events import MAX_TAGS

CAP = 0.01
"""Forecasts and advice stay this far from 0 and 1."""

# The running means that are scored beside the forecast, and what each is taken over.
BASELINES = {"course mean": "course", "student mean": "student", "question mean": "question"}
ANSWER = EventType(
    ANSWERS,
    baselines=tuple(BASELINES),
    renamed={"correct": "outcome"},
    retagged="?",  # whether its tags are not those that its question had
    former_tags=LIST,
    described_ease="f8",  # the question's own part of the log odds, if it has a `difficulty`
)
AUTHOR_VARIANCE = 0.5
"""Of the error in a `difficulty`. It weighs about as much as ten answers."""
MOST_DIFFICULTY = 10.0

# A student and a question may have the same name, and must not share a key.
_STUDENT, _TAG = 1, 2
_COUNTS = f"from 1 to {MAX_ASKED}"


class CheckAnswer(Step):
    """It also leaves out tags that are empty or repeated."""

    def __init__(self) -> None:
        self.state = bind(left_out=False, has_model=True)

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        if answer.kind.size:
            _check_kind(answer, state.has_model)
        else:
            require(answer, "student", answer.student.size > 0)
            require(answer, "question", answer.question.size > 0)
        if not answer.learns:
            _check_options(answer)
        limit(answer, "correct", answer.outcome, 0.0, 1.0, "from 0 to 1")
        limit_length(answer, "student", answer.student, MAX_NAME)
        limit_length(answer, "question", answer.question, MAX_NAME)
        limit_count(answer, "tags", answer.tags, MAX_TAGS)
        if not answer.rejected:
            course = answer.stream_key
            answer.student.key = pair(pair(course, _STUDENT), answer.student.key)
            answer.owner = answer.student.key if answer.student.size else course
            answer.question.key = pair(course, answer.question.key)
            state.left_out |= key_tags(answer.tags, course)

    def begin(self, batch: pa.RecordBatch) -> None:
        self.state["left_out"] = False

    def columns(self, inputs: Inputs, rows: Rows, accepted: np.ndarray | slice) -> Rows:
        if not self.state["left_out"]:
            return {}
        starts, items = inputs.lists["tags"]
        kept = items["text"]["size"] > 0
        tags, counts = (
            items["text"][kept],
            np.bincount(parents(starts)[kept], minlength=len(starts) - 1),
        )
        names = texts(tags["size"], joined_spans(tags["address"], tags["size"]))
        lists = pa.LargeListArray.from_arrays(starts_of(counts), names)
        places = np.arange(len(counts))[accepted]
        return {"tags": lists.take(pa.array(places, mask=np.array(rows["tags"].is_null())))}


@tight
def _check_kind(answer: Record, has_model: bool) -> None:
    kind, describes = answer.kind, is_description(answer)
    answer.counts |= describes or is_word(kind, "forget")
    if answer.learns:
        reject(answer, "malformed", "this `kind` has no `correct`")
    if not (has_model or answer.counts or is_word(kind, "chances") or is_word(kind, "export")):
        reject(answer, "settings", "this query needs the `default` preset")
    if not (answer.part or is_word(kind, "forget")):
        _refuse_unread(answer)
    if describes or is_word(kind, "questions"):
        _only_if(answer, "student", answer.student.size > 0, False)
    elif not is_word(kind, "mastery"):
        require(answer, "student", answer.student.size > 0)
    require(answer, "question", answer.question.size > 0 or not describes)
    require(
        answer, "questions", answer.questions.size + answer.part > 0 or not is_word(kind, "test")
    )
    limit_count(answer, "students", answer.students, MAX_ASKED)
    limit_count(answer, "questions", answer.questions, MAX_ASKED)
    for question in members(answer.questions):
        limit_length(answer, "questions", question.text, MAX_NAME)


@formula
def _refuse_unread(answer: Record) -> None:
    kind, describes = answer.kind, is_description(answer)
    exports, is_class = is_word(kind, "export"), is_word(kind, "mastery")
    is_table = exports or is_class or is_word(kind, "questions")
    _only_if(answer, "tags", answer.tags.size > 0, not (exports or is_word(kind, "test")))
    _only_if(answer, "question", answer.question.size > 0, describes or is_word(kind, "chances"))
    _only_if(answer, "questions", answer.questions.size > 0, not (describes or exports or is_class))
    _only_if(answer, "skip", not math.isnan(answer.skip), is_table)


@tight
def _check_options(answer: Record) -> None:
    recommends = is_word(answer.kind, "recommend")
    _only_if(answer, "difficulty", not math.isnan(answer.difficulty), is_description(answer))
    _only_if(answer, "students", answer.students.size > 0, is_word(answer.kind, "mastery"))
    _only_if(answer, "target", not math.isnan(answer.target), recommends)
    _only_if(answer, "count", not math.isnan(answer.count), recommends)
    _only_if(answer, "weakest", not math.isnan(answer.weakest), recommends)
    most = MOST_DIFFICULTY
    limit(answer, "difficulty", answer.difficulty, -most, most, "log odds from -10 to 10")
    limit(answer, "target", answer.target, 0.0, 1.0, "from 0 to 1")
    limit(answer, "count", answer.count, 1.0, MAX_ASKED, _COUNTS)
    limit(answer, "weakest", answer.weakest, 0.0, MAX_ASKED, "a number of tags")
    limit(answer, "skip", answer.skip, 0.0, 2.0**53, "a number of rows")


@formula
def _only_if(answer: Record, field: str, is_given: bool, is_read: bool) -> None:
    if is_given and not is_read:
        reject_value(answer, "malformed", "this `kind` of event has no `{field}`", field, 0.0)


@formula
def is_description(answer: Record) -> bool:
    return is_word(answer.kind, "describe")


@formula
def capped(chance: float) -> float:
    return min(max(chance, CAP), 1 - CAP)


@formula
def tag_key(answer: Record, k: int) -> np.uint64:
    """An answer with no tags has one that stands for the whole course."""
    return members(answer.tags)[k].text.key if answer.tags.size else answer.stream_key


def keys_of(course: np.uint64, field: str, names: pa.Array | list[str]) -> np.ndarray:
    """The keys that `CheckAnswer` gives to names of a `student`, a `question` or a `tag`."""
    scope = {"student": _STUDENT, "tag": _TAG}.get(field)
    return combine(combine(course, scope) if scope else course, text_keys(names))


@formula
def key_tags(listed: Record, course: np.uint64) -> bool:
    """Keep the distinct tags, at the front of the list. Returns whether any was left out."""
    tags, count, of_course = members(listed), 0, pair(course, _TAG)
    for tag in tags:
        tag.text.key = pair(of_course, tag.text.key)
        is_new = tag.text.size > 0
        for earlier in range(count):
            is_new &= tags[earlier].text.key != tag.text.key
        tags[count] = tag
        count += is_new
    for place in range(count, len(tags)):
        tags[place].text.size = 0
    listed.size = count
    return count < len(tags)
