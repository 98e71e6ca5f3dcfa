"""An answer as the steps of its two stages see it, and its checks.

The keys of its `student`, `question` and `tags` are different in every course. The student owns all
state that is about them. `outcome` is from 0 to 1, and is for `learn` alone. `time` may be missing,
and live answers can be out of order.
"""

import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import joined_spans, parents, starts_of, texts
from hedgerow.engine.events import MAX_ASKED, MAX_NAME
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.record import (
    EventType,
    is_word,
    limit,
    limit_count,
    limit_length,
    members,
    reject,
    require,
)
from hedgerow.engine.stage import Rows
from hedgerow.engine.state import pair
from hedgerow.exams.domain import ANSWERS
from hedgerow.exams.events import MAX_TAGS

CAP = 0.01
"""Forecasts and advice stay this far from 0 and 1."""

# The running means that are scored beside the forecast, and what each is taken over.
BASELINES = {"course mean": "course", "student mean": "student", "question mean": "question"}
ANSWER = EventType(ANSWERS, baselines=tuple(BASELINES), renamed={"correct": "outcome"})

# A student and a question may have the same name, and must not share a key.
_STUDENT, _TAG = 1, 2


class CheckAnswer(Step):
    """It also leaves out tags that are empty or repeated."""

    def __init__(self) -> None:
        self.state = bind(left_out=False)

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        answer.counts |= is_word(answer.kind, "forget")
        require(answer, "student", answer.student.size > 0)
        require(answer, "question", answer.kind.size > 0 or answer.question.size > 0)
        if answer.kind.size and answer.learns:
            reject(answer, "malformed", "this `kind` has no `correct`")
        limit(answer, "correct", answer.outcome, 0.0, 1.0, "from 0 to 1")
        limit_length(answer, "student", answer.student, MAX_NAME)
        limit_length(answer, "question", answer.question, MAX_NAME)
        limit_count(answer, "tags", answer.tags, MAX_TAGS)
        limit_count(answer, "questions", answer.questions, MAX_ASKED)
        for question in members(answer.questions):
            limit_length(answer, "questions", question.text, MAX_NAME)
        if not answer.rejected:
            course = answer.stream_key
            answer.owner = answer.student.key = pair(pair(course, _STUDENT), answer.student.key)
            answer.question.key = pair(course, answer.question.key)
            state.left_out |= _key_tags(answer)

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


@formula
def _key_tags(answer: Record) -> bool:
    """Keep the distinct tags, at the front of the list. Returns whether any was left out."""
    tags, count, of_course = members(answer.tags), 0, pair(answer.stream_key, _TAG)
    for tag in tags:
        tag.text.key = pair(of_course, tag.text.key)
        is_new = tag.text.size > 0
        for earlier in range(count):
            is_new &= tags[earlier].text.key != tag.text.key
        tags[count] = tag
        count += is_new
    for place in range(count, len(tags)):
        tags[place].text.size = 0
    answer.tags.size = count
    return count < len(tags)
