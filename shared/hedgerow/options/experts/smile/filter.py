"""One event through its book's filter: time passes, its quotes are seen, and then its price."""

import math

import numpy as np

from hedgerow.compiled import formula, inline, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, address_of, bind, copy, structure
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write
from hedgerow.options.experts.smile import kalman, variances
from hedgerow.options.experts.smile.model import (
    BASIS,
    BASIS_DRIFT,
    BETA,
    BOOK,
    COMMON,
    CONTRACT,
    FACTORS,
    LEVEL,
    LEVEL_DRIFT,
    OFFSET_SIZE,
    QUICK_LAG,
    SHAPE_DRIFT,
    SKEW,
    SLOW_LAG,
    SOURCES,
    STATES,
    STEADY_BASIS,
    STREAM,
    VOL_NOISE,
    WINGS,
    Parameters,
    bounded,
    greeks,
    intrinsic,
    learn_floor,
    least_price,
    load_curve,
    time_value,
)
from hedgerow.options.surveillance import MISSES
from hedgerow.options.trades import MARK, MAX_VOL, MID, Curve, held

# The filter's view of a trade, in log volatility.
FORECAST = structure(
    ratio="f8",  # the strike over the forward
    fair="f8",
    curve="f8",  # the same without the contract's offset
    noise="f8",  # the variance of a print about the true fair value
    variance="f8",  # of `fair`
    lift="f8",  # these three are the option's `Greeks`
    vega="f8",
    leverage="f8",
    seconds="f8",  # since the book's last event
    bare="f8",  # the curve as the surface draws it, before the trade's quotes are seen
    kept="f8",  # the share of the contract's offset that has outlasted its wait
    shock="f8",  # the sum of this event's corrections to the level
    parts=("f8", SOURCES),  # the variance from each source
    covariances=("f8", STATES),  # of `fair` with each state
)
_BOOK_BYTES, _CONTRACT_BYTES = BOOK.itemsize, CONTRACT.itemsize
_MAX_LOG_BAND = 5.0
_CURVE_WIDTHS = np.sinh(np.linspace(-2.8, 2.8, 29))


