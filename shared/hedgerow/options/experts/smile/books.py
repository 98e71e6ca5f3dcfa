"""How a book's filter starts, and how it moves from one trade to the next."""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.options.experts.smile import kalman
from hedgerow.options.experts.smile.curve import bounded, load_curve
from hedgerow.options.experts.smile.state import (
    BASIS,
    BASIS_DRIFT,
    BETA,
    COMMON,
    FACTORS,
    LEVEL,
    LEVEL_DRIFT,
    OFFSET_SIZE,
    SHAPE_DRIFT,
    SKEW,
    STATES,
    WINGS,
)
from hedgerow.options.experts.smile.variances import clock, set_drift, set_offset

# An underlying's first smile: the factors that are not zero, and the doubt in each factor.
FIRST_WINGS = 0.5
FIRST_COMMON = 0.05
FIRST_DOUBTS = (
    *(0.15, 0.2, 0.3, 0.12, 0.25, 0.12),  # level, skew, wings, wing skew, bowl, twist
    *(0.04, 0.03, 0.3, 1.2, 0.6, 0.12),  # the two bases, beta, common, the two lags
    *(0.02, 0.012, 0.006, 0.005),  # ripples
)
# How fast each part of the curve drifts, beside the skew.
SHAPE_SPEEDS = (0.0, 1.0, 0.33, 0.36, 0.28, 0.36)
MAX_SHAPE_VARIANCE = 0.1

# A later book starts from its siblings' factors, and the doubt in them falls by up to this share.
INHERITED = 0.45
INHERIT_RATE = 0.08
# A book passes nothing on until it has had this many trades.
SETTLED = 7
WING_DISTRUST = 0.8
# The part of a correction to one level that other books take as a shock, and its limit.
SHOCK_SHARE = 0.2
MAX_SHOCK = 0.01
# The curve is drawn in widths at a slow mean of the level, so that it does not shake.
ATM_RATE = 0.02

# How long the two lags last, and the largest move of the forward that counts, in widths.
QUICK_SECONDS = 4.5
SLOW_SECONDS = 240.0
MAX_MOVE = 3.0
# The basis fades as fast as it drifts, which keeps it within about this many widths.
BASIS_RANGE = 0.03


@formula
def open_book(
    book: np.record, stream: np.record, log_vol: float, log_strike: float, years: float
) -> None:
    """Start from the underlying's usual smile, at the level that the first trade implies."""
    if stream.trades == 0:
        stream.multiples[:] = 1.0
        stream.factors[WINGS], stream.factors[COMMON] = FIRST_WINGS, FIRST_COMMON
    narrowing = 1 - INHERITED * stream.trades / (stream.trades + 20)
    for factor in range(FACTORS):
        inherited = factor != LEVEL and factor != BASIS
        book.means[factor] = stream.factors[factor] if inherited else 0.0
        book.cov[factor, factor] = (FIRST_DOUBTS[factor] * (narrowing if inherited else 1.0)) ** 2
    # The level sets the width, which sets the strike's place on the curve: find the fixed point.
    level = log_vol
    for _ in range(6):
        load_curve(book.loadings, log_strike / math.exp(level) / math.sqrt(years))
        level = bounded(log_vol - min(max(kalman.dot(book.means, book.loadings), -0.5), 2.0))
    if stream.trades > 0:
        # A trade in the wings says less about the level than the other books do.
        usual = stream.factors[LEVEL]
        level = usual + (level - usual) / (1 + WING_DISTRUST * book.loadings[WINGS])
    book.means[LEVEL] = book.log_atm = level
    book.shocks = stream.shocks


@formula
def seconds_since(times: np.ndarray, time: float) -> float:
    """The time since the later of two that is not after it, so that one may be mistyped."""
    early, late = min(times[0], times[1]), max(times[0], times[1])
    return time - late if time >= late else max(time - early, 0.0)


@formula
def shock_loading(years: float) -> float:
    """Near expiries move more than far ones."""
    return 1 / math.sqrt(math.sqrt(20 * years))


@formula
def advance(
    book: np.record,
    stream: np.record,
    parts: np.ndarray,
    seconds: float,
    years: float,
    move: float,
) -> None:
    """Let time pass, the forward move by `move` widths, and the other books' shocks arrive."""
    move = min(max(move, -MAX_MOVE), MAX_MOVE)
    book.loadings[BETA] += move
    book.loadings[COMMON] += (stream.shocks - book.shocks) * shock_loading(years)
    for lag, span in enumerate((QUICK_SECONDS, SLOW_SECONDS)):
        book.lags[lag] *= span / (span + seconds)
        book.lags[lag] -= move * span / (span + seconds / 2)
    set_drift(parts, stream.multiples, clock(seconds, years), move)
    book.cov[LEVEL, LEVEL] += parts[LEVEL_DRIFT]
    lasting = 1 / math.sqrt(1 + parts[BASIS_DRIFT] / BASIS_RANGE**2)
    kalman.revert(book.means, book.cov, BASIS, lasting, 0.0)
    book.cov[BASIS, BASIS] += parts[BASIS_DRIFT]
    for factor in range(SKEW, BASIS):
        # A part of the curve that never trades must not grow ever more uncertain.
        room = max(MAX_SHAPE_VARIANCE - book.cov[factor, factor], 0.0)
        book.cov[factor, factor] += min(parts[SHAPE_DRIFT] * SHAPE_SPEEDS[factor], room)


@formula
def seat(
    book: np.record,
    contract: np.record,
    key: int,
    multiples: np.ndarray,
    parts: np.ndarray,
    elapsed: float,
) -> float:
    """Bring the contract's offset into the filter and up to date. Returns the share of it kept."""
    kept = set_offset(parts, multiples, elapsed, book.loadings[WINGS])
    if contract.state == 0:
        kept = 0.0
    if book.holders[contract.state] != key:
        oldest, oldest_use = FACTORS, np.inf
        for state in range(FACTORS, STATES):
            if book.last_used[state] < oldest_use:
                oldest, oldest_use = state, book.last_used[state]
        kalman.restart(book.means, book.cov, oldest, contract.offset, contract.variance)
        book.holders[oldest], contract.state = key, oldest
    book.last_used[contract.state] = book.trades + 1
    kalman.revert(book.means, book.cov, contract.state, kept, parts[OFFSET_SIZE])
    return kept


@formula
def share(book: np.record, stream: np.record, shock: float, years: float, news: bool) -> None:
    """After a correction of `shock` to the level, follow it and pass on what others can use."""
    mean, loadings = book.means, book.loadings
    level = mean[LEVEL] + mean[BETA] * loadings[BETA] + mean[COMMON] * loadings[COMMON]
    book.log_atm += (ATM_RATE + 1 / (book.trades + 2)) * (bounded(level) - book.log_atm)
    if book.trades > SETTLED:
        shock = min(max(shock, -MAX_SHOCK), MAX_SHOCK)
        stream.shocks += SHOCK_SHARE * shock / shock_loading(years)
    book.shocks = stream.shocks
    if news:
        stream.trades += 1
        rate = max(INHERIT_RATE, 1 / stream.trades)
        stream.factors[LEVEL] += rate * (book.log_atm - stream.factors[LEVEL])
        if book.trades > SETTLED:
            for factor in range(SKEW, FACTORS):
                stream.factors[factor] += INHERIT_RATE * (mean[factor] - stream.factors[factor])
