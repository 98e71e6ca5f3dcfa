"""Forwards inferred from earlier trades by put-call parity.

A call and a put of one strike give F = K + (C - P) / D. Each book has a Kalman filter on

    ln(F / G) = basis + tilt * ln(G / G0),

where G is the forward that spot and carry give, and G0 is G at the book's first pair. The tilt is
zero for a share, and below zero where the forward moves less than spot, as the VIX's does.
"""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.record import set_word
from hedgerow.engine.state import Store, number_key, pair, read, write
from hedgerow.options.checks import imply, needs_forward

# Standard deviations. The basis is in units of the options' own width, about vol * sqrt(years).
BASIS_PRIOR = 0.7
TILT_PRIOR = 0.3
PRICE_NOISE = 0.02  # of a price, as a share of it
BASIS_DRIFT = 0.3  # as a share of the underlying's volatility
OUTLIER = 3.0
# A pair that puts the forward further than this from G, in logarithms, holds a junk print.
MAX_BASIS = 1.0

# The latest call or put of a strike that is not yet part of a pair. `premium` is undiscounted.
LEG = np.dtype([("premium", "f8"), ("carried", "f8"), ("years", "f8"), ("is_call", "?")])
BOOK = np.dtype(
    [
        ("anchor", "f8"),  # G0, or 0 before the first pair
        ("years", "f8"),  # at the last pair
        ("basis", "f8"),
        ("tilt", "f8"),
        ("basis_var", "f8"),
        ("tilt_var", "f8"),
        ("covariance", "f8"),
        ("jump_var", "f8"),  # what the basis gains at the next pair, if the last was an outlier
    ]
)
# For books that have had no pair: the underlying's latest basis at each doubling of the tenor.
TENORS = 12
STREAM = np.dtype([("basis", "f8", TENORS), ("years", "f8", TENORS), ("pairs", "i8")])


