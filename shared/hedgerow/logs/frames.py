"""The tables of polars, Arrow and pandas, and lists of dicts."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs.objects import advice_column, column_of
from hedgerow.logs.sheet import Sheet, as_frame, columns_sheet


def frame_sheet(frame: Any) -> Sheet:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame | pa.Table | pa.RecordBatch):
        return columns_sheet(as_frame(frame).get_columns())
    if type(frame).__module__.partition(".")[0] == "pandas" and hasattr(frame, "columns"):
        return columns_sheet([_column(str(name), cells) for name, cells in _indexed(frame).items()])
    if is_rows(frame):
        names = dict.fromkeys(chain.from_iterable(frame))
        columns = {name: [_unless_nan(row.get(name)) for row in frame] for name in names}
        return columns_sheet([_of_values(str(name), cells) for name, cells in columns.items()])
    raise InputError(
        f"expected a path, a list of dicts, or a pandas, polars or Arrow table, not {type(frame)}"
    )


def is_rows(source: Any) -> bool:
    """Whether this is one log with a dict for each event, and not a list of logs."""
    is_list = isinstance(source, list | tuple) and len(source) > 0
    return is_list and all(isinstance(row, Mapping) for row in source)


def _indexed(frame: Any) -> Any:
    """With its index among the columns, unless that only counts the rows."""
    if frame.index.names == [None] and (kind := frame.index.dtype.kind) in "MO":
        is_time = kind == "M" or hasattr(frame.index.dtype, "freq")
        frame = frame.rename_axis("time" if is_time else "")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _column(name: str, cells: Any) -> pl.Series:
    if hasattr(cells.dtype, "freq"):  # Periods, such as months, which Arrow would only number.
        cells = cells.dt.start_time
    if name != "advice":
        try:
            return pl.Series(name, pa.array(cells, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            pass
    return _of_values(name, cells.astype(object).where(cells.notna(), None).tolist())


def _unless_nan(value: Any) -> Any:
    return None if isinstance(value, float) and value != value else value


def _of_values(name: str, values: list[Any]) -> pl.Series:
    return advice_column(values) if name == "advice" else column_of(name, values)
