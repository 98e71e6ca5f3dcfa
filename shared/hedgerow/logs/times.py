"""Times as files have them: typed, counted from an epoch, or spelled out."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, as_text, is_missing, unread_rows
from hedgerow.logs.clocks import parse_clocks, split_times
from hedgerow.logs.dates import date_order, parse_dates
from hedgerow.logs.numbers import parse_numbers

UTC = pl.Datetime("us", "UTC")
WALL = pl.Datetime("us")
DAY = 86_400_000_000

_SERIAL_DAYS = (36_526, 54_789)
"""The years 2000 to 2049, as a spreadsheet counts."""
_SERIAL_EPOCH = 25_569
_LAST_MICROSECOND = 6e16


class Times(NamedTuple):
    """Each cell is in one of the two columns, or in neither."""

    exact: pl.Series
    """The times that say where in the world they are."""
    wall: pl.Series
    """The rest, as a clock on the wall would show them."""

    @property
    def either(self) -> pl.Series:
        """True where a cell is in one of the columns, and otherwise missing."""
        known = self.exact.is_not_null() | self.wall.is_not_null()
        return known.set(~known, None)

    def instants(self, zone: str | None) -> pl.Series:
        if self.wall.null_count() == len(self.wall):
            return self.exact
        return self.exact.fill_null(in_zone(self.wall, zone))


def in_zone(wall: pl.Series, zone: str | None) -> pl.Series:
    local = wall.dt.replace_time_zone(zone or "UTC", ambiguous="earliest", non_existent="null")
    return local.dt.convert_time_zone("UTC")


def read_times(cells: Cells, *roles: str) -> dict[str, Times]:
    """Read columns together, since a file has one order of day and month."""
    if "time" in roles and "date" in cells:
        _join_date(cells)
    columns = cells.take(*roles)
    times = {role: _quickly(cells, column) for role, column in columns.items()}
    spelled = {
        role: split_times(column)
        for role, column in columns.items()
        if not column.dtype.is_numeric() and len(unread_rows(times[role].either, column))
    }
    order = date_order(cells, (dates for dates, _ in spelled.values())) if spelled else ""
    for role, (dates, clocks) in spelled.items():
        times[role] = _merged(times[role], _spelled(dates, clocks, order))
        if len(unread_rows(times[role].either, columns[role])):
            times[role] = _merged(times[role], _counted(cells, columns[role]))
    for role, column in columns.items():
        cells.flag_unread(times[role].instants(cells.assume.zone), column, "is not a time")
    return times


def read_instants(cells: Cells, *roles: str) -> dict[str, pl.Series]:
    return instants(cells, read_times(cells, *roles))


def instants(cells: Cells, times: Mapping[str, Times]) -> dict[str, pl.Series]:
    if any(column.wall.null_count() < cells.rows for column in times.values()):
        cells.note(f"times with no zone are in {cells.assume.zone or 'UTC'}")
    return {role: column.instants(cells.assume.zone) for role, column in times.items()}


def _join_date(cells: Cells) -> None:
    """A `date` column serves as the time, or completes a time of day."""
    date = cells.columns.pop("date")
    if "time" not in cells:
        cells.columns["time"] = date
        return
    column = cells.columns["time"]
    if (clock := _time_of_day(column)) is not None:
        day = as_text(date).str.replace(r"[ T]00:00:00[.0]*$", "")
        cells.columns["time"] = (day.fill_null("") + " " + clock).alias(column.name)


def _time_of_day(column: pl.Series) -> pl.Series | None:
    """The column as text such as 09:30:00, or None if its times have their own dates."""
    if column.dtype in (pl.Datetime, pl.Date):
        return None
    sample = as_text(column.drop_nulls().head(100)).str.strip_chars()
    if sample.str.contains(r"^\d\d?:\d\d").any():
        return as_text(column).str.strip_chars()
    numbers = (column if column.dtype.is_numeric() else as_text(column)).cast(float, strict=False)
    if (numbers >= 24_00_00).any() or numbers.is_between(*_SERIAL_DAYS).all():
        return None
    clock = as_text(numbers).str.zfill(6).str.replace(r"^(\d\d)([0-5]\d)([0-5]\d)$", "$1:$2:$3")
    if not (clock.str.contains(":").all() and (numbers >= 1_00_00).any()):
        raise InputError(
            f"the column {column.name!r} is not a time of day such as 09:30:00 or 93000: add "
            "--column time= to go by the dates alone, or --column date= to take it as seconds"
        )
    return clock


def _nulls(like: pl.Series, dtype: pl.DataType) -> pl.Series:
    return pl.Series(values=[None], dtype=pl.Null).new_from_index(0, len(like)).cast(dtype)


def _typed(column: pl.Series) -> Times:
    if getattr(column.dtype, "time_zone", None):
        return Times(column.cast(UTC), _nulls(column, WALL))
    return Times(_nulls(column, UTC), column.cast(WALL))


def _merged(first: Times, second: Times) -> Times:
    free = first.either.is_null()
    return Times(*(b.zip_with(free, a) for a, b in zip(first, second, strict=True)))


def _quickly(cells: Cells, column: pl.Series) -> Times:
    """Typed times, numbers, and the ISO 8601 times that are spelled like the first one."""
    if column.dtype in (pl.Datetime, pl.Date):
        return _typed(column)
    if column.dtype.is_numeric():
        return _counted(cells, column)
    text = as_text(column.head(1000))
    fraction = "%.f" if text.str.contains(".", literal=True).any() else ""  # Five times as slow.
    text = text.filter(~is_missing(text)).head(1)
    if text.cast(pl.Float64, strict=False).is_not_null().all():
        return _counted(cells, column)
    if text.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d").all():
        zoned = text.str.contains(r"(Z|[+-]\d\d:?\d\d)$").all()
        spelling = "%+" if zoned else f"%Y-%m-%d{text[0][10]}%H:%M:%S{fraction}"
        times = as_text(column).str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        return _typed(times.set((times.dt.year() < 1000).fill_null(False), None))
    return _typed(_nulls(column, WALL))


def _counted(cells: Cells, column: pl.Series) -> Times:
    """Epoch seconds, or a finer unit, or a date such as 20090110, or a spreadsheet's days."""
    numbers = parse_numbers(cells, {"": column})[""]
    if numbers.null_count() == len(numbers):
        return _typed(_nulls(column, WALL))
    low, high = numbers.min(), numbers.max()
    assert isinstance(low, float) and isinstance(high, float)  # noqa: PT018
    for scale, spelling in ((1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S")):
        if 1900_00_00 < low / scale <= high / scale < 2101_00_00:
            times = as_text(numbers).str.to_datetime(spelling, time_unit="us", strict=False)
            if 2 * times.count() > numbers.count():
                return _typed(times)
    if _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1] and _counts_days(cells, column, numbers):
        cells.note(f"{column.name} counts days as a spreadsheet does")
        milliseconds = ((numbers - _SERIAL_EPOCH) * (DAY / 1000)).round().cast(pl.Int64)
        return _typed((milliseconds * 1000).cast(WALL))
    typical = high if low >= 0 and high < 1e11 else numbers.abs().median()
    assert isinstance(typical, float)
    units = ("seconds", "milliseconds", "microseconds", "nanoseconds")
    finer = sum(typical >= size for size in (1e11, 1e14, 1e17))
    if finer:
        cells.note(f"{column.name} is in epoch {units[finer]}")
    microseconds = (numbers * 1000.0 ** (2 - finer)).round()
    if max(-low, high) * 1000.0 ** (2 - finer) > _LAST_MICROSECOND:
        microseconds = microseconds.set(
            (microseconds.abs() > _LAST_MICROSECOND).fill_null(False), None
        )
    return _typed(microseconds.cast(pl.Int64).cast(UTC))


def _counts_days(cells: Cells, column: pl.Series, numbers: pl.Series) -> bool:
    """No option is from the first day of 1970, but other logs may count seconds from a start."""
    dated = "strike" in cells.layout.columns or "date" in column.name.lower()
    return dated or bool((numbers != numbers.round(3)).any())


def _spelled(dates: pl.Series, clocks: pl.Series, order: str) -> Times:
    clock = parse_clocks(clocks)
    wall = parse_dates(dates, order).cast(WALL) + clock["since_midnight"]
    eastern = in_zone(wall.set(~clock["eastern"], None), "America/New_York")
    exact = in_zone(wall - clock["offset"], None).fill_null(eastern)
    return Times(exact, wall.set(clock["zoned"], None))
