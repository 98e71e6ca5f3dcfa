"""Times of day in their usual spellings, with their zones."""

import polars as pl

from hedgerow.logs.cells import as_text

_START = r"(?i)(?:T|[ ,@]+(?:at )?)\d\d?:\d\d"
_CLOCK = (
    r"(?i)^(?:T|[ ,@]+(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)? ?"
    r"(?P<zone>[a-z]{1,4})? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "PST": -8, "PDT": -7}
_OFFSETS |= {"CET": 1, "CEST": 2, "JST": 9, "HKT": 8}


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
