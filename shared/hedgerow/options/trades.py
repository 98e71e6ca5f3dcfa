"""A trade as the steps of its three stages see it. A quote and an ask use the same record.

`outcome` is its volatility, clipped to `MAX_VOL`. It, `price` and `iv` are for `learn` alone:
advice on a trade may use those of earlier trades only. Live trades can be out of order, and a time
can be mistyped.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.record import TEXT, EventType
from hedgerow.options.black import black_price
from hedgerow.options.domain import TRADES

MAX_VOL = 5.0

# What the smile filter knew of the trade. Sizes are shares of the volatility.
VIEW = structure(
    noise="f8",  # the size of a print's error about the true fair value
    scale="f8",  # the size of its error about the filter's
    vega="f8",  # the price of a unit of log volatility
    leverage="f8",
    wing="f8",
    error_size="f8",
    seconds="f8",
    unquoted="f8",  # the fair log volatility, before the trade's own mid and mark were seen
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
MID, MARK = "baseline:mid", "baseline:mark"

TRADE = EventType(
    TRADES,
    baselines=("naive", "smoothed", "regression"),
    renamed={"forward": "given_forward"},
    book="u8",  # the key of the underlying and expiry, which owns what goes when it expires
    contract="u8",
    is_call="?",
    is_quote="?",
    years="f8",
    forward="f8",
    forward_source=TEXT,
    carried="f8",  # the forward that was given, or that spot and carry give
    discount="f8",
    premium="f8",  # the price, had the option been European
    exercise="f8",  # the part of its quotes that pays for early exercise
    tick="f8",
    horizon="f8",  # books that expired before this time take no trades
    # Its own quotes, or else those that stand, and their volatilities.
    **dict.fromkeys(["best_bid", "best_ask", "quote_age", "bid_vol", "ask_vol", MID, MARK], "f8"),
    # What families leave for those after them.
    filtered=VIEW,
    tape=TAPE,
    candidates=("f8", CANDIDATES),
    gated="f8",
    gate_weights=("f4", CANDIDATES),
    severity_widths="f8",
    severity_ticks="f8",
)


class Curve(NamedTuple):
    """A family's view of a book's smile, at ascending strikes that are shares of the forward."""

    strikes: np.ndarray
    vols: np.ndarray
    errors: np.ndarray
    """The standard deviation of a print about each, as a share of it."""
    bands: np.ndarray
    """The distance in log volatility within which nine in ten of the market's prices lie."""


def held(parameters: NamedTuple) -> np.ndarray:
    """A model's parameters as a record in its step's state, where they can be changed."""
    return bind(**{name: np.asarray(v, float) for name, v in parameters._asdict().items()})


@formula
def cash_price(trade: Record, vol: float) -> float:
    """Of the European option."""
    undiscounted = black_price(vol, trade.strike, trade.years, trade.is_call, trade.forward)
    return trade.discount * undiscounted


@formula
def pose(work: Record, lane: int, trade: Record, price: float, discount: float) -> None:
    """Put a price of the trade's option in one of `lanes`."""
    work.price[lane], work.strike[lane], work.years[lane] = price, trade.strike, trade.years
    work.is_call[lane], work.forward[lane] = trade.is_call, trade.forward
    work.discount[lane] = discount
