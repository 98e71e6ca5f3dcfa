"""A table of option prices, with each row's implied volatility added."""

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs import Log
from hedgerow.options.implied import STATUSES, implied_vol_and_status
from hedgerow.options.implied_kernels import INVALID

NOT_A_TRADE = "not a trade"


def with_implied_vols(log: Log) -> pl.DataFrame:
    """The cells of a log of kind "prices", then `iv` and `status`.

    A column that already has one of those names is kept as `input iv` or `input status`.
    """
    events = pl.DataFrame(log.events)
    _check_readable(events)
    rate, payout = (events[name].fill_null(0) for name in ("rate", "dividend_yield"))
    vols, codes = implied_vol_and_status(
        events["price"],
        strike=events["strike"],
        years=events["years"],
        is_call=(events["type"] == "call").cast(pl.Float64),
        # A forward is a spot that pays out the whole of the interest.
        spot=events["forward"].fill_null(events["spot"]),
        rate=rate,
        dividend_yield=payout.zip_with(events["forward"].is_null(), rate),
    )
    unreadable = events["problem"].is_not_null() | ~events["type"].is_in(["call", "put"])
    # A rate of 5 was meant as 5%, and would give a wrong volatility.
    invalid = (unreadable | (rate.abs() > 1) | (payout.abs() > 1)).fill_null(False).to_numpy()

    rows = events["row"].to_numpy()
    iv, status = np.full(log.rows, np.nan), np.full(log.rows, len(STATUSES))
    iv[rows], status[rows] = np.where(invalid, np.nan, vols), np.where(invalid, INVALID, codes)
    cells = log.cells()
    for name in ("iv", "status"):
        cells = _make_way(cells, name)
    return cells.with_columns(
        iv=pl.Series(iv, nan_to_null=True),
        status=pl.Series([*STATUSES, NOT_A_TRADE]).gather(status),
    )


def _check_readable(events: pl.DataFrame) -> None:
    problems = events.select("row", "problem").drop_nulls()
    if 2 * len(problems) > len(events):
        row, problem = problems.row(0)
        raise InputError(
            f"{len(problems):,} of {len(events):,} rows cannot be read. In row {row}, {problem}"
        )


def _make_way(cells: pl.DataFrame, name: str) -> pl.DataFrame:
    if name not in cells.columns:
        return cells
    return _make_way(cells, f"input {name}").rename({name: f"input {name}"})
