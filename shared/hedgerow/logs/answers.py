"""Cells as answers."""

import polars as pl

from hedgerow.logs.cells import Cells, Columns
from hedgerow.logs.lists import read_lists
from hedgerow.logs.numbers import TRUTH, read_numbers
from hedgerow.logs.times import read_instants

_MARKS = TRUTH | {"correct": "1", "right": "1", "incorrect": "0", "wrong": "0", "hint": "0"}


def read_answers(cells: Cells) -> Columns:
    columns = read_numbers(cells, cells.take("correct"), _MARKS)
    times = read_instants(cells, "time", "start")
    if times:
        time = pl.select(pl.coalesce(times.values())).to_series()
        # Prepared data sets fill the column with zeros when they have no times.
        if (time.to_physical() != 0).any():
            columns["time"] = time
    for role in ("course", "student", "question", "answer"):
        if (text := cells.text(role)) is not None:
            columns[role] = text
    if (step := cells.text("step")) is not None:
        columns["question"] = (columns["question"] + " / " + step).fill_null(columns["question"])
    if tags := _tags(cells):
        columns["tags"] = tags[0] if len(tags) == 1 else _united(tags)
    if "questions" in cells:
        columns["questions"] = read_lists(cells, "questions", "[,;|]")
    return columns


def _tags(cells: Cells) -> list[pl.Series]:
    separator = cells.layout.tag_separator
    tags = [read_lists(cells, "tags", f"{separator}|,")] if "tags" in cells else []
    skills = [role for role in cells.columns if role.startswith("skill")]
    tags += [read_lists(cells, role, separator) for role in skills]
    tracks = [role for role in ("track", "subtrack") if role in cells]
    return tags + [read_lists(cells, role, separator, f"{role} ") for role in tracks]


def _united(tags: list[pl.Series]) -> pl.Series:
    return pl.select(pl.concat_list(pl.lit(column).fill_null([]) for column in tags)).to_series()


def one_per_answer(columns: Columns) -> Columns:
    """Merge the rows that one answer has, one for each skill: the second would leak its outcome."""
    if "answer" not in columns:
        return columns
    rows = pl.DataFrame(columns)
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
