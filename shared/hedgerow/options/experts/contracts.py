"""The key of a contract: one book, strike and type."""

import numpy as np

from hedgerow.options.trades import Trades
from hedgerow.state import combine, number_keys


def contract_keys(trades: Trades) -> np.ndarray:
    """Each trade's contract."""
    signed_strike = np.where(trades.is_call, trades.strike, -trades.strike)
    return combine(trades.book, number_keys(signed_strike))
