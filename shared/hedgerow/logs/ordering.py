"""The order in which events happened."""

import numpy as np
import polars as pl

from hedgerow.logs.cells import Columns


def sort_keys(columns: Columns) -> pl.DataFrame:
    """For one source, each event's time and what settles a tie: its number, or else its place."""
    rows = columns["row"]
    keys = {"time": columns.get("time"), "order": columns.get("order")}
    if "outcome_time" in columns and keys["time"] is not None:
        keys["time"] = keys["time"].fill_null(columns["outcome_time"])
    # An event with no time stays behind the one above it.
    known = {
        name: key.to_physical().fill_null(strategy="forward")
        if key.null_count()
        else key.to_physical()
        for name, key in keys.items()
        if key is not None and key.null_count() < len(key)
    }
    place = rows.reverse() if "time" in known and is_newest_first(known["time"]) else rows
    return pl.DataFrame(known | {"place": place})


def is_newest_first(times: pl.Series) -> bool:
    times = times.drop_nulls()
    return times[0] > times[-1] and bool((times[:-1] >= times[1:]).all())


def replay_order(parts: list[pl.DataFrame]) -> np.ndarray | None:
    """The permutation that sorts the sources' events together, or None if they are in order."""
    keys = pl.concat(parts, how="diagonal")
    if "order" in keys.columns and any(len(p) and "order" not in p.columns for p in parts):
        keys = keys.drop("order")
    keys = keys.select(
        pl.col(name).fill_null(strategy="forward")
        for name in ("time", "order", "place")
        if name in keys.columns
    )
    if all(key.null_count() == 0 and (key[:-1] <= key[1:]).all() for key in keys):
        return None
    return keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series().to_numpy()
