"""E(...), P(...) and Q(...): what a query asks for, and the shorthand for accepting gambles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from hedgerow.dpp.gambles import Event, Gamble, Operand, event, gamble, indicator
from hedgerow.dpp.rational import Rational
from hedgerow.errors import InputError


class Accepted(NamedTuple):
    """A desirable gamble, and the statement that it came from."""

    gamble: Gamble
    source: str


@dataclass(frozen=True)
class Statement:
    """The gambles that a comparison of expectations accepts."""

    gambles: tuple[Gamble, ...]
    text: str

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise InputError("write a <= E(x) <= b as two statements, E(x) >= a and E(x) <= b")


@dataclass(frozen=True, eq=False)
class Expectation:
    """The expectation of a gamble, perhaps given an event. Comparing it makes a `Statement`."""

    gamble: Gamble
    given: Event | None
    text: str

    __array_ufunc__ = None

    def __repr__(self) -> str:
        return self.text

    def _joined(self, symbol: str, other: object) -> tuple[Gamble, str]:
        """The other side of an operation as a gamble, and the text of the whole."""
        text = f"{self} {symbol} {other}"
        if isinstance(other, Expectation):
            if symbol in ("*", "/") or self.given is not None or other.given is not None:
                raise InputError(f"{text} is not linear in the probabilities")
            return other.gamble, text
        number = gamble(other)
        if number.variables:
            raise InputError(f"{number} is uncertain: put it inside E(...)")
        return number, text

    def __add__(self, other: object) -> Expectation:
        term, text = self._joined("+", other)
        return Expectation(self.gamble + term, self.given, f"({text})")

    def __sub__(self, other: object) -> Expectation:
        term, text = self._joined("-", other)
        return Expectation(self.gamble - term, self.given, f"({text})")

    def __mul__(self, other: object) -> Expectation:
        factor, text = self._joined("*", other)
        return Expectation(self.gamble * factor, self.given, text)

    def __truediv__(self, other: object) -> Expectation:
        divisor, text = self._joined("/", other)
        return Expectation(self.gamble / divisor, self.given, text)

    def __neg__(self) -> Expectation:
        return Expectation(-self.gamble, self.given, f"-{self}")

    def __rsub__(self, other: object) -> Expectation:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def compared(self, symbol: str, other: object) -> Statement:
        """E(g | B) >= c accepts I(B) (g - c): a bet that is called off unless B happens."""
        if symbol not in ("<=", ">=", "="):
            raise InputError(f"compare expectations with <=, >= or =, not {symbol}")
        level, text = self._joined(symbol, other)
        above, below = self.gamble - level, level - self.gamble
        gambles = {">=": (above,), "<=": (below,), "=": (above, below)}[symbol]
        if self.given is not None:
            gambles = tuple(indicator(self.given) * each for each in gambles)
        return Statement(gambles, text)

    def __le__(self, other: object) -> Statement:
        return self.compared("<=", other)

    def __ge__(self, other: object) -> Statement:
        return self.compared(">=", other)

    def __lt__(self, other: object) -> Statement:
        return self.compared("<", other)

    def __gt__(self, other: object) -> Statement:
        return self.compared(">", other)

    def __eq__(self, other: object) -> Statement:  # type: ignore[override]
        return self.compared("=", other)

    def __ne__(self, other: object) -> Statement:  # type: ignore[override]
        return self.compared("!=", other)


def _expectation(letter: str, shown: object, value: Gamble, given: Event | None) -> Expectation:
    condition = "" if given is None else f" | {event(given)}"
    return Expectation(value, given, f"{letter}({shown}{condition})")


def E(value: Operand, given: Event | None = None) -> Expectation:
    return _expectation("E", value, gamble(value), given)


def P(happening: Event, given: Event | None = None) -> Expectation:
    return _expectation("P", happening, indicator(happening), given)


@dataclass(frozen=True, eq=False)
class Quantile:
    """The least c for which P(gamble <= c) is at least `level`."""

    gamble: Gamble
    given: Event | None
    text: str
    level: Rational

    def __repr__(self) -> str:
        return self.text


Query = Expectation | Quantile


def Q(value: Operand, level: Operand, given: Event | None = None) -> Quantile:
    level = gamble(level)
    if level.op != "number" or not 0 < level.value < 1:
        raise InputError(f"a quantile's level is between 0 and 1, such as 0.05, not {level}")
    text = _expectation("Q", f"{value}, {level}", gamble(value), given).text
    return Quantile(gamble(value), given, text, level.value)


def accepted(belief: Statement | Accepted | Operand) -> list[Accepted]:
    if isinstance(belief, Accepted):
        return [belief]
    if isinstance(belief, Statement):
        return [Accepted(each, belief.text) for each in belief.gambles]
    if isinstance(belief, Event):
        raise InputError(f"{belief} is an event, not a gamble: assume it, or bound P({belief})")
    return [Accepted(gamble(belief), f"accept {belief}")]