class Smile(Family):
    """Each book's smile, filtered from all its trades, mids and marks.

    `fair` is the curve with the contract's own offset, `curve` is without it, and `carried` is the
    contract's last print moved by what its fair value has done since.
    """

    name = "smile"
    members = ("fair", "curve", "carried")
    counted = True

    def __init__(self, store: Store) -> None:
        first = np.zeros((), STREAM)
        first["multiples"] = 1.0
        self.state = bind(
            parameters=held(Parameters()),
            book=BOOK,
            contract=CONTRACT,
            forecast=FORECAST,
            first=first,
            in_place=False,
            is_seen=False,
            streams=store.table("smile streams", STREAM, former=STREAM.descr[:-1]),
            books=store.table("smile books", BOOK, former=BOOK.descr[:-1]),
            contracts=store.table("smile contracts", CONTRACT),
        )

    def curve(self, book: int, stream: int, years: float, forward: float) -> Curve | None:
        """The book's curve on its true forward, with no offsets and no least price."""
        found = np.empty((4, len(_CURVE_WIDTHS)))
        keys = np.uint64(book), np.uint64(stream)
        return Curve(*found) if _draw(self.state[()], *keys, years, found) else None

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        p, forecast, advice = state.parameters, state.forecast, panel(out, trade.stream_key)
        has_mid = trade.quote_age == 0 and trade[MID] > 0
        is_quoted = (has_mid and trade.bid_vol > 0) or trade[MARK] > 0
        state.is_seen = trade.learns or (trade.is_quote and is_quoted)
        if not trade.strike / trade.forward >= 0:
            return
        forecast.ratio = min(max(trade.strike / trade.forward, 1e-9), 1e9)
        # Forecasting moves the filter forward, so it works on copies unless `learn` must follow.
        state.in_place = state.is_seen and out.sure
        if not state.in_place:
            state.book = read(state.books, trade.book)
            state.contract = read(state.contracts, trade.contract)
        book, contract = _working(state, trade)
        stream, view = _stream(state, trade.stream_key), trade.filtered
        if book.trades == 0:
            if not is_quoted:
                return
            _open(p, book, stream, trade, forecast, trade[MARK] if trade[MARK] > 0 else trade[MID])
        _predict(p, stream, book, contract, trade, forecast)
        view.unquoted = forecast.fair
        if has_mid:
            spread = (trade.best_ask - trade.best_bid) / (trade.discount * trade.forward)
            noise = (p.mid_noise * spread / 2 / forecast.vega) ** 2 + p.mid_vol_noise**2
            _see_quote(p, book, contract, forecast, trade[MID], noise)
        if trade[MARK] > 0:
            _see_quote(p, book, contract, forecast, trade[MARK], p.mark_noise**2 * forecast.noise)

        guesses = (forecast.fair, forecast.curve, forecast.fair + contract.residual)
        for member, log_vol in enumerate(guesses):
            advice[member] = trade.candidates[member] = min(math.exp(bounded(log_vol)), MAX_VOL)
        view.noise = math.sqrt(forecast.noise)
        view.scale = math.sqrt(forecast.noise + forecast.variance)
        view.vega, view.leverage = forecast.vega * trade.forward, forecast.leverage
        view.wing, view.error_size = book.loadings[WINGS], book.error_size
        view.seconds = forecast.seconds

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if not state.is_seen:
            return
        p, forecast = state.parameters, state.forecast
        stream = write(state.streams, trade.stream_key, trade.stream_key)
        if stream.trades == 0:
            stream.multiples[:] = 1.0
            stream.factors[WINGS], stream.factors[COMMON] = p.first_wings, p.first_common
        book, contract = _working(state, trade)
        if trade.filtered.scale == 0:
            _open(p, book, stream, trade, forecast, trade.outcome)
            _predict(p, stream, book, contract, trade, forecast)
        is_news = trade.is_quote or _see_print(p, stream, book, contract, trade, forecast)
        _share(p, book, stream, forecast.shock, trade.years, is_news)
        if is_news and trade.filtered.scale > 0 and intrinsic(forecast.ratio, trade.is_call) == 0:
            _learn_band(p, book, stream, trade, forecast.bare)
        book.trades += 1
        contract.time = trade.time
        contract.offset = book.means[contract.state]
        contract.variance = book.cov[contract.state, contract.state]
        if not state.in_place:
            state.in_place = True
            kept_book, kept_contract = _working(state, trade)
            copy(address_of(kept_book), address_of(book), _BOOK_BYTES)
            copy(address_of(kept_contract), address_of(contract), _CONTRACT_BYTES)


@inline
def _working(state: Record, trade: Record) -> tuple[Record, Record]:
    book, contract = state.book, state.contract
    if state.in_place:
        book = write(state.books, trade.book, trade.book)
        contract = write(state.contracts, trade.contract, trade.book)
    return book, contract


@inline
def _stream(state: Record, key: np.uint64) -> Record:
    stream = read(state.streams, key)
    return stream if stream.trades > 0 else state.first


@tight
def _open(
    p: Record, book: Record, stream: Record, trade: Record, forecast: Record, vol: float
) -> None:
    """Start from the underlying's usual smile, at the level that the first volatility implies."""
    narrowing = 1 - p.inherited * stream.trades / (stream.trades + p.inherited_trades)
    for factor in range(FACTORS):
        inherited = factor != LEVEL and factor != BASIS
        book.means[factor] = stream.factors[factor] if inherited else 0.0
        book.cov[factor, factor] = (p.priors[factor] * (narrowing if inherited else 1.0)) ** 2
    if stream.trades == 0:
        book.means[WINGS], book.means[COMMON] = p.first_wings, p.first_common
    # The level sets the width, which sets the strike's place on the curve: find the fixed point.
    level = log_vol = bounded(math.log(vol))
    for _ in range(6):
        width = math.exp(level) * math.sqrt(trade.years)
        load_curve(p, book.loadings, math.log(forecast.ratio) / width)
        shape = kalman.dot(book.means, book.loadings)
        level = bounded(log_vol - min(max(shape, -p.first_shape[0]), p.first_shape[1]))
    if stream.trades > 0:
        usual = stream.factors[LEVEL]
        level = usual + (level - usual) / (1 + p.wing_distrust * book.loadings[WINGS])
    book.means[LEVEL] = book.log_atm = level
    book.times[0] = book.times[1] = trade.time
    book.log_forward, book.shocks = math.log(trade.forward), stream.shocks
    book.log_band = stream.log_band


