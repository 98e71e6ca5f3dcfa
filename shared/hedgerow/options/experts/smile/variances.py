"""How noisy a print is and how fast a smile drifts, as each underlying's own trades show.

Each source of variance is a first guess times a multiple. The multiples climb the likelihood of
the forecast errors, so one set of first guesses serves any tick size and any pace of trading.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.options.experts.smile.model import (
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
    Greeks,
)

MAX_MULTIPLE = 1e4


@formula
def clock(seconds: float, years: float) -> float:
    """Elapsed time as volatility feels it: (seconds / years^¾)^¾.

    It runs faster near expiry, and a night or a weekend counts for less than its length.
    """
    scaled = seconds / math.sqrt(years * math.sqrt(years))
    return math.sqrt(scaled * math.sqrt(scaled))


@formula
def set_drift(
    p: Record, parts: np.ndarray, multiples: np.ndarray, elapsed: float, move: float
) -> None:
    """The variance that the factors have gained since the book's last trade."""
    parts[LEVEL_DRIFT] = min(p.level_drift**2 * multiples[LEVEL_DRIFT] * elapsed, p.max_variance)
    parts[SHAPE_DRIFT] = min(p.shape_drift**2 * multiples[SHAPE_DRIFT] * elapsed, p.max_variance)
    motion = move * move + p.basis_idle * elapsed
    parts[BASIS_DRIFT] = min(p.basis_drift**2 * multiples[BASIS_DRIFT] * motion, p.max_variance)


@formula
def set_offset(
    p: Record, parts: np.ndarray, multiples: np.ndarray, elapsed: float, wing: float
) -> float:
    """The long-run variance of a contract's offset. Returns the share that outlasts `elapsed`."""
    size = p.offset_size**2 * multiples[OFFSET_SIZE]
    parts[OFFSET_SIZE] = size * (1 + p.offset_wing * wing) ** 2
    return 1 / math.sqrt(1 + p.offset_drift**2 * multiples[OFFSET_DRIFT] * elapsed / size)


@formula
def set_noise(p: Record, parts: np.ndarray, multiples: np.ndarray, option: Greeks) -> float:
    """The variance of a print about its fair value, by source and in all."""
    parts[VOL_NOISE] = p.vol_noise**2
    parts[TICK_NOISE] = (p.tick_noise / option.vega) ** 2
    parts[PRICE_NOISE] = (p.price_noise * option.price / option.vega) ** 2
    parts[FORWARD_NOISE] = (p.forward_noise * option.leverage) ** 2
    total = 0.0
    for source in range(LEVEL_DRIFT):
        parts[source] = min(parts[source] * multiples[source], p.max_variance)
        total += parts[source]
    return total


@formula
def least_time_value(p: Record, multiples: np.ndarray, payoff: float) -> float:
    """Deep in the money, only prints whose noise lifts them above `payoff` have a volatility."""
    return p.least_time_value * p.price_noise * math.sqrt(multiples[PRICE_NOISE]) * payoff


@formula
def adapt(
    p: Record,
    stream: Record,
    book: Record,
    contract: Record,
    forecast: Record,
    error: float,
    weight: float,
) -> None:
    """One gradient step on the log multiples, for a Student-t error of this `weight`.

    A source acts on the error's variance, by its part in it, and on the forecast, by its
    sensitivity: errors in the direction of recent corrections mean that the filter is too slow.
    """
    loadings, parts, kept = book.loadings, forecast.parts, forecast.kept
    total = forecast.noise + forecast.variance
    # The log likelihood's slopes in the error's variance, and in the forecast.
    by_variance = (weight * error * error / total - 1) / (2 * total)
    by_mean = p.forecast_weight * weight * error / total
    level, basis = book.sensitivities[LEVEL], book.sensitivities[BASIS] * loadings[BASIS]
    offset, shape, squares = contract.sensitivity * kept, 0.0, 0.0
    for factor in range(SKEW, BASIS):
        shape += book.sensitivities[factor] * loadings[factor]
        squares += loadings[factor] ** 2
    against_noise = p.noise_sensitivity * (level + basis + offset + shape) / forecast.noise
    by_noise, faded = by_variance - by_mean * against_noise, 1 - kept * kept
    renewed, reverted = parts[OFFSET_SIZE] * faded, book.means[contract.state] * faded
    basis_part = parts[BASIS_DRIFT] * loadings[BASIS] ** 2
    slopes = (
        parts[VOL_NOISE] * by_noise,
        parts[TICK_NOISE] * by_noise,
        parts[PRICE_NOISE] * by_noise,
        parts[FORWARD_NOISE] * by_noise,
        by_variance * min(parts[LEVEL_DRIFT], forecast.variance) + by_mean * level,
        by_variance * min(parts[SHAPE_DRIFT] * squares, forecast.variance) + by_mean * shape,
        by_variance * min(basis_part, forecast.variance) + by_mean * basis / 2,
        by_variance * renewed * (1 - faded) + by_mean * (offset - reverted),
        by_variance * renewed * faded + by_mean * reverted,
    )
    rate = p.last_rate + p.first_rate / math.sqrt(stream.trades + p.rate_delay)
    for source in range(SOURCES):
        step = rate * min(max(slopes[source], -p.max_slope), p.max_slope)
        multiple = stream.multiples[source] * (1 + step + step * step / 2)
        stream.multiples[source] = min(max(multiple, 1 / MAX_MULTIPLE), MAX_MULTIPLE)


@formula
def track_sensitivities(
    p: Record, book: Record, contract: Record, covariances: np.ndarray, error: float, total: float
) -> None:
    """Each is a fading sum of half corrections, since a gain goes as the root of its drift."""
    half_step, tracked = error / total / 2, book.sensitivities
    for factor in range(BASIS + 1):
        gain = max(covariances[factor] * book.loadings[factor] / total, 0.0) + p.sensitivity_fade
        tracked[factor] += covariances[factor] * half_step - min(gain, 1.0) * tracked[factor]
    contract.sensitivity += covariances[contract.state] * half_step
