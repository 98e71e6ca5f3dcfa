"""Gambles and events: expressions over uncertain variables, built with Python's operators."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Iterable, Mapping
from decimal import Context, Decimal, DecimalException
from typing import Any, NamedTuple

import numpy as np

from hedgerow.dpp import limits
from hedgerow.dpp.rational import Rational, nearest, rational, show, sized
from hedgerow.errors import InputError

# The signs of left - right for which a comparison holds.
SIGNS = {"<": {-1}, "<=": {-1, 0}, "=": {0}, "!=": {-1, 1}, ">=": {0, 1}, ">": {1}}
CURVES = ("exp", "log", "sqrt")
# A function of a number counts as its value to this many digits.
_DIGITS = Context(30, Emin=-5000, Emax=5000)


class Variable(NamedTuple):
    """A quantity that takes one of `values`, or else any real value between its ends."""

    name: str
    lower: Rational | None = None
    upper: Rational | None = None
    values: tuple[Rational, ...] | None = None


class Node:
    """An operation on other nodes. `value` is its number, variable, exponent or comparison."""

    __slots__ = (
        *("args", "op", "place", "value"),
        *("degree", "depth", "is_curved", "is_step", "size", "variables"),
    )

    def __init__(self, op: str, args: tuple[Node, ...] = (), value: Any = None) -> None:
        self.op, self.args, self.value = op, args, value
        # Where the node stands in a program's text, for errors that only evaluation finds.
        self.place = ""
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        self.size: int = 1 + sum(arg.size for arg in args)
        self.variables: frozenset[Variable] = frozenset([value] if op == "var" else []).union(
            *(arg.variables for arg in args)
        )
        self.degree: int = self._degree()
        # A step function takes finitely many values. A curved one is not piecewise polynomial.
        is_real = op == "lines" or (op == "var" and value.values is None)
        self.is_step: bool = op == "I" or (not is_real and all(arg.is_step for arg in args))
        self.is_curved: bool = (
            op in CURVES
            or (op == "/" and not args[1].is_step)
            or any(arg.is_curved for arg in args)
        )
        limits.within(self.depth, limits.NESTING, "levels of nesting")
        limits.within(self.size, limits.TERMS_IN_A_GAMBLE, "terms in one expression")
        limits.within(self.degree, limits.EXPRESSION_DEGREE, "the degree of an expression")

    def _degree(self) -> int:
        degrees = [arg.degree for arg in self.args]
        if self.op in ("*", "/"):
            return sum(degrees)
        if self.op == "^":
            return degrees[0] * self.value
        return 1 if self.op == "var" else max(degrees, default=0)

    def __repr__(self) -> str:
        return write(self)

    def __bool__(self) -> bool:
        raise InputError(
            "an uncertain value has no truth value: join events with & | ~, "
            "write a < x < b as (a < x) & (x < b), and use dpp.maximum and dpp.minimum"
        )


class Event(Node):
    """Something that happens or does not. Events are joined by `&`, `|` and `~`."""

    __slots__ = ()

    def __and__(self, other: Event) -> Event:
        return Event("and", _flat("and", self, event(other)))

    def __or__(self, other: Event) -> Event:
        return Event("or", _flat("or", self, event(other)))

    def __invert__(self) -> Event:
        return Event("not", (self,))


class Gamble(Node):
    """An uncertain reward.

    >>> S = var("S", lower=0)
    >>> maximum(S - 2490, 0) - 53.3
    max(S - 2490, 0) - 53.3
    """

    __slots__ = ()
    # Makes NumPy's scalars defer to the reflected operators.
    __array_ufunc__ = None

    def __add__(self, other: Operand) -> Gamble:
        return total([self, gamble(other)])

    def __radd__(self, other: Operand) -> Gamble:
        return gamble(other) + self

    def __sub__(self, other: Operand) -> Gamble:
        return self + -gamble(other)

    def __rsub__(self, other: Operand) -> Gamble:
        return gamble(other) - self

    def __neg__(self) -> Gamble:
        if self.op == "neg":
            return gamble(self.args[0])
        return gamble(-self.value) if self.op == "number" else Gamble("neg", (self,))

    def __mul__(self, other: Operand) -> Gamble:
        other = gamble(other)
        if self.op == other.op == "number":
            return gamble(self.value * other.value)
        return Gamble("*", (self, other))

    def __rmul__(self, other: Operand) -> Gamble:
        return gamble(other) * self

    def __truediv__(self, other: Operand) -> Gamble:
        other = gamble(other)
        if other.op == "number" and other.value == 0:
            raise InputError("division by zero")
        if self.op == other.op == "number":
            return gamble(self.value / other.value)
        return Gamble("/", (self, other))

    def __rtruediv__(self, other: Operand) -> Gamble:
        return gamble(other) / self

    def __pow__(self, exponent: Operand) -> Gamble:
        exponent = gamble(exponent)
        if exponent.op != "number" or exponent.value.denominator != 1:
            raise InputError(f"an exponent must be a whole number, not {exponent}")
        if abs(exponent.value) > limits.EXPRESSION_DEGREE:
            raise limits.LimitError(f"an exponent is past the limit of {limits.EXPRESSION_DEGREE}")
        power = int(exponent.value)
        if power < 0:
            return 1 / self**-power
        return gamble(self.value**power) if self.op == "number" else Gamble("^", (self,), power)

    def __abs__(self) -> Gamble:
        return gamble(abs(self.value)) if self.op == "number" else Gamble("abs", (self,))

    def __lt__(self, other: Operand) -> Event:
        return comparison(self, "<", other)

    def __le__(self, other: Operand) -> Event:
        return comparison(self, "<=", other)

    def __gt__(self, other: Operand) -> Event:
        return comparison(self, ">", other)

    def __ge__(self, other: Operand) -> Event:
        return comparison(self, ">=", other)

    def __eq__(self, other: object) -> Event:  # type: ignore[override]
        return comparison(self, "=", other)

    def __ne__(self, other: object) -> Event:  # type: ignore[override]
        return comparison(self, "!=", other)

    __hash__ = Node.__hash__


Operand = Gamble | float | numbers.Rational | Decimal


def _flat(op: str, *nodes: Node) -> tuple[Node, ...]:
    """The operands of an associative operation, so that a long sum is not a deep one."""
    return tuple(arg for node in nodes for arg in (node.args if node.op == op else (node,)))


def gamble(value: object) -> Gamble:
    if isinstance(value, Gamble):
        return value
    if isinstance(value, Event):
        raise InputError(f"the event {value} is not a number: its indicator is I({value})")
    return Gamble("number", value=sized(rational(value)))


def event(value: object) -> Event:
    if not isinstance(value, Event):
        raise InputError(f"expected an event, such as a comparison, not {value}")
    return value


def comparison(left: object, symbol: str, right: object) -> Event:
    return Event("compare", (gamble(left), gamble(right)), symbol)


def total(terms: list[Gamble]) -> Gamble:
    if all(term.op == "number" for term in terms):
        return gamble(sum(term.value for term in terms))
    return Gamble("+", _flat("+", *terms))


def product(first: Gamble, second: Gamble) -> Gamble:
    """A product that stays shallow, however many observations it gathers."""
    if first is CERTAIN or second is CERTAIN:
        return second if first is CERTAIN else first
    return Gamble("*", _flat("*", first, second))


def _extreme(op: str, operands: tuple[Operand, ...]) -> Gamble:
    if len(operands) < 2:
        raise InputError(f"{op} takes two or more arguments")
    gambles = tuple(map(gamble, operands))
    if all(each.op == "number" for each in gambles):
        return gamble((max if op == "max" else min)(each.value for each in gambles))
    return Gamble(op, gambles)


def maximum(*operands: Operand) -> Gamble:
    return _extreme("max", operands)


def minimum(*operands: Operand) -> Gamble:
    return _extreme("min", operands)


def _curve(op: str, operand: Operand) -> Gamble:
    operand = gamble(operand)
    if operand.op != "number":
        return Gamble(op, (operand,))
    number = _DIGITS.divide(int(operand.value.numerator), int(operand.value.denominator))
    try:
        return gamble(getattr(_DIGITS, "ln" if op == "log" else op)(number))
    except (DecimalException, InputError):
        raise InputError(f"{op}({operand}) is not a finite number within the limits") from None


def log(operand: Operand) -> Gamble:
    """The natural logarithm."""
    return _curve("log", operand)


def sqrt(operand: Operand) -> Gamble:
    return _curve("sqrt", operand)


def exp(operand: Operand) -> Gamble:
    return _curve("exp", operand)


def indicator(happening: Event) -> Gamble:
    """The gamble that pays 1 if the event happens, and 0 otherwise."""
    return Gamble("I", (event(happening),))


def var(
    name: str,
    lower: float | None = None,
    upper: float | None = None,
    *,
    values: Iterable[float] | None = None,
) -> Gamble:
    """An uncertain quantity: real, between optional ends, or one of finitely many values."""
    low = None if lower is None or lower == -float("inf") else rational(lower)
    high = None if upper is None or upper == float("inf") else rational(upper)
    if low is not None and high is not None and low > high:
        raise InputError(f"the range of {name} is empty")
    if values is None:
        return Gamble("var", value=Variable(name, low, high))
    listed = tuple(sorted(set(map(rational, values))))
    if not listed or low is not None or high is not None:
        raise InputError(f"give {name} either one or more values, or a range")
    return Gamble("var", value=Variable(name, values=listed))


CERTAIN = gamble(1)

FOLDS = {"+": np.add, "max": np.maximum, "min": np.minimum}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_IN_FLOATS: dict[str, Any] = FOLDS | {
    **dict.fromkeys(("*", "and"), lambda a, b: np.where((a == 0) | (b == 0), 0, a * b)),
    **{"/": np.divide, "or": np.maximum, "not": lambda a: 1 - a, "I": np.positive},
    **{"neg": np.negative, "abs": np.abs, "exp": np.exp, "log": np.log, "sqrt": np.sqrt},
}


@np.errstate(all="ignore")
def evaluate(node: Node, outcomes: Mapping[str, np.ndarray]) -> np.ndarray:
    """The value in floats at each outcome. No certificate rests on it."""
    if node.op == "number":
        return np.full(len(next(iter(outcomes.values()))), nearest(node.value))
    if node.op == "var":
        return outcomes[node.value.name]
    values = [evaluate(arg, outcomes) for arg in node.args]
    if node.op == "^":
        return values[0] ** node.value
    if node.op == "compare":
        return COMPARISONS[node.value](*values).astype(float)
    function = _IN_FLOATS[node.op]
    return functools.reduce(function, values) if len(values) > 1 else function(*values)


_BINDING = {"or": 1, "and": 2, "not": 3, "compare": 4, "+": 5, "*": 6, "/": 6, "neg": 6, "^": 7}
_ATOM = 8


def write(node: Node, context: int = 0) -> str:
    """The node's text, in brackets if it binds less tightly than its context."""
    binding = _BINDING.get(node.op, _ATOM)
    text = _bare(node, binding)
    if node.op == "number":
        binding = _BINDING["/"] if "/" in text or node.value < 0 else _ATOM
    return f"({text})" if binding < context else text


def _bare(node: Node, binding: int) -> str:
    args = node.args
    match node.op:
        case "number":
            return show(node.value)
        case "var":
            return str(node.value.name)
        case "+":
            first, *rest = (write(arg, binding) for arg in args)
            return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in rest)
        case "*" | "/":
            rest = [write(arg, binding + 1) for arg in args[1:]]
            return f" {node.op} ".join([write(args[0], binding), *rest])
        case "neg":
            return f"-{write(args[0], binding)}"
        case "^":
            return f"{write(args[0], _ATOM)}^{node.value}"
        case "compare":
            return f"{write(args[0])} {node.value} {write(args[1])}"
        case "and" | "or":
            return f" {node.op} ".join(write(arg, binding) for arg in args)
        case "not":
            return f"not {write(args[0], binding)}"
    return f"{node.op}({', '.join(map(write, args))})"
