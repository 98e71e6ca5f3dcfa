"""What the domains' simulators share."""

import numpy as np
import polars as pl

from hedgerow.errors import InputError

START = 1_736_173_800.0
"""Monday 6 January 2025, 14:30 UTC."""
MAX_SIZE = 50_000_000


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not 1 <= size <= MAX_SIZE:
            raise InputError(f"{name} must be from 1 to {MAX_SIZE:,}, not {size:,}")


def timestamps(seconds: np.ndarray) -> pl.Series:
    """Epoch seconds as times, to the millisecond."""
    return pl.Series(np.round(seconds * 1e3).astype(np.int64) * 1000).cast(pl.Datetime("us", "UTC"))
