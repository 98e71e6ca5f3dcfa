"""Solves Black's formula for the total volatility s, in the notation of `black_formula`.

The equation is ln c(s) = ln c, or ln(1 - c(s)) = ln(1 - c) in the upper half where c > 1/2. Its
right side is kept as a ratio `part / whole`, which may be too small for a double.
"""

import math

from hedgerow.compiled import lanewise
from hedgerow.fastmath import log_ratio, polynomial
from hedgerow.options.black_formula import bracket, log_slope

# (u/h)² as a rational function of u in Bachelier's model, derived in tests/options/fits.py.
BACHELIER_TOP = (
    6.282537590972352,
    1.1265234529119545,
    0.19003146784378674,
    0.012630727117420486,
    5.248471389970192e-05,
)
BACHELIER_BOTTOM = (1.0, 0.17837697687290913, 0.02394647785444094, 0.00010488347214042764)

# A step's error is about the fifth power of its size, so one this small leaves only rounding.
LAST_STEP = 4e-3


@lanewise
def first_guess(x: float, part: float, whole: float, mean: float, upper: bool) -> float:
    """An estimate of s. `mean` is the geometric mean of F and K, in the units of `part`.

    In the lower half it is Bachelier's volatility with a correction of order s², and is usually
    within 0.1%. There u = ln(1 + x·mean/part) determines h.
    """
    # The floor changes nothing that matters, and avoids 0/0 at the money.
    distance = max(x * mean, 1e-6 * part)
    u = log_ratio(whole if upper else part + distance, part)
    u_over_h = math.sqrt(polynomial(u, BACHELIER_TOP) / polynomial(u, BACHELIER_BOTTOM))
    h = u / u_over_h
    bachelier = distance / (mean * h)
    tt = 0.25 * bachelier * bachelier
    correction = tt / max(polynomial(h, (6.0, 1.1, 2.0)) - 2.5 * tt, tt)
    # In the upper half u = -ln(1 - c) gives t - h roughly. In the lower, t - h < 0.68.
    depth = math.sqrt(2.0 * u) - 0.55 if upper else 0.68
    from_depth = depth + math.sqrt(depth * depth + 2.0 * x)
    return from_depth if upper else min(bachelier * (1.0 + correction), from_depth)


@lanewise
def improve(s: float, x: float, part: float, whole: float, upper: bool) -> tuple[float, bool]:
    """One step of Householder's fifth-order method, and whether it was the last one needed.

    With g(s) the logarithm of the share, `g1` is s·g', and `gk` is s^(k-1) times the ratio of
    g's derivative of order k to g'.
    """
    h, t = x / s, 0.5 * s
    share_over_slope = bracket(h, t, upper)
    error = log_ratio(share_over_slope * whole, part) + log_slope(h, t)
    inverse_g1 = (-share_over_slope if upper else share_over_slope) / s
    newton, g1 = -error * inverse_g1, 1.0 / inverse_g1

    hh, tt = h * h, t * t
    g2 = hh - tt - g1
    g2_rate = -3.0 * hh - tt - g1 * g2
    g3 = g2 * g2 + g2_rate
    g4 = g2 * (g3 + 2.0 * g2_rate) + 12.0 * hh - g1 * g3

    top = polynomial(newton, (1.0, g2, g3 * (1 / 6)))
    bottom = polynomial(newton, (1.0, 1.5 * g2, 0.25 * g2 * g2 + g3 * (1 / 3), g4 * (1 / 24)))
    size = abs(newton) * (2.0 + abs(g2))
    # Far from the root the higher derivatives mislead, and Newton's own step is safer.
    step = newton * top / bottom if size < 1.0 else max(newton, -0.5)
    return s + s * step, not size > LAST_STEP
