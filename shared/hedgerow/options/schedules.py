"""Schedules of dividends: reading one, and placing its events in a log of trades."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.files import Log, read_log
from hedgerow.files.layout import Layout, Reader
from hedgerow.options import contracts
from hedgerow.options.domain import TRADES
from hedgerow.options.events import MAX_DIVIDENDS

_DIVIDENDS = Reader(
    TRADES,
    (
        Layout(
            "dividends",
            {
                "underlying": "underlying symbol ticker root",
                "ex_date": "ex_date ex_dividend_date date time",
                "dividend": "dividend dividends amount cash_amount",
            },
            needs=("ex_date", "dividend"),
            assume=contracts.DATED,
        ),
    ),
    assumptions=contracts.ASSUMPTIONS,
    in_time_order=False,
)


def read_dividends(events: pl.DataFrame, source: Any) -> pl.DataFrame:
    """The `underlying`, `ex_date` and `dividend` of each in a file, a frame, a dict or a text."""
    if isinstance(source, str) and re.fullmatch(r"([^=,]+=[-+\d. ]*(,|$))+", source):
        source = dict(pair.partition("=")[::2] for pair in source.rstrip(",").split(","))
    if isinstance(source, Mapping):
        if not source:
            return events.select("underlying", "ex_date", "dividend").clear()
        source = pl.DataFrame({"ex_date": map(str, source), "dividend": map(str, source.values())})
    elif isinstance(source, str) and not Path(source).exists():
        raise InputError(f"dividends are a file, or as in 2030-01-10=1.50, and not {source!r}")
    paid = pl.DataFrame(read_log(source, kind=_DIVIDENDS).events)
    is_sound = pl.col("ex_date").is_not_null() & pl.col("dividend").is_between(0, 1e30).fill_null(
        False
    )
    for row, problem in paid.filter(~is_sound).select("row", "problem").head(1).rows():
        raise InputError(
            f"dividend {row + 1}: {problem or 'it needs a date, and an amount of zero or more'}"
        )
    names = events["underlying"].unique()
    if paid["underlying"].null_count():
        if len(names) > 1:
            raise InputError(
                "the log has several underlyings: give dividends in a file that names them"
            )
        paid = paid.with_columns(pl.col("underlying").fill_null(pl.lit(names.first(), pl.String)))
    spelled = {name.upper(): name for name in names.drop_nulls()}
    named = pl.col("underlying")
    paid = paid.with_columns(
        pl.when(named.is_in(names.to_list()))
        .then(named)
        .otherwise(named.str.to_uppercase().replace(spelled))
    )
    if (
        paid["underlying"].count()
        and len(names)
        and not paid["underlying"].is_in(names.to_list()).any()
    ):
        raise InputError(f"no dividend is for an underlying of the log, such as {names[0]!r}")
    # A special dividend may share its date with the regular one.
    paid = paid.select("underlying", "ex_date", "dividend").unique(maintain_order=True)
    return paid.group_by("underlying", "ex_date", maintain_order=True).sum()


def with_dividends(log: Log, source: Any) -> Log:
    """The log with an event for each dividend still to come. Their rows are after the last.

    They stand at the log's start, or else as soon as an earlier dividend has made room.
    """
    if log.kind != TRADES.name:
        raise InputError(f"dividends are for trades, not for {log.kind}")
    names = ["time", "expiry", "underlying", "ex_date", "dividend"]
    events = pl.DataFrame(log.events.select(names))
    start = pl.lit(events["time"].min(), events["time"].dtype)
    due = pl.col("ex_date").shift(MAX_DIVIDENDS).over("underlying").fill_null(start)
    paid = read_dividends(events, source).filter(pl.col("ex_date") >= start).sort("ex_date")
    paid = paid.with_columns(time=due, kind=pl.lit("dividend")).sort("time", maintain_order=True)
    _check_reach(events, paid.filter(pl.col("time") > start))
    paid = paid.filter(pl.col("time") <= events["time"].max()).with_row_index("row", log.rows)
    clock = events.select(pl.col("time").cum_max().forward_fill().fill_null(start)).to_series()
    places = np.append(clock.search_sorted(paid["time"], "left"), np.arange(len(clock)))
    joined = pa.concat_tables(
        [pa.Table.from_pylist(paid.to_dicts(), log.events.schema), log.events]
    )
    if places[: len(paid)].any():
        joined = joined.take(np.argsort(places, kind="stable"))
    return replace(log, events=joined)


def _check_reach(events: pl.DataFrame, late: pl.DataFrame) -> None:
    """No option may trade before a dividend that falls within its life has been learned."""
    for name, time, ex_date in late.select("underlying", "time", "ex_date").rows():
        own = pl.col("underlying").eq_missing(name)
        if len(events.filter(own, pl.col("time") < time, pl.col("expiry") > ex_date)):
            raise InputError(
                f"an option spans over {MAX_DIVIDENDS} dividends, up to that of "
                f"{ex_date:%Y-%m-%d}: give them as a dividend_yield"
            )
