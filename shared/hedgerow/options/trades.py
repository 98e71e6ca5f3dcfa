"""A trade as the steps of its three stages see it.

`outcome` is its volatility, clipped to `MAX_VOL`. It, `price` and `iv` are for `learn` alone:
advice on a trade may use those of earlier trades only. Live trades can be out of order, and a time
can be mistyped.
"""

from hedgerow.engine.native import structure
from hedgerow.engine.record import TEXT, EventType
from hedgerow.options.domain import TRADES

SECONDS_PER_YEAR = 365 * 86400.0
MAX_VOL = 5.0

# What the smile filter knew of the trade. Sizes are shares of the volatility.
VIEW = structure(
    noise="f8",  # the size of a print's error about the true fair value
    scale="f8",  # the size of its error about the filter's
    vega="f8",  # the price of a unit of log volatility
    leverage="f8",
    wing="f8",
    unrest="f8",
    seconds="f8",
)
# `surprise` is the print's distance from its fair value, in standard errors.
PRINT = structure(price="f8", time="f8", surprise="f8")
TAPE = structure(
    vol="f8",
    last=PRINT,
    other=PRINT,  # the latest at another price
    tick="f8",  # 0 until there is another price
    long_steps="f8",
    run="f8",  # how often the last price has been repeated
)
# The smile's members, and then the prints', which the gate weighs.
FAIR, CURVE, CARRIED, LAST_VOL, LAST_PRICE, OTHER_PRICE, NEAREST_TICK = range(7)
CANDIDATES = 7

TRADE = EventType(
    TRADES,
    baselines=("naive", "smoothed", "regression"),
    renamed={"forward": "given_forward"},
    book="u8",  # the key of the underlying and expiry, which owns what goes when it expires
    years="f8",
    is_call="?",
    forward="f8",
    forward_source=TEXT,
    carried="f8",  # the forward that was given, or that spot and carry give
    discount="f8",
    horizon="f8",  # books that expired before this time take no trades
    # What families leave for those after them.
    contract="u8",
    filtered=VIEW,
    tape=TAPE,
    candidates=("f8", CANDIDATES),
)
