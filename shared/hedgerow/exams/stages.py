"""The two stages of an answer: the experts' advice, and the forecast."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar
from weakref import proxy

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.aggregation.games import LOG, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.engine.columns import array
from hedgerow.engine.events import NUMBER, TEXT, TIME
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Step
from hedgerow.engine.pool import PoolStage, Recruit
from hedgerow.engine.record import BASELINE
from hedgerow.engine.stage import Rows
from hedgerow.engine.state import Store
from hedgerow.exams import presets
from hedgerow.exams.answers import ANSWER, CAP, CheckAnswer
from hedgerow.exams.catalog import Catalog
from hedgerow.exams.course import Course
from hedgerow.exams.events import QUERIES, Chance, Result, Strength, arrow_type
from hedgerow.exams.experts.mastery import Mastery
from hedgerow.settings import Settings

GAME = Game(LOG, 0.0, 1.0, cap=CAP, unit=1 / math.log(10))
_REPLIES = {
    "chances": arrow_type(list[Chance]),
    "strengths": arrow_type(list[Strength]),
    "result": arrow_type(Result),
}
_AIMLESS = pa.array([*QUERIES, "describe", "forget"], TEXT)
"""The kinds of event whose own row forecasts nothing."""


class Queries(Step):
    """Gives each query's row, in the column `reply`, what the pool's tables say to it.

    A query is the last event of its run of the loop, so they are still as it found them.
    """

    def __init__(self, store: Store, catalog: Catalog, model: Mastery, has_model: bool) -> None:
        self._has_model = has_model
        self._sources, self._batches = (store, catalog, model), list[pa.RecordBatch]()

    def course(self, ask: pa.RecordBatch) -> Course:
        """For the query that ends this batch."""
        fields = {name: ask[name][-1] for name in ask.schema.names}
        # Python's datetimes do not reach as far as Arrow's.
        fields["time"] = fields["time"].cast(pa.int64())
        values = {name: value.as_py() for name, value in fields.items()}
        return Course(*self._sources, values, self._has_model)

    def begin(self, batch: pa.RecordBatch) -> None:
        self._batches = [batch]

    def columns(self, inputs: Inputs, rows: Rows, accepted: np.ndarray | slice) -> Rows:
        batch, kinds = self._batches.pop(), rows["kind"]
        replies = pa.nulls(len(kinds), TEXT)
        has_kinds = kinds.null_count < len(kinds)
        if has_kinds and kinds[-1].as_py() in QUERIES and rows["part"][-1].as_py() == 0:
            reply = msgspec.json.encode(self.course(batch).reply())
            replies = pa.concat_arrays([replies[:-1], pa.array([reply], TEXT)])
        return {"reply": replies}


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
        "tags": pa.large_list(TEXT),
        "extra": TEXT,
    }
    forgotten = ("student", "course")

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        check = CheckAnswer()
        super().__init__(check)
        self.state.migrations.append(partial(_place_students, proxy(self.state)))
        catalog, model = Catalog(self.state), presets.mastery(self.state, settings)
        pool = presets.pool(self.state, settings, model)
        check.state["has_model"] = self.has_model = model in pool
        self.queries = Queries(self.state, catalog, model, self.has_model)
        self.steps += [catalog, self.queries]
        self.seat(presets.baselines(self.state), pool, experts)

    def parts(self, ask: pa.RecordBatch, event: np.void) -> Rows:
        return self.queries.course(ask).parts()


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

    events, repeated, lists = ANSWER, ("student", "question", "tags"), tuple(_REPLIES)
    columns = ("part", "reply")

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        # Log loss is mixable at a rate that needs no tuning, so both presets use the algorithm.
        super().__init__(make_rule(GAME, settings.rule or "aa", settings), explain)
        self.steps += [*self.merging, self.scoreboard]

    def gathered(self, rows: Rows) -> Rows:
        part, kinds, replies = rows.pop("part"), rows["kind"], rows.pop("reply", None)
        if kinds.null_count == len(kinds):
            return rows | {name: pa.nulls(len(kinds), type) for name, type in _REPLIES.items()}

        heads = np.flatnonzero(array(part) == 0)
        is_query = array(pc.is_in(kinds, _AIMLESS[: len(QUERIES)]))[heads]
        ends = np.append(heads[1:], len(kinds))
        found = [
            _reply(rows, replies, start, end)
            for start, end in zip(heads[is_query].tolist(), ends[is_query].tolist(), strict=True)
        ]
        places = pa.array(np.cumsum(is_query) - 1, mask=~is_query)
        every = pa.array(heads)
        aimed = pa.array(heads, mask=array(pc.is_in(kinds, _AIMLESS))[heads])
        return {
            name: column.take(
                aimed if name.startswith(("forecast", "leaders", BASELINE)) else every
            )
            for name, column in rows.items()
        } | {
            name: pa.array([each.get(name) for each in found], type).take(places)
            for name, type in _REPLIES.items()
        }


def _reply(rows: Rows, replies: pa.Array | None, start: int, end: int) -> dict[str, Any]:
    """To the query in row `start`, whose parts reach to `end`. Format 1 had no `replies`."""
    reply: dict[str, Any] = msgspec.json.decode(replies[start].as_py()) if replies else {}
    kind, chances = rows["kind"][start].as_py(), rows["forecast"][start + 1 : end]
    parts = pa.table({"question": rows["question"][start + 1 : end], "chance": chances})
    if kind == "recommend":
        nearest = np.argsort(np.abs(array(chances) - reply["target"]), kind="stable")
        reply["chances"] = parts.take(nearest[: reply["count"]]).to_pylist()
    elif kind == "chances":
        found = zip(parts.to_pylist(), rows["tags"][start + 1 : end].to_pylist(), strict=True)
        reply = {"chances": [], "strengths": [], **reply}
        for part, tags in found:
            if part["question"] is None:
                reply["strengths"].append({"tag": tags[0], "chance": part["chance"]})
            else:
                reply["chances"].append(part)
    return reply | {"result": reply}
