"""The smile filter's model: its parameters, its state, and the shape of its curve.

A trade's log volatility is Σ loading[f]·factor[f] + its contract's offset + noise. Distances from
the forward are in *widths*: vol·√years at the money.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.options.black import black_price
from hedgerow.options.black_formula import normal_cdf, normal_pdf
from hedgerow.options.implied_kernels import black_vol
from hedgerow.options.trades import MAX_VOL

LOG_MIN_VOL, LOG_MAX_VOL = math.log(1e-4), math.log(MAX_VOL)


class Parameters(NamedTuple):
    """A noise, a drift or a prior is a standard deviation. A rate is per trade."""

    # The curve.
    body_width: float = 1.5  # where the wings begin
    delta_cap: float = 0.045  # deep in the money, an error in the forward stops being linear
    steady_leverage: float = 3.0  # the steady basis can be large, and stops being linear sooner
    lag_seconds: tuple[float, ...] = (4.5, 240.0)
    max_move: float = 3.0  # of the forward, in widths
    atm_rate: float = 0.02  # of the slow mean of the level that sets the width

    # An underlying's first smile.
    first_wings: float = 0.5
    first_common: float = 0.05
    priors: tuple[float, ...] = (
        *(0.15, 0.2, 0.3, 0.12, 0.25, 0.12),  # level, skew, wings, wing skew, bowl, twist
        *(0.04, 0.03, 0.3, 1.2, 0.6, 0.12),  # the two bases, beta, common, the two lags
        *(0.02, 0.012, 0.006, 0.005),  # ripples
    )
    # A later book starts from its siblings' factors.
    inherited: float = 0.45  # the most by which that narrows the priors
    inherited_trades: float = 20.0  # after which it narrows them by half of that
    inherit_rate: float = 0.08
    settled_trades: float = 7.0  # before which a book passes nothing on
    first_shape: tuple[float, ...] = (0.5, 2.0)  # the most that it is below and above its level
    wing_distrust: float = 0.8  # of the level that a first trade in the wings implies
    # A correction to one book's level is a shock to the others.
    shock_share: float = 0.2
    max_shock: float = 0.01
    shock_years: float = 0.05  # the expiry at which a shock has its own size

    # First guesses at each source of variance. Each underlying learns multiples of their squares.
    vol_noise: float = 0.0007  # of log volatility
    tick_noise: float = 5e-05  # of the price, as a share of the forward
    price_noise: float = 0.002  # of the price, as a share of itself
    forward_noise: float = 0.0012  # of the forward, in widths
    level_drift: float = 0.0005  # these three are per unit of `clock`
    shape_drift: float = 0.00016
    offset_drift: float = 0.00034
    basis_drift: float = 0.1  # per width that the forward moves
    offset_size: float = 0.004  # at the money
    # What shapes them.
    shape_speeds: tuple[float, ...] = (1.0, 0.33, 0.36, 0.28, 0.36)  # variances, from the skew on
    max_shape_variance: float = 0.1
    basis_idle: float = 2e-06  # the squared move that a unit of `clock` is worth
    basis_range: float = 0.03  # within which the basis stays, by fading
    offset_wing: float = 0.8  # the offsets' growth per unit of wing
    least_time_value: float = 0.5  # of a print in the money, in units of the price's noise
    max_variance: float = 0.25

    # The multiples' learning rate is last_rate + first_rate / √(trades + rate_delay).
    first_rate: float = 0.9
    last_rate: float = 0.03
    rate_delay: float = 10.0
    max_slope: float = 2.0
    forecast_weight: float = 5.0  # of the forecast's gradient, beside its variance's
    noise_sensitivity: float = 0.25  # of the forecast to noise, beside that to drift
    sensitivity_fade: float = 0.006

    # Junk and jumps.
    tails: float = 18.0  # the degrees of freedom of Student's t
    outlier: float = 16.0  # squared standard errors
    level_jump: float = 0.04  # these are the shares of an outlier's square that join a variance
    offset_jump: float = 0.3
    confirmed_jump: float = 0.2
    error_rate: float = 0.12  # of the mean size of the standardised errors
    max_error: float = 5.0
    # More fills of one order.
    same_print: float = 0.005  # the share of the noise within which a print repeats the last
    repeat_noise: float = 0.7  # the share of variance that a repeat gains
    repeat_seconds: float = 1.0  # within which it has half weight or less

    # The least price, at which a worthless option still trades.
    first_floor: float = 0.001  # it rises slowly, so it must not start from a junk print
    floor_near: float = 0.3  # a price within this share of it is on it
    floor_trust: float = 10.0  # the prints on it that it takes to half believe it
    floor_fall: float = 0.3  # the most that one print lowers it by
    floor_rise: float = 0.001  # what any other raises it by

    # Quotes.
    mid_noise: float = 0.28  # as a share of the half-spread
    mid_vol_noise: float = 0.0011  # of log volatility, besides
    mark_noise: float = 0.56  # beside a print's

    # The band: how far from the curve the log volatilities of nine in ten prints or mids lie.
    first_band: float = 0.05  # at the money
    band_wing: float = 1.5  # its growth per unit of wing
    band_rate: float = 0.1  # the step of its logarithm, which is larger in a young book
    band_youth: float = 30.0  # the events after which that step is twice its last size
    band_unseen: float = 0.33  # its least growth, as a share of that of the curve's standard error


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
        ("log_band", "f8"),  # a running mean over its books
    ]
)

BOOK = np.dtype(
    [
        ("cov", "f8", (STATES, STATES)),
        ("means", "f8", STATES),
        ("holders", "u8", STATES),  # the contract whose offset a state is
        ("last_used", "f8", STATES),
        ("loadings", "f8", FACTORS),  # those of its last trade
        ("sensitivities", "f8", BASIS + 1),  # of each factor, to the logarithm of its drift
        ("lags", "f8", 2),
        ("times", "f8", 2),  # of its last two trades
        ("trades", "f8"),
        ("log_forward", "f8"),
        ("log_atm", "f8"),
        ("shocks", "f8"),  # the stream's, at its last trade
        ("outlier", "f8"),  # the last trade's error, if it was one
        ("error_size", "f8"),  # a running mean of the size of its standardised errors
        ("log_band", "f8"),  # over `first_band`
    ]
)

CONTRACT = np.dtype(
    [
        ("state", "i8"),  # where its offset was last held, or 0 if it has not traded
        ("offset", "f8"),
        ("variance", "f8"),
        ("sensitivity", "f8"),
        ("time", "f8"),
        ("log_vol", "f8"),
        ("price", "f8"),
        ("residual", "f8"),  # of its last print from the corrected fair value
    ]
)


class Greeks(NamedTuple):
    """An option near its fair value. Prices are shares of the forward."""

    lift: float
    """What the least price adds to the log volatility."""
    price: float
    vega: float
    """The change in price per unit of log volatility."""
    leverage: float
    """The change in log volatility if the true forward is one width higher."""


@formula
def bounded(log_vol: float) -> float:
    """The nearest log volatility that the filter handles."""
    return min(max(log_vol, LOG_MIN_VOL), LOG_MAX_VOL)


@formula
def load_curve(p: Record, loadings: np.ndarray, widths: float) -> None:
    """Set the curve's loadings at a strike that is `widths` above the forward.

    With x = widths / body_width, the body is a cubic in x/√(1 + x²), which is bounded, and the
    ripples are the next Chebyshev polynomials, less their values at the money. The wings are
    linear in ln √(1 + x²), as is the log volatility of options that all have one price.
    """
    x = widths / p.body_width
    side, wing = x / math.sqrt(1 + x * x), 0.5 * math.log(1 + x * x)
    loadings[LEVEL], loadings[SKEW] = 1.0, side
    loadings[BOWL], loadings[TWIST] = side * side, side * side * side
    loadings[WINGS], loadings[WING_SKEW] = wing, wing * side
    lower, upper = 2 * side * side - 1, side * (4 * side * side - 3)
    for ripple, at_the_money in enumerate((1.0, 0.0, -1.0, 0.0)):
        lower, upper = upper, 2 * side * upper - lower
        loadings[RIPPLES + ripple] = upper - at_the_money


@formula
def intrinsic(ratio: float, is_call: bool) -> float:
    """The intrinsic value at a strike of `ratio` times the forward."""
    return max(1 - ratio if is_call else ratio - 1, 0.0)


@formula
def time_value(vol: float, ratio: float, years: float) -> float:
    """The price of the option that is out of the money."""
    return black_price(vol, ratio, years, ratio >= 1, 1.0)


@formula
def greeks(
    p: Record, log_vol: float, ratio: float, trade: Record, width: float, least_price: float
) -> Greeks:
    """The Greeks at `log_vol`, or at the higher one whose time value is `least_price`."""
    vol, lift, years, is_call = math.exp(log_vol), 0.0, trade.years, trade.is_call
    value = time_value(vol, ratio, years)
    if value < least_price:
        floored = black_vol(least_price, ratio, years, ratio >= 1, 1.0)
        if floored > vol:
            vol, value = min(floored, MAX_VOL), least_price
            lift = math.log(vol) - log_vol
    total = vol * math.sqrt(years)
    d1 = total / 2 - math.log(ratio) / total
    density = normal_pdf(d1)
    sign = 1.0 if is_call else -1.0
    delta = normal_cdf(sign * d1)
    leverage = sign * delta / (density + p.delta_cap * delta + 1e-12) * width / total
    return Greeks(lift, value + intrinsic(ratio, is_call), density * total + 1e-9, leverage)


@formula
def least_price(p: Record, floor: Record) -> float:
    """As a time value. The lowest price seen is a tick only if many contracts stop there."""
    return floor.price * floor.hits / (floor.hits + p.floor_trust)


@formula
def learn_floor(p: Record, floor: Record, price: float, contract: int) -> None:
    """Follow a low quantile of prices, in steps too small for one junk print to matter."""
    if floor.price == 0:
        floor.price = max(price, p.first_floor)
    elif price < floor.price:
        fall = max(price / floor.price, 1 - p.floor_fall)
        floor.price *= fall
        floor.hits *= fall
    else:
        floor.price *= 1 + p.floor_rise
    if price < (1 + p.floor_near) * floor.price and contract != floor.contract:
        floor.hits += 1
        floor.contract = contract
