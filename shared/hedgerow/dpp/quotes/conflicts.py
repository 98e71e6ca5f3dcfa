"""Quotes that conflict: the arbitrage that they allow, and the least repair."""

import math
from collections.abc import Sequence

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.cells import TOP
from hedgerow.dpp.exact.solve import Proof, sure_loss
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.quotes.banded import Layout, least_widening
from hedgerow.dpp.quotes.sides import ASK, BID, Discount, Quote, Side, decimal, tabulate
from hedgerow.dpp.rational import ONE, ZERO, nearest
from hedgerow.dpp.results import Widening

# A dual value or a widening below this, in typical strike gaps, is the solver's noise.
_NOISE = 1e-10
# Prices are read to 15 digits, so a gain below this share of the largest strike is no arbitrage.
_LAST_DIGIT = mpq(1, 10**14)
# Among this few sides, the exact search takes them all.
_FEW_SIDES = 16


def arbitrage(sides: Sequence[Side], layout: Layout, deadline: Deadline) -> Proof | None:
    """The portfolio that earns most per contract. HiGHS picks its sides, even at a tiny gain."""
    suspects = list(range(len(sides)))
    if len(sides) > _FEW_SIDES:
        _, stakes = least_widening(layout, deadline, evenly=True)
        suspects = np.flatnonzero(stakes > _NOISE).tolist()
    growths = layout.discount.growths
    places = [*sorted({(ZERO, 0)} | {(sides[j].strike, 0) for j in suspects}), TOP]
    weight = np.array(([ONE] * (len(places) - 1) + [ZERO]) * len(growths))
    loss = sure_loss(tabulate([sides[j] for j in suspects], places, growths), weight, deadline)
    if loss is None or loss.value <= _LAST_DIGIT * places[-2][0]:
        return None
    return Proof(loss.value, {suspects[row]: y for row, y in loss.stakes.items()})


def repaired(sides: Sequence[Side], discount: Discount, deadline: Deadline) -> list[Side]:
    """The sides widened by the least total amount, to a short decimal or else a hair further out.

    The least repair leaves no slack at all, so rounding inward would bring the arbitrage back.
    """
    layout = Layout(sides, discount)
    unit, (amounts, _) = layout.unit, least_widening(layout, deadline, evenly=False)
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
        if decimal(q.bid) > decimal(q.ask)
    ]
