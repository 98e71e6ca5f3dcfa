"""How noisy a print is and how fast a smile drifts, as each underlying's own trades show.

Each source of variance is a first guess times a multiple. The multiples climb the likelihood of
the forecast errors, so one set of first guesses serves any tick size and any pace of trading.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.options.experts.smile.curve import Greeks
from hedgerow.options.experts.smile.state import (
    BASIS,
    BASIS_DRIFT,
    FORWARD_NOISE,
    LEVEL,
    LEVEL_DRIFT,
    OFFSET_DRIFT,
    OFFSET_SIZE,
    PRICE_NOISE,
    SHAPE_DRIFT,
    SKEW,
    SOURCES,
    TICK_NOISE,
    VOL_NOISE,
)

# First guesses at the noise in a print, as standard deviations.
VOL_GUESS = 0.0007  # of log volatility
TICK_GUESS = 5e-05  # of the price, as a share of the forward
PRICE_GUESS = 0.002  # of the price, as a share of itself
FORWARD_GUESS = 0.0012  # of the forward, in widths
# First guesses at drift, as standard deviations per unit of `clock`.
LEVEL_GUESS = 0.0005
SHAPE_GUESS = 0.00016
OFFSET_GUESS = 0.00034
# The basis drifts with each move of the forward, per width, and a little with time.
BASIS_GUESS = 0.1
BASIS_IDLE = 2e-06
# How far a contract stands off the curve, at the money and further per unit of wing.
OFFSET_SIZE_GUESS = 0.004
OFFSET_WING = 0.8

MAX_VARIANCE = 0.25
MAX_MULTIPLE = 1e4
MAX_SLOPE = 2.0

# The learning rate is LAST_RATE + FIRST_RATE / √trades.
FIRST_RATE = 0.9
LAST_RATE = 0.03
# The forecast matters more than its variance, so its slopes count for more than in a likelihood.
PULL_WEIGHT = 5.0
NOISE_PULL = 0.25
PULL_FADE = 0.006


@formula
def clock(seconds: float, years: float) -> float:
    """Elapsed time as volatility feels it: (seconds / years^¾)^¾.

    It runs faster near expiry, and a night or a weekend counts for less than its length.
    """
    scaled = seconds / math.sqrt(years * math.sqrt(years))
    return math.sqrt(scaled * math.sqrt(scaled))


@formula
def set_drift(parts: np.ndarray, multiples: np.ndarray, elapsed: float, move: float) -> None:
    """The variance that the factors have gained since the book's last trade."""
    parts[LEVEL_DRIFT] = min(LEVEL_GUESS**2 * multiples[LEVEL_DRIFT] * elapsed, MAX_VARIANCE)
    parts[SHAPE_DRIFT] = min(SHAPE_GUESS**2 * multiples[SHAPE_DRIFT] * elapsed, MAX_VARIANCE)
    motion = move * move + BASIS_IDLE * elapsed
    parts[BASIS_DRIFT] = min(BASIS_GUESS**2 * multiples[BASIS_DRIFT] * motion, MAX_VARIANCE)


@formula
def set_offset(parts: np.ndarray, multiples: np.ndarray, elapsed: float, wing: float) -> float:
    """The long-run variance of a contract's offset. Returns the share that outlasts `elapsed`."""
    size = OFFSET_SIZE_GUESS**2 * multiples[OFFSET_SIZE]
    parts[OFFSET_SIZE] = size * (1 + OFFSET_WING * wing) ** 2
    return 1 / math.sqrt(1 + OFFSET_GUESS**2 * multiples[OFFSET_DRIFT] * elapsed / size)


@formula
def set_noise(parts: np.ndarray, multiples: np.ndarray, option: Greeks) -> float:
    """The variance of a print about its fair value, by source and in all."""
    parts[VOL_NOISE] = VOL_GUESS**2
    parts[TICK_NOISE] = (TICK_GUESS / option.vega) ** 2
    parts[PRICE_NOISE] = (PRICE_GUESS * option.price / option.vega) ** 2
    parts[FORWARD_NOISE] = (FORWARD_GUESS * option.leverage) ** 2
    total = 0.0
    for source in range(LEVEL_DRIFT):
        parts[source] = min(parts[source] * multiples[source], MAX_VARIANCE)
        total += parts[source]
    return total


@formula
def least_time_value(multiples: np.ndarray, payoff: float) -> float:
    """Deep in the money, only prints whose noise lifts them above `payoff` have a volatility."""
    return 0.5 * PRICE_GUESS * math.sqrt(multiples[PRICE_NOISE]) * payoff


@formula
def adapt(
    stream: np.record,
    book: np.record,
    contract: np.record,
    parts: np.ndarray,
    kept: float,
    noise: float,
    doubt: float,
    error: float,
    weight: float,
) -> None:
    """One gradient step on the log multiples, for a Student-t error of this `weight`.

    A source acts on the error's variance, by its part in it, and on the forecast, by its pull:
    errors that go on in the direction of recent corrections mean that the filter is too slow.
    """
    loadings, variance = book.loadings, noise + doubt
    excess = (weight * error * error / variance - 1) / (2 * variance)
    push = PULL_WEIGHT * weight * error / variance
    level_pull, basis_pull = book.pulls[LEVEL], book.pulls[BASIS] * loadings[BASIS]
    offset_pull, shape_pull, reach = contract.pull * kept, 0.0, 0.0
    for factor in range(SKEW, BASIS):
        shape_pull += book.pulls[factor] * loadings[factor]
        reach += loadings[factor] ** 2
    noise_slope = (
        excess - NOISE_PULL * push * (level_pull + basis_pull + offset_pull + shape_pull) / noise
    )
    faded = 1 - kept * kept
    renewed, reverted = parts[OFFSET_SIZE] * faded, book.means[contract.state] * faded
    slopes = (
        parts[VOL_NOISE] * noise_slope,
        parts[TICK_NOISE] * noise_slope,
        parts[PRICE_NOISE] * noise_slope,
        parts[FORWARD_NOISE] * noise_slope,
        excess * min(parts[LEVEL_DRIFT], doubt) + push * level_pull,
        excess * min(parts[SHAPE_DRIFT] * reach, doubt) + push * shape_pull,
        excess * min(parts[BASIS_DRIFT] * loadings[BASIS] ** 2, doubt) + push * basis_pull / 2,
        excess * renewed * (1 - faded) + push * (offset_pull - reverted),
        excess * renewed * faded + push * reverted,
    )
    rate = LAST_RATE + FIRST_RATE / math.sqrt(stream.trades + 10)
    for source in range(SOURCES):
        step = rate * min(max(slopes[source], -MAX_SLOPE), MAX_SLOPE)
        multiple = stream.multiples[source] * (1 + step + step * step / 2)
        stream.multiples[source] = min(max(multiple, 1 / MAX_MULTIPLE), MAX_MULTIPLE)


@formula
def track_pulls(
    book: np.record, contract: np.record, link: np.ndarray, error: float, variance: float
) -> None:
    """A pull is a fading sum of half corrections, since a gain goes as the root of its drift."""
    half_step = error / variance / 2
    for factor in range(BASIS + 1):
        gain = min(max(link[factor] * book.loadings[factor] / variance, 0.0) + PULL_FADE, 1.0)
        book.pulls[factor] += link[factor] * half_step - gain * book.pulls[factor]
    contract.pull += link[contract.state] * half_step
