"""Cells as answers."""

import polars as pl

from hedgerow.logs.cells import Cells, Columns
from hedgerow.logs.lists import Listed, decoded, read_lists
from hedgerow.logs.numbers import TRUTH, read_numbers
from hedgerow.logs.times import read_instants

_MARKS = TRUTH | dict.fromkeys(["correct", "right", "ok", "✓", "✔"], "1")
_MARKS |= dict.fromkeys(
    ["incorrect", "wrong", "error", "bug", "hint", "initial_hint", "✗", "✘"], "0"
)


def read_answers(cells: Cells) -> Columns:
    columns = read_numbers(cells, cells.take("correct"), _MARKS)
    times = read_instants(cells, "time", "start")
    if times:
        time = pl.select(pl.coalesce(times.values())).to_series()
        # Prepared data sets fill the column with zeros when they have no times.
        if (time.to_physical() != 0).any():
            columns["time"] = time
    columns |= cells.texts("course", "student", "question", "answer")
    for step in cells.texts("step").values():
        columns["question"] = (columns["question"] + " / " + step).fill_null(columns["question"])
    if tags := _tag_columns(cells):
        columns["tags"] = read_lists(*tags)
    for questions in cells.take("questions").values():
        columns["questions"] = read_lists(Listed(questions, "[,;|]"))
    return columns


def _tag_columns(cells: Cells) -> list[Listed]:
    """A comma splits `tags`, but can be part of a skill's name."""
    separator = cells.layout.tag_separator
    skills = cells.take(*(role for role in cells.columns if role.startswith("skill")))
    return [
        *(Listed(column, f"{separator}|,") for column in cells.take("tags").values()),
        *(Listed(column, separator) for column in skills.values()),
        *(Listed(c, separator, f"{role} ") for role, c in cells.take("track", "subtrack").items()),
    ]


def one_per_answer(columns: Columns) -> Columns:
    """Merge the rows that one answer has, one for each skill: the second would leak its outcome."""
    if "answer" not in columns:
        return columns
    rows = pl.DataFrame({role: decoded(column) for role, column in columns.items()})
    same = [
        "answer",
        "student",
        "question",
        pl.when(pl.col("answer").is_null()).then("row").alias("alone"),
    ]
    merged = {name: pl.col(name).first() for name in columns if name not in same[:3]}
    if "tags" in columns:
        merged["tags"] = pl.col("tags").explode().drop_nulls().unique(maintain_order=True)
    return rows.group_by(same, maintain_order=True).agg(**merged).to_dict()
