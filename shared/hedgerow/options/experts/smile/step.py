"""One trade through a book's filter: the forecast, and then the correction."""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.native import structure
from hedgerow.options.experts.smile import books, kalman
from hedgerow.options.experts.smile.curve import (
    bounded,
    greeks,
    intrinsic,
    load_curve,
    time_value,
)
from hedgerow.options.experts.smile.floor import learn_floor, least_price
from hedgerow.options.experts.smile.state import (
    BASIS,
    LEVEL,
    QUICK_LAG,
    SLOW_LAG,
    SOURCES,
    STATES,
    STEADY_BASIS,
)
from hedgerow.options.experts.smile.variances import (
    adapt,
    clock,
    least_time_value,
    set_noise,
    track_pulls,
)

# The degrees of freedom of an error, and the squared standard errors past which it is an outlier.
TAILS = 18.0
OUTLIER = 16.0
# The shares of an outlier's square that join the variances of the level and of the offset.
LEVEL_JUMP = 0.04
OFFSET_JUMP = 0.3
CONFIRMED_JUMP = 0.2
# A print this close to its contract's last, as a share of the noise, repeats it.
SAME_PRINT = 0.005
# A repeat has this share more noise, and half weight or less within this time.
REPEAT_NOISE = 0.7
REPEAT_SECONDS = 1.0
UNREST_RATE = 0.12
# A steady basis can be large, so its effect stops being linear at this lower leverage.
STEADY_REACH = 3.0


# The filter's view of a trade, in log volatility.
FORECAST = structure(
    ratio="f8",  # the strike over the forward
    fair="f8",
    curve="f8",  # the same without the contract's offset
    noise="f8",  # the variance of a print about the true fair value
    doubt="f8",  # the variance of `fair`
    lift="f8",  # these three are the option's `Greeks`
    vega="f8",
    leverage="f8",
    seconds="f8",  # since the book's last trade
    kept="f8",  # the share of the contract's offset that has outlasted its wait
    parts=("f8", SOURCES),  # the variance from each source
    link=("f8", STATES),  # the covariance of `fair` with each state
)


@tight
def predict(
    stream: np.record,
    book: np.record,
    contract: np.record,
    trade: np.record,
    forecast: np.record,
) -> None:
    """Move the book and contract to the trade, and fill in the forecast."""
    years, loadings, parts = trade.years, book.loadings, forecast.parts
    width, log_forward = math.exp(book.log_atm) * math.sqrt(years), math.log(trade.forward)
    seconds = books.seconds_since(book.times, trade.time)
    books.advance(book, stream, parts, seconds, years, (log_forward - book.log_forward) / width)
    book.times[0], book.times[1], book.log_forward = book.times[1], trade.time, log_forward

    load_curve(loadings, math.log(forecast.ratio) / width)
    waited = clock(max(trade.time - contract.time, 0.0), years)
    kept = books.seat(book, contract, trade.contract, stream.multiples, parts, waited)
    offset = book.means[contract.state]

    # Errors in the forward act through the Greeks, which are taken at the smile without them.
    loadings[BASIS] = loadings[STEADY_BASIS] = loadings[QUICK_LAG] = loadings[SLOW_LAG] = 0.0
    smile = bounded(kalman.dot(book.means, loadings) + offset)
    least = least_time_value(stream.multiples, intrinsic(forecast.ratio, trade.is_call))
    least = max(least, least_price(stream.floor))
    option = greeks(smile, forecast.ratio, years, trade.is_call, width, least)
    loadings[BASIS] = option.leverage
    loadings[STEADY_BASIS] = option.leverage / math.sqrt(1 + (option.leverage / STEADY_REACH) ** 2)
    loadings[QUICK_LAG] = option.leverage * book.lags[0]
    loadings[SLOW_LAG] = option.leverage * book.lags[1]

    forecast.curve = kalman.dot(book.means, loadings) + option.lift
    forecast.fair, forecast.seconds, forecast.kept = forecast.curve + offset, seconds, kept
    forecast.lift, forecast.vega, forecast.leverage = option.lift, option.vega, option.leverage
    forecast.noise = set_noise(parts, stream.multiples, option)
    forecast.doubt = kalman.project(book.cov, loadings, contract.state, forecast.link)


