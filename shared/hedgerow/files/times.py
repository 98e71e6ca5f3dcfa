"""Times as files have them: typed, counted from an epoch, or spelled out."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

import polars as pl

from hedgerow.errors import InputError
from hedgerow.files.cells import Cells, as_text, is_missing, unread_rows
from hedgerow.files.numbers import parse_numbers

UTC = pl.Datetime("us", "UTC")
WALL = pl.Datetime("us")
DAY = 86_400_000_000

_SERIAL_DAYS = (36_526, 54_789)
"""The years 2000 to 2049, as a spreadsheet counts."""
_SERIAL_EPOCH = 25_569
_LAST_MICROSECOND = 6e16
EPOCH_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")

_NUMERIC = r"^(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){1,2}$"
_PLAIN = ["%Y %m %d", "%Y%m%d", "%d %B %y", "%d %B %Y", "%B %d %y", "%B %d %Y", "%Y %B %d"]
_ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}

_START = r"(?i)(?:T|[ ,@]+(?:at )?)\d\d?:\d\d"
_CLOCK = (
    r"(?i)^(?:T|[ ,@]+(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)? ?"
    r"(?P<zone>[a-z]{1,4})? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "PST": -8, "PDT": -7}
_OFFSETS |= {"CET": 1, "CEST": 2, "JST": 9, "HKT": 8}


class Times(NamedTuple):
    """Each cell is in one of the two columns, or in neither."""

    exact: pl.Series
    """The times that say where in the world they are."""
    wall: pl.Series
    """The rest, as a clock on the wall would show them."""
    counts_days: bool = False

    @property
    def either(self) -> pl.Series:
        """True where a cell is in one of the columns, and otherwise missing."""
        known = self.exact.is_not_null() | self.wall.is_not_null()
        return known.set(~known, None)

    def instants(self, zone: str | None) -> pl.Series:
        if self.wall.null_count() == len(self.wall):
            return self.exact
        return self.exact.fill_null(in_zone(self.wall, zone))


def holds_dates(column: pl.Series) -> bool:
    """Whether a column that has no role is, by its first cells, one of dates."""
    text = as_text(column.head(20))
    dates = text.str.contains(r"^\s*(\d{4}-\d\d-\d\d|\d\d?[-/. ]\w{1,3}[-/. ]\d{4})")
    return 2 * dates.sum() > dates.count()


def in_zone(wall: pl.Series, zone: str | None) -> pl.Series:
    local = wall.dt.replace_time_zone(zone or "UTC", ambiguous="earliest", non_existent="null")
    return local.dt.convert_time_zone("UTC")


def read_times(cells: Cells, *roles: str) -> dict[str, Times]:
    """Read columns together, since a file has one order of day and month."""
    if "time" in roles and "date" in cells:
        _join_date(cells)
    columns = cells.take(*roles)
    times = {role: _quickly(cells, column) for role, column in columns.items()}
    # Midnights and noons could be seconds, unless the column beside them counts days.
    if any(each.counts_days for each in times.values()):
        times = {role: _quickly(cells, column, True) for role, column in columns.items()}
    spelled = {
        role: split_times(column)
        for role, column in columns.items()
        if not column.dtype.is_numeric() and len(unread_rows(times[role].either, column))
    }
    order = _date_order(cells, (dates for dates, _ in spelled.values())) if spelled else ""
    for role, (dates, clocks) in spelled.items():
        times[role] = _merged(times[role], _spelled(dates, clocks, order))
        if len(unread_rows(times[role].either, columns[role])):
            times[role] = _merged(times[role], _counted(cells, columns[role]))
    for role, column in columns.items():
        cells.flag_unread(times[role].instants(cells.assume.get("zone")), column, "is not a time")
    return times


def read_instants(cells: Cells, *roles: str) -> dict[str, pl.Series]:
    return instants(cells, read_times(cells, *roles))


def instants(cells: Cells, times: Mapping[str, Times]) -> dict[str, pl.Series]:
    if any(column.wall.null_count() < cells.rows for column in times.values()):
        cells.note(f"times with no zone are in {cells.assume.get('zone', 'UTC')}")
    return {role: column.instants(cells.assume.get("zone")) for role, column in times.items()}


def _join_date(cells: Cells) -> None:
    """A `date` column serves as the time, or completes a time of day."""
    date = cells.columns.pop("date")
    if "time" not in cells or is_missing(cells.columns["time"]).all():
        cells.columns["time"] = date
        return
    column = cells.columns["time"]
    if (clock := _time_of_day(column, date.n_unique())) is not None:
        day = as_text(date).str.replace(r"[ T]00:00:00[.0]*$", "")
        cells.columns["time"] = (day.fill_null("") + " " + clock).alias(column.name)
        # With no time at all it would keep its place in the file, perhaps ahead of earlier days.
        lacking = is_missing(column) & ~is_missing(date)
        if cells.kinds is not None:
            lacking &= cells.kinds.is_null() | cells.are("amend")
        cells.flag(lacking, date, "has no time of day")
    else:
        cells.unread.append(date.name)


def _time_of_day(column: pl.Series, dates: int) -> pl.Series | None:
    """The column as text such as 09:30:00, or None if its times have their own dates."""
    if column.dtype in (pl.Datetime, pl.Date):
        return None
    sample = as_text(column.drop_nulls().head(100)).str.strip_chars()
    if sample.str.contains(r"^\d\d?:\d\d").any():
        return as_text(column).str.strip_chars()
    numbers = (column if column.dtype.is_numeric() else as_text(column)).cast(float, strict=False)
    # The seconds of a trading day look like a spreadsheet's days, but outnumber the dates.
    are_days = numbers.is_between(*_SERIAL_DAYS).all() and numbers.floor().n_unique() <= 2 * dates
    if are_days or (numbers >= 24_00_00).any():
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
    return Times(second.exact.zip_with(free, first.exact), second.wall.zip_with(free, first.wall))


def _quickly(cells: Cells, column: pl.Series, dated: bool = False) -> Times:
    """Typed times, numbers, and the ISO 8601 times that are spelled like the first one."""
    if column.dtype in (pl.Datetime, pl.Date):
        return _typed(column)
    if column.dtype.is_numeric():
        return _counted(cells, column, dated)
    text = as_text(column.head(1000))
    fraction = "%.f" if text.str.contains(".", literal=True).any() else ""  # Five times as slow.
    text = text.filter(~is_missing(text)).head(1).str.normalize("NFKC").str.strip_chars()
    if text.cast(pl.Float64, strict=False).is_not_null().all():
        return _counted(cells, column, dated)
    if text.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d").all():
        zoned = text.str.contains(r"(Z|[+-]\d\d:?\d\d)$").all()
        spelling = "%+" if zoned else f"%Y-%m-%d{text[0][10]}%H:%M:%S{fraction}"
        times = as_text(column).str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        return _typed(times.set((times.dt.year() < 1000).fill_null(False), None))
    return _typed(_nulls(column, WALL))


def _counted(cells: Cells, column: pl.Series, dated: bool = False) -> Times:
    """Epoch seconds, or a finer unit, or a date such as 20090110, or a spreadsheet's days."""
    numbers = parse_numbers(cells, {"": column})[""]
    if numbers.null_count() == len(numbers):
        return _typed(_nulls(column, WALL))
    low, high = (cast(float, end) for end in (numbers.min(), numbers.max()))
    if unit := cells.assume.get("times"):
        return _since_epoch(cells, numbers, EPOCH_UNITS.index(unit))
    for scale, spelling in ((1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S")):
        if 1900_00_00 < low / scale <= high / scale < 2101_00_00:
            times = as_text(numbers).str.to_datetime(spelling, time_unit="us", strict=False)
            if 2 * times.count() > numbers.count():
                return _typed(times)
    could_be_days = _SERIAL_DAYS[0] <= low <= high <= _SERIAL_DAYS[1]
    if could_be_days and (dated or _counts_days(cells, column, numbers)):
        cells.note(f"{column.name} counts days as a spreadsheet does")
        milliseconds = ((numbers - _SERIAL_EPOCH) * (DAY / 1000)).round().cast(pl.Int64)
        return _typed((milliseconds * 1000).cast(WALL))._replace(counts_days=True)
    typical = cast(float, numbers.abs().median())
    if low >= 0 and high < 1e11:
        # Times that count from a start of their own would span more than a century as seconds.
        if typical < 1e9 and high > 4e9:
            raise InputError(
                f"the column {column.name!r} runs from {low:.0f} to {high:.0f}, which is unlikely "
                "in seconds: add --assume times=milliseconds, or whichever unit it has"
            )
        typical = high
    return _since_epoch(cells, numbers, sum(typical >= size for size in (1e11, 1e14, 1e17)))


def _since_epoch(cells: Cells, numbers: pl.Series, unit: int) -> Times:
    """`unit` is a place in `EPOCH_UNITS`."""
    if unit:
        cells.note(f"{numbers.name} is in epoch {EPOCH_UNITS[unit]}")
    microseconds = pl.lit((numbers * 1000.0 ** (2 - unit)).round())
    possible = pl.when(microseconds.abs() <= _LAST_MICROSECOND).then(microseconds)
    return _typed(pl.select(possible).to_series().cast(pl.Int64).cast(UTC))


def _counts_days(cells: Cells, column: pl.Series, numbers: pl.Series) -> bool:
    """Some logs count seconds from a start, unless their layout says that they are `dated`."""
    dated = cells.assume.get("dated") or "date" in column.name.lower()
    return dated or bool((numbers != numbers.round(3)).any())


def _spelled(dates: pl.Series, clocks: pl.Series, order: str) -> Times:
    clock = parse_clocks(clocks)
    wall = parse_dates(dates, order).cast(WALL) + clock["since_midnight"]
    eastern = in_zone(wall.set(~clock["eastern"], None), "America/New_York")
    exact = in_zone(wall - clock["offset"], None).fill_null(eastern)
    return Times(exact, wall.set(clock["zoned"], None))


def _date_order(cells: Cells, columns: Iterable[pl.Series]) -> str:
    """Whether the day or the month comes first, told by all of a file's dates together."""
    if "dates" in cells.assume:
        return cells.assume["dates"]
    dates = pl.concat(columns).unique(maintain_order=True)
    dates = dates.filter(dates.str.contains(_NUMERIC))
    first, second = (dates.str.extract(_NUMERIC, group).cast(pl.Int8) for group in (1, 2))
    if (first == second).all():
        return "day-first"
    votes = int((first > 12).sum()) - int((second > 12).sum())
    if votes == 0 and not dates.str.contains(".", literal=True).all():
        raise InputError(
            f"the date {dates.filter(first != second)[0]} could have its day or its month first: "
            "add --assume dates=day-first or --assume dates=month-first"
        )
    order = "month-first" if votes < 0 else "day-first"
    cells.note(f"dates are {order}")
    return order


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """
    >>> parse_dates(pl.Series(["Fri Jun 10 2022", "10JUN22", "10/6/22"]), "day-first").n_unique()
    1
    """
    distinct = text.drop_nulls().unique()
    words = (
        pl.lit(distinct)
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"(?i)(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)([a-z]{3})[a-z]*", " $1 ")
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.strip_chars()
        # A month stands for its first day.
        .str.replace(r"^(\d{4} \w{1,3})$", "$1 1")
        .str.replace(r"^([^\d ]{3} \d{4})$", "1 $1")
    )
    # A space in a spelling matches nothing as well, so `Jun 24` would pass for 2 June 2004.
    words = pl.when(words.str.contains(r"^\d{8}$|^\w+ \w+ \w+$")).then(words)
    readings = [
        words.str.to_date(spelling, strict=False)
        for spelling in (f"{_ORDERS[order]} %y", f"{_ORDERS[order]} %Y", *_PLAIN)
    ]
    # %Y would take the 21 of 7/23/21 as a year of antiquity.
    dates = pl.select(pl.coalesce(pl.when(r.dt.year() >= 1900).then(r) for r in readings))
    return text.replace_strict(distinct, dates.to_series(), default=None, return_dtype=pl.Date)


def split_times(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Dates and times of day. Each repeats far more than the whole, so is parsed far less often.

    >>> [part.to_list() for part in split_times(pl.Series(["3/14/24 3:30 PM", "3/15/24"]))]
    [['3/14/24', '3/15/24'], [' 3:30 PM', ' 0:00']]
    """
    text = pl.lit(as_text(column)).str.normalize("NFKC").str.strip_chars()
    text = text.str.replace(r"^(\d{8})[T -](\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4")
    clock = pl.col("text").str.extract(f"{_START}.*", 0)
    dates, clocks = (
        pl.select(text=text)
        .with_columns(clock=clock)
        .select(pl.col("text").str.strip_suffix(pl.col("clock").fill_null("")), "clock")
    )
    return dates, clocks.fill_null(" 0:00")


def parse_clocks(clocks: pl.Series) -> pl.DataFrame:
    """The time `since_midnight`, whether it is `zoned`, and then its `offset` or `eastern`."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half, zone = pl.col("half").str.to_lowercase(), pl.col("zone").str.to_uppercase()
    twelve = number("hour") % 12 + 12 * (half == "pm")
    seconds = 3600 * twelve.fill_null(number("hour")) + 60 * number("minute") + number("second")
    valid = (pl.col("hour").cast(pl.Int8, strict=False) <= 24) & (number("minute") < 60)
    valid &= number("second") < 61
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    named = zone.fill_null("Z").replace_strict(_OFFSETS, default=None, return_dtype=pl.Int64)
    minutes = 60 * named + sign * (60 * number("hours") + number("minutes")).cast(pl.Int64)
    zoned = zone.is_not_null() | pl.col("sign").is_not_null()
    distinct = clocks.unique()
    parts = distinct.str.extract_groups(_CLOCK).struct.unnest()
    table = parts.select(
        clock=distinct,
        since_midnight=pl.duration(
            microseconds=pl.when(valid).then(seconds * 1e6).round().cast(pl.Int64)
        ),
        zoned=zoned,
        offset=pl.when(zoned).then(pl.duration(minutes=minutes)),
        eastern=(zone == "ET").fill_null(False),
    )
    return clocks.to_frame("clock").join(table, "clock", "left", maintain_order="left")
