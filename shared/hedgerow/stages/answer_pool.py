"""The stage that checks answers, and in which the exam experts advise on each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hedgerow.engine.batches import Columns, without
from hedgerow.engine.columns import lengths, parents, ragged, seconds
from hedgerow.engine.events import MAX_ASKED, TEXT
from hedgerow.engine.intake import Intake
from hedgerow.engine.repeats import Repeats
from hedgerow.engine.stage import Columnar
from hedgerow.engine.state import Store, combine, text_keys
from hedgerow.exams import presets
from hedgerow.exams.answers import Answers
from hedgerow.exams.events import MAX_TAGS
from hedgerow.exams.tags import QuestionTags, distinct
from hedgerow.settings import Settings
from hedgerow.stages.forgetting import forgetting
from hedgerow.stages.pool import Pool, Recruit
from hedgerow.stages.wide_asks import widening

# A student and a question may have the same name, and must not share a key.
_STUDENT, _TAG = np.uint64(1), np.uint64(2)


class AnswerPool(Columnar):
    """Answers in; out come the accepted ones, with advice."""

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        store = self.state = Store()
        baselines = presets.baselines(store)
        self._pool: Pool[Answers] = Pool(store, presets.pool(store, settings), baselines, experts)
        self._repeats, self._tags = Repeats(store), QuestionTags(store)

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        intake = Intake("answers", batch, kinds=("chances", "forget"))
        correct = batch["correct"]
        _check(intake, correct)
        intake.reject_repeats(self._repeats, (correct == correct) | intake.of_kind["forget"])
        students = combine(combine(intake.streams, _STUDENT), text_keys(batch["student"]))
        accepted = intake.rows(
            ("student", "question", "tags", "questions"),
            owner=students,
            outcome=correct,
        )
        accepted["tags"] = distinct(accepted["tags"])
        return forgetting(self.state, accepted, self._advise_around_asks), intake.rejects()

    def _advise_around_asks(self, batch: Columns) -> Columns:
        return widening(batch, "chances", self._parts, self._advise)

    def _advise(self, batch: Columns) -> Columns:
        answers = view(batch)
        self._tags.note(answers.stream, answers.question, batch["tags"], answers.learns)
        return self._pool.advise(without(batch, "questions"), answers)

    def _parts(self, ask: Columns) -> Columns:
        """A row for each question, and a row with no question for each tag."""
        questions = ask["questions"].flatten().fill_null("")
        known = self._tags.of(ask["stream_key"], questions)
        tags = ask["tags"][0].as_py() or [tag for names in known for tag in names]
        tags = list(dict.fromkeys(tags))[:MAX_TAGS]
        return {
            "question": pa.concat_arrays([questions, pa.nulls(len(tags), TEXT)]),
            "tags": pa.array(known + [[tag] for tag in tags], pa.large_list(TEXT)),
        }


def view(batch: Columns) -> Answers:
    """Accepted answers, as experts see them."""
    streams = batch["stream_key"]
    tag_starts, tags = ragged(batch["tags"])
    return Answers(
        stream=streams,
        student=batch["owner"],
        question=combine(streams, text_keys(batch["question"])),
        tag_starts=tag_starts,
        tags=combine(combine(streams, _TAG)[parents(tag_starts)], text_keys(tags)),
        time=seconds(batch["time"]),
        correct=batch["outcome"],
        learns=batch["outcome"] == batch["outcome"],
    )


def _check(intake: Intake, correct: np.ndarray) -> None:
    special = intake.of_kind["chances"] | intake.of_kind["forget"]
    intake.require("student", lengths(intake.batch["student"]) > 0)
    intake.require("question", special | (lengths(intake.batch["question"]) > 0))
    intake.reject(special & (correct == correct), "malformed", "this `kind` has no `correct`")
    intake.limit("correct", correct, 0.0, 1.0, "from 0 to 1")
    intake.limit_length("student", "question")
    intake.limit_count("tags", MAX_TAGS)
    intake.limit_count("questions", MAX_ASKED)
