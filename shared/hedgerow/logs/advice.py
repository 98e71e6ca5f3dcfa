"""Cells as advice: an outcome, and either a column for each expert or a mapping in each row."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.engine.events import TEXT
from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, Columns, as_text, check_decoded, is_missing, unread_rows
from hedgerow.logs.layout import listed, place_of
from hedgerow.logs.numbers import TRUTH, flag_non_numbers, parse_numbers
from hedgerow.logs.sheet import plain
from hedgerow.logs.times import read_instants

_EXPERT = "expert "
"""An expert's role is this and its name."""
# pandas writes its index with no name, and reads it back as "Unnamed: 0".
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


def expert_places(names: list[str], taken: set[int], chosen: Sequence[str]) -> dict[str, int]:
    """The role and place of each column of advice. One name may choose a whole object."""
    members = _members(chosen[0], names) if len(chosen) == 1 and chosen[0] not in names else {}
    if members:
        columns = members
    elif not chosen:
        others = {at: name for at, name in enumerate(names) if at not in taken}
        columns = _members("advice", names) or others
        columns = {at: name for at, name in columns.items() if not _INDEX.fullmatch(name)}
    elif "advice" in names and set(chosen).isdisjoint(names):
        columns = {names.index("advice"): "advice"}
    else:
        short = [name.removeprefix("advice.") for name in names]
        places = (place_of(name.removeprefix("advice."), short) for name in chosen)
        columns = {at: short[at] for at in places}
    experts: dict[str, int] = {}
    for at, name in columns.items():
        if experts.setdefault(_EXPERT + name, at) != at:
            raise InputError(f"two experts are called {name!r}")
    return experts


def _members(holder: str, names: list[str]) -> dict[int, str]:
    """The place and key of each column `holder.key`, which comes from an object or a struct."""
    parts = {at: name.split(".", 1) for at, name in enumerate(names) if "." in name}
    return {at: key for at, (outer, key) in parts.items() if plain(outer) == plain(holder)}


def read_advice(cells: Cells) -> Columns:
    """A row's experts are in order of name, so that the file's order cannot change a last bit."""
    columns = read_instants(cells, "time", "outcome_time") | cells.texts("stream", "target")
    for role, column in cells.columns.items():
        if role.startswith(_EXPERT) and _holds_pairs(column.dtype):
            return columns | _from_mappings(cells, column)
    return columns | _from_columns(cells, may_be_empty="target" in columns)


def _from_columns(cells: Cells, may_be_empty: bool) -> Columns:
    raw = cells.take("outcome", *sorted(r for r in cells.columns if r.startswith(_EXPERT)))
    numbers = parse_numbers(cells, raw, TRUTH)
    remarks = [role for role in raw if role != "outcome" and _is_remark(numbers[role], raw[role])]
    if remarks:
        cells.note(f"no expert in {listed([raw.pop(role).name for role in remarks])}: no numbers")
    flag_non_numbers(cells, raw, numbers)
    experts = [role for role in raw if role != "outcome"]
    if not experts and not may_be_empty:
        raise InputError("it has an outcome but no column of advice")
    del raw
    table = np.empty((len(experts), cells.rows))
    for place, role in enumerate(experts):
        table[place] = numbers.pop(role).to_numpy()
    columns = {role: column for role, column in numbers.items() if role == "outcome"}
    if columns and _ends_in_sums(columns["outcome"].to_numpy(), table):
        last = pl.int_range(cells.rows, eager=True) == cells.rows - 1
        cells.flag(last, columns["outcome"], "is the total of the rows above")
    awake = ~np.isnan(table.T)
    which = np.broadcast_to(np.arange(len(experts), dtype=np.int32), awake.shape)[awake]
    names = pl.Series("header", [role.removeprefix(_EXPERT) for role in experts], pl.String)
    return columns | {"advice": _pairs(cells, names, which, table.T[awake], awake.sum(axis=1))}


def _is_remark(numbers: pl.Series, column: pl.Series) -> bool:
    return numbers.null_count() == len(numbers) and not is_missing(column).all()


def _ends_in_sums(outcomes: np.ndarray, table: np.ndarray) -> bool:
    """Whether the last row, though it has no label, sums the outcomes and every expert above it."""
    if len(outcomes) < 4 or outcomes[-1] in outcomes[:-1]:
        return False
    summed = [outcomes, *(advice for advice in table if not np.isnan(advice[-1]))]
    return len(summed) > 1 and all(np.isclose(c[-1], np.nansum(c[:-1]), 1e-3) for c in summed)


def _holds_pairs(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.List):
        return isinstance(dtype.inner, pl.Struct) and len(dtype.inner.fields) == 2
    return isinstance(dtype, pl.Map)


def _from_mappings(cells: Cells, mappings: pl.Series) -> Columns:
    mappings = mappings.map.entries() if mappings.dtype == pl.Map else mappings
    keys, values = mappings.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    chosen = [name for name in cells.experts if name != mappings.name]
    names, which = _coded(as_text(keys).fill_null(""), chosen)
    rows = np.repeat(np.arange(cells.rows), mappings.list.len().fill_null(0).to_numpy())
    if which.has_nulls():
        kept = which.is_not_null()
        which, values, rows = which.filter(kept), values.filter(kept), rows[kept]
    outcome = cells.take("outcome")
    columns = parse_numbers(cells, outcome | {"advice": values}, TRUTH)
    numbers = columns.pop("advice")
    flag_non_numbers(cells, outcome, columns)
    unread = unread_rows(numbers, values)
    cells.flag_rows(rows[unread], values.gather(unread).alias("advice"), "is not a number")
    order = np.argsort(rows * len(names) + which.to_numpy(), kind="stable")
    order = order[numbers.is_not_null().to_numpy()[order]]
    counts = np.bincount(rows[order], minlength=cells.rows)
    advice = _pairs(cells, names, which.to_numpy()[order], numbers.to_numpy()[order], counts)
    return columns | {"advice": advice}


def _coded(keys: pl.Series, chosen: list[str]) -> tuple[pl.Series, pl.Series]:
    """The names in order, and each key's place among them, which is missing if it is not chosen."""
    names = keys.unique().sort()
    if chosen:
        names = names.gather(sorted({place_of(name, names.to_list()) for name in chosen}))
    return names, keys.cast(pl.Enum(names), strict=False).to_physical()


def _pairs(
    cells: Cells, names: pl.Series, which: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> pa.Array:
    """For each row, its next `counts` of the experts `names[which]`, with their values."""
    check_decoded(names)
    if len(names):
        cells.note(f"the experts are {listed(names.to_list(), 8)}")
    experts = pa.array(names.to_list(), TEXT).take(which)
    pairs = pa.StructArray.from_arrays([experts, values], ["expert", "value"])
    return pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), pairs)
