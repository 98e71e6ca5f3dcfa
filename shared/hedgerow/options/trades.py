"""Trades as volatility experts see them."""

from typing import NamedTuple

import numpy as np

SECONDS_PER_YEAR = 365 * 86400.0
MAX_VOL = 5.0


class Trades(NamedTuple):
    """A batch of checked trades, as columns that a kernel takes whole.

    `vol` and `price` are outcomes: advice on a trade may use those of earlier trades only.
    """

    stream: np.ndarray
    """Key of the underlying."""
    book: np.ndarray
    """Key of the underlying and expiry. It owns the state that goes when the book expires."""
    time: np.ndarray
    """Epoch seconds. Live trades can be out of order, and a time can be mistyped."""
    years: np.ndarray
    """Time to expiry, above zero."""
    strike: np.ndarray
    is_call: np.ndarray
    forward: np.ndarray
    discount: np.ndarray
    price: np.ndarray
    """NaN for an ask, and where the venue gave only a volatility."""
    vol: np.ndarray
    """Clipped to `MAX_VOL`. NaN for an ask."""
    learns: np.ndarray
    """False for an ask, which must change nothing."""
