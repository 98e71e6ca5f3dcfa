"""The belief language: its grammar, and the meaning of each rule. Nothing is passed to `eval`."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gmpy2 import mpq
from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedCharacters, UnexpectedToken

from hedgerow.dpp import limits
from hedgerow.dpp.expectations import (
    Accepted,
    E,
    Expectation,
    P,
    Q,
    Quantile,
    Query,
    Statement,
    accepted,
)
from hedgerow.dpp.gambles import (
    Event,
    Gamble,
    comparison,
    event,
    exp,
    gamble,
    indicator,
    log,
    maximum,
    minimum,
    sqrt,
    total,
    var,
)
from hedgerow.dpp.pieces import variables_of
from hedgerow.dpp.rational import Rational
from hedgerow.dpp.results import VIEW
from hedgerow.errors import InputError

# Numbers, events and expectations share one expression grammar, so that a mix-up between them
# is a type error with a cause and not a bare syntax error.
GRAMMAR = r"""
statement: "var" NAME [domain]            -> declare
         | "assume" expression            -> assume
         | "accept" expression            -> accept
         | "observe" "likelihood" expression -> likelihood
         | "observe" expression           -> observe
         | expression                     -> state
query: expression

domain: COMPARATOR sum                    -> half_line
      | "in" "[" sum "," sum "]"          -> interval
      | "in" "{" sum ("," sum)* "}"       -> listed

?expression: conjunction | conjunction ("or" conjunction)+ -> either
?conjunction: negation | negation ("and" negation)+ -> both
?negation: chain | "not" negation -> negate
?chain: sum | sum (COMPARATOR sum)+ -> compare
?sum: product | product ((PLUS | MINUS) product)+ -> add
?product: signed | product (TIMES | OVER) signed -> multiply
?signed: power | (PLUS | MINUS) signed -> sign
?power: atom | atom POWER signed -> raise_to
?atom: NUMBER -> number
     | NAME -> name
     | NAME "(" arguments ["|" expression] ")" -> call
     | "(" expression ")"
arguments: expression ("," expression)*

