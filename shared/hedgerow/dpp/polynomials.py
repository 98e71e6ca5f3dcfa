"""Polynomials with exact coefficients, and their real roots."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gmpy2 import mpq

from hedgerow.dpp import limits
from hedgerow.dpp.rational import ONE, ZERO, Rational, sized

Monomial = tuple[int, ...]


class Polynomial:
    """`terms` maps the exponents of `arity` variables to a coefficient that is never zero."""

    __slots__ = ("arity", "terms")

    def __init__(self, arity: int, terms: dict[Monomial, Rational]) -> None:
        self.arity = arity
        self.terms = {monomial: value for monomial, value in terms.items() if value}

    @classmethod
    def number(cls, arity: int, value: Rational) -> Polynomial:
        return cls(arity, {(0,) * arity: value})

    @classmethod
    def line(cls, arity: int, axis: int, intercept: Rational, slope: Rational) -> Polynomial:
        return cls(arity, {(0,) * arity: intercept, unit(arity, axis): slope})

    @classmethod
    def sum(cls, arity: int, scaled: Iterable[tuple[Rational, Polynomial]]) -> Polynomial:
        terms: dict[Monomial, Rational] = {}
        for factor, polynomial in scaled:
            for monomial, value in polynomial.terms.items():
                terms[monomial] = terms.get(monomial, ZERO) + factor * value
        return cls(arity, terms)

    @property
    def degree(self) -> int:
        return max(map(sum, self.terms), default=0)

    @property
    def constant(self) -> Rational:
        return self.terms.get((0,) * self.arity, ZERO)

    @property
    def axes(self) -> list[int]:
        """The variables that appear."""
        return [axis for axis, powers in enumerate(zip(*self.terms, strict=True)) if any(powers)]

    @property
    def leading(self) -> Rational:
        """The coefficient of the last monomial in lexicographic order."""
        return self.terms[max(self.terms)] if self.terms else ZERO

    @property
    def largest(self) -> Rational:
        return max(map(abs, self.terms.values()), default=ZERO)

    def coefficient(self, axis: int, power: int = 1) -> Rational:
        return self.terms.get(unit(self.arity, axis, power), ZERO)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.sum(self.arity, [(ONE, self), (ONE, other)])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return Polynomial.sum(self.arity, [(ONE, self), (-ONE, other)])

    def __neg__(self) -> Polynomial:
        return self.times(-ONE)

    def times(self, factor: Rational) -> Polynomial:
        return Polynomial(self.arity, {m: value * factor for m, value in self.terms.items()})

    def __mul__(self, other: Polynomial) -> Polynomial:
        terms: dict[Monomial, Rational] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = tuple(map(operator.add, left, right))
                terms[monomial] = terms.get(monomial, ZERO) + a * b
            limits.within(len(terms), limits.MONOMIALS, "terms in a polynomial")
        return Polynomial(self.arity, terms)

    def over(self, factor: Polynomial) -> Polynomial:
        """The quotient by one of this polynomial's factors."""
        rest, quotient, top = self, {}, max(factor.terms)
        while rest.terms:
            monomial = tuple(map(operator.sub, max(rest.terms), top))
            assert min(monomial, default=0) >= 0, "not a factor"
            quotient[monomial] = rest.leading / factor.leading
            rest -= factor * Polynomial(self.arity, {monomial: quotient[monomial]})
        return Polynomial(self.arity, quotient)

    def derivative(self, axis: int) -> Polynomial:
        step = unit(self.arity, axis)
        terms = {tuple(map(operator.sub, m, step)): m[axis] * c for m, c in self.terms.items()}
        return Polynomial(self.arity, terms)

    def __pow__(self, exponent: int) -> Polynomial:
        result = Polynomial.number(self.arity, ONE)
        for _ in range(exponent):
            result *= self
            sized(result.largest)
        return result


def unit(arity: int, axis: int, power: int = 1) -> Monomial:
    return (0,) * axis + (power,) + (0,) * (arity - axis - 1)


def monomials(arity: int, axes: Sequence[int], degree: int) -> list[Polynomial]:
    """Every monomial in `axes` of at most this degree."""
    return [
        Polynomial(arity, {tuple(chosen.count(axis) for axis in range(arity)): ONE})
        for size in range(degree + 1)
        for chosen in itertools.combinations_with_replacement(axes, size)
    ]


class Substitution:
    """Replaces each variable by a polynomial, and remembers what each monomial becomes."""

    def __init__(self, images: Sequence[Polynomial]) -> None:
        self._images = images
        self._known: dict[Monomial, Polynomial] = {}

    def _image(self, monomial: Monomial) -> Polynomial:
        if monomial not in self._known:
            image = Polynomial.number(self._images[0].arity, ONE)
            for variable, power in zip(self._images, monomial, strict=True):
                if power:
                    image *= variable**power
            self._known[monomial] = image
        return self._known[monomial]

    def __call__(self, polynomial: Polynomial) -> Polynomial:
        terms = ((value, self._image(monomial)) for monomial, value in polynomial.terms.items())
        return Polynomial.sum(self._images[0].arity, terms)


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
