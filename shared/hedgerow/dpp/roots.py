"""The real roots of a polynomial in one variable."""

import functools
from typing import Any, NamedTuple

from gmpy2 import mpq

from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import Rational


class Root(NamedTuple):
    """A real root. Its ends are equal if it is rational, and strictly enclose it if not."""

    low: Rational
    high: Rational
    multiplicity: int


@functools.lru_cache(maxsize=256)
def real_roots(polynomial: Polynomial, axis: int) -> tuple[Root, ...]:
    """All of them, by FLINT's exact factoring and certified root isolation.

    >>> cubic = Polynomial(1, {(3,): mpq(1), (1,): mpq(-2)})
    >>> [(round(float(low), 6), low == high) for low, high, _ in real_roots(cubic, 0)]
    [(-1.414214, False), (0.0, True), (1.414214, False)]
    """
    # Imported here because most programs have only linear events.
    from flint import fmpq, fmpq_poly

    terms = (polynomial.coefficient(axis, power) for power in range(polynomial.degree + 1))
    exact = fmpq_poly([fmpq(int(term.numerator), int(term.denominator)) for term in terms])
    roots = []
    factors: Any = exact.factor()[1]
    for factor, multiplicity in factors:
        if factor.degree() == 1:
            root = mpq(str(-factor[0] / factor[1]))
            roots.append(Root(root, root, multiplicity))
        else:
            balls = (root.real for root, _ in factor.complex_roots() if root.imag.is_zero())
            roots += [Root(_exact(b.lower()), _exact(b.upper()), multiplicity) for b in balls]
    return tuple(sorted(roots))


def _exact(end: Any) -> Rational:
    mantissa, exponent = map(int, end.man_exp())
    return mantissa * mpq(2) ** exponent
