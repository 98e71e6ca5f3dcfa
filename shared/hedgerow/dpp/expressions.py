"""Gives a parsed expression its meaning: a gamble, an event, an expectation or a statement."""

from collections.abc import Mapping
from typing import Any

from gmpy2 import mpq
from lark import Token, Tree

from hedgerow.dpp import limits
from hedgerow.dpp.expectations import E, Expectation, P, Statement
from hedgerow.dpp.gambles import (
    Event,
    Gamble,
    comparison,
    event,
    gamble,
    indicator,
    maximum,
    minimum,
    total,
)
from hedgerow.dpp.grammar import LanguageError
from hedgerow.errors import InputError

SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_MIRRORED = {"<=": ">=", ">=": "<=", "<": ">", ">": "<"}
_OF_ONE = {"E": E, "P": P, "I": indicator, "abs": lambda value: abs(gamble(value))}
_OF_MANY = {"max": maximum, "min": minimum}


class Reader:
    """Reads the expressions of one line. Each rule of the grammar has a method."""

    def __init__(self, variables: Mapping[str, Gamble], where: str) -> None:
        self.variables, self.where = variables, where

    def read(self, tree: Tree, depth: int = 0) -> Any:
        column = getattr(tree.meta, "start_pos", 0) + 1
        try:
            limits.within(depth, limits.NESTING, "levels of nesting")
            parts = [self.read(c, depth + 1) if isinstance(c, Tree) else c for c in tree.children]
            return getattr(self, tree.data)(*parts)
        except LanguageError:
            raise
        except InputError as error:
            raise LanguageError(self.where, column, str(error)) from None

    def number(self, token: Token) -> Gamble:
        digits, _, exponent = token.lower().partition("e")
        if len(token) > limits.NUMBER_DIGITS or abs(int(exponent or 0)) > limits.NUMBER_DIGITS:
            raise InputError(f"a number is past the limit of {limits.NUMBER_DIGITS} digits")
        return gamble(mpq(digits) * mpq(10) ** int(exponent or 0))

    def name(self, token: Token) -> Gamble:
        if token not in self.variables:
            known = ", ".join(self.variables) or "none"
            raise InputError(f"{token[:40]} is not a declared variable (declared: {known})")
        return self.variables[token]

    def arguments(self, *values: Any) -> tuple[Any, ...]:
        return values

    def call(self, name: Token, values: tuple[Any, ...], given: Any) -> Any:
        if name not in _OF_ONE and name not in _OF_MANY:
            raise InputError(f"{name[:40]} is not a function: there are max, min, abs, I, E and P")
        if any(isinstance(value, Expectation | Statement) for value in (*values, given)):
            raise InputError(f"E(...) and P(...) cannot stand inside {name}(...)")
        if given is not None and name not in ("E", "P"):
            raise InputError("only E(...) and P(...) take a condition")
        if name in _OF_MANY:
            return _OF_MANY[name](*values)
        if len(values) != 1:
            raise InputError(f"{name} takes one argument")
        function: Any = _OF_ONE[name]
        return function(*values) if given is None else function(*values, given)

    def sign(self, symbol: Token, value: Any) -> Any:
        return _quantity(value) if symbol == "+" else -_quantity(value)

    def add(self, first: Any, *rest: Any) -> Any:
        terms = [_quantity(first), *map(self.sign, rest[::2], rest[1::2])]
        expectations = [term for term in terms if isinstance(term, Expectation)]
        if not expectations:
            return total(terms)
        others = [term for term in terms if not isinstance(term, Expectation)]
        return _summed(expectations) + total(others) if others else _summed(expectations)

    def multiply(self, left: Any, symbol: Token, right: Any) -> Any:
        left, right = _quantity(left), _quantity(right)
        if symbol == "*":
            return right * left if isinstance(right, Expectation) else left * right
        if isinstance(right, Expectation):
            raise InputError(f"dividing by {right} is not linear in the probabilities")
        quotient = left / right
        if isinstance(quotient, Gamble):
            quotient.place = f"{self.where}, column {(symbol.start_pos or 0) + 1}: "
        return quotient

    def raise_to(self, base: Any, _: Token, exponent: Any) -> Gamble:
        if isinstance(base, Expectation) or isinstance(exponent, Expectation):
            raise InputError("a power of an expectation is not linear in the probabilities")
        return gamble(base) ** exponent

    def compare(self, *parts: Any) -> Event | Statement:
        sides = [_quantity(side) for side in parts[::2]]
        symbols = [SPELLINGS.get(symbol, str(symbol)) for symbol in parts[1::2]]
        links = list(zip(sides, symbols, sides[1:], strict=False))
        if any(isinstance(side, Expectation) for side in sides):
            return self.both(*(_state(*link) for link in links))
        return self.both(*(comparison(*link) for link in links))

    def both(self, *values: Any) -> Event | Statement:
        if len(values) == 1:
            return values[0]
        if all(isinstance(value, Statement) for value in values):
            gambles = tuple(each for value in values for each in value.gambles)
            return Statement(gambles, " and ".join(value.text for value in values))
        return Event("and", tuple(map(event, values)))

    def either(self, *values: Any) -> Event:
        return Event("or", tuple(map(event, values)))

    def negate(self, value: Any) -> Event:
        return ~event(value)


def _summed(terms: list[Expectation]) -> Expectation:
    """By halves, since each addition copies both its sides."""
    middle = len(terms) // 2
    return _summed(terms[:middle]) + _summed(terms[middle:]) if middle else terms[0]


def _quantity(value: Any) -> Any:
    return value if isinstance(value, Expectation) else gamble(value)


def _state(left: Any, symbol: str, right: Any) -> Statement:
    if isinstance(left, Expectation):
        return left.compared(symbol, right)
    if isinstance(right, Expectation):
        return right.compared(_MIRRORED.get(symbol, symbol), left)
    raise InputError(f"neither {left} nor {right} is an expectation")
