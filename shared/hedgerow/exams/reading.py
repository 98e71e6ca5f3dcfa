"""Files of answers."""

import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from hedgerow.engine.events import CORRECTIONS
from hedgerow.errors import InputError
from hedgerow.exams.domain import ANSWERS
from hedgerow.exams.events import QUERIES
from hedgerow.files import limits
from hedgerow.files.body import Roles, read_body
from hedgerow.files.cells import (
    Cells,
    Columns,
    Listed,
    as_text,
    decoded,
    folded,
    is_missing,
    read_lists,
)
from hedgerow.files.layout import ENVELOPE, TIME_NAMES, Layout, Match, Reader, Request
from hedgerow.files.numbers import read_numbers
from hedgerow.files.sheet import Sheet, columns_sheet, is_index, listed, numbered, plain
from hedgerow.files.times import read_instants

_STUDENT = "student student_id user_id user learner learner_id uid anon_student_id"
_QUESTION = "question question_id item_id item problem_id problem exercise_id qid content_id"
_PLAIN = Layout(
    "answers",
    ENVELOPE
    | {
        "time": f"{TIME_NAMES} answered_at start_time",
        "course": "course course_id",
        "student": _STUDENT,
        "question": _QUESTION,
        "correct": "correct is_correct answered_correctly correctness outcome score points",
        "max_score": "max_score max_points points_possible out_of",
        "tags": "tags tag",
        "skill": "skill_id skills skill skill_name kc concept_id",
        "questions": "questions",
        "difficulty": "difficulty",
        "extra": "extra",
    },
    needs=("student", "question", "correct"),
    assume={"skill_separator": "~~|[;|]"},
)
_VENDORS = (
    _PLAIN.variant(
        "Grockit answers",
        "tag_string track_name subtrack_name",
        {"skill_separator": " "},
        correct="correct",
        status="outcome",
        time="answered_at",
        start="round_started_at",
        skill="tag_string",
        track="track_name",
        subtrack="subtrack_name",
        skips={"not answered": ("status", r"[034](\.0)?")},
    ),
    _PLAIN.variant(
        "ASSISTments answers",
        "order_id problem_id",
        {"skill_separator": r"(?<=\d)[_,](?=\d)"},
        order="order_id",
        answer="order_id",
    ),
    _PLAIN.variant(
        "DataShop answers",
        "anon_student_id problem_name",
        {"skill_separator": "~~", "skill_models": "kc(?!category|singlekc|uniquestep)"},
        question="problem_name",
        step="step_name",
        correct="first_attempt correct_first_attempt outcome",
        status="outcome",
        attempt="attempt_at_step",
        time="first_transaction_time time",
        start="step_start_time",
        skill="",
        skips={
            "not answered": ("status", "study|unknown|"),
            "later attempts": ("attempt", r"[2-9].*|1\d.*"),
        },
        remark="a hint counts as wrong",
    ),
    _PLAIN.variant(
        "FORGET-SE answers", "qid sequence_id log_id", skill="sequence_id", time="log_id"
    ),
    _PLAIN.variant(
        "ASSISTments 2015 answers",
        "user_id log_id sequence_id",
        question=f"{_QUESTION} sequence_id",
        order="log_id",
    ),
    _PLAIN.variant(
        "Riiid answers",
        "content_id content_type_id",
        {"times": "milliseconds"},
        status="content_type_id",
        skips={"lectures": ("status", r"1(\.0)?|true")},
        remark="each student's times count from their own start",
    ),
)


