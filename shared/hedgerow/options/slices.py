"""One book's smile, fitted to its live quotes and to what the experts make of its trades."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.native import Record
from hedgerow.options import mixture
from hedgerow.options.american import american_vol, on_forward, share_price
from hedgerow.options.bands import Bands, of_quotes
from hedgerow.options.black import black_price
from hedgerow.options.black_formula import normal_cdf, normal_pdf
from hedgerow.options.events import SECONDS_PER_YEAR
from hedgerow.options.implied_kernels import black_vol
from hedgerow.options.surveillance import NORMAL_QUANTILE
from hedgerow.options.trades import Curve

ENOUGH_QUOTES = 8
"""With this many, a book that has not traded is fitted to its quotes alone."""
UNSEEN_ERROR = 0.1
"""A book's error gains this for each width from the money to its strikes, and over its count."""
_ENOUGH_PAIRS, _SHARE_TURNS = 3, 8
_RATE_ERROR, _RATES = 0.05, (-0.1, 0.3)
"""How far a rate that is fitted may be from the last book's, and its limits."""
_CURVE_ROOM = 0.1
"""Without quotes, the share of the curve's interval that the fit keeps within."""
_MOVE_ERROR, _VOL_OF_VOL = 0.1, 1.5
"""A quote moves with the underlying. It widens by this share of that, and as volatility drifts."""
_LEAST_SPREAD = 1e-5
"""In widths."""


class Slice(NamedTuple):
    """A book as of its latest event."""

    forward: float
    rate: float
    by_quotes: bool
    """Whether they gave the forward."""
    law: mixture.Mixture
    strikes: np.ndarray
    errors: np.ndarray
    """At each of those shares of the forward, how closely the log volatility is known."""
    room: np.ndarray
    """And how far the law's time value lies below the ask."""
    bands: list[Bands]
    """Those of its curve and of its quotes, if it has each. The narrower holds."""


