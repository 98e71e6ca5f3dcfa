"""Exact numbers, and the two ways between them and floats."""

import math
import numbers
import sys
from decimal import Context, Decimal
from typing import Any, TypeAlias

from gmpy2 import mpq

from hedgerow.dpp import limits
from hedgerow.errors import InputError

# gmpy2's rational, which has no type stubs. It is ten times as quick as `fractions.Fraction`.
# FLINT's compares and hashes so slowly that a chain takes twice as long with it.
Rational: TypeAlias = Any

ZERO, ONE = mpq(0), mpq(1)
LARGEST = mpq(sys.float_info.max)


def rational(number: object) -> Rational:
    """The number as it was written: a float counts as the shortest decimal that gives it.

    >>> str(rational(0.1))
    '1/10'
    """
    if isinstance(number, numbers.Rational):
        return sized(mpq(int(number.numerator), int(number.denominator)))
    if isinstance(number, numbers.Real | Decimal) and math.isfinite(number):
        if isinstance(number, Decimal):
            limits.within(abs(number.adjusted()), limits.NUMBER_BITS, "digits in a number")
        return mpq(repr(float(number)) if isinstance(number, numbers.Real) else number)
    raise InputError(f"expected a finite number, not {number!r}")


def bits(number: Rational) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def sized(number: Rational, copies: int = 1) -> Rational:
    """The number, unless it is too long, or a table of so many like it would be too large."""
    limits.within(bits(number), limits.NUMBER_BITS, "bits in a number")
    limits.within(bits(number) * copies, limits.TABLE_BITS, "bits in a table of outcomes")
    return number


def simplest_near(number: float, tolerance: float) -> Rational:
    """The first convergent of a solver's float that is within `tolerance` of it.

    >>> [str(simplest_near(x, 1e-6)) for x in (0.3333334, -1e-9)]
    ['1/3', '0']
    """
    top, bottom = float(number).as_integer_ratio()
    p, q, last_p, last_q = 1, 0, 0, 1
    while not q or (bottom and abs(p / q - number) > tolerance):
        whole, top, bottom = top // bottom, bottom, top % bottom
        p, q, last_p, last_q = whole * p + last_p, whole * q + last_q, p, q
    return mpq(p, q)


def nearest(number: Rational) -> float:
    return float(max(-LARGEST, min(number, LARGEST)))


def round_down(number: Rational) -> float:
    """A float that is not above `number`, whether it is read in binary or as it prints.

    >>> round_down(mpq(1, 4)), round_down(mpq(1, 10))
    (0.25, 0.09999999999999999)
    """
    value = nearest(number)
    while value > -math.inf and (mpq(value) > number or mpq(repr(value)) > number):
        value = math.nextafter(value, -math.inf)
    return value


def show(number: Rational) -> str:
    """A decimal if a short one is exact, and otherwise a fraction."""
    text = f"{nearest(number):.15g}"
    return text if abs(number) < 1e308 and mpq(text) == number else str(number)


def digits(number: Rational, rounding: str, count: int = 10) -> str:
    """The number for a reader, rounded in one of the `decimal` module's directions.

    >>> digits(mpq(2, 3), "ROUND_FLOOR", 3), digits(mpq(23, 50), "ROUND_CEILING")
    ('0.666', '0.46')
    """
    number = mpq(number)
    rounded = Context(count, rounding).divide(int(number.numerator), int(number.denominator))
    return f"{rounded.normalize():{'f' if -7 < rounded.adjusted() < 15 else 'e'}}"
