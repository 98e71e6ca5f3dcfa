"""Made-up chains, and checks that share no code with the library's own."""

import re
from fractions import Fraction
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

import hedgerow
from hedgerow.options.black import option_price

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


BUTTERFLY = [(90, "call", 11.9, 12), (100, "call", 8, 8.1), (110, "call", 1.9, 2)]


def black_chain(discount=1.0, spread=0.02, vol=0.2, strikes=range(60, 165, 5)):
    """Forward 100, one year."""
    return [
        (strike, type, max(price - spread, 0), price + spread)
        for strike in strikes
        for type in ("call", "put")
        for price in [
            discount
            * float(option_price(vol, strike=strike, years=1, is_call=type == "call", forward=100))
        ]
    ]


def assert_arbitrage(proof, growths=(1,)):
    """The portfolio's cash flows, worked out afresh."""
    assert proof.profit > 0
    for price in [0, 1e7, *(leg.strike for leg in proof.portfolio)]:
        for growth in growths:
            gain = 0
            for leg in proof.portfolio:
                payoff = max((price - leg.strike) * (1 if leg.type == "call" else -1), 0)
                gain += (
                    (1 if leg.action == "buy" else -1)
                    * leg.quantity
                    * (payoff - growth * leg.price)
                )
            assert gain >= proof.profit - 1e-7


def payoff(quote, prices):
    return np.maximum((prices - quote[0]) * (1 if quote[1] == "call" else -1), 0)


def quoted(quotes, prices):
    """The gambles that undiscounted quotes accept, at these prices."""
    rows = [(payoff(q, prices) - q[2], q[3] - payoff(q, prices)) for q in quotes]
    return [row for pair in rows for row in pair]


def dense_bounds(gambles, values, weight=None, balanced=()):
    """The least and most E(values | weight) over a grid's distributions, or None if it has none."""
    weight = np.ones(len(values)) if weight is None else weight
    equations = np.array([weight, *balanced])
    terms = -np.array(gambles), np.zeros(len(gambles)), equations, np.eye(len(equations))[0]
    low, high = (linprog(sign * values * weight, *terms) for sign in (1, -1))
    return None if low.status == 2 else (low.fun, -high.fun)
