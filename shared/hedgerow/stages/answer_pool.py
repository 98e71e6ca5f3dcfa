"""The stage that checks answers, and in which the exam experts advise on each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hedgerow.columns import equals, floats, frozen, lengths, parents, ragged, seconds, with_columns
from hedgerow.events.intake import Intake
from hedgerow.events.messages import MAX_ASKED, MAX_TAGS
from hedgerow.events.repeats import Repeats
from hedgerow.events.schemas import TEXT
from hedgerow.exams import presets
from hedgerow.exams.answers import Answers
from hedgerow.exams.tags import QuestionTags, distinct
from hedgerow.settings import Settings
from hedgerow.stage import Output
from hedgerow.stages.forgetting import forgetting
from hedgerow.stages.pool import Pool, Recruit
from hedgerow.stages.wide_asks import in_pieces, widen
from hedgerow.state import Store, combine, text_keys

# A student and a question may have the same name, and must not share a key.
_STUDENT, _TAG = np.uint64(1), np.uint64(2)


class AnswerPool:
    """Answers in; out come the accepted ones, with advice."""

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        store = self.state = Store()
        baselines = presets.baselines(store)
        self._pool: Pool[Answers] = Pool(store, presets.pool(store, settings), baselines, experts)
        self._repeats, self._tags = Repeats(store), QuestionTags(store)

    def process(self, batch: pa.RecordBatch) -> Output:
        intake = Intake("answers", batch, kinds=("chances", "forget"))
        correct = floats(batch.column("correct"))
        _check(intake, correct)
        intake.reject_repeats(self._repeats, (correct == correct) | intake.of_kind["forget"])
        students = combine(combine(intake.streams, _STUDENT), text_keys(batch.column("student")))
        accepted = intake.rows(
            ("student", "question", "tags", "questions"),
            owner=students,
            outcome=correct,
        )
        accepted = with_columns(accepted, {"tags": distinct(accepted.column("tags"))})
        return Output(forgetting(self.state, accepted, self._advise_around_asks), intake.rejects())

    def _advise_around_asks(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        asks = np.flatnonzero(equals(batch.column("kind"), "chances"))
        return in_pieces(batch, asks, self._advise)

    def _advise(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_wide = len(batch) > 0 and batch.column("kind")[0].as_py() == "chances"
        batch = widen(batch, self._parts(batch[:1]) if is_wide else None)
        answers = view(batch)
        self._tags.note(answers.stream, answers.question, batch.column("tags"), answers.learns)
        return self._pool.advise(batch.drop_columns(["questions"]), answers)

    def _parts(self, ask: pa.RecordBatch) -> dict[str, pa.Array]:
        """A row for each question, and a row with no question for each tag."""
        questions = ask.column("questions").flatten().fill_null("")
        known = self._tags.of(ask.column("stream_key").to_numpy(), questions)
        tags = ask.column("tags")[0].as_py() or [tag for names in known for tag in names]
        tags = list(dict.fromkeys(tags))[:MAX_TAGS]
        return {
            "question": pa.concat_arrays([questions, pa.nulls(len(tags), TEXT)]),
            "tags": pa.array(known + [[tag] for tag in tags], pa.large_list(TEXT)),
        }


def view(batch: pa.RecordBatch) -> Answers:
    """Accepted answers, as experts see them."""
    streams = batch.column("stream_key").to_numpy()
    tag_starts, tags = ragged(batch.column("tags"))
    correct = floats(batch.column("outcome"))
    columns = (
        streams,
        batch.column("owner").to_numpy(),
        combine(streams, text_keys(batch.column("question"))),
        tag_starts,
        combine(combine(streams, _TAG)[parents(tag_starts)], text_keys(tags)),
        seconds(batch.column("time")),
        correct,
        correct == correct,
    )
    return Answers(*map(frozen, columns))


def _check(intake: Intake, correct: np.ndarray) -> None:
    special = intake.of_kind["chances"] | intake.of_kind["forget"]
    intake.require("student", lengths(intake.batch.column("student")) > 0)
    intake.require("question", special | (lengths(intake.batch.column("question")) > 0))
    intake.reject(special & (correct == correct), "malformed", "this `kind` has no `correct`")
    intake.limit("correct", correct, (correct < 0) | (correct > 1), "from 0 to 1")
    intake.limit_length("student", "question")
    intake.limit_count("tags", MAX_TAGS)
    intake.limit_count("questions", MAX_ASKED)