@tight
def _predict(
    p: Record, stream: Record, book: Record, contract: Record, trade: Record, forecast: Record
) -> None:
    """Move the book and contract to the trade, and fill in the forecast."""
    years, loadings, parts, multiples = trade.years, book.loadings, forecast.parts, stream.multiples
    width, log_forward = math.exp(book.log_atm) * math.sqrt(years), math.log(trade.forward)
    # Of the last two times, the later that is not ahead, so that one may be mistyped.
    early, late = min(book.times[0], book.times[1]), max(book.times[0], book.times[1])
    seconds = trade.time - late if trade.time >= late else max(trade.time - early, 0.0)
    _advance(p, book, stream, parts, seconds, years, (log_forward - book.log_forward) / width)
    book.times[0], book.times[1], book.log_forward = book.times[1], trade.time, log_forward

    load_curve(p, loadings, math.log(forecast.ratio) / width)
    waited = variances.clock(max(trade.time - contract.time, 0.0), years)
    kept = variances.set_offset(p, parts, multiples, waited, loadings[WINGS])
    kept = kept if contract.state else 0.0
    _load_offset(book, contract, trade.contract)
    kalman.revert(book.means, book.cov, contract.state, kept, parts[OFFSET_SIZE])
    offset = book.means[contract.state]

    # Errors in the forward act through the Greeks, which are taken at the smile without them.
    loadings[BASIS] = loadings[STEADY_BASIS] = loadings[QUICK_LAG] = loadings[SLOW_LAG] = 0.0
    forecast.bare = kalman.dot(book.means, loadings)
    smile = bounded(forecast.bare + offset)
    least = variances.least_time_value(p, multiples, intrinsic(forecast.ratio, trade.is_call))
    option = greeks(
        p, smile, forecast.ratio, trade, width, max(least, least_price(p, stream.floor))
    )
    loadings[BASIS] = leverage = option.leverage
    loadings[STEADY_BASIS] = leverage / math.sqrt(1 + (leverage / p.steady_leverage) ** 2)
    loadings[QUICK_LAG], loadings[SLOW_LAG] = leverage * book.lags[0], leverage * book.lags[1]

    forecast.curve = kalman.dot(book.means, loadings) + option.lift
    forecast.fair, forecast.seconds, forecast.kept = forecast.curve + offset, seconds, kept
    forecast.lift, forecast.vega, forecast.leverage = option.lift, option.vega, leverage
    forecast.noise, forecast.shock = variances.set_noise(p, parts, multiples, option), 0.0
    forecast.variance = kalman.project(book.cov, loadings, contract.state, forecast.covariances)


@formula
def _shock_loading(p: Record, years: float) -> float:
    """Near expiries move more than far ones."""
    return math.sqrt(math.sqrt(p.shock_years / years))


@formula
def _advance(
    p: Record,
    book: Record,
    stream: Record,
    parts: np.ndarray,
    seconds: float,
    years: float,
    move: float,
) -> None:
    """Let time pass, the forward move by `move` widths, and the other books' shocks arrive."""
    move = min(max(move, -p.max_move), p.max_move)
    book.loadings[BETA] += move
    book.loadings[COMMON] += (stream.shocks - book.shocks) * _shock_loading(p, years)
    for lag in range(2):
        span = p.lag_seconds[lag]
        book.lags[lag] *= span / (span + seconds)
        book.lags[lag] -= move * span / (span + seconds / 2)
    variances.set_drift(p, parts, stream.multiples, variances.clock(seconds, years), move)
    book.cov[LEVEL, LEVEL] += parts[LEVEL_DRIFT]
    lasting = 1 / math.sqrt(1 + parts[BASIS_DRIFT] / p.basis_range**2)
    kalman.revert(book.means, book.cov, BASIS, lasting, 0.0)
    book.cov[BASIS, BASIS] += parts[BASIS_DRIFT]
    for factor in range(SKEW, BASIS):
        # A part of the curve that never trades must not grow ever more uncertain.
        room = max(p.max_shape_variance - book.cov[factor, factor], 0.0)
        book.cov[factor, factor] += min(parts[SHAPE_DRIFT] * p.shape_speeds[factor - SKEW], room)


