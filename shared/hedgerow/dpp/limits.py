"""The sizes past which a program is refused, and the clock that stops a solve."""

import math
import time

from hedgerow.errors import InputError

PROGRAM_CHARACTERS = 200_000
QUERIES = 1_000
NESTING = 100
TERMS_IN_A_GAMBLE = 20_000
GAMBLES = 4_000
VARIABLES = 16
NUMBER_DIGITS = 100
NUMBER_BITS = 20_000
EXPRESSION_DEGREE = 200

FINITE_OUTCOMES = 65_536
PIECES = 2_000
TABLE_ENTRIES = 2_500_000
TABLE_BITS = 2_000_000_000
MONOMIALS = 2_000

SOS_DEGREE = 24
SOS_GRAM_SIDE = 56
SOS_UNKNOWNS = 20_000
SOS_PAIRS = 5_000_000
SOS_PIECES_TIMES_GAMBLES = 50_000

STRIKES = 10_000
THRESHOLDS = 2_000
VIEWS = 100
JOINT_SEGMENTS = 1_000_000
SECONDS = 30.0


class LimitError(InputError):
    """A program that is past a stated limit."""


class TimeLimitError(LimitError):
    """A solve that ran out of time."""


def within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"{what}: {count:,} is past the limit of {limit:,}")


class Deadline:
    """Long loops call `check`, and solvers are given `left`."""

    def __init__(self, seconds: float = math.inf) -> None:
        if not seconds > 0:
            raise InputError(f"the time limit must be positive, not {seconds:g}")
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        left = self._end - time.monotonic()
        if left <= 0:
            raise TimeLimitError(f"the time limit of {self.seconds:g} s was reached")
        return left

    def share(self, parts: int) -> "Deadline":
        """An earlier deadline, for the first of so many jobs."""
        first = Deadline(self.left() / parts)
        first.seconds = self.seconds
        return first

    def check(self) -> None:
        self.left()
