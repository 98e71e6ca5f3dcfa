"""Reads programs and queries in the belief language. Nothing is passed to `eval`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lark import Token

from hedgerow.dpp import limits
from hedgerow.dpp.expectations import Accepted, Expectation, Statement
from hedgerow.dpp.expressions import SPELLINGS, Reader
from hedgerow.dpp.gambles import Event, Gamble, comparison, event, gamble, var
from hedgerow.dpp.grammar import parse
from hedgerow.dpp.rational import Rational
from hedgerow.errors import InputError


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
        self.source, self.text = source, f"{where}: {text.strip()}"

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
    def query(self, value: Any) -> Expectation:
        if not isinstance(value, Expectation):
            raise InputError("a query is E(expression) or P(event), with an optional | event")
        return value


def read_program(text: str) -> Source:
    limits.within(len(text), limits.PROGRAM_CHARACTERS, "characters in a program")
    source = Source()
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        code, where = line.partition("#")[0], f"line {number}"
        if code.strip():
            _StatementReader(source, where, code).read(parse(code, "statement", where))
    if not source.variables:
        raise InputError("the program declares no variable: start with a line such as var x")
    return source


def read_query(text: str, variables: Mapping[str, Gamble]) -> Expectation:
    limits.within(len(text), limits.PROGRAM_CHARACTERS, "characters in a query")
    where = f"query {text if len(text) <= 60 else text[:57] + '...'!r}"
    query = _QueryReader(variables, where).read(parse(text, "query", where))
    return replace(query, text=text)
