"""The forward that the market implies, from earlier trades and quotes.

A call and a put of one strike give F = K + (C - P) / D. So does a venue's volatility beside its
price. Each book has a Kalman filter on

    ln(F / G) = basis + tilt * ln(G / G0),

where G is the event's own forward, given or carried from spot, and G0 is G at the first such
observation. The tilt is zero for a share, and below zero where the forward moves less than spot, as
the VIX's does. For events that have neither, G is the book's last forward.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.record import is_word, set_word
from hedgerow.engine.state import Store, number_key, pair, read, write
from hedgerow.options.black import black_price
from hedgerow.options.black_formula import normal_cdf, normal_pdf
from hedgerow.options.events import SECONDS_PER_YEAR
from hedgerow.options.quotes import LIFE
from hedgerow.options.trades import held

# Where G comes from. A book has a filter for each but the last, which shares that of `SPOT`.
SPOT, GIVEN, NEITHER, VENUE = range(4)


class Parameters(NamedTuple):
    """Standard deviations, unless they say otherwise. A width is about vol·√years."""

    basis_prior: float = 0.7  # in widths
    tilt_priors: tuple[float, ...] = (0.2, 0.0, 0.0, 0.01)  # by the source of G
    basis_drifts: tuple[float, ...] = (0.17, 0.02, 1.0, 0.03)  # as shares of the volatility
    wait_drift: float = 0.15  # the same, for the wait between a pair's legs
    price_noise: float = 0.02  # of a trade's price, as a share of it
    quote_noise: float = 0.9  # of a mid, as a share of the half-spread
    venue_noise: float = 0.0003  # of a venue's volatility, as a share of it
    venue_seconds: float = 30.0  # of the time at which the venue worked it out
    outlier: float = 3.0  # standard errors, past which an observation counts for little
    confirmation: float = 2.0  # times an outlier's excess variance, which the basis then gains
    overrule: float = 0.06  # widths, by which a given forward must be off to be set aside
    restore: float = 0.015  # widths, within which it stands again


# A pair that puts the forward further than this from G, in logarithms, holds a junk print.
MAX_BASIS = 1.0
MIN_TILT, MAX_TILT = -1.0, 0.5

# The latest call or put of a strike that waits for the other. `premium` is undiscounted.
_LEG = [("premium", "f8"), ("carried", "f8"), ("years", "f8"), ("is_call", "?")]
_BOOK = [
    ("anchor", "f8"),  # G0, or 0 before the first observation
    ("years", "f8"),  # at the last
    ("basis", "f8"),
    ("tilt", "f8"),
    ("basis_var", "f8"),
    ("tilt_var", "f8"),
    ("covariance", "f8"),
    ("jump_var", "f8"),  # what the basis gains at the next observation, if the last was an outlier
]
# For books that have had none: the underlying's latest basis at each doubling of the tenor.
TENORS = 12
_STREAM = [("basis", "f8", TENORS), ("years", "f8", TENORS), ("pairs", "i8")]


class ParityForwards(Step):
    """Sets each event's `forward`. A given one stands unless the market clearly disagrees.

    A venue that prices in the underlying, as Deribit does, discounts by spot / forward.
    """

    counted = True

    def __init__(self, store: Store) -> None:
        book = [*_BOOK, ("pairs", "i8"), ("overruled", "i8")]
        self.state = bind(
            parameters=held(Parameters()),
            streams=store.table("parity streams", [*_STREAM, ("venue", "i8")], former=_STREAM),
            books=store.table("parity books", book, former=_BOOK),
            legs=store.table("parity legs", [*_LEG, ("noise", "f8")], former=_LEG),
            source=0,
            key=np.uint64(0),
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        state.source = GIVEN if trade.given_forward > 0 else SPOT if trade.spot > 0 else NEITHER
        state.key = trade.book if state.source == SPOT else pair(trade.book, state.source)
        book = read(state.books, state.key)
        if state.source == SPOT:
            stream = read(state.streams, trade.stream_key)
            if stream.pairs > 0:
                trade.forward *= math.exp(_basis(stream, book, trade.carried, trade.years))
                set_word(trade.forward_source, "parity")
            if stream.venue and math.isnan(trade.rate):
                trade.discount = trade.carried / trade.forward
        elif state.source == NEITHER and book.anchor > 0:
            trade.carried, trade.forward = book.anchor, book.anchor * math.exp(book.basis)
            set_word(trade.forward_source, "parity")
        elif book.overruled and math.isnan(trade.iv):
            trade.forward *= math.exp(book.basis)
            set_word(trade.forward_source, "parity")

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if trade.owner == trade.stream_key:
            return
        p, source = state.parameters, state.source
        if source != NEITHER:
            last = write(state.books, pair(trade.book, NEITHER), trade.book)
            if not (last.anchor > 0 and 0 < (trade.years - last.years) * SECONDS_PER_YEAR <= LIFE):
                last.anchor, last.years = trade.forward, trade.years
                last.basis = last.basis_var = 0.0
        is_quoted = 0 < trade.bid <= trade.ask and not math.isnan(trade.exercise)
        if trade.iv > 0:
            if source == SPOT and trade.price > 0 and not is_word(trade.style, "american"):
                stream = write(state.streams, trade.stream_key, trade.stream_key)
                _learn_venue(p, stream, write(state.books, state.key, trade.book), trade)
            return
        if not (is_quoted or trade.premium > 0):
            return
        premium, noise = trade.premium, p.price_noise * trade.premium
        if is_quoted:
            premium = (trade.bid + trade.ask) / 2 - trade.exercise
            noise = p.quote_noise * (trade.ask - trade.bid) / 2
        premium, noise = premium / trade.discount, noise / trade.discount
        leg = write(state.legs, pair(state.key, number_key(trade.strike)), trade.book)
        is_pair = leg.premium > 0 and leg.is_call != trade.is_call
        if is_pair or source == SPOT:
            stream = write(state.streams, trade.stream_key, trade.stream_key)
            book = write(state.books, state.key, trade.book)
            if source == SPOT and _rules_out(p, trade, premium):
                _drop_lone_pair(stream, book)
            if is_pair:
                _learn_pair(p, source, stream, book, leg, trade, premium, noise)
        # A print is in one pair only, so a junk print cannot confirm itself.
        leg.premium, leg.noise = 0.0 if is_pair and not is_quoted else premium, noise
        leg.carried = trade.carried if source != NEITHER else 1.0
        leg.years, leg.is_call = trade.years, trade.is_call


@formula
def _basis(stream: Record, book: Record, carried: float, years: float) -> float:
    """ln(F / G) from spot. It shrinks with a nearer expiry, and where it may well be zero."""
    if book.anchor == 0:
        return _borrowed(stream, years)
    move = math.log(carried / book.anchor)
    basis = book.basis * min(years / book.years, 1.0) + book.tilt * move
    variance = book.basis_var + (2 * book.covariance + book.tilt_var * move) * move
    if variance > 0:
        basis *= basis**2 / (basis**2 + variance)
    return min(max(basis, -MAX_BASIS), MAX_BASIS)


@formula
def _rules_out(p: Record, trade: Record, premium: float) -> bool:
    """Whether the price is clearly below intrinsic at the inferred forward, and not at G."""
    side = 1 if trade.is_call else -1
    intrinsic = side * (trade.forward - trade.strike)
    return side * (trade.carried - trade.strike) < premium < intrinsic * (1 - p.price_noise)


@formula
def _drop_lone_pair(stream: Record, book: Record) -> None:
    """An underlying's first pair has nothing to be checked against, so it may hold a junk print."""
    if stream.pairs == 1 and book.anchor != 0:
        stream.pairs, book.anchor = 0, 0.0
        stream.years[:] = 0.0
        book.tilt, book.covariance, book.jump_var = 0.0, 0.0, 0.0


