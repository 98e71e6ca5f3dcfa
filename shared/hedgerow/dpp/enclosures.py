"""Arithmetic on pairs of lines: one below and one above an expression, all through an interval.

A convex function lies above its tangents and below its chords, and a product lies between
McCormick's planes. So the gap between the lines shrinks with the square of the interval's width.
All is in fractions, and MPFR rounds each value of log, sqrt and exp to the safe side.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import gmpy2
from gmpy2 import mpfr, mpq

from hedgerow.dpp.gambles import SIGNS, Node
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.errors import InputError

Line = tuple[Rational, Rational]
"""An intercept and a slope."""

# Beyond this, exp is near the end of a float's range.
_LARGEST_EXPONENT = 600


class Enclosure(NamedTuple):
    """A side is None if no line is known to bound the expression there."""

    below: Line | None
    above: Line | None

    def __neg__(self) -> "Enclosure":
        return _combined(ZERO, (-ONE, self))


def _between(low: Rational, high: Rational) -> Enclosure:
    return Enclosure((low, ZERO), (high, ZERO))


def _combined(constant: Rational, *terms: tuple[Rational, Enclosure]) -> Enclosure:
    """The constant, plus each enclosure times its factor."""

    def side(index: int) -> Line | None:
        intercept, slope = constant, ZERO
        for factor, enclosure in terms:
            if factor:
                if (line := enclosure[index if factor > 0 else 1 - index]) is None:
                    return None
                intercept, slope = intercept + factor * line[0], slope + factor * line[1]
        return intercept, slope

    return Enclosure(side(0), side(1))


def _rounded(name: str, number: Rational, up: bool) -> Rational:
    """log, sqrt or exp. Each is increasing, so its argument is rounded the same way."""
    with gmpy2.context(precision=53, round=gmpy2.RoundUp if up else gmpy2.RoundDown):
        return mpq(getattr(gmpy2, name)(mpfr(number)))


def _at(line: Line, x: Rational) -> Rational:
    return line[0] + line[1] * x if line[1] else line[0]


def _through(start: Rational, value: Rational, slope: Rational) -> Line:
    return value - slope * start, slope


def _is_finite(number: Rational) -> bool:
    return abs(number) != math.inf


def _middle(low: Rational, high: Rational) -> Rational:
    ends = [end for end in (low, high) if _is_finite(end)]
    return sum(ends, ZERO) / max(len(ends), 1)


class Span:
    """An interval with at least one finite end, on which each of `known` is one line."""

    def __init__(self, low: Rational, high: Rational, known: Mapping[Node, Line]) -> None:
        self.low, self.high, self.known = low, high, known

    def enclose(self, node: Node) -> Enclosure:
        if line := self.known.get(node):
            return Enclosure(line, line)
        first = self.enclose(node.args[0])
        if node.op in ("*", "and") and first == _between(ZERO, ZERO):
            # The other factors may be undefined here.
            return first
        values = [first, *map(self.enclose, node.args[1:])]
        match node.op:
            case "+":
                return _combined(ZERO, *((ONE, value) for value in values))
            case "neg":
                return -first
            case "not":
                return _combined(ONE, (-ONE, first))
            case "*":
                return self._entropy(node) or functools.reduce(self._product, values)
            case "/":
                return self._product(first, self._reciprocal(values[1]))
            case "^":
                return self._power(first, node.value)
            case "max" | "or":
                return functools.reduce(self._maximum, values)
            case "min" | "and":
                return -functools.reduce(self._maximum, (-value for value in values))
            case "abs":
                return self._maximum(first, -first)
            case "compare":
                low, high = self._range(_combined(ZERO, (ONE, first), (-ONE, values[1])))
                signs = set(range(gmpy2.sign(low), gmpy2.sign(high) + 1))
                wanted = SIGNS[node.value]
                return _between(mpq(signs <= wanted), mpq(bool(signs & wanted)))
            case "exp":
                return self._exp(first)
            case "log" | "sqrt":
                return self._concave(node, first)
        return first

    def _range(self, value: Enclosure) -> tuple[Rational, Rational]:
        ends = self.low, self.high
        return (
            min(_at(value.below, x) for x in ends) if value.below else -math.inf,
            max(_at(value.above, x) for x in ends) if value.above else math.inf,
        )

    def _highest(self, lines: Iterable[Line | None]) -> Line | None:
        middle = _middle(self.low, self.high)
        return max(filter(None, lines), key=lambda line: _at(line, middle), default=None)

    def _product(self, u: Enclosure, v: Enclosure) -> Enclosure:
        for constant, other in ((u, v), (v, u)):
            if constant.below and constant.below == constant.above and not constant.below[1]:
                return _combined(ZERO, (constant.below[0], other))
        negative = Enclosure(self._below_product(-u, v), None)
        return Enclosure(self._below_product(u, v), (-negative).above)

    def _factors(self, node: Node) -> list[Node]:
        if node.op != "*" or node in self.known:
            return [node]
        return [factor for arg in node.args for factor in self._factors(arg)]

    def _entropy(self, node: Node) -> Enclosure | None:
        """The product, if it is a multiple of u log(u). That is convex, and finite at 0."""
        *rest, last = sorted(self._factors(node), key=lambda each: each not in self.known)
        if last.op != "log" or not rest or not all(each in self.known for each in rest):
            return None
        u = self.enclose(last.args[0])
        line, above = functools.reduce(self._product, map(self.enclose, rest))
        if not (line and line == above and u.below and u.below == u.above and u.below[1]):
            return None
        factor, ends = line[1] / u.below[1], self._range(u)
        if line[0] != factor * u.below[0]:
            return None
        # u log(u) >= (1 + c) u - exp(c), whatever c is.
        c = _rounded("log", _middle(*ends) or ONE, up=False)

        def ceiling(x: Rational) -> Rational | None:
            return x and x * _rounded("log", x, up=True) if _is_finite(x) else None

        tangent = -_rounded("exp", c, up=True), 1 + c
        return _combined(ZERO, (factor, self._convex(u, ends, tangent, ceiling)))

    def _below_product(self, u: Enclosure, v: Enclosure) -> Line | None:
        """(u - a)(v - b) >= 0 if a and b are the lower ends of the two ranges, or the upper."""
        ends = zip(self._range(u), self._range(v), strict=True)
        finite = ((a, b) for a, b in ends if _is_finite(a) and _is_finite(b))
        return self._highest(_combined(-a * b, (b, u), (a, v)).below for a, b in finite)

    def _maximum(self, u: Enclosure, v: Enclosure) -> Enclosure:
        least, most = self._range(_combined(ZERO, (ONE, u), (-ONE, v)))
        if least >= 0 or most <= 0:
            return u if least >= 0 else v
        below = self._highest([u.below, v.below])
        if u.above is None or v.above is None:
            return Enclosure(below, None)
        lines, low, high = (u.above, v.above), self.low, self.high
        start = low if _is_finite(low) else high
        value, slopes = max(_at(line, start) for line in lines), [slope for _, slope in lines]
        if _is_finite(low) and _is_finite(high) and low < high:
            slope = (max(_at(line, high) for line in lines) - value) / (high - low)
        else:
            slope = max(slopes) if _is_finite(low) else min(slopes)
        return Enclosure(below, _through(start, value, slope))

    def _convex(
        self,
        u: Enclosure,
        ends: tuple[Rational, Rational],
        tangent: Line | None,
        ceiling: Callable[[Rational], Rational | None],
    ) -> Enclosure:
        """f(u), given a line below f and values above it. A ceiling at infinity is a limit."""
        (low, high), (left, right) = ends, map(ceiling, ends)
        chord: Line | None = None
        if left is not None and right is not None:
            if _is_finite(low) and _is_finite(high) and low < high:
                chord = _through(low, left, (right - left) / (high - low))
            else:
                chord = max(left, right), ZERO
        return Enclosure(
            tangent and _combined(tangent[0], (tangent[1], u)).below,
            chord and _combined(chord[0], (chord[1], u)).above,
        )

    def _power(self, u: Enclosure, power: int) -> Enclosure:
        low, high = ends = self._range(u)
        if power < 2:
            return u if power else _between(ONE, ONE)
        if power % 2 and low < 0 < high:
            return self._product(u, self._power(u, power - 1))
        if power % 2 and low < 0:
            return -self._power(-u, power)
        t = _middle(*ends)
        tangent = _through(t, t**power, power * t ** (power - 1))
        return self._convex(u, ends, tangent, lambda x: x**power if _is_finite(x) else None)

    def _reciprocal(self, u: Enclosure) -> Enclosure:
        low, high = ends = self._range(u)
        if low < 0 or high == 0:
            return -self._reciprocal(-u) if low < 0 and high <= 0 else Enclosure(None, None)
        t = _middle(*ends) or ONE

        def ceiling(x: Rational) -> Rational | None:
            return None if x == 0 else 1 / x if _is_finite(x) else ZERO

        # Out to infinity, a tangent would fall without limit where the function does not.
        tangent = (2 / t, -1 / t**2) if _is_finite(high) else (ZERO, ZERO)
        return self._convex(u, ends, tangent, ceiling)

    def _exp(self, u: Enclosure) -> Enclosure:
        ends = self._range(u)
        t = min(_middle(*ends), mpq(_LARGEST_EXPONENT))
        height = _rounded("exp", t, up=False) if ends[0] > -_LARGEST_EXPONENT else ZERO

        def ceiling(x: Rational) -> Rational | None:
            capped = max(x, -_LARGEST_EXPONENT)
            return _rounded("exp", capped, up=True) if x <= _LARGEST_EXPONENT else None

        return self._convex(u, ends, _through(t, height, height), ceiling)

    def _concave(self, node: Node, u: Enclosure) -> Enclosure:
        """log or sqrt, as minus a convex function."""
        low, high = self._range(u)
        if u.above and self._range(Enclosure(u.above, None))[0] < 0:
            raise InputError(
                f"{node} is undefined where {node.args[0]} is negative: assume {node.args[0]} >= 0"
            )
        ends = max(low, ZERO), high
        t = _middle(*ends) or ONE
        height = _rounded(node.op, t, up=True)
        tangent = (1 - height, -1 / t) if node.op == "log" else (-height / 2, -1 / (2 * height))

        def ceiling(x: Rational) -> Rational | None:
            # The function rises, so its value at the lower end bounds it out to infinity.
            x = x if _is_finite(x) else ends[0]
            return None if node.op == "log" and not x else -_rounded(node.op, x, up=False)

        return -self._convex(u, ends, tangent, ceiling)