def fit_slice(
    market: np.void,
    years: float,
    quotes: np.ndarray,
    curve_at: Callable[[float], Curve | None],
    usual_rate: float,
    dividends: np.ndarray,
) -> Slice | None:
    """`quotes` are the book's live ones, in order of strike. None if there is nothing to fit."""
    forward, rate = float(market["forward"]), -math.log(market["discount"]) / years
    by_quotes, rows = False, np.empty((0, 5))
    if len(quotes):
        is_share = market["is_american"] and not is_levelled(market)
        is_fixed = market["has_rate"] or (market["is_american"] and not is_share)
        guess, error = (rate, 0.0) if is_fixed else (usual_rate, _RATE_ERROR)
        # Early exercise depends on the forward and the rate, and parity on early exercise.
        for turn in range(_SHARE_TURNS if is_share else 1):
            terms = forward if turn else math.nan, rate, years, market["time"], dividends
            rows = _prices(_on_share(quotes, *terms) if is_share else quotes, market, years)
            # Puts in the money have so much of it that they would bear out any rate.
            below = rows[rows[:, 0] <= forward] if turn else rows
            used = below if len(below) >= 2 * _ENOUGH_PAIRS else rows
            implied, discount, pairs = _parity(used, math.exp(-guess * years), error * years)
            if by_quotes := implied > 0 and pairs >= (_ENOUGH_PAIRS if is_levelled(market) else 1):
                forward, rate = implied, -math.log(discount) / years
                rate = rate if is_fixed else min(max(rate, _RATES[0]), _RATES[1])
    if not forward > 0:
        return None
    rows = quoted = _time_values(rows, forward, math.exp(-rate * years))
    bands = []
    if (market["trades"] or len(rows) < ENOUGH_QUOTES) and (curve := curve_at(forward)):
        room = 1.0 if len(rows) else _CURVE_ROOM
        drawn = _curve_rows(curve.strikes, curve.vols, curve.errors, years, room)
        bands.append(Bands(curve.strikes, curve.bands))
        rows = np.concatenate([rows, drawn])
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
    strikes, bids, asks, totals, errors = np.ascontiguousarray(rows.T)
    sure = np.flatnonzero(errors < 1)
    if not len(sure):
        return None
    nearest = np.sort(totals[sure[np.argsort(np.abs(np.log(strikes[sure])))[:5]]])
    width = nearest[len(nearest) // 2]
    least = _LEAST_SPREAD * width
    law = mixture.fit(strikes, bids - least, asks + least, width)
    # Where a strike has two quotes, the closer tells more.
    firsts = np.flatnonzero(np.append(True, strikes[1:] != strikes[:-1]))
    errors, asks = (np.minimum.reduceat(column, firsts) for column in (errors, asks))
    strikes = strikes[firsts]
    values = law.time_values(strikes)
    if len(quoted):
        bands.append(of_quotes(quoted, np.interp(quoted[:, 0], strikes, values), width, least))
    spare = np.maximum(asks - values, 0) + least
    return Slice(forward, rate, by_quotes, law, strikes, errors, spare, bands)


def error_at_the_money(fit: Slice, width: float, age: float) -> float:
    logs = np.log(fit.strikes)
    error = np.interp(0, logs, fit.errors) + UNSEEN_ERROR * max(logs[0], -logs[-1], 0) / width
    drift = NORMAL_QUANTILE * _VOL_OF_VOL * math.sqrt(age / SECONDS_PER_YEAR)
    return min(math.hypot(error, drift), 1.0)


def is_levelled(market: np.void) -> bool:
    """Whether the book's events came with a spot or a forward."""
    return market["spot"] > 0 or market["given_forward"] > 0


@kernel
def _on_share(
    quotes: np.ndarray, forward: float, rate: float, years: float, time: float, paid: np.ndarray
) -> np.ndarray:
    """The quotes with what early exercise adds on these terms, or nothing if there are none."""
    quotes, spot = quotes.copy(), share_price(forward, years, rate, time, paid)
    for quote in quotes:
        quote.exercise = 0.0
        if forward > 0:
            mid = (quote.bid + quote.ask) / 2
            option = on_forward(quote.is_call, quote.strike, years, forward, spot, rate, time, paid)
            vol = american_vol(mid, option)[0]
            european = black_price(vol, quote.strike, years, quote.is_call, forward)
            quote.exercise = mid - math.exp(-rate * years) * european
    # What is best exercised at once says nothing of the European price.
    return quotes[np.isfinite(quotes["exercise"])]


@kernel
def _prices(quotes: np.ndarray, market: Record, years: float) -> np.ndarray:
    """Rows of strike, bid, ask and whether it is a call: European, and as of the latest event."""
    rows, forward = np.empty((len(quotes), 5)), market.forward
    for i, quote in enumerate(quotes):
        move, age = 0.0, abs(market.time - quote.time) / SECONDS_PER_YEAR
        bid, ask, is_levelled = quote.bid - quote.exercise, quote.ask - quote.exercise, True
        if quote.given_forward > 0 and market.given_forward > 0:
            move = market.given_forward / quote.given_forward - 1
        elif quote.spot > 0 and market.spot > 0:
            move = market.spot / quote.spot - 1
        else:
            is_levelled = False
        if forward > 0 and (move != 0 or age > 0):
            mid = (bid + ask) / 2 / market.discount
            vol = black_vol(mid, quote.strike, years, quote.is_call, forward / (1 + move))
            total = vol * math.sqrt(years) if vol > 0 else 1e-9
            d1 = math.log(forward / quote.strike) / total + total / 2
            delta = forward * (normal_cdf(d1) - (not quote.is_call))
            slack = forward * total * normal_pdf(d1) * _VOL_OF_VOL * math.sqrt(age)
            unseen = 0.0 if is_levelled else (vol if vol > 0 else 1.0) * math.sqrt(age)
            slack += abs(delta) * (_MOVE_ERROR * abs(move) + unseen)
            bid, ask = bid + delta * move - slack, ask + delta * move + slack
        rows[i, 0], rows[i, 1], rows[i, 2] = quote.strike, bid, ask
        rows[i, 3], rows[i, 4] = quote.is_call, quote.bid > 0
    return rows


@kernel
def _parity(rows: np.ndarray, discount: float, error: float) -> tuple[float, float, int]:
    """The forward and the discount, by a robust regression of C - P on the strike.

    `error` is the standard deviation of the discount that is given.
    """
    strikes, gaps, spreads, count = np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows)), 0
    for i in range(1, len(rows)):
        put, call = rows[i - 1], rows[i]
        if put[0] == call[0] and put[4] and call[4]:
            strikes[count], gaps[count] = call[0], (call[1] + call[2] - put[1] - put[2]) / 2
            spreads[count] = (call[2] - call[1] + put[2] - put[1]) / 2 + 1e-6 * call[0]
            count += 1
    forward, prior, weights = math.nan, discount, np.empty(count)
    for iteration in range(12):
        total = centre = level = square = product = 0.0
        for i in range(count):
            miss = (gaps[i] - discount * (forward - strikes[i])) / spreads[i] if iteration else 0.0
            weights[i] = 1 / (spreads[i] ** 2 * (1 + miss * miss))
            total += weights[i]
            centre += weights[i] * strikes[i]
            level += weights[i] * gaps[i]
        centre, level = centre / total, level / total
        for i in range(count):
            square += weights[i] * (strikes[i] - centre) ** 2
            product -= weights[i] * (strikes[i] - centre) * (gaps[i] - level)
        discount = (prior + error**2 * product) / (1 + error**2 * square)
        discount = discount if discount > prior / 2 else prior
        forward = centre + level / discount
    return forward, discount, count


@kernel
def _time_values(prices: np.ndarray, forward: float, discount: float) -> np.ndarray:
    """Rows of strike, bid and ask as `mixture` takes them, and then total volatility and error."""
    rows, count = np.empty((len(prices), 5)), 0
    for price in prices:
        strike = price[0] / forward
        payoff = max(1 - strike if price[3] else strike - 1, 0.0)
        bid, ask = price[1] / discount / forward - payoff, price[2] / discount / forward - payoff
        # A quote that no law can meet would only bend the rest.
        if ask > 0 and bid < min(strike, 1.0):
            low = black_vol(bid, strike, 1.0, strike >= 1, 1.0)
            high = black_vol(ask, strike, 1.0, strike >= 1, 1.0)
            row, count = rows[count], count + 1
            row[0], row[1], row[2], row[3] = strike, bid, ask, (low + high) / 2
            row[4] = min(math.log(high / low) / 2, 1.0) if high >= low else 1.0
    return rows[:count]


@kernel
def _curve_rows(
    strikes: np.ndarray, vols: np.ndarray, errors: np.ndarray, years: float, room: float
) -> np.ndarray:
    rows = np.empty((len(strikes), 5))
    for i, strike in enumerate(strikes):
        error = min(NORMAL_QUANTILE * errors[i], 0.99)
        rows[i, 0], rows[i, 3], rows[i, 4] = strike, vols[i] * math.sqrt(years), error
        for side in range(2):
            vol = vols[i] * math.exp((2 * side - 1) * room * error)
            rows[i, 1 + side] = black_price(vol, strike, years, strike >= 1, 1.0)
    return rows
