"""Elementary functions for kernels, without calls or branches, so that their loops vectorise.

Each is a fixed sequence of IEEE operations. It gives the same bits in a vector lane as in scalar
code, and on every processor. Errors are below 1e-15, relative.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, int64

from hedgerow.compiled import instructions, lanewise

EPSILON = 2.0**-52
SMALLEST_NORMAL = 2.0**-1022
FRACTION_BITS = 52
EXPONENT_BIAS = 1023
# ln 2 as a double, and what that leaves out.
LN2, LN2_RESIDUE = math.log(2), 2.3190468138462996e-17
# Adding this rounds a number to an integer, which then stands in the sum's low bits.
ROUNDER = 1.5 * 2.0**52

EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(1, 14))
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(11))


@instructions
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return float64(float64, float64, float64), lambda _, builder, __, args: builder.fma(*args)


@instructions
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule, unrolled, on a tuple of floats with the constant term first."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        *lower, total = (builder.extract_value(args[1], k) for k in range(len(coefficients)))
        for coefficient in reversed(lower):
            total = builder.fma(total, args[0], coefficient)
        return total

    return float64(float64, coefficients), emit


@instructions
def _bits(typing: Any, x: Any) -> Any:
    return int64(float64), lambda _, builder, __, args: builder.bitcast(*args, ir.IntType(64))


@instructions
def _from_bits(typing: Any, bits: Any) -> Any:
    return float64(int64), lambda _, builder, __, args: builder.bitcast(*args, ir.DoubleType())


@lanewise
def _power_of_two(k: float) -> float:
    """2^k, for a whole k from -1022 to 1023."""
    return _from_bits((_bits(k + ROUNDER) + EXPONENT_BIAS) << FRACTION_BITS)


@lanewise
def small_expm1(x: float) -> float:
    """e^x - 1, for |x| up to ln(2)/2."""
    return x * polynomial(x, EXPM1_SERIES)


@lanewise
def exp(x: float) -> float:
    """e^x, as 2^k·e^rest with k whole.

    >>> exp(0.0), exp(-1e9), exp(1e9)
    (1.0, 0.0, inf)
    """
    # Past these limits e^x is 0 or infinite anyway. NaN passes through.
    x = -800.0 if x < -800.0 else x
    x = 800.0 if x > 800.0 else x
    k = fma(x, 1 / LN2, ROUNDER) - ROUNDER
    rest = fma(k, -LN2_RESIDUE, fma(k, -LN2, x))
    # 2^k goes in two halves, so that the result may overflow or be subnormal.
    half = fma(k, 0.5, ROUNDER) - ROUNDER
    return (1.0 + small_expm1(rest)) * _power_of_two(half) * _power_of_two(k - half)


@lanewise
def _split(x: float) -> tuple[float, float]:
    """(m, k) such that x = m·2^k and 1 <= m < 2, for a positive x."""
    subnormal = x < SMALLEST_NORMAL
    bits = _bits(x * (2.0**64 if subnormal else 1.0))
    fraction = _from_bits(bits & (2**FRACTION_BITS - 1) | _bits(1.0))
    biased = _from_bits((bits >> FRACTION_BITS) & 0x7FF | _bits(ROUNDER)) - ROUNDER
    return fraction, biased - (EXPONENT_BIAS + 64.0 if subnormal else EXPONENT_BIAS + 0.0)


@lanewise
def log_ratio(a: float, b: float) -> float:
    """ln(a/b) for positive finite numbers, else NaN.

    The ratio is never formed, so it cannot overflow, nor lose digits when it is near 1:
    ln(a/b) = 2 atanh((a - b)/(a + b)), once powers of two have brought a and b together.
    """
    top, top_power = _split(a)
    bottom, bottom_power = _split(b)
    too_high, too_low = top > math.sqrt(2) * bottom, bottom > math.sqrt(2) * top
    top *= 0.5 if too_high else 2.0 if too_low else 1.0
    power = top_power - bottom_power + (1.0 if too_high else -1.0 if too_low else 0.0)
    z = (top - bottom) / (top + bottom)
    result = fma(z, polynomial(z * z, ATANH_SERIES), power * LN2)
    return result if (a > 0.0) & (a < np.inf) & (b > 0.0) & (b < np.inf) else np.nan


@lanewise
def log(x: float) -> float:
    """ln x.

    >>> log(1.0), log(0.0), log(-1.0)
    (0.0, -inf, nan)
    """
    result = log_ratio(x, 1.0)
    return -np.inf if x == 0.0 else np.inf if x == np.inf else result
