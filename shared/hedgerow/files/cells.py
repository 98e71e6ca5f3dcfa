"""The cells of one source by role, and how names, words and lists are read from them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.engine.events import TEXT
from hedgerow.engine.vocabulary import MISSING, Vocabulary, are_plain, normal_name
from hedgerow.errors import InputError
from hedgerow.files.sheet import Sheet

Columns = dict[str, pl.Series]
"""Lists are Arrow arrays instead, which is how they are built and how they are wanted."""

Coded = tuple[list[list[str]], np.ndarray]
"""The distinct lists, which are far fewer than the rows, and which of them each row has."""

_DECODED_AT_ONCE = 1 << 18
# A single name may be in brackets too, as in `[SkillRule: Isolate x, y]`.
_LIST = re.compile(r"""\[(?:\s*['"\d].*|[^:\]]*)\]""", re.DOTALL)
_ITEM = r"""\s*(?:'([^']*)'|"([^"]*)"|([\d.]+(?= +\d|$)|[^,]+))"""


@dataclass
class Cells:
    columns: dict[str, pl.Series]
    """Each is named as in the source. One is taken out when it is read, to free its memory."""
    rows: int
    vocabulary: Vocabulary
    stated: Mapping[str, Any]
    """What the user says to assume."""
    assume: Mapping[str, Any]
    """The same, with what the layout says in the gaps."""
    chosen: Mapping[str, str]
    """The user's own choices of role to column."""
    sheet: Sheet
    unread: list[str]
    """The names of the columns that nothing reads."""
    kinds: pl.Series | None = None
    """Each row's kind of event, if the file gives those."""
    problems: pl.Series | None = None
    notes: list[str] = field(default_factory=list)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def are(self, *kinds: str) -> pl.Series:
        """Which rows are events of these kinds."""
        if self.kinds is None:
            return pl.repeat(False, self.rows, eager=True)
        return self.kinds.is_in(kinds).fill_null(False)

    def take(self, *roles: str) -> dict[str, pl.Series]:
        """The columns of those roles that have one."""
        return {role: self.columns.pop(role) for role in roles if role in self.columns}

    def ignore(self, *roles: str) -> None:
        """Leave the columns of these roles unread, and have the note say so."""
        self.unread += [column.name for column in self.take(*roles).values()]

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

    def words(self, role: str, meanings: Mapping[str, str] | None = None) -> Columns:
        """The role's column, if it has one, in which each cell is one of a few words."""
        if role not in self:
            return {}
        column, meanings = self.columns.pop(role), meanings or self.vocabulary.words[role]
        text, choices = as_text(column), list(dict.fromkeys(meanings.values()))
        if text.is_in(choices).all():
            return {role: text}
        words = folded(text).replace_strict(meanings, default=None, return_dtype=pl.String)
        self.flag_unread(words, column, f"is not {' or '.join(choices)}")
        return {role: words}


def _names(column: pl.Series) -> pl.Series:
    """Among names, only an empty cell is missing."""
    if column.dtype.is_nested():
        raise InputError(f"the column {column.name!r} holds lists, where names were expected")
    text = as_text(column)
    if column.dtype.is_numeric() or not text.str.contains(r"^\s|\s$|^$|[^\x00-\x7F]").any():
        return text
    text = text.str.strip_chars().str.normalize("NFC")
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


def lowered(column: pl.Series) -> pl.Series:
    return as_text(column).str.strip_chars().str.to_lowercase()


def folded(column: pl.Series) -> pl.Series:
    """Words as a vocabulary has them, by the same steps as a live event's."""
    return lowered(as_text(column).str.normalize("NFKC")).str.strip_suffix(".")


def is_missing(column: pl.Series) -> pl.Series:
    return lowered(column).is_in(MISSING).fill_null(True)


def check_decoded(text: pl.Series) -> None:
    """Names that lost a letter in decoding could be taken for one another."""
    damaged = text.str.contains("\ufffd", literal=True)
    if damaged.any():
        raise InputError(
            f"{text.filter(damaged)[0][:60]!r} in the column {text.name!r} is not UTF-8: "
            "add --assume encoding=cp1252, or whichever encoding it has"
        )


class Listed(NamedTuple):
    """A column of lists, how its cells are split, and what goes before each name."""

    column: pl.Series
    separator: str
    prefix: str = ""


def read_lists(*sources: Listed) -> pa.Array:
    """For each row, the names in all of these columns. It may need to be `decoded`."""
    column = sources[0].column
    if len(sources) == 1 and isinstance(column.dtype, pl.List | pl.Array):
        if column.dtype == pl.List(pl.String) and are_plain((lists := as_arrow(column)).values):
            return lists
        inner, names = column.dtype.inner, pl.element().cast(pl.String)
        names = names.str.strip_suffix(".0") if inner != pl.String else names.str.strip_chars()
        return as_arrow(column.cast(pl.List(inner)).list.eval(names.str.normalize("NFC")))
    lists, codes = reduce(_united, map(_coded, sources))
    return pa.DictionaryArray.from_arrays(codes, pa.array(lists, pa.large_list(TEXT)))


def decoded(column: pl.Series | pa.Array) -> pl.Series | pa.Array | pa.ChunkedArray:
    """Lists stay coded while rows are dropped and sorted, since they can be most of a log."""
    if not isinstance(column, pa.DictionaryArray):
        return column
    starts = range(0, max(len(column), 1), _DECODED_AT_ONCE)
    return pa.chunked_array(
        [column.slice(at, _DECODED_AT_ONCE).dictionary_decode() for at in starts]
    )


def _coded(source: Listed) -> Coded:
    column, separator, prefix = source
    coded = as_arrow(column if column.dtype.is_integer() else as_text(column))
    coded = coded.dictionary_encode(null_encoding="encode")
    texts = as_text(pl.Series(column.name, coded.dictionary)).fill_null("")
    check_decoded(texts)
    lists = [[prefix + name for name in split(text, separator)] for text in texts]
    return lists, coded.indices.to_numpy()


def _united(first: Coded, second: Coded) -> Coded:
    size = len(second[0])
    coded = pa.array(first[1].astype(np.int64) * size + second[1]).dictionary_encode()
    lists = [
        first[0][pair // size] + second[0][pair % size] for pair in coded.dictionary.to_pylist()
    ]
    return lists, coded.indices.to_numpy()


def split(cell: str, separator: str) -> list[str]:
    """The distinct names in a JSON or Python list, or between separators.

    >>> split('["a,b", 7]', ","), split("['a', 'b']", ";"), split("22 33", ";")
    (['a,b', '7'], ['a', 'b'], ['22', '33'])
    """
    cell = cell.strip()
    if _LIST.fullmatch(cell):
        try:
            names = [str(name) for name in msgspec.json.decode(cell, type=list[str | int | float])]
        except msgspec.DecodeError:
            names = ["".join(groups) for groups in re.findall(_ITEM, cell[1:-1])]
    else:
        names = cell.split() if re.fullmatch(r"[\d ]+", cell) else re.split(separator, cell)
    return list(dict.fromkeys(normal_name(n) for n in names if n.strip().lower() not in MISSING))
