"""The grammar of one line of the belief language, and its syntax errors in plain words."""

import functools
import re

from lark import Lark, Tree
from lark.exceptions import UnexpectedCharacters, UnexpectedToken

from hedgerow.dpp import limits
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
        self.where, self.column, self.cause = where, column, cause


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
