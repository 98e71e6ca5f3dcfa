"""American options: what early exercise adds to the European price, and the volatility of a price.

The share less the present value of its cash dividends is lognormal (the escrowed model), so the
European price is Black's, on the forward. Without cash dividends the exercise boundary is solved
from its integral equation (Andersen, Lake and Offengenden, 2016). With them, a lattice is used.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from hedgerow.compiled import allocating, formula, kernel
from hedgerow.errors import InputError
from hedgerow.fastmath import exp, log
from hedgerow.options.black import black_price
from hedgerow.options.black_formula import normal_cdf
from hedgerow.options.black_inputs import as_columns
from hedgerow.options.events import SECONDS_PER_YEAR, STYLES
from hedgerow.options.implied_kernels import (
    ABOVE_MAXIMUM,
    BELOW_INTRINSIC,
    INVALID,
    NO_TIME_VALUE,
    OK,
    discounted_vol,
)

DIVIDEND = np.dtype([("time", "f8"), ("amount", "f8")])
"""`time` is when the share goes ex, in epoch seconds."""

# The boundary is solved at NODES times, each by a quadrature of POINTS - 1 points.
NODES, POINTS, ITERATIONS, PRICE_POINTS = 7, 8, 7, 32
# The lattice has this many nodes in a standard deviation, out to five of them.
DENSITY = 20
_HALF = 5 * DENSITY
_MOST_VOL, _TOLERANCE = 20.0, 1e-9


class American(NamedTuple):
    """`spot` is net of the `dividends` between `time` and expiry. Those are in order of time."""

    is_call: bool
    strike: float
    years: float
    spot: float
    rate: float
    payout: float
    time: float
    dividends: np.ndarray


def _quadrature(points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """√t, √(1 - t) and weights for t from 0 to 1. Taking t = sin²θ smooths both ends."""
    nodes, weights = legendre.leggauss(points)
    angles = (nodes + 1) * math.pi / 4
    return np.sin(angles), np.cos(angles), weights * np.sin(2 * angles) * math.pi / 4


def _interpolation(roots: np.ndarray) -> np.ndarray:
    """Row j gives the part of node j in the Chebyshev interpolant at `roots`. It is 0 at 0."""
    basis = np.linalg.inv(chebyshev.chebvander(2 * np.append(0, _NODE_ROOTS) - 1, NODES))
    return np.ascontiguousarray((chebyshev.chebvander(2 * roots - 1, NODES) @ basis).T[1:])


# Square roots of shares of the option's life. Each node's last point stands for the expiry.
_NODE_ROOTS = (1 - np.cos(np.arange(1, NODES + 1) * math.pi / NODES)) / 2
_AHEAD, _LEFT, _WEIGHTS = (
    np.outer(_NODE_ROOTS**power, np.append(values, last)).ravel()
    for values, last, power in zip(_quadrature(POINTS - 1), (1, 0, 0), (1, 1, 2), strict=True)
)
_PRICE_AHEAD, _PRICE_LEFT, _PRICE_WEIGHTS = _quadrature(PRICE_POINTS)
_AT_POINTS, _AT_PRICE_POINTS = _interpolation(_LEFT), _interpolation(_PRICE_LEFT)


@allocating
def _put_premium(moneyness: float, total: float, rate: float, payout: float) -> float:
    """For a put with a strike of 1 and a life of 1, at a spot of `moneyness` and a rate above 0.

    The boundary at τ years to go is B = N / D, where d± are those of B(τ) / B(τ - t) over t years:

        N = e^(-rτ) Φ(d-) + r ∫ e^(-rt) Φ(d-) dt,    D = e^(-qτ) Φ(d+) + q ∫ e^(-qt) Φ(d+) dt.

    It is held as a depth, ln(B(0) / B), whose square is smooth in √τ.
    """
    size, drift = NODES * POINTS, rate - payout - total * total / 2
    start = math.log(rate / payout) if payout > rate else 0.0
    room = np.empty((7, size))
    earned, paid, gaps, above, below, depths = room[0], room[1], room[2], room[3], room[4], room[5]
    scales = room[6]
    for i in range(size):
        is_expiry, ahead = _WEIGHTS[i] == 0, _AHEAD[i] * _AHEAD[i]
        earned[i] = exp(-rate * ahead) * (1.0 if is_expiry else rate * _WEIGHTS[i])
        paid[i] = exp(-payout * ahead) * (1.0 if is_expiry else payout * _WEIGHTS[i])
        scales[i] = 1 / (total * _AHEAD[i])
    # The first guess bends from the boundary at expiry towards that of a perpetual put.
    power = (drift + math.sqrt(drift * drift + 2 * rate * total * total)) / (total * total)
    deepest = max(start + math.log1p(1 / power), 1e-12)
    for node in range(NODES):
        reached = (0.64 if payout > rate else 2.0) * total * _NODE_ROOTS[node]
        depths[node] = deepest * reached / (deepest + reached)

    for _ in range(ITERATIONS):
        gaps[:] = 0.0
        for node in range(NODES):
            square = depths[node] * depths[node]
            for i in range(size):
                gaps[i] += _AT_POINTS[node, i] * square
        for i in range(size):
            gaps[i] = start if _WEIGHTS[i] == 0 else math.sqrt(max(gaps[i], 0.0))
        for node in range(NODES):
            for i in range(POINTS):
                gaps[node * POINTS + i] -= depths[node]
        for i in range(size):
            lower = (gaps[i] + drift * _AHEAD[i] * _AHEAD[i]) * scales[i]
            above[i] = earned[i] * normal_cdf(lower)
            below[i] = paid[i] * normal_cdf(lower + total * _AHEAD[i])
        for node in range(NODES):
            top = bottom = 0.0
            for i in range(POINTS):
                top += above[node * POINTS + i]
                bottom += below[node * POINTS + i]
            if top > 0 and bottom > 0:
                depths[node] = min(max(start + log(bottom / top), 0.0), deepest)

    distance = math.log(moneyness) - start
    if distance + depths[NODES - 1] <= 0:
        return 0.0
    gaps[:] = 0.0
    for node in range(NODES):
        square = depths[node] * depths[node]
        for i in range(PRICE_POINTS):
            gaps[i] += _AT_PRICE_POINTS[node, i] * square
    for i in range(PRICE_POINTS):
        ahead, spread = _PRICE_AHEAD[i] * _PRICE_AHEAD[i], total * _PRICE_AHEAD[i]
        lower = (distance + math.sqrt(max(gaps[i], 0.0)) + drift * ahead) / spread
        interest = rate * exp(-rate * ahead) * normal_cdf(-lower)
        dividends = payout * moneyness * exp(-payout * ahead) * normal_cdf(-lower - spread)
        above[i] = _PRICE_WEIGHTS[i] * (interest - dividends)
    return above[:PRICE_POINTS].sum()


@formula
def escrow(dividends: np.ndarray, time: float, years: float, rate: float) -> float:
    """The value at `time` of the dividends that go ex after it, within `years`."""
    value = 0.0
    for dividend in dividends:
        wait = (dividend["time"] - time) / SECONDS_PER_YEAR
        if 0 < wait <= years:
            value += dividend["amount"] * math.exp(-rate * wait)
    return value


@allocating
def _lattice_premium(total: float, option: American) -> float:
    """The American less the European price on one trinomial lattice, whose errors then cancel.

    The nodes move with the forward, and a step ends at each ex-date. Values are as of now.
    """
    step, side, rate = total / DENSITY, 1.0 if option.is_call else -1.0, option.rate
    room = np.empty((5, 2 * _HALF + 1))
    spots, held, european, next_held, next_european = room[0], room[1], room[2], room[3], room[4]
    kept, discount = math.exp(-option.payout * option.years), math.exp(-rate * option.years)
    for i in range(len(spots)):
        spots[i] = option.spot * exp((i - _HALF) * step)
        payoff = max(side * (spots[i] * kept - option.strike * discount), 0.0)
        held[i] = european[i] = next_held[i] = next_european[i] = payoff

    end, owed = option.years, 0.0
    for place in range(len(option.dividends) - 1, -2, -1):
        start = 0.0
        if place >= 0:
            start = (option.dividends[place].time - option.time) / SECONDS_PER_YEAR
            if not 0 < start <= option.years:
                continue
        share = (end - start) / option.years * DENSITY**2
        steps = int(1.5 * share) + 1
        up = share / steps / (1 + math.exp(step))
        down = share / steps - up
        for k in range(steps + 1):
            now, moves = end - (end - start) * k / steps, 1.0 if k else 0.0
            rise, fall, stay = moves * up, moves * down, 1 - moves * (up + down)
            gain = side * math.exp(-option.payout * now)
            cost = side * (option.strike * math.exp(-rate * now) - owed)
            for i in range(2 * _HALF - 1):
                going_on = fall * held[i] + stay * held[i + 1] + rise * held[i + 2]
                next_held[i + 1] = max(going_on, gain * spots[i + 1] - cost)
            for i in range(2 * _HALF - 1):
                next_european[i + 1] = (
                    fall * european[i] + stay * european[i + 1] + rise * european[i + 2]
                )
            held, next_held, european, next_european = next_held, held, next_european, european
        if place >= 0:
            end, owed = start, owed + option.dividends[place].amount * math.exp(-rate * start)
    return held[_HALF] - european[_HALF]


@allocating
def american_price(vol: float, option: American) -> float:
    is_call, strike, years, spot, rate, payout, time, dividends = option
    forward, total = spot * math.exp((rate - payout) * years), max(vol * math.sqrt(years), 1e-6)
    price = math.exp(-rate * years) * black_price(vol, strike, years, is_call, forward)
    if math.isnan(price):
        return price
    owed = escrow(dividends, time, years, rate)
    # A call is a put on the strike, with the two rates exchanged.
    given, taken = (strike, spot) if is_call else (spot, strike)
    earned, paid = (payout, rate) if is_call else (rate, payout)
    if years > 0 and (owed > 0 or paid < earned <= 0):
        price += _lattice_premium(min(total, 50.0), option)
    elif years > 0 and earned > 0:
        price += taken * max(_put_premium(given / taken, total, earned * years, paid * years), 0.0)
    return max(price, spot + owed - strike if is_call else strike - spot - owed)


@allocating
def american_vol(price: float, option: American) -> tuple[float, int]:
    """The volatility and its status, by the secant method within a bracket."""
    is_call, strike, years, spot, rate, payout, _, _ = option
    forward, discount = spot * math.exp((rate - payout) * years), math.exp(-rate * years)
    high, status = discounted_vol(price, strike, years, is_call, forward, discount)
    if status != OK and status != ABOVE_MAXIMUM:
        return high, status
    high = high if status == OK else _MOST_VOL
    excess, rounding = american_price(high, option) - price, 1e-12 * max(strike, spot)
    if excess <= rounding and status != OK:
        return np.nan, status
    # An option that is best exercised now is worth its payoff over a whole range of volatilities.
    margin = price - american_price(0.0, option)
    if margin <= rounding and margin < price:
        return np.nan, BELOW_INTRINSIC if margin < -rounding else NO_TIME_VALUE
    low, last = 0.0, high
    vol = discounted_vol(price - excess, strike, years, is_call, forward, discount)[0]
    for _ in range(60):
        if abs(vol - last) <= _TOLERANCE * last:
            break
        vol = vol if low < vol < high else (low + high) / 2
        error = american_price(vol, option) - price
        low, high = (low, vol) if error > 0 else (vol, high)
        last, vol, excess = vol, vol - error * (vol - last) / (error - excess), error
        vol = last if high - low <= _TOLERANCE * high else vol
    return vol if low <= vol <= high else last, OK


@formula
def on_forward(
    is_call: bool,
    strike: float,
    years: float,
    forward: float,
    spot: float,
    rate: float,
    time: float,
    dividends: np.ndarray,
) -> American:
    """The option whose yield gives this forward. With no spot or dividend, it is on a future."""
    owed = escrow(dividends, time, years, rate)
    if not spot > owed:
        spot = owed + forward * (math.exp(-rate * years) if owed > 0 else 1.0)
    payout = rate - math.log(forward / (spot - owed)) / years
    payout = payout if abs(payout * years) > 1e-12 else 0.0
    return American(is_call, strike, years, spot - owed, rate, payout, time, dividends)


@formula
def share_price(
    forward: float, years: float, rate: float, time: float, dividends: np.ndarray
) -> float:
    """The spot of a share that has this forward, and pays nothing but these dividends."""
    return forward * math.exp(-rate * years) + escrow(dividends, time, years, rate)


@kernel
def premiums(
    vols: np.ndarray,
    moves: np.ndarray,
    years: float,
    forward: float,
    spot: float,
    time: float,
    strikes: np.ndarray,
    is_call: np.ndarray,
    rate: float,
    dividends: np.ndarray,
) -> np.ndarray:
    """What early exercise adds to each option, once its forward is multiplied by its `moves`."""
    added, owed = np.empty(len(vols)), escrow(dividends, time, years, rate)
    for i, vol in enumerate(vols):
        terms = is_call[i], strikes[i], years, forward * moves[i]
        option = on_forward(*terms, owed + (spot - owed) * moves[i], rate, time, dividends)
        european = black_price(vol, strikes[i], years, is_call[i], forward * moves[i])
        added[i] = max(american_price(vol, option) - math.exp(-rate * years) * european, 0.0)
    return added


def schedule(dividends: Iterable[tuple[float, float]] | None, unit: float = 1.0) -> np.ndarray:
    """Pairs of a time, in this `unit` of seconds, and an amount."""
    try:
        given = () if dividends is None else dividends
        pairs = np.array(sorted((time * unit, amount) for time, amount in given), DIVIDEND)
    except (TypeError, ValueError):
        raise InputError("dividends are pairs of numbers: years from now, and cash") from None
    if not (np.isfinite(pairs["time"] + pairs["amount"]) & (pairs["amount"] >= 0)).all():
        raise InputError("a dividend needs a finite time, and an amount of zero or more")
    return pairs


def convert(
    to_vol: bool,
    arguments: tuple,
    is_forward: Any,
    style: Any,
    dividends: np.ndarray,
    time: Any = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Volatilities of prices, or the reverse, and statuses. `arguments` are for `as_columns`."""
    words, places = np.unique(np.asarray(style, str), return_inverse=True)
    if unknown := [word for word in words.tolist() if word.lower() not in STYLES]:
        raise InputError(f"style must be european or american, not {unknown[0]!r}")
    american = np.array([STYLES[word.lower()] == "american" for word in words], bool)[places]
    shape, given, terms = as_columns(*arguments)
    own = (c[0] if len(c) != len(given) else c.reshape(shape) for c in terms)
    try:
        columns = np.broadcast_arrays(given.reshape(shape), *own, american, is_forward, time)
    except ValueError:
        raise InputError(f"style has the shape {american.shape}, and the rest {shape}") from None
    rows = np.stack(columns, axis=-1, dtype=float).reshape(-1, len(columns))
    values, statuses = _convert(to_vol, rows, dividends)
    return values.reshape(columns[0].shape), statuses.reshape(columns[0].shape)


@kernel
def _convert(
    to_vol: bool, rows: np.ndarray, dividends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values, statuses = np.full(len(rows), np.nan), np.full(len(rows), OK, np.uint8)
    for i in range(len(rows)):
        given, strike, years, call, spot, rate, payout, is_american, is_forward, time = rows[i]
        owed, discount = escrow(dividends, time, years, rate), math.exp(-rate * years)
        forward = spot if is_forward else (spot - owed) * math.exp((rate - payout) * years)
        if to_vol and max(abs(rate), abs(payout)) > 1:
            statuses[i] = INVALID
        elif is_american and forward > 0 and 0 < years < np.inf:
            spot = np.nan if is_forward else spot
            option = on_forward(call > 0, strike, years, forward, spot, rate, time, dividends)
            if to_vol:
                values[i], statuses[i] = american_vol(given, option)
            else:
                values[i] = american_price(given, option)
        elif to_vol:
            values[i], statuses[i] = discounted_vol(
                given, strike, years, call > 0, forward, discount
            )
        else:
            values[i] = discount * black_price(given, strike, years, call > 0, forward)
    return values, statuses