class ParityForwards(Step):
    """The forward of each trade that came with a price and a spot, and then its volatility.

    The forward from spot and carry stands until the underlying has had a pair. A price is learned
    even if it has no volatility, since the forward may be to blame.
    """

    counted = True

    def __init__(self, store: Store) -> None:
        self.state = bind(
            streams=store.table("parity streams", STREAM),
            books=store.table("parity books", BOOK),
            legs=store.table("parity legs", LEG),
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        if not needs_forward(trade):
            return
        stream, book = read(state.streams, trade.stream_key), read(state.books, trade.book)
        trade.forward = trade.carried * math.exp(_basis(stream, book, trade.carried, trade.years))
        if stream.pairs > 0:
            set_word(trade.forward_source, "parity")
        if trade.learns:
            imply(trade)
            trade.counts = True

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if not (needs_forward(trade) and trade.price > 0):
            return
        stream = write(state.streams, trade.stream_key, trade.stream_key)
        book = write(state.books, trade.book, trade.book)
        leg = write(state.legs, pair(trade.book, number_key(trade.strike)), trade.book)
        premium = trade.price / trade.discount
        if _rules_out(trade.forward, trade.carried, trade.strike, trade.is_call, premium):
            _drop_lone_pair(stream, book)
        if leg.premium > 0 and leg.is_call != trade.is_call:
            _learn_pair(stream, book, leg, premium, trade.carried, trade.years, trade.strike)
            # A print is in one pair only, so a junk print cannot confirm itself.
            leg.premium = 0.0
        else:
            leg.premium, leg.carried = premium, trade.carried
            leg.years, leg.is_call = trade.years, trade.is_call


@formula
def _basis(stream: np.record, book: np.record, carried: float, years: float) -> float:
    """ln(F / G). It shrinks with a nearer expiry, and where it cannot be told from zero."""
    if book.anchor == 0:
        return _borrowed(stream, years)
    move = math.log(carried / book.anchor)
    basis = book.basis * min(years / book.years, 1.0) + book.tilt * move
    variance = book.basis_var + (2 * book.covariance + book.tilt_var * move) * move
    if variance > 0:
        basis *= basis**2 / (basis**2 + variance)
    return min(max(basis, -MAX_BASIS), MAX_BASIS)


@formula
def _rules_out(
    forward: float, carried: float, strike: float, is_call: bool, premium: float
) -> bool:
    """Whether the price is clearly below intrinsic at the inferred forward, and not at G."""
    side = 1 if is_call else -1
    return side * (carried - strike) < premium < side * (forward - strike) * (1 - PRICE_NOISE)


@formula
def _drop_lone_pair(stream: np.record, book: np.record) -> None:
    """An underlying's first pair has nothing to be checked against, so it may hold a junk print."""
    if stream.pairs == 1 and book.anchor != 0:
        stream.pairs, book.anchor = 0, 0.0
        stream.years[:] = 0.0
        book.tilt, book.covariance, book.jump_var = 0.0, 0.0, 0.0


@formula
def _tenor(years: float) -> int:
    return int(min(math.log2(1 + years * 365), TENORS - 1))


@formula
def _borrowed(stream: np.record, years: float) -> float:
    """The basis of the nearest tenor that has one, scaled down to a nearer expiry but never up."""
    own = _tenor(years)
    for distance in range(TENORS):
        for tenor in (own + distance, own - distance):
            if 0 <= tenor < TENORS and stream.years[tenor] > 0:
                return stream.basis[tenor] * min(years / stream.years[tenor], 1.0)
    return 0.0


@formula
def _learn_pair(
    stream: np.record,
    book: np.record,
    leg: np.record,
    premium: float,
    carried: float,
    years: float,
    strike: float,
) -> None:
    """Learn from a trade and the waiting leg of the other type."""
    straddle = premium + leg.premium
    forward = strike + (leg.premium - premium if leg.is_call else premium - leg.premium)
    # Each leg saw its own spot, and counts by its delta, which is about its share of the straddle.
    paired = (premium * carried + leg.premium * leg.carried) / straddle
    if not (forward > 0 and abs(math.log(forward / paired)) < MAX_BASIS):
        return
    width = 2.5 * math.sqrt(premium * leg.premium) / forward
    drift = (BASIS_DRIFT * width) ** 2 / years
    if book.anchor == 0:
        book.basis = _basis(stream, book, paired, years)
        book.anchor, book.years = paired, years
        book.basis_var, book.tilt_var = (BASIS_PRIOR * width) ** 2, TILT_PRIOR**2
    book.basis_var += book.jump_var + drift * min(abs(book.years - years), years)
    book.basis *= min(years / book.years, 1.0)
    book.years = years
    noise = (PRICE_NOISE * straddle / forward) ** 2 + drift * abs(leg.years - years) / 4
    noise += (math.log(carried / leg.carried) * min(premium, leg.premium) / straddle / 2) ** 2
    _correct(book, math.log(paired / book.anchor), math.log(forward / paired), noise)
    stream.basis[_tenor(years)] = _basis(stream, book, carried, years)
    stream.years[_tenor(years)] = years
    stream.pairs += 1


@formula
def _correct(book: np.record, move: float, basis: float, noise: float) -> None:
    """The Kalman step. An outlier counts for little, but leaves room for the next to confirm it."""
    error = basis - book.basis - book.tilt * move
    basis_link = book.basis_var + book.covariance * move
    tilt_link = book.covariance + book.tilt_var * move
    variance = basis_link + tilt_link * move + noise
    if not variance > 0:
        return
    excess = max(error**2 / OUTLIER**2 - variance, 0.0)
    variance += excess * OUTLIER**2
    book.basis += basis_link * error / variance
    book.tilt = min(max(book.tilt + tilt_link * error / variance, -1.0), 0.5)
    book.jump_var = 2 * excess
    book.basis_var -= basis_link**2 / variance
    book.covariance -= basis_link * tilt_link / variance
    book.tilt_var -= tilt_link**2 / variance
