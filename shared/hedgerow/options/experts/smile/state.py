"""What the smile filter remembers of an underlying, a book and a contract.

A trade's log volatility is Σ loading[f]·factor[f] + its contract's offset + noise.
"""

import numpy as np

# The factors. The first six draw the curve, and the last four add finer detail to it.
LEVEL, SKEW, WINGS, WING_SKEW, BOWL, TWIST = range(6)
# Errors in the forward, in widths: vol·√years at the money. One comes and goes, and one stays.
BASIS, STEADY_BASIS = 6, 7
BETA = 8  # the level's response to the forward's moves
COMMON = 9  # its response to shocks in the underlying's other books
QUICK_LAG, SLOW_LAG = 10, 11  # the shares of recent moves that prices have yet to follow
RIPPLES = 12
FACTORS = 16
# The other states are the offsets of the contracts that traded last.
STATES = 32

# The sources of variance: four kinds of noise in a print, four of drift, and the offsets' size.
VOL_NOISE, TICK_NOISE, PRICE_NOISE, FORWARD_NOISE = range(4)
LEVEL_DRIFT, SHAPE_DRIFT, BASIS_DRIFT, OFFSET_DRIFT, OFFSET_SIZE = range(4, 9)
SOURCES = 9

FLOOR = np.dtype([("price", "f8"), ("hits", "f8"), ("contract", "u8")])

STREAM = np.dtype(
    [
        ("trades", "f8"),
        ("multiples", "f8", SOURCES),  # of each source's first guess
        ("factors", "f8", FACTORS),  # a running mean over its books, for a new book to start from
        ("shocks", "f8"),  # the sum of the corrections to its books' levels
        ("floor", FLOOR),
    ]
)

BOOK = np.dtype(
    [
        ("cov", "f8", (STATES, STATES)),
        ("means", "f8", STATES),
        ("holders", "u8", STATES),  # the contract whose offset a state is
        ("last_used", "f8", STATES),
        ("loadings", "f8", FACTORS),  # those of its last trade
        ("pulls", "f8", BASIS + 1),  # how far each factor would move, were it to drift faster
        ("lags", "f8", 2),
        ("times", "f8", 2),  # of its last two trades
        ("trades", "f8"),
        ("log_forward", "f8"),
        ("log_atm", "f8"),
        ("shocks", "f8"),  # the stream's, at its last trade
        ("outlier", "f8"),  # the last trade's error, if it was one
        ("unrest", "f8"),  # a running mean of the size of its standardised errors
    ]
)

CONTRACT = np.dtype(
    [
        ("state", "i8"),  # where its offset was last held, or 0 if it has not traded
        ("offset", "f8"),
        ("variance", "f8"),
        ("pull", "f8"),
        ("time", "f8"),
        ("log_vol", "f8"),
        ("price", "f8"),
        ("residual", "f8"),  # of its last print from the corrected fair value
    ]
)