@formula
def _tenor(years: float) -> int:
    return int(min(math.log2(1 + years * 365), TENORS - 1))


@formula
def _borrowed(stream: Record, years: float) -> float:
    """The basis of the nearest tenor that has one, scaled down to a nearer expiry but never up."""
    own = _tenor(years)
    for distance in range(TENORS):
        for tenor in (own + distance, own - distance):
            if 0 <= tenor < TENORS and stream.years[tenor] > 0:
                return stream.basis[tenor] * min(years / stream.years[tenor], 1.0)
    return 0.0


@formula
def _learn_pair(
    p: Record,
    source: int,
    stream: Record,
    book: Record,
    leg: Record,
    trade: Record,
    premium: float,
    noise: float,
) -> None:
    """Learn from an event and the waiting leg of the other type."""
    straddle, years = premium + leg.premium, trade.years
    forward = trade.strike + (leg.premium - premium if leg.is_call else premium - leg.premium)
    width = math.sqrt(math.tau * premium * leg.premium) / forward
    noise += leg.noise if leg.noise > 0 else p.price_noise * leg.premium
    waited, variance = width**2 * abs(leg.years - years) / years, (noise / forward) ** 2
    if source == NEITHER:
        paired, variance = book.anchor if book.anchor > 0 else forward, variance + waited
    else:
        # Each leg saw its own spot, and counts by its delta: about its share of the straddle.
        paired = (premium * trade.carried + leg.premium * leg.carried) / straddle
        moved = math.log(trade.carried / leg.carried) * min(premium, leg.premium) / straddle / 2
        variance += p.wait_drift**2 * waited + moved**2
    if forward > 0 and abs(math.log(forward / paired)) < MAX_BASIS:
        _observe(p, source, stream, book, trade, paired, forward, width, variance)
        least = p.restore * width if book.overruled else p.overrule * width
        is_clear = book.overruled or book.basis**2 > p.outlier**2 * book.basis_var
        if source == GIVEN and book.pairs > 2 and is_clear:
            book.overruled = abs(book.basis) > least