@formula
def _load_offset(book: Record, contract: Record, key: int) -> None:
    """Bring the contract's offset into the filter, in place of the least recently used."""
    if book.holders[contract.state] != key:
        oldest, oldest_use = FACTORS, np.inf
        for state in range(FACTORS, STATES):
            if book.last_used[state] < oldest_use:
                oldest, oldest_use = state, book.last_used[state]
        kalman.restart(book.means, book.cov, oldest, contract.offset, contract.variance)
        book.holders[oldest], contract.state = key, oldest
    book.last_used[contract.state] = book.trades + 1


@tight
def _see_quote(
    p: Record, book: Record, contract: Record, forecast: Record, vol: float, noise: float
) -> None:
    """Correct the filter, and the forecast, by a mid or a mark."""
    error, covariances = bounded(math.log(vol)) - forecast.fair, forecast.covariances
    jump = _confirm_jump(p, book, covariances, _excess(p, error, forecast.variance + noise))
    forecast.variance += jump
    total = forecast.variance + noise + forecast.lift**2
    total /= min(_weight(p, error, total), 1.0)
    forecast.fair += forecast.variance * error / total
    forecast.curve += (forecast.variance - covariances[contract.state]) * error / total
    forecast.shock += covariances[LEVEL] * error / total
    kalman.correct(book.means, book.cov, covariances, error, total)
    forecast.variance = kalman.project(book.cov, book.loadings, contract.state, covariances)


@formula
def _see_print(
    p: Record, stream: Record, book: Record, contract: Record, trade: Record, forecast: Record
) -> bool:
    """Correct the filter by the trade's volatility. Returns whether it was news."""
    log_vol, covariances = bounded(math.log(trade.outcome)), forecast.covariances
    value = time_value(trade.outcome, forecast.ratio, trade.years)
    payoff = intrinsic(forecast.ratio, trade.is_call)
    price = (value + payoff) * trade.forward
    by_price = abs(price - contract.price) / (trade.forward * forecast.vega)
    change = min(by_price, abs(log_vol - contract.log_vol))
    is_news = not (contract.price > 0 and change < p.same_print * math.sqrt(forecast.noise))
    error, total = log_vol - forecast.fair, forecast.noise + forecast.variance
    outlier, jump = _excess(p, error, total), 0.0
    size = min(abs(error) / math.sqrt(total), p.max_error)
    book.error_size += p.error_rate * (size - book.error_size)

    # A print on the floor says little about the curve beneath it.
    damped = total + forecast.lift**2
    if is_news:
        if book.trades > 0:
            variances.adapt(p, stream, book, contract, forecast, error, _weight(p, error, total))
        if payoff == 0:
            learn_floor(p, stream.floor, value, trade.contract)
        jump = _confirm_jump(p, book, covariances, outlier)
    else:
        # More fills of one order tell nothing new.
        age = max(trade.time - contract.time, 1e-3)
        damped += p.repeat_noise * forecast.noise + total * p.repeat_seconds / age
    damped = (damped + jump) / min(_weight(p, error, total + jump), 1.0)

    unexplained = 1 - (forecast.variance + jump) / damped
    forecast.shock += covariances[LEVEL] * error / damped
    contract.sensitivity *= forecast.kept * unexplained
    variances.track_sensitivities(p, book, contract, covariances, error, damped)
    kalman.correct(book.means, book.cov, covariances, error, damped)
    # An outlier moves little, but leaves room for the next to confirm it.
    book.cov[LEVEL, LEVEL] += p.level_jump * outlier**2
    book.cov[contract.state, contract.state] += p.offset_jump * outlier**2
    contract.log_vol, contract.price, contract.residual = log_vol, price, error * unexplained
    return is_news


@formula
def _confirm_jump(p: Record, book: Record, covariances: np.ndarray, outlier: float) -> float:
    """Two outliers in a row on one side are a jump. Returns the variance added to the level."""
    confirmed = outlier * book.outlier > 0
    jump = p.confirmed_jump * min(outlier**2, book.outlier**2) if confirmed else 0.0
    book.cov[LEVEL, LEVEL] += jump
    covariances[LEVEL] += jump
    book.outlier = outlier
    return jump


