"""What a caller can ask about a course, whether it is in this process or behind a gateway."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import pyarrow as pa

from hedgerow.engine.events import DEFAULT_STREAM, MAX_ASKED
from hedgerow.exams.events import COUNT, MAX_TAGS, NO_TAGS, TARGET, Chance, arrow_type

if TYPE_CHECKING:
    import polars as pl

Json = dict[str, Any]
Names = Iterable[Any] | None
_NAMED = 5
"""Unknown names in one warning."""


class Assessment(NamedTuple):
    """How a student would do on a test."""

    chances: dict[str, float]
    score: float
    """The mean score, from 0 to 1. `low` and `high` are its 90% interval."""
    low: float
    high: float
    distribution: list[float]
    """The chance of getting 0, 1, 2, ... of the questions right."""


class CourseMethods:
    """All take `course=`. A name that the course has never met brings a warning.

    A table is a polars frame, or a pandas one if a list of names came from pandas.
    """

    def chances(self, student: Any, questions: Iterable[Any], **fields: Any) -> dict[str, float]:
        """The student's chance on each question, if it were their next."""
        reply = self._query("chances", student=student, questions=questions, **fields)
        return {each["question"]: each["chance"] for each in reply["chances"]}

    def strengths(self, student: Any, tags: Iterable[Any], **fields: Any) -> Json:
        """The student's `mastery` of each tag, or None if either is unknown."""
        reply = self._query("chances", student=student, tags=tags, **fields)
        return {each["tag"]: each["chance"] for each in reply["strengths"]}

    def mastery(self, students: Names = None, tags: Names = None, **fields: Any) -> "pl.DataFrame":
        """Each student's chance on a typical question on each tag, some time from now.

        It is as of their latest answer, or of a later `time`.
        """
        pieces = product(_pieces(students, MAX_ASKED), _pieces(tags, MAX_TAGS))
        tables = [self._table("mastery", students=s, tags=t, **fields) for s, t in pieces]
        return _frame(pa.concat_tables(tables), students, tags)

    def questions(
        self, questions: Names = None, tags: Names = None, **fields: Any
    ) -> "pl.DataFrame":
        """Each question's difficulty, and whether its key is `suspect`."""
        pieces = _pieces(questions, MAX_ASKED)
        among = list(tags) if isinstance(tags, Iterator) else tags
        tables = [self._table("questions", questions=q, tags=among, **fields) for q in pieces]
        return _frame(pa.concat_tables(tables), questions, tags)

    def test(self, student: Any, questions: Iterable[Any], **fields: Any) -> Assessment:
        """How the student would do on these questions, with no feedback in between."""
        reply = self._query("test", student=student, questions=questions, **fields)
        chances = {each["question"]: each["chance"] for each in reply["chances"]}
        return Assessment(chances, **reply["result"]["test"])

    def recommend(
        self,
        student: Any,
        target: float = TARGET,
        count: int = COUNT,
        tags: Names = None,
        **fields: Any,
    ) -> "pl.DataFrame":
        """The questions on which the student's `chance` is nearest to `target`, nearest first.

        Each has one of `tags`, or with `weakest=N` one of the student's N weakest. `questions`
        limits the choice to those.
        """
        aim = {"target": target, "count": count, "tags": tags}
        chances = self._query("recommend", student=student, **aim, **fields)["chances"]
        table = pa.Table.from_pylist(chances, pa.schema(arrow_type(Chance)))
        return _frame(table, tags, fields.get("questions"))

    def describe(
        self, question: Any, tags: Names = None, difficulty: float | None = None, **fields: Any
    ) -> None:
        """Add a question to the bank, or retag it.

        `difficulty` is the log odds that an average student fails it.
        """
        given = {"question": question, "tags": tags, "difficulty": difficulty}
        self._change({"kind": "describe", **given, **fields})

    def export(self, student: Any, course: Any = None) -> Json:
        """All that is held about the student, as JSON has it: `mastery`, and the `records`."""
        records: dict[str, list[Json]] = {}
        for each in self._table("export", student=student, course=course).to_pylist():
            about = {"about": each["about"]} if each["about"] else {}
            records.setdefault(each["table"], []).append(
                about | msgspec.json.decode(each["values"])
            )
        has_tags = any("about" in each for each in records.get("mastery-student-tags", ()))
        tags = self._table("mastery", students=[student], course=course) if has_tags else None
        return {
            "student": str(student),
            "course": DEFAULT_STREAM if course is None else str(course),
            "mastery": [row for row in tags.to_pylist() if row["answers"]] if tags else [],
            "records": records,
        }

    def forget(self, student: Any, course: Any = None) -> None:
        """Erase all that is known of the student."""
        # Whatever becomes of the query or its warning, the student must be erased.
        try:
            self._query("chances", student=student, course=course)
        finally:
            self._change({"kind": "forget", "student": student, "course": course})

    def _reply(self, kind: str, fields: Json) -> Json:
        raise NotImplementedError

    def _change(self, event: Json) -> None:
        raise NotImplementedError

    def _query(self, kind: str, **fields: Any) -> Json:
        reply = self._reply(kind, fields)
        warn_of(reply["result"]["unknown"])
        return reply

    def _table(self, kind: str, **fields: Any) -> pa.Table:
        raise NotImplementedError


def warn_of(unknown: list[Mapping[str, str]]) -> None:
    if unknown == [NO_TAGS]:
        warnings.warn("the course has no tags: `describe` gives them to questions", stacklevel=4)
    elif unknown:
        names = ", ".join(f"{each['field']} {each['name']!r}" for each in unknown[:_NAMED])
        more = f" and {len(unknown) - _NAMED:,} more" if len(unknown) > _NAMED else ""
        warnings.warn(f"unknown {names}{more}", stacklevel=4)


def _pieces(names: Any, most: int) -> Iterator[list | None]:
    """A list of any length, in pieces that fit in an event. One name is a list of one."""
    if names is None:
        yield None
        return
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for start in range(0, max(len(names), 1), most):
        yield names[start : start + most]


def _frame(table: pa.Table, *given: Any) -> Any:
    if any(type(names).__module__.startswith("pandas") for names in given):
        return table.to_pandas()
    # It takes a while to import, and a live program may never need it.
    import polars as pl

    return pl.DataFrame(table)