@formula
def _learn_venue(p: Record, stream: Record, book: Record, trade: Record) -> None:
    """Find the forward at which the venue's volatility gives its price, by Newton's method."""
    forward, total = trade.forward, trade.iv * math.sqrt(trade.years)
    side, step, slope, d1 = 1.0 if trade.is_call else -1.0, 0.0, 0.0, 0.0
    for _ in range(8):
        in_kind = math.isnan(trade.rate)
        paid = trade.price * (forward / trade.carried if in_kind else 1 / trade.discount)
        value = black_price(trade.iv, trade.strike, trade.years, trade.is_call, forward)
        d1 = math.log(forward / trade.strike) / total + total / 2
        slope = side * normal_cdf(side * d1) * forward - in_kind * value
        step = value * math.log(paid / value) / slope
        forward *= math.exp(min(max(step, -total), total))
        if abs(step) < total / 100:
            break
    if abs(step) < total / 100 and abs(math.log(forward / trade.carried)) < MAX_BASIS:
        noise = p.venue_noise + p.venue_seconds / (trade.years * SECONDS_PER_YEAR) / 2
        vega = forward * total * normal_pdf(d1)
        variance = (noise * vega / slope) ** 2
        _observe(p, VENUE, stream, book, trade, trade.carried, forward, total, variance)
        stream.venue = True


@tight
def _observe(
    p: Record,
    source: int,
    stream: Record,
    book: Record,
    trade: Record,
    carried: float,
    forward: float,
    width: float,
    noise: float,
) -> None:
    """The Kalman step. An outlier counts for little, but leaves room for the next to confirm it."""
    years, from_spot = trade.years, source in (SPOT, VENUE)
    if book.anchor == 0:
        book.basis = _borrowed(stream, years) if from_spot else 0.0
        book.anchor, book.years = carried, years
        book.basis_var, book.tilt_var = (p.basis_prior * width) ** 2, p.tilt_priors[source] ** 2
    elapsed = min(abs(book.years - years) / years, 1.0)
    book.basis_var += book.jump_var + (p.basis_drifts[source] * width) ** 2 * elapsed
    book.basis *= min(years / book.years, 1.0) if from_spot else 1.0
    book.years = years
    book.pairs += 1

    move = math.log(carried / book.anchor)
    error = math.log(forward / carried) - book.basis - book.tilt * move
    with_basis = book.basis_var + book.covariance * move
    with_tilt = book.covariance + book.tilt_var * move
    variance = with_basis + with_tilt * move + noise
    if variance > 0:
        excess = max(error**2 / p.outlier**2 - variance, 0.0)
        variance += excess * p.outlier**2
        book.basis += with_basis * error / variance
        book.tilt = min(max(book.tilt + with_tilt * error / variance, MIN_TILT), MAX_TILT)
        book.jump_var = p.confirmation * excess
        book.basis_var -= with_basis**2 / variance
        book.covariance -= with_basis * with_tilt / variance
        book.tilt_var -= with_tilt**2 / variance
    if from_spot:
        stream.basis[_tenor(years)] = _basis(stream, book, trade.carried, years)
        stream.years[_tenor(years)] = years
        stream.pairs += 1
    elif source == NEITHER:
        book.anchor, book.basis = book.anchor * math.exp(book.basis), 0.0
