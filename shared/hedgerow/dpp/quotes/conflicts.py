"""Quotes that conflict: the arbitrage that they allow, and the least repair."""

import math
from collections.abc import Sequence

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.cells import TOP
from hedgerow.dpp.exact.certify import Proof
from hedgerow.dpp.exact.solve import sure_loss
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.quotes.sides import ASK, BID, Quote, Side, decimal, tabulate
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest
from hedgerow.dpp.results import Widening

# A dual value or a widening below this, in typical strike gaps, is the solver's noise.
_NOISE = 1e-10


def arbitrage(
    sides: Sequence[Side], stakes: np.ndarray, growths: Sequence[Rational], deadline: Deadline
) -> Proof | None:
    """Among the sides that hold up the least repair, the portfolio that earns most per contract."""
    suspects = np.flatnonzero(stakes > _NOISE).tolist()
    places = [*sorted({(ZERO, 0)} | {(sides[j].strike, 0) for j in suspects}), TOP]
    weight = np.array(([ONE] * (len(places) - 1) + [ZERO]) * len(growths))
    loss = sure_loss(tabulate([sides[j] for j in suspects], places, growths), weight, deadline)
    return loss and Proof(loss.value, {suspects[row]: y for row, y in loss.stakes.items()})


def widened(sides: Sequence[Side], amounts: np.ndarray, unit: float) -> list[Side]:
    """The sides moved by these amounts, to a short decimal or else a hair further out.

    The least repair leaves no slack at all, so rounding inward would bring the arbitrage back.
    """
    tick = mpq(10) ** (math.floor(math.log10(unit)) - 9)
    moved = []
    for side, amount in zip(sides, amounts.tolist(), strict=True):
        if amount > _NOISE * unit:
            ticks = amount / nearest(tick)
            is_short = abs(ticks - round(ticks, -3)) < 0.1
            price = side.price - side.sign * tick * (
                int(round(ticks, -3)) if is_short else int(ticks) + 10
            )
            side = side._replace(price=max(ZERO, price))
        moved.append(side)
    return moved


def widenings(before: Sequence[Side], after: Sequence[Side]) -> list[Widening]:
    return [
        Widening(
            a.type,
            nearest(a.strike),
            "bid" if a.sign == BID else "ask",
            nearest(a.price),
            nearest(b.price),
        )
        for a, b in zip(before, after, strict=True)
        if a != b
    ]


def crossed_americans(quotes: Sequence[Quote]) -> list[tuple[Side, Side]]:
    """The bid and ask of each American contract that can be sold for more than it costs."""
    return [
        (
            Side(BID, q.type == "call", decimal(q.strike), decimal(q.bid)),
            Side(ASK, q.type == "call", decimal(q.strike), decimal(q.ask)),
        )
        for q in quotes
        if q.style == "american" and q.bid and q.ask and q.bid > q.ask
    ]