def _read_answers(cells: Cells) -> Columns:
    columns = _marks(cells)
    # Only an event of the kind `describe` has a difficulty. A plain log's is on any scale.
    if cells.kinds is None:
        cells.ignore("difficulty")
    times = read_instants(cells, "time", "start")
    if times:
        time = pl.select(pl.coalesce(times.values())).to_series()
        # Prepared data sets fill the column with zeros when they have no times.
        if (time.to_physical() != 0).any():
            columns["time"] = time
    columns |= cells.texts("question", "answer")
    for step in cells.texts("step").values():
        columns["question"] = (columns["question"] + " / " + step).fill_null(columns["question"])
    # A comma splits `tags`, but can be part of a skill's name.
    separator, commas = cells.assume["skill_separator"], cells.vocabulary.separators["tags"]
    skills = cells.take(*(role for role in cells.columns if role.startswith("skill")))
    tags = [
        *(Listed(column, f"{separator}|{commas}") for column in cells.take("tags").values()),
        *(Listed(column, separator) for column in skills.values()),
        *(Listed(c, separator, f"{role} ") for role, c in cells.take("track", "subtrack").items()),
    ]
    return columns | ({"tags": read_lists(*tags)} if tags else {})


def _marks(cells: Cells) -> Columns:
    """`correct`, as a share of the most points that an answer could get."""
    if "correct" not in cells:
        return {}
    numbers = read_numbers(cells, "correct", "max_score")
    marks, most = numbers["correct"], numbers.get("max_score")
    above = (marks > 1).sum()
    are_points = above > 2 and above > marks.count() / 20
    if most is None and are_points:
        raise InputError(
            f"{above:,} values in the column {marks.name!r} are above 1: if they are points, add "
            "--column max_score=NAME, or --assume max_score=N if every question has the same"
        )
    if most is None:
        return numbers
    is_told = "max_score" in {*cells.stated, *cells.chosen}
    if not (are_points or is_told) and re.search("(?i)correct|outcome", marks.name):
        if cells.are("amend").all() and (marks > 0).any():
            raise InputError(
                f"it is unclear whether {marks.name!r} holds points: add --column "
                f"max_score={most.name} if it does, or --column max_score= if not"
            )
        cells.unread.append(most.name)
        return {"correct": marks}
    cells.note(f"an answer is as correct as {marks.name} over {most.name}")
    cells.flag(marks.is_not_null() & ~(most > 0).fill_null(False), most, "is not above 0")
    return {"correct": marks / most}


