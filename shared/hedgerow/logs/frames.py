"""The tables of polars, Arrow and pandas."""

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
    raise InputError(f"expected a path, or a pandas, polars or Arrow table, not {type(frame)}")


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
    values = cells.astype(object).where(cells.notna(), None).tolist()
    return advice_column(values) if name == "advice" else column_of(name, values)
