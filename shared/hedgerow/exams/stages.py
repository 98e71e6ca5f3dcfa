"""The two stages of an answer: the experts' advice, and the forecast."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar
from weakref import proxy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.aggregation.games import LOG, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.engine.columns import array, equals, present
from hedgerow.engine.events import NUMBER, TEXT, TIME
from hedgerow.engine.pool import PoolStage, Recruit
from hedgerow.engine.record import BASELINE
from hedgerow.engine.stage import Rows, gather_parts
from hedgerow.engine.state import Store
from hedgerow.exams import presets
from hedgerow.exams.answers import ANSWER, CAP, CheckAnswer
from hedgerow.exams.events import MAX_TAGS
from hedgerow.exams.tags import QuestionTags
from hedgerow.settings import Settings

GAME = Game(LOG, 0.0, 1.0, cap=CAP, unit=1 / math.log(10))
_TAGS = pa.large_list(TEXT)
_LISTS = {
    "chances": pa.large_list(pa.struct({"question": TEXT, "chance": NUMBER})),
    "strengths": pa.large_list(pa.struct({"tag": TEXT, "chance": NUMBER})),
}


class AnswerPool(PoolStage):
    """Answers in; out come the accepted ones, with advice."""

    events, is_first, spreads, gives = ANSWER, True, True, {"outcome": NUMBER}
    columns = (*PoolStage.envelope, "course", "student", "question", "tags", "outcome")
    seen: ClassVar = {
        "id": TEXT,
        "time": TIME,
        "course": TEXT,
        "student": TEXT,
        "question": TEXT,
        "tags": _TAGS,
        "extra": TEXT,
    }
    forgotten = ("student", "course")

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        super().__init__(CheckAnswer())
        self._tags = QuestionTags(self.state)
        self.state.migrations.append(partial(_place_students, proxy(self.state)))
        self.steps.append(self._tags)
        self.seat(presets.baselines(self.state), presets.pool(self.state, settings), experts)

    def parts(self, ask: pa.RecordBatch, event: np.void) -> Rows:
        """A row for each question, and a row with no question for each tag."""
        questions = ask["questions"].flatten().fill_null("")
        known = self._tags.of(event["stream_key"], questions)
        tags = list(filter(None, ask["tags"][0].as_py() or ())) or [t for ts in known for t in ts]
        tags = list(dict.fromkeys(tags))[:MAX_TAGS]
        return {
            "question": pa.concat_arrays([questions, pa.nulls(len(tags), TEXT)]),
            "tags": pa.array(known + [[tag] for tag in tags], _TAGS),
        }


def _place_students(store: Store) -> None:
    """Format 1 did not say which course a student is in, but their last topic does."""
    students, courses = (store.tables[f"{per} mean"] for per in ("student", "course"))
    if len(courses.used()) == 1:
        store.note_owners(
            students.owners[students.used()],
            courses.owners[courses.used()].repeat(len(students.used())),
        )
    elif topics := store.tables.get("tracer-topics"):
        students = store.tables["tracer-students"]
        store.note_owners(
            students.owners, topics.owners[topics.find(students.records["last_topic"])]
        )


class AnswerAggregator(AggregatorStage):
    """The answer pool's rows in, forecasts out."""

    events, repeated, lists = ANSWER, ("student", "question", "tags"), tuple(_LISTS)
    columns = ("part",)

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        # Log loss is mixable at a rate that needs no tuning, so both presets use the algorithm.
        super().__init__(make_rule(GAME, settings.rule or "aa", settings), explain)
        self.steps += [*self.merging, self.scoreboard]

    def gathered(self, rows: Rows) -> Rows:
        part, kinds = rows.pop("part"), rows["kind"]
        if kinds.null_count == len(kinds):
            return rows | {name: pa.nulls(len(kinds), type) for name, type in _LISTS.items()}

        part, asked = array(part), equals(kinds, "chances")
        chance, question, on_question = (
            rows["forecast"],
            rows["question"],
            present(rows["question"]),
        )
        tag = pc.binary_join(rows["tags"], pa.scalar("", TEXT))
        lists = {
            "chances": gather_parts(part, asked, on_question, question=question, chance=chance),
            "strengths": gather_parts(part, asked, ~on_question, tag=tag, chance=chance),
        }
        # The head of a wide ask, and a forget, are about no question.
        heads, aimless = np.flatnonzero(part == 0), asked | equals(kinds, "forget")
        every, aimed = pa.array(heads), pa.array(heads, mask=aimless[heads])
        return {
            name: column.take(
                aimed if name.startswith(("forecast", "leaders", BASELINE)) else every
            )
            for name, column in rows.items()
        } | lists
