"""Cells as advice: an outcome, and a column for each expert."""

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, Columns, check_decoded, is_missing
from hedgerow.logs.layout import listed
from hedgerow.logs.numbers import TRUTH, flag_non_numbers, parse_numbers
from hedgerow.logs.times import read_instants

EXPERT = "expert "
"""An expert's role is this and its name."""


def read_advice(cells: Cells) -> Columns:
    columns = read_instants(cells, "time", "outcome_time")
    for role in ("stream", "target"):
        if (text := cells.text(role)) is not None:
            columns[role] = text
    # In order of name, so that the order of the columns cannot change a forecast's last bit.
    raw = cells.take("outcome", *sorted(r for r in cells.columns if r.startswith(EXPERT)))
    paired = raw.get(f"{EXPERT}advice")
    if paired is not None and isinstance(paired.dtype, pl.List):
        columns["advice"] = raw.pop(f"{EXPERT}advice")
    numbers = parse_numbers(cells, raw, TRUTH)
    remarks = [role for role in raw if role != "outcome" and _is_remark(numbers[role], raw[role])]
    if remarks:
        cells.note(f"no expert in {listed([raw.pop(role).name for role in remarks])}: no numbers")
    flag_non_numbers(cells, raw, numbers)
    if "outcome" in numbers:
        columns["outcome"] = numbers["outcome"]
    experts = {role.removeprefix(EXPERT): numbers[role] for role in raw if role != "outcome"}
    if "advice" not in columns:
        if not experts and "target" not in columns:
            raise InputError("it has an outcome but no column of advice")
        cells.note(f"the experts are {listed(list(experts), 8)}" if experts else "")
        columns["advice"] = _awake(experts, cells.rows)
    return columns


def _is_remark(numbers: pl.Series, column: pl.Series) -> bool:
    return numbers.null_count() == len(numbers) and not is_missing(column).all()


def _awake(experts: Columns, rows: int) -> pa.Array:
    """For each row, the experts that have a number in it."""
    check_decoded(pl.Series("header", list(experts), pl.String))
    values = pl.DataFrame(experts).to_numpy(order="c") if experts else np.empty((rows, 0))
    awake = ~np.isnan(values)
    which = np.broadcast_to(np.arange(len(experts), dtype=np.int32), values.shape)[awake]
    names = pa.array(list(experts), pa.large_string()).take(which)
    pairs = pa.StructArray.from_arrays([names, values[awake]], ["expert", "value"])
    return pa.LargeListArray.from_arrays(np.append(0, awake.sum(axis=1).cumsum()), pairs)
