"""The cells of one source by role, with what went wrong and what was assumed in reading them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.layout import Layout

Columns = dict[str, pl.Series]
"""Lists are Arrow arrays instead, which is how they are built and how they are wanted."""

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "."]


@dataclass
class Cells:
    layout: Layout
    columns: dict[str, pl.Series]
    """Each is named as in the source. One is taken out when it is read, to free its memory."""
    rows: int
    stated: Assumptions
    """What the user says, where `assume` adds what the layout says."""
    may_group_with_points: bool
    heading: str
    """The title, and then the names of the columns."""
    experts: list[str]
    """Those that the user has chosen, if any."""
    problems: pl.Series | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def assume(self) -> Assumptions:
        return self.stated.over(self.layout.assume)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def take(self, *roles: str) -> dict[str, pl.Series]:
        """The columns of those roles that have one."""
        return {role: self.columns.pop(role) for role in roles if role in self.columns}

    def note(self, *remarks: str) -> None:
        self.notes += filter(None, remarks)

    def flag(self, where: pl.Series, column: pl.Series, complaint: str) -> None:
        """Give rows a problem with their cell of `column`, unless they already have one."""
        if where.any():
            rows = where.fill_null(False).arg_true()
            self.flag_rows(rows.to_numpy(), column.gather(rows), complaint)

    def flag_rows(self, rows: np.ndarray, culprits: pl.Series, complaint: str) -> None:
        if not len(rows):
            return
        shown = as_text(culprits).fill_null("").str.slice(0, 60).str.replace_all(r"\p{Cc}", " ")
        problems = pl.repeat(None, self.rows, dtype=pl.String, eager=True)
        problems.scatter(rows, f"{culprits.name}: '" + shown + f"' {complaint}")
        self.problems = problems if self.problems is None else self.problems.fill_null(problems)

    def flag_unread(self, parsed: pl.Series, column: pl.Series, complaint: str) -> None:
        """Flag the cells that hold something, though nothing was read from them."""
        rows = unread_rows(parsed, column)
        self.flag_rows(rows.to_numpy(), column.gather(rows), complaint)

    def texts(self, *roles: str) -> Columns:
        """The columns of names of those roles that have one."""
        return {role: _names(column) for role, column in self.take(*roles).items()}

    def words(self, role: str, meanings: Mapping[str, str], complaint: str) -> pl.Series | None:
        """A column in which each cell is one of a few words, in any case."""
        if role not in self:
            return None
        column = self.columns.pop(role)
        text = as_text(column)
        if text.is_in(list(set(meanings.values()))).all():
            return text
        words = folded(text.str.normalize("NFKC")).str.strip_suffix(".")
        words = words.replace_strict(meanings, default=None, return_dtype=pl.String)
        self.flag_unread(words, column, complaint)
        return words


def _names(column: pl.Series) -> pl.Series:
    """Among names, only an empty cell is missing."""
    if column.dtype.is_nested():
        raise InputError(f"the column {column.name!r} holds lists, where names were expected")
    text = as_text(column)
    if column.dtype.is_numeric() or not text.str.contains(r"^\s|\s$|^$|\uFFFD").any():
        return text
    text = text.str.strip_chars()
    check_decoded(text)
    return text.set(text.fill_null("") == "", None)


def unread_rows(parsed: pl.Series, column: pl.Series) -> pl.Series:
    """Where a cell holds something, though nothing was read from it."""
    if parsed.null_count() <= column.null_count():
        return pl.Series(dtype=pl.UInt32)
    rows = (parsed.is_null() & column.is_not_null()).arg_true()
    return rows.filter(~is_missing(column.gather(rows)))


def as_text(column: pl.Series) -> pl.Series:
    """Any column as text. pandas turns whole numbers into floats, so 7.0 is `7`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        values = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, values, pl.String)
    return column.cast(pl.String)


def as_arrow(column: pl.Series | pa.Array) -> pa.Array:
    if isinstance(column, pl.Series):
        return column.to_arrow(compat_level=pl.CompatLevel.oldest())
    return column


def folded(column: pl.Series) -> pl.Series:
    return as_text(column).str.strip_chars().str.to_lowercase()


def is_missing(column: pl.Series) -> pl.Series:
    return folded(column).is_in(MISSING).fill_null(True)


def check_decoded(text: pl.Series) -> None:
    """Names that lost a letter in decoding could be taken for one another."""
    damaged = text.str.contains("\ufffd", literal=True)
    if damaged.any():
        raise InputError(
            f"{text.filter(damaged)[0][:60]!r} in the column {text.name!r} is not UTF-8: "
            "add --assume encoding=cp1252, or whichever encoding it has"
        )
