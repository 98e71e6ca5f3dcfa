"""Checks of certificates that share no code with the library's own."""

import re
from fractions import Fraction
from pathlib import Path

import hedgerow

TABLE_1 = Path(hedgerow.__file__).parent / "samples" / "table1.csv"


def evaluate(text, **outcome):
    """An arithmetic expression of the belief language, in exact fractions."""
    exact = re.sub(r"(?<![\w.])\d+\.?\d*(e[+-]?\d+)?", r"F('\g<0>')", text).replace("^", "**")
    return eval(exact, {"F": Fraction, "I": int}, outcome)


def combined(stakes, **outcome):
    assert all(Fraction(stake.exact) >= 0 for stake in stakes)
    return sum(Fraction(stake.exact) * evaluate(stake.gamble, **outcome) for stake in stakes)


def assert_certified(answer, gamble, outcomes, weight="1"):
    """Each side's stakes prove its bound at these outcomes, and the float is outside it."""
    sides = (
        (1, answer.lower, answer.lower_certificate),
        (-1, answer.upper, answer.upper_certificate),
    )
    for sign, value, certificate in sides:
        if value is not None:
            bound = Fraction(certificate.bound)
            assert sign * Fraction(value) <= sign * bound
            for outcome in outcomes:
                gain = sign * (evaluate(gamble, **outcome) - bound) * evaluate(weight, **outcome)
                assert gain >= combined(certificate.stakes, **outcome), outcome


def assert_contains(answer, value):
    assert answer.status != "undefined"
    assert answer.lower is None or Fraction(answer.lower) <= value
    assert answer.upper is None or value <= Fraction(answer.upper)


def around(points):
    """Each point, the places just beside it, and one far out."""
    hair = Fraction(1, 10**30)
    return [Fraction(x) + step for x in points for step in (-hair, 0, hair)] + [Fraction(10**40)]