COMPARATOR: "<=" | ">=" | "==" | "!=" | "<" | ">" | "=" | "≤" | "≥" | "≠"
PLUS: "+"
MINUS: "-" | "\u2212"
POWER.2: "^" | "**"
TIMES: "*"
OVER: "/"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
NAME: /[^\W\d]\w*/
%ignore /\s+/
"""


class LanguageError(InputError):
    """A mistake at a known place in a program or a query."""

    def __init__(self, where: str, column: int, cause: str) -> None:
        super().__init__(f"{where}, column {column}: {cause}")


@functools.cache
def _parser() -> Lark:
    starts = ["statement", "query"]
    return Lark(GRAMMAR, parser="lalr", lexer="basic", start=starts, propagate_positions=True)


def _check_brackets(text: str, where: str) -> None:
    opened: list[int] = []
    for bracket in re.finditer(r"[(\[{]|[)\]}]", text):
        if bracket[0] in "([{":
            opened.append(bracket.end())
        elif opened:
            opened.pop()
        if len(opened) > limits.NESTING:
            cause = f"brackets are nested past the limit of {limits.NESTING}"
            raise LanguageError(where, bracket.end(), cause)
    if opened:
        raise LanguageError(where, opened[-1], "this bracket is never closed")


def parse(text: str, start: str, where: str) -> Tree:
    _check_brackets(text, where)
    try:
        return _parser().parse(text, start=start)
    except UnexpectedCharacters as error:
        cause = f"unexpected character {error.char!r}"
        raise LanguageError(where, (error.pos_in_stream or 0) + 1, cause) from None
    except UnexpectedToken as error:
        token = error.token
        if token.type == "$END":
            raise LanguageError(where, len(text.rstrip()) + 1, "the line ends too soon") from None
        cause = f"unexpected {token[:40]!r}"
        if token.type in ("NAME", "NUMBER") and "TIMES" in error.expected:
            cause += ": an operator is missing, or a keyword before it is misspelt"
        raise LanguageError(where, (token.start_pos or 0) + 1, cause) from None


SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_MIRRORED = {"<=": ">=", ">=": "<=", "<": ">", ">": "<"}
# Each function, and how many arguments it takes.
_FUNCTIONS: dict[str, tuple[Any, int | None]] = {
    "max": (maximum, None),
    "min": (minimum, None),
    "abs": (lambda value: abs(gamble(value)), 1),
    "log": (log, 1),
    "sqrt": (sqrt, 1),
    "exp": (exp, 1),
    "I": (indicator, 1),
    "E": (E, 1),
    "P": (P, 1),
    "Q": (Q, 2),
}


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
        if name not in _FUNCTIONS:
            raise InputError(f"{name[:40]} is not a function: there are {', '.join(_FUNCTIONS)}")
        if any(isinstance(value, Query | Statement) for value in (*values, given)):
            raise InputError(f"E(...), P(...) and Q(...) cannot stand inside {name}(...)")
        if given is not None and name not in ("E", "P", "Q"):
            raise InputError("only E(...), P(...) and Q(...) take a condition")
        function, count = _FUNCTIONS[name]
        if count and len(values) != count:
            raise InputError(f"{name} takes {'one argument' if count == 1 else 'two arguments'}")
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
    if isinstance(value, Quantile):
        raise InputError("Q(...) is only a query: state Q(x, 0.05) >= 3 as P(x < 3) <= 0.05")
    return value if isinstance(value, Expectation) else gamble(value)


def _state(left: Any, symbol: str, right: Any) -> Statement:
    if isinstance(left, Expectation):
        return left.compared(symbol, right)
    if isinstance(right, Expectation):
        return right.compared(_MIRRORED.get(symbol, symbol), left)
    raise InputError(f"neither {left} nor {right} is an expectation")


View = str | Statement | Event | Gamble


@dataclass
class Source:
    """What a program says. Each observation comes with its place in the text."""

    variables: dict[str, Gamble] = field(default_factory=dict)
    assumptions: list[Event] = field(default_factory=list)
    accepted: list[Accepted] = field(default_factory=list)
    observations: list[tuple[Event | Gamble, str]] = field(default_factory=list)


def _constant(value: Any) -> Rational:
    if not isinstance(value, Gamble) or value.op != "number":
        raise InputError(f"expected a number, not {value}")
    return value.value


class _StatementReader(Reader):
    def __init__(self, source: Source, where: str, text: str) -> None:
        super().__init__(source.variables, where)
        self.source, self.text = source, text

    def half_line(self, symbol: Token, end: Any) -> dict[str, Any]:
        spelt = SPELLINGS.get(symbol, str(symbol))
        if spelt[0] not in "<>":
            raise InputError("a variable's range is >= a, <= b, in [a, b] or in {a, b, ...}")
        return {"lower" if spelt[0] == ">" else "upper": _constant(end), "open": len(spelt) == 1}

    def interval(self, lower: Any, upper: Any) -> dict[str, Any]:
        return {"lower": _constant(lower), "upper": _constant(upper)}

    def listed(self, *values: Any) -> dict[str, Any]:
        return {"values": list(map(_constant, values))}

    def declare(self, name: Token, domain: dict[str, Any] | None) -> None:
        if name in self.variables:
            raise InputError(f"{name} is declared twice")
        limits.within(len(self.variables) + 1, limits.VARIABLES, "variables")
        domain = domain or {}
        is_open = domain.pop("open", False)
        self.source.variables[str(name)] = variable = var(str(name), **domain)
        if is_open:
            self.source.assumptions.append(comparison(variable, "!=", *domain.values()))

    def assume(self, value: Any) -> None:
        if isinstance(value, Statement):
            raise InputError("assume takes an event: write a bound on E or P on its own")
        self.source.assumptions.append(event(value))

    def accept(self, value: Any) -> None:
        if isinstance(value, Statement | Expectation):
            raise InputError("accept takes a gamble: write a bound on E or P on its own")
        self.state(Statement((gamble(value),), self.text))

    def state(self, value: Any) -> None:
        if not isinstance(value, Statement):
            raise InputError("expected var, assume, accept, observe, or a bound such as E(x) <= 1")
        self.source.accepted += [Accepted(each, self.text) for each in value.gambles]
        limits.within(len(self.source.accepted), limits.GAMBLES, "gambles")

    def observe(self, value: Any) -> None:
        if isinstance(value, Gamble):
            raise InputError(f"{value} is not an event: write observe likelihood {value}")
        self.source.observations.append((event(value), self.where))

    def likelihood(self, value: Any) -> None:
        self.source.observations.append((gamble(value), self.where))


class _QueryReader(Reader):
    def query(self, value: Any) -> Query:
        if not isinstance(value, Query):
            raise InputError(
                "a query is E(expression), P(event) or Q(expression, level), "
                "with an optional | event"
            )
        return value


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold a statement, with their numbers."""
    limits.within(len(text), limits.PROGRAM_CHARACTERS, "characters in a program")
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        if (code := line.partition("#")[0]).strip():
            yield number, code


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def read_program(text: str) -> Source:
    source = Source()
    for number, code in _lines(text):
        where = f"line {number}"
        reader = _StatementReader(source, where, f"{where}: {code.strip()}")
        reader.read(parse(code, "statement", where))
    if not source.variables:
        raise InputError("the program declares no variable: start with a line such as var x")
    return source


def read_views(views: Iterable[View], variables: Mapping[str, Gamble]) -> Source:
    """Statements on top of other beliefs. An event among them is an assumption."""
    source = Source(dict(variables))
    for view in views:
        if isinstance(view, str):
            for _, code in _lines(view):
                where = f"view {_quoted(code)}"
                reader = _StatementReader(source, where, VIEW + code.strip())
                reader.read(parse(code, "statement", where))
        elif isinstance(view, Event):
            source.assumptions.append(view)
        else:
            source.accepted += [Accepted(g, VIEW + text) for g, text in accepted(view)]
    for found in variables_of([*source.assumptions, *(each.gamble for each in source.accepted)]):
        source.variables.setdefault(found.name, Gamble("var", value=found))
    return source


def read_query(text: str, variables: Mapping[str, Gamble]) -> Query:
    limits.within(len(text), limits.PROGRAM_CHARACTERS, "characters in a query")
    where = f"query {_quoted(text)}"
    query = _QueryReader(variables, where).read(parse(text, "query", where))
    return replace(query, text=text)