@formula
def _weight(p: Record, error: float, variance: float) -> float:
    """An error's weight under Student's t."""
    return (p.tails + 1) / (p.tails + error * error / variance)


@formula
def _excess(p: Record, error: float, variance: float) -> float:
    """The signed part of an error that its variance cannot explain, up to 1."""
    return math.copysign(math.sqrt(min(max(error * error - p.outlier * variance, 0.0), 1.0)), error)


@formula
def _share(
    p: Record, book: Record, stream: Record, shock: float, years: float, is_news: bool
) -> None:
    """After a correction of `shock` to the level, follow it and pass on what others can use."""
    mean, loadings = book.means, book.loadings
    level = mean[LEVEL] + mean[BETA] * loadings[BETA] + mean[COMMON] * loadings[COMMON]
    book.log_atm += (p.atm_rate + 1 / (book.trades + 2)) * (bounded(level) - book.log_atm)
    if book.trades > p.settled_trades:
        shock = min(max(shock, -p.max_shock), p.max_shock)
        stream.shocks += p.shock_share * shock / _shock_loading(p, years)
    book.shocks = stream.shocks
    if is_news:
        stream.trades += 1
        rate = max(p.inherit_rate, 1 / stream.trades)
        stream.factors[LEVEL] += rate * (book.log_atm - stream.factors[LEVEL])
        if book.trades > p.settled_trades:
            for factor in range(SKEW, FACTORS):
                stream.factors[factor] += p.inherit_rate * (mean[factor] - stream.factors[factor])


@formula
def _band(p: Record, book: Record) -> float:
    return p.first_band * math.exp(book.log_band) * (1 + p.band_wing * book.loadings[WINGS])


@formula
def _learn_band(p: Record, book: Record, stream: Record, trade: Record, bare: float) -> None:
    """Widen it after a miss and narrow it after a hit, so that one in ten misses.

    The filter's own variances will not do: they are tuned to make its forecasts accurate.
    """
    vol = trade[MARK] if trade.is_quote else trade.outcome
    vol = trade[MID] if trade.quote_age == 0 and trade[MID] > 0 else vol
    is_miss = abs(math.log(vol) - bare) > _band(p, book)
    rate = p.band_rate * (1 + 2 * p.band_youth / (p.band_youth + book.trades))
    book.log_band = min(
        max(book.log_band + rate * (is_miss - MISSES), -_MAX_LOG_BAND), _MAX_LOG_BAND
    )
    stream.log_band += p.inherit_rate * (book.log_band - stream.log_band)


@tight
def _draw(
    state: Record, book_key: np.uint64, stream_key: np.uint64, years: float, curve: np.ndarray
) -> bool:
    p, stream, parts = state.parameters, _stream(state, stream_key), state.forecast.parts
    state.book = read(state.books, book_key)
    book, loadings = state.book, state.book.loadings
    loadings[COMMON] += (stream.shocks - book.shocks) * _shock_loading(p, years)
    loadings[BASIS] = loadings[STEADY_BASIS] = loadings[QUICK_LAG] = loadings[SLOW_LAG] = 0.0
    # A state of no variance stands in for the offset.
    kalman.restart(book.means, book.cov, FACTORS, 0.0, 0.0)
    for place, widths in enumerate(_CURVE_WIDTHS):
        load_curve(p, loadings, widths)
        ratio = math.exp(min(max(widths * math.exp(book.log_atm) * math.sqrt(years), -30.0), 30.0))
        vol = math.exp(bounded(kalman.dot(book.means, loadings)))
        variance = kalman.project(book.cov, loadings, FACTORS, state.forecast.covariances)
        variances.set_offset(p, parts, stream.multiples, 0.0, loadings[WINGS])
        variance += parts[OFFSET_SIZE] + p.vol_noise**2 * stream.multiples[VOL_NOISE]
        curve[0, place], curve[1, place], curve[2, place] = ratio, vol, math.sqrt(variance)
        curve[3, place] = _band(p, book)
    # Where little has traded, the filter knows that the curve is a guess.
    unit = p.band_unseen * min(curve[3]) / min(curve[2])
    for place in range(len(_CURVE_WIDTHS)):
        curve[3, place] = max(curve[3, place], unit * curve[2, place])
    return book.trades > 0