@formula
def learn(
    stream: np.record,
    book: np.record,
    contract: np.record,
    trade: np.record,
    forecast: np.record,
    vol: float,
) -> None:
    """Correct the filter by the trade's volatility."""
    log_vol, link = bounded(math.log(vol)), forecast.link
    value, payoff = (
        time_value(vol, forecast.ratio, trade.years),
        intrinsic(forecast.ratio, trade.is_call),
    )
    price = (value + payoff) * trade.forward
    news = not _repeats(contract, forecast, log_vol, price, trade.forward)
    error, variance = log_vol - forecast.fair, forecast.noise + forecast.doubt
    outlier, jump = _excess(error, variance), 0.0
    book.unrest += UNREST_RATE * (min(abs(error) / math.sqrt(variance), 5.0) - book.unrest)

    # A print on the floor says little about the curve beneath it.
    damped = variance + forecast.lift**2
    if news:
        if book.trades > 0:
            adapt(
                stream, book, contract, forecast.parts,
                forecast.kept, forecast.noise, forecast.doubt, error, _weight(error, variance),
            )  # fmt: skip
        if payoff == 0:
            learn_floor(stream.floor, value, trade.contract)
        jump = _confirm_jump(book, link, outlier)
    else:
        # More fills of one order tell nothing new.
        age = max(trade.time - contract.time, 1e-3)
        damped += REPEAT_NOISE * forecast.noise + variance * REPEAT_SECONDS / age
    damped = (damped + jump) / min(_weight(error, variance + jump), 1.0)

    unexplained = 1 - (forecast.doubt + jump) / damped
    shock = link[LEVEL] * error / damped
    contract.pull *= forecast.kept * unexplained
    _correct(book, contract, link, error, damped, outlier)
    books.share(book, stream, shock, trade.years, news)
    book.trades += 1
    contract.time, contract.log_vol, contract.price = trade.time, log_vol, price
    contract.residual = error * unexplained


@formula
def _correct(
    book: np.record,
    contract: np.record,
    link: np.ndarray,
    error: float,
    variance: float,
    outlier: float,
) -> None:
    """The Kalman step. An outlier moves little, but leaves room for the next to confirm it."""
    state = contract.state
    track_pulls(book, contract, link, error, variance)
    kalman.correct(book.means, book.cov, link, error, variance)
    book.cov[LEVEL, LEVEL] += LEVEL_JUMP * outlier**2
    book.cov[state, state] += OFFSET_JUMP * outlier**2
    contract.offset, contract.variance = book.means[state], book.cov[state, state]


@formula
def _repeats(
    contract: np.record, forecast: np.record, log_vol: float, price: float, forward: float
) -> bool:
    """Whether a print has the price or the volatility of the contract's last."""
    by_price = abs(price - contract.price) / (forward * forecast.vega)
    change = min(by_price, abs(log_vol - contract.log_vol))
    return contract.price > 0 and change < SAME_PRINT * math.sqrt(forecast.noise)


@formula
def _confirm_jump(book: np.record, link: np.ndarray, outlier: float) -> float:
    """Two outliers in a row on one side are a jump. Returns the variance added to the level."""
    confirmed = outlier * book.outlier > 0
    jump = CONFIRMED_JUMP * min(outlier**2, book.outlier**2) if confirmed else 0.0
    book.cov[LEVEL, LEVEL] += jump
    link[LEVEL] += jump
    book.outlier = outlier
    return jump


@formula
def _weight(error: float, variance: float) -> float:
    """An error's weight under Student's t."""
    return (TAILS + 1) / (TAILS + error * error / variance)


@formula
def _excess(error: float, variance: float) -> float:
    """The signed part of an error that its variance cannot explain, up to 1."""
    return math.copysign(math.sqrt(min(max(error * error - OUTLIER * variance, 0.0), 1.0)), error)