def _skill_places(match: Match, names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """The columns of the first skill model, which has as many as an answer has skills."""
    pattern, keys = match.layout.assume.get("skill_models", "(?!)"), list(map(plain, names))
    first = next((key for key in keys if re.match(pattern, key)), None)
    places = {f"skill {at}": at for at, key in enumerate(keys) if key == first}
    return places if chosen.keys().isdisjoint(("tags", "skill")) else {}


def _one_per_answer(_: Cells, columns: Columns) -> Columns:
    """Merge the rows that one answer has, one for each skill: the second would leak its outcome."""
    if "answer" not in columns:
        return columns
    rows = pl.DataFrame({role: decoded(column) for role, column in columns.items()})
    same = ["answer", "student", "question"]
    merged = {name: pl.col(name).first() for name in columns if name not in same}
    if "tags" in columns:
        merged["tags"] = pl.col("tags").explode().drop_nulls().unique(maintain_order=True)
    alone = pl.when(pl.col("answer").is_null()).then("row").alias("alone")
    return rows.group_by(*same, alone, maintain_order=True).agg(**merged).to_dict()


def _one_per_row(sheet: Sheet, name: str, request: Request) -> Sheet | None:
    found = _from_wide(sheet, request) if sheet.has_header else _from_three_lines(sheet, name)
    if found is None:
        return None
    answers, remark = found
    return columns_sheet(answers.get_columns())._replace(remark=remark)


def _from_three_lines(sheet: Sheet, name: str) -> tuple[pl.DataFrame, str] | None:
    """Knowledge tracing's format: for each student, a count, the questions, and the marks."""
    lines = filter(str.strip, sheet.lines() if sheet.lines else ())
    items = (re.split(r"[,;\s]+", line.strip(",; \t\n")) for line in lines)
    students: list[tuple[str, list[str], list[str]]] = []
    for count in items:
        questions, marks = next(items, []), next(items, [])
        if count != [str(len(questions))] or len(marks) != len(questions):
            if not students:
                return None
            raise InputError(f"student {len(students) + 1} lacks a count, or that many answers")
        # With the file's name, so that the students of two files stay apart.
        students.append((f"{name.partition('.')[0]} {len(students) + 1}", questions, marks))
    if not students:
        return None
    answers = pl.DataFrame(students, ["student", "question", "correct"], orient="row")
    return answers.explode("question", "correct"), "each student has three lines"


def _from_wide(sheet: Sheet, request: Request) -> tuple[pl.DataFrame, str] | None:
    """A row for each student, and a column of marks for each question."""
    places = _PLAIN.places(sheet.names, numbered(sheet.names), request.chosen)
    if "student" not in places or "question" in places or request.constants.get("question"):
        return None
    own = {role: places[role] for role in ("student", "course", "time", "date") if role in places}
    named = {at: name for at, name in enumerate(sheet.names) if not is_index(name)}
    others = {str(at): at for at in named if at not in places.values()}
    roles = Roles({"student", "course"})
    kinds = {"kind": places["kind"]} if "kind" in places else {}
    cells = read_body(sheet, own | others | kinds, roles, request.assume.get("footer")).columns
    if kinds and folded(cells["kind"]).is_in([*CORRECTIONS, "forget"]).any():
        raise InputError("a row for each student cannot hold corrections: give those a file apart")
    marks = [cells[role] for role in others if _holds_marks(cells[role], request)]
    # Beside Q1, Q2 and Q3, a column called `female` is no question.
    stems = [re.sub(r"\d.*", "0", column.name) for column in marks]
    numbering = [stem for stem, count in Counter(stems).items() if count > 1]
    if 2 * sum(stem in numbering for stem in stems) > len(stems):
        marks = [column for column, stem in zip(marks, stems, strict=True) if "0" in stem]
    if len(marks) < 2 or cells["student"].drop_nulls().is_duplicated().any():
        return None
    limits.check_shape(len(marks) * len(cells["student"]), len(own) + 2)
    rows = pl.DataFrame([cells[role] for role in own]).with_row_index("row of the table")
    answers = (rows.with_columns(question=pl.lit(c.name), correct=as_text(c)) for c in marks)
    long = pl.concat(answers).sort("row of the table", maintain_order=True).drop("row of the table")
    questions = [column.name for column in marks]
    remark = f"each student has a row, and the questions are {listed(questions, 8)}"
    used = {*questions, *long.columns}
    if unread := [name for name in named.values() if name not in used]:
        remark += f"; nothing reads {listed(unread)}"
    return long.filter(~is_missing(long["correct"])), remark


def _holds_marks(column: pl.Series, request: Request) -> bool:
    """Whether nearly all its cells are marks, and its name is not that of a summary."""
    name = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", column.name)
    if re.search(r"(?i)\b(total|sum|mean|average|avg|overall|percent|grade)\b|%", name):
        return False
    words = folded(column).filter(~is_missing(column)).replace(ANSWERS.vocabulary.words["correct"])
    numbers = words.str.replace(",", ".").cast(pl.Float64, strict=False)
    most = pl.Series([request.constants.get("max_score", "1")]).cast(pl.Float64, strict=False)[0]
    return numbers.is_between(0, most or 1).sum() >= 0.9 * len(words) > 0


READER = Reader(
    ANSWERS,
    (*_VENDORS, _PLAIN),
    _read_answers,
    more_places=_skill_places,
    # Any table with an `outcome` would pass for advice, and a student's number for an expert.
    telltales=f"{_STUDENT} question",
    # A log's own `kind` may well be `test`.
    live_kinds=tuple(kind for kind in QUERIES if kind != "chances"),
    unsummed=("tags", "skill"),
    reshape=_one_per_row,
    regroup=_one_per_answer,
)
