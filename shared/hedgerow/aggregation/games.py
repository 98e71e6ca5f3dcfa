"""Games: a loss, and the values that outcomes and advice may take."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, kernel
from hedgerow.engine.native import Record, structure
from hedgerow.errors import InputError

SQUARE, LOG, ABSOLUTE, SIMPLE, PINBALL = range(5)
CODES = {"square": SQUARE, "log": LOG, "absolute": ABSOLUTE, "simple": SIMPLE, "pinball": PINBALL}

LARGEST = 1e50
"""No value may be larger, so that sums of squared losses stay finite."""


class Game(NamedTuple):
    """A loss on outcomes from `low` to `high`."""

    code: int
    low: float = -LARGEST
    high: float = LARGEST
    binary: bool = False
    """Whether outcomes are only `low` and `high`."""
    cap: float = 0.0
    """Advice and forecasts are kept this far inside the ends, which keeps log loss finite."""
    unit: float = 1.0
    """What a nat of log loss is reported as."""
    quantile: float = 0.5

    @property
    def bounded(self) -> bool:
        return self.high < LARGEST

    def wanted(self, advice: bool) -> str:
        """The values that advice, or else an outcome, may take."""
        if self.code == SIMPLE or (self.binary and not advice):
            hint = "" if self.code == SIMPLE else " (the default rule takes any outcome)"
            return f"0 or 1{hint}"
        return f"from {self.low:g} to {self.high:g}"


GAME = structure(code="i8", low="f8", high="f8", binary="?", cap="f8", unit="f8", quantile="f8")
"""A `Game` as part of a step's state."""


def stored_game(game: Game) -> np.ndarray:
    return np.array(tuple(game), GAME)


@formula
def loaded_game(game: Record) -> Game:
    return Game(game.code, game.low, game.high, game.binary, game.cap, game.unit, game.quantile)


def make_game(loss: str, bounds: tuple[float, float] | None, quantile: float, binary: bool) -> Game:
    """The game with this loss. `binary` asks for the absolute game on outcomes 0 and 1."""
    if loss in ("log", "simple") or (loss == "absolute" and binary):
        if bounds not in (None, (0, 1)):
            hint = ", or use the default rule" if loss == "absolute" else ""
            raise InputError(f"the {loss} game is played on 0 to 1: leave out the bounds{hint}")
        if loss == "log":
            return Game(LOG, 0.0, 1.0, cap=1e-6)
        return Game(CODES[loss], 0.0, 1.0, binary=True)
    if bounds is None:
        return Game(CODES[loss], quantile=quantile)
    low, high = map(float, bounds)
    if not (-LARGEST < low < high < LARGEST and high - low > 1 / LARGEST):
        raise InputError(f"bounds must be finite, and the lower one first, not {bounds}")
    return Game(CODES[loss], low, high, quantile=quantile)


@formula
def capped(game: Game, forecast: float) -> float:
    return min(max(forecast, game.low + game.cap), game.high - game.cap)


@formula
def loss(game: Game, outcome: float, forecast: float) -> float:
    if game.code == SQUARE:
        return (forecast - outcome) ** 2
    if game.code == LOG:
        if (outcome == 0) | (outcome == 1):
            return -game.unit * math.log(abs(1 - outcome - forecast))
        return -game.unit * (outcome * math.log(forecast) + (1 - outcome) * math.log(1 - forecast))
    if game.code == PINBALL:
        return slope(game, outcome, forecast) * (forecast - outcome)
    return abs(forecast - outcome)


@formula
def slope(game: Game, outcome: float, forecast: float) -> float:
    """A subgradient of the loss in the forecast."""
    if game.code == SQUARE:
        return 2 * (forecast - outcome)
    if game.code == LOG:
        return game.unit * (forecast - outcome) / (forecast * (1 - forecast))
    if game.code == PINBALL:
        return (forecast > outcome) * (1 - game.quantile) - (forecast < outcome) * game.quantile
    return np.sign(forecast - outcome)


@kernel
def losses(game: Game, outcomes: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
    """The loss of each capped forecast; NaN where it or its outcome is."""
    result = np.full(len(outcomes), np.nan)
    for i in range(len(outcomes)):
        if not (math.isnan(outcomes[i]) or math.isnan(forecasts[i])):
            result[i] = loss(game, outcomes[i], capped(game, forecasts[i]))
    return result


@formula
def is_refused(game: Game, value: float, advice: bool) -> bool:
    """Whether the game refuses this advice, or else outcome. NaN is absent, so never refused."""
    ends_only = game.code == SIMPLE or (game.binary and not advice)
    inside = (value > game.low) & (value < game.high)
    return (value < game.low) | (value > game.high) | (ends_only & inside)


@kernel
def refused(game: Game, values: np.ndarray, advice: bool) -> np.ndarray:
    """`is_refused`, for each value."""
    result = np.empty(len(values), np.bool_)
    for i in range(len(values)):
        result[i] = is_refused(game, values[i], advice)
    return result


def first_refused(game: Game, values: np.ndarray, advice: bool) -> int:
    """The place of the first value that is refused, or -1."""
    return _first_refused(tuple(game), values, advice)


@kernel
def _first_refused(rules: tuple, values: np.ndarray, advice: bool) -> int:
    marks = refused(Game(*rules), values, advice)
    return np.argmax(marks) if np.count_nonzero(marks) else -1  # type: ignore[return-value]
