"""Any number of files or frames as one log of events."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import NUMBER
from hedgerow.errors import InputError
from hedgerow.logs.answers import one_per_answer
from hedgerow.logs.assumptions import parse_assumptions
from hedgerow.logs.cells import Columns, as_arrow, as_text
from hedgerow.logs.frames import is_rows
from hedgerow.logs.lists import decoded
from hedgerow.logs.ordering import replay_order, sort_keys
from hedgerow.logs.origin import Origin
from hedgerow.logs.part import Part, read_part
from hedgerow.logs.quotes import one_per_contract
from hedgerow.logs.sources import blaming, name_of

_SCHEMAS = {kind: domain.schema for kind, domain in DOMAINS.items()}
_SCHEMAS["prices"] = _SCHEMAS["trades"].append(pa.field("years", NUMBER))


@dataclass(frozen=True)
class Log:
    kind: str
    events: pa.Table
    """In the schema of their kind and in the order in which they happened."""
    rows: int
    """How many rows the sources have. An event's `row` is its place among them, from 0."""
    skipped: dict[str, int]
    """How many rows are not events, by reason."""
    note: str
    """What was recognised and assumed, in one line."""
    origins: list[Origin] = field(repr=False)

    def cells(self, rows: Sequence[int] | np.ndarray | None = None) -> pl.DataFrame:
        """Some rows, or all, with the columns and values that their sources have."""
        wanted = np.arange(self.rows) if rows is None else np.asarray(rows, np.int64)
        distinct, again = np.unique(wanted, return_inverse=True)
        frames, first = [], 0
        for origin in self.origins:
            with blaming(origin.name):
                frames.append(
                    origin.cells(
                        distinct[(distinct >= first) & (distinct < first + origin.rows)] - first
                    )
                )
            first += origin.rows
        return pl.concat(_alike(frames), how="diagonal_relaxed")[again]


def _alike(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """With text for each column that has one type in one source and another in the next."""
    types = Counter(name for name, _ in {item for f in frames for item in f.schema.items()})
    return [f.with_columns(as_text(c) for c in f if types[c.name] > 1) for f in frames]


def read_log(
    sources: Any,
    *,
    kind: str | None = None,
    columns: Mapping[str, str] | None = None,
    assume: Mapping[str, str] | None = None,
) -> Log:
    """Read a path, "-" for standard input, a frame, a list of these, or a list of dicts.

    `kind` is "trades", "answers", "advice" or "quotes", and is told by the columns if not given.
    The kind "prices" is trades in their own order, with `years` to expiry and no volatility.
    `columns` maps our names to the file's. `assume` settles what the file leaves ambiguous.

    >>> log = read_log(pl.DataFrame({"User ID": [7], "item": ["q1"], "correct": ["yes"]}))
    >>> log.kind, log.events.select(["student", "correct"]).to_pylist()
    ('answers', [{'student': '7', 'correct': 1.0}])
    """
    assumptions = parse_assumptions(assume or {})
    parts: list[Part] = []
    rows = 0
    several = isinstance(sources, list | tuple) and not is_rows(sources)
    for source in sources if several else [sources]:
        with blaming(name_of(source)):
            parts.append(read_part(source, rows, kind, columns or {}, assumptions))
            if parts[-1].kind != parts[0].kind:
                raise InputError(
                    f"it has {parts[-1].kind}, and {parts[0].origin.name} has {parts[0].kind}"
                )
        rows += parts[-1].origin.rows
    if not parts:
        raise InputError("there is nothing to read: name at least one file")
    skipped = sum((Counter(part.skipped) for part in parts), Counter[str]())
    for part in parts:
        before = len(part.columns["row"])
        part.columns.update(one_per_answer(part.columns))
        skipped += Counter({"extra rows of one answer": before - len(part.columns["row"])})
        part.columns.update(one_per_contract(part.columns))
    kind = parts[0].kind
    order = None if kind == "prices" else replay_order([sort_keys(p.columns) for p in parts])
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    notes += [] if order is None else ["sorted into the order of events"]
    notes += [f"{count:,} skipped ({reason})" for reason, count in skipped.items()]
    events = _table([part.columns for part in parts], _SCHEMAS[kind], order)
    return Log(
        kind, events, rows, dict(skipped), f"Read as {'; '.join(notes)}.", [p.origin for p in parts]
    )


def _table(parts: list[Columns], schema: pa.Schema, order: np.ndarray | None) -> pa.Table:
    """Join the sources a column at a time, letting go of each as it is done."""
    lengths = [len(part["row"]) for part in parts]
    zeros = pa.py_buffer(np.zeros(sum(lengths) + 1, np.int64))
    arrays = []
    for name, dtype in zip(schema.names, schema.types, strict=True):
        if not any(name in part for part in parts):
            arrays.append(_nulls(dtype, sum(lengths), zeros))
            continue
        pieces = [
            as_arrow(part.pop(name)) if name in part else _nulls(dtype, length, zeros)
            for part, length in zip(parts, lengths, strict=True)
        ]
        if len(pieces) > 1:
            pieces = [pa.concat_arrays([piece.cast(dtype) for piece in map(_whole, pieces)])]
        arrays.append(decoded(pieces[0] if order is None else pieces[0].take(order)).cast(dtype))
    return pa.Table.from_arrays(arrays, schema=schema)


def _whole(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _nulls(dtype: pa.DataType, length: int, zeros: pa.Buffer) -> pa.Array:
    """Missing columns share one buffer of zeros, which costs no memory until it is read."""
    children = [pa.array([], dtype.value_type)] if pa.types.is_large_list(dtype) else None
    return pa.Array.from_buffers(dtype, length, [zeros] * dtype.num_buffers, length, 0, children)
