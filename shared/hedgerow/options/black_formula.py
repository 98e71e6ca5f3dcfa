"""Black's formula in a form that keeps its digits in the tails.

With moneyness x = |ln(F/K)| and total volatility s = vol·√years, write h = x/s and t = s/2. An
option's time value, as a share of the largest possible one, min(F, K), is

    c = φ(h - t)·[R(h - t) - R(h + t)],    1 - c = φ(h - t)·[R(t - h) + R(t + h)],

where R(z) = Φ(-z)/φ(z) is the Mills ratio. Since dc/ds = φ(h - t), each bracket is a share
divided by its slope.
"""

import math

from hedgerow.compiled import lanewise
from hedgerow.fastmath import exp, fma, log_ratio, polynomial

LOG_SQRT_TAU = math.log(math.tau) / 2

# A rational fit on [-1, infinity), derived in tests/options/fits.py.
MILLS_TOP = (
    1.2533141373155001,
    2.029141370186748,
    1.6292178311590977,
    0.8368669108383695,
    0.3014077514262624,
    0.07909867618698828,
    0.015280922051805333,
    0.0021455076663458063,
    0.00020989542385077344,
    1.2967993251345776e-05,
    3.8657657436996083e-07,
)
MILLS_BOTTOM = (
    1.0,
    2.4169051317612475,
    2.7283390432240857,
    1.9021317412158185,
    0.9118043818723035,
    0.3162727429949482,
    0.08121824802600248,
    0.015490044319392772,
    0.0021584756596338384,
    0.00021028200042492087,
    1.2967993251346293e-05,
    3.8657657436996067e-07,
)

# Below this t the difference of two Mills ratios cancels, and a series takes over.
SERIES_LIMIT = 0.05


@lanewise
def moneyness(strike: float, forward: float, residue: float) -> float:
    """x, where F is `forward` plus a `residue` too small for it to hold."""
    return abs(log_ratio(forward, strike) + residue / forward)


@lanewise
def mills(z: float) -> float:
    """R(z), for z from -1 to 1e25."""
    return polynomial(z, MILLS_TOP) / polynomial(z, MILLS_BOTTOM)


@lanewise
def normal_pdf(x: float) -> float:
    """φ(x)."""
    return exp(-0.5 * x * x - LOG_SQRT_TAU)


@lanewise
def normal_cdf(x: float) -> float:
    """Φ(x)."""
    z = min(abs(x), 40.0)
    tail = normal_pdf(z) * mills(z)
    return 1.0 - tail if x > 0 else tail


@lanewise
def _difference_series(h: float, t: float, ratio: float) -> float:
    """R(h - t) - R(h + t) = 2·Σ M[k]·t^k/k! over odd k, given `ratio` = R(h).

    M[k] is (-1)^k times R's derivative of order k. So M[1] = 1 - h·R, M[3] = (h² + 3)·M[1] - 1
    and M[k + 2] = (h² + 2k + 1)·M[k] - k(k - 1)·M[k - 2].
    """
    hh, tt = h * h, t * t
    m1 = fma(-h, ratio, 1.0)
    m3 = fma(hh + 3.0, m1, -1.0)
    m5 = fma(hh + 7.0, m3, -6.0 * m1)
    m7 = fma(hh + 11.0, m5, -20.0 * m3)
    m9 = fma(hh + 15.0, m7, -42.0 * m5)
    terms = (m1, m3 * (1 / 6), m5 * (1 / 120), m7 * (1 / 5040), m9 * (1 / 362880))
    return 2.0 * t * polynomial(tt, terms)


@lanewise
def bracket(h: float, t: float, upper: bool) -> float:
    """The bracket of 1 - c if `upper`, else of c. Needs t - h >= -1 or h - t >= -1 in turn."""
    narrow = (t < SERIES_LIMIT) & (not upper)
    near = mills(t - h if upper else h if narrow else h - t)
    far = mills(h + t)
    series = _difference_series(h, t, near)
    return near + far if upper else series if narrow else near - far


@lanewise
def log_slope(h: float, t: float) -> float:
    """ln(dc/ds)."""
    return fma(-0.5 * (h - t), h - t, -LOG_SQRT_TAU)


@lanewise
def share(x: float, s: float) -> float:
    """c, for s >= 0."""
    h, t = x / s, 0.5 * s
    upper = t - h > 0.5
    slope = exp(log_slope(h, t))
    # Where the slope underflows or s is 0, the bracket need not be finite.
    part = slope * bracket(h, t, upper) if slope > 0.0 else 0.0
    return 1.0 - part if upper else part
