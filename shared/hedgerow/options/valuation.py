"""From a surface to forwards, prices, Greeks and bounds."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel
from hedgerow.engine.events import TEXT
from hedgerow.engine.native import Record
from hedgerow.errors import InputError
from hedgerow.options import american
from hedgerow.options.black_formula import normal_cdf, normal_pdf
from hedgerow.options.events import SECONDS_PER_YEAR
from hedgerow.options.surface import Book, Surface

SOURCES = pa.array(["given", "spot", "parity"], TEXT)
_GIVEN, _SPOT, _PARITY = range(3)

Columns = dict[str, np.ndarray]


def latest_spot(books: Sequence[Book]) -> float:
    """Or 0, if none came with one."""
    markets = (book.market for book in books)
    return max(markets, key=lambda market: (market["spot"] > 0, market["time"]))["spot"]


def terms_at(
    surface: Surface, ask: Record, years: np.ndarray, dividends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The forward, the rate and the forward's source at each of these years, and the spot if known.

    A book keeps its ratio to the spot or the forward that its events came with.
    """
    markets = np.array([book.market for book in surface.books])
    known = surface.years
    rates = (
        np.array([fit.rate for fit in surface.fits])
        if math.isnan(ask["rate"])
        else np.full(len(known), ask["rate"])
    )
    forwards = np.array([fit.forward for fit in surface.fits])
    by_parity = markets["by_parity"] | [fit.by_quotes for fit in surface.fits]
    sources = np.where(by_parity, _PARITY, np.where(markets["given_forward"] > 0, _GIVEN, _SPOT))
    nearest = np.array([surface.nearest(left) for left in years])

    def owed(times: Any, lives: np.ndarray) -> np.ndarray:
        terms = np.broadcast(times, lives, np.interp(lives, known, rates))
        return (
            np.array([american.escrow(dividends, *each) for each in terms])
            if len(dividends)
            else np.zeros(len(lives))
        )

    # Each book's carry is ln(forward / spot), with the spot net of dividends.
    spots, spot = markets["spot"], latest_spot(surface.books)
    then = known + (ask["time"] - markets["time"]) / SECONDS_PER_YEAR
    carry = np.log(forwards / (spots - owed(markets["time"], then))) * known / then
    carry = np.where(spots > 0, carry, np.log(forwards / (spot - owed(ask["time"], known))))

    # Beyond the books, the forward grows as it does up to the last. That is noisy unless the
    # events' own rates set it, so it is otherwise held between zero and the rate.
    growth = rates[-1] - np.nan_to_num(ask["dividend_yield"])
    if math.isnan(ask["rate"]) and math.isnan(ask["dividend_yield"]):
        if spot > 0:
            growth = carry[-1] / known[-1]
        elif len(known) > 1:
            growth = math.log(forwards[-1] / forwards[0]) / (known[-1] - known[0])
        if sources[-1] != _SPOT:
            growth = np.clip(growth, min(rates[-1], 0), max(rates[-1], 0))

    if ask["spot"] > 0:
        if not math.isnan(ask["rate"]):
            carry = np.where(spots > 0, carry, growth * known)
        elif not spot > 0:
            due = owed(ask["time"], known)
            first = forwards[0] * math.exp(-growth * known[0]) + due[0]
            carry = np.log(forwards / (first - due))
        spot, sources = ask["spot"], np.where(spots > 0, sources, _SPOT)
    if spot > 0:
        carry = np.interp(years, np.append(0, known), np.append(0, carry))
        answers = (spot - owed(ask["time"], years)) * np.exp(carry)
    else:
        answers = np.exp(np.interp(years, known, np.log(forwards)))
        answers = np.where(years == known[nearest], forwards[nearest], answers)
        answers *= np.exp(growth * np.minimum(years - known[0], 0))
    answers, sources = answers * np.exp(growth * (years - known[-1]).clip(0)), sources[nearest]
    if ask["given_forward"] > 0:
        first = nearest[0]
        given = markets["given_forward"][first]
        ratio = forwards[first] / given if given > 0 and by_parity[first] else 1.0
        spot *= ask["given_forward"] * ratio / answers[0] if math.isnan(ask["spot"]) else 1.0
        answers = ask["given_forward"] * ratio * (answers / answers[0])
        sources[:] = _GIVEN if ratio == 1 else _PARITY
    if not ((answers > 0) & (answers < np.inf)).all():
        raise InputError("the spot, less its dividends, gives no forward above zero")
    return answers, np.interp(years, known, rates), sources, spot


VALUED = ("iv", "price", "delta", "gamma", "vega", "theta")


@kernel
def european_values(
    strikes: np.ndarray,
    is_call: np.ndarray,
    totals: np.ndarray,
    values: np.ndarray,
    years: float,
    forward: float,
    rate: float,
) -> np.ndarray:
    columns, discount, root = np.empty((6, len(strikes))), math.exp(-rate * years), math.sqrt(years)
    for i, total in enumerate(totals):
        side, d1 = 1.0 if is_call[i] else -1.0, math.log(forward / strikes[i]) / total + total / 2
        density = discount * normal_pdf(d1)
        price = discount * (forward * values[i] + max(side * (forward - strikes[i]), 0.0))
        columns[0, i], columns[1, i] = total / root, price
        columns[2, i], columns[3, i] = (
            side * discount * normal_cdf(side * d1),
            density / forward / total,
        )
        columns[4, i] = forward * density * root
        columns[5, i] = rate * price - forward * density * total / (2 * years)
    return columns


class EarlyExercise(NamedTuple):
    """One expiry's terms, for what American options have over European ones."""

    years: float
    forward: float
    spot: float
    rate: float
    time: float
    dividends: np.ndarray

    def premiums(
        self, options: Columns, bump: Any = 0.0, scale: float = 1.0, wait: float = 0.0
    ) -> np.ndarray:
        vols, now = options["iv"] * scale, self.time + wait * SECONDS_PER_YEAR
        moved = np.broadcast_to(1 + bump, vols.shape).copy()
        terms = now, options["strike"], options["type"], self.rate, self.dividends
        return american.premiums(vols, moved, self.years - wait, self.forward, self.spot, *terms)

    def bumped(self, options: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A move of the forward, and the premiums after it goes up and down by that."""
        move = np.minimum(0.05 * options["iv"] * math.sqrt(self.years), 0.1)
        return move * self.forward, self.premiums(options, move), self.premiums(options, -move)

    def added_to(self, european: Columns) -> Columns:
        """The price with early exercise, and its Greeks by finite differences."""
        premium, step = partial(self.premiums, european), min(self.years / 100, 1 / 365 / 24)
        here, (move, up, down) = premium(), self.bumped(european)
        added = {
            "price": here,
            "delta": (up - down) / (2 * move),
            "gamma": (up - 2 * here + down) / move**2,
            "vega": (premium(scale=1.02) - premium(scale=0.98)) / (0.04 * european["iv"]),
            "theta": (premium(wait=step) - here) / step,
        }
        return {name: european[name] + more for name, more in added.items()} | {"exercise": here}

    def strikes_at(self, surface: Surface, deltas: np.ndarray, ratios: np.ndarray) -> np.ndarray:
        """Where American options have these deltas, by bisection from the European `ratios`."""
        step, is_call = 2 * surface.totals(self.years, ratios)[0], deltas > 0
        for _ in range(18):
            strikes, totals = ratios * self.forward, surface.totals(self.years, ratios)
            vols, _, found, *_ = european_values(
                strikes, is_call, *totals, self.years, self.forward, self.rate
            )
            move, up, down = self.bumped({"iv": vols, "strike": strikes, "type": is_call})
            is_low = found + (up - down) / (2 * move) > deltas
            ratios, step = ratios * np.exp(np.where(is_low, step, -step)), step / 2
        return ratios


def quoted_bounds(
    book: Book, strikes: np.ndarray, is_call: np.ndarray, rate: float | None, spot: float
) -> Columns:
    """The least and the most that each European option can be worth, given the book's quotes."""
    # The solver takes a while to import, and few asks need it.
    from hedgerow.dpp.quotes.chain import Chain

    quotes, market = book.quotes.copy(), book.market
    # Since it was quoted, a price has moved with the underlying, by no more than that has.
    moves = np.where(quotes["spot"] > 0, spot / quotes["spot"] - 1, 0)
    if market["given_forward"] > 0:
        then = quotes["given_forward"]
        moves = np.where(then > 0, market["given_forward"] / then - 1, moves)
    moves *= np.where(quotes["is_call"], 1, -1) * np.fmax(market["forward"], spot)
    quotes["bid"] = np.maximum(quotes["bid"] + np.minimum(moves, 0), 0)
    quotes["ask"] += np.maximum(moves, 0)
    style = "american" if market["is_american"] else "european"
    rows = quotes[["strike", "is_call", "bid", "ask"]].tolist()
    chain = Chain(
        [(strike, "call" if call else "put", bid, ask, style) for strike, call, bid, ask in rows],
        days=float(book.expiry - market["time"]) / 86400,
        rate=rate,
        repair=True,
    )
    payoffs = (
        f"S - {strike!r}" if call else f"{strike!r} - S"
        for strike, call in zip(strikes.tolist(), is_call.tolist(), strict=True)
    )
    answers = [chain.ask(f"E(max({payoff}, 0))", estimate=False) for payoff in payoffs]
    bounds = np.array([(answer.lower, answer.upper) for answer in answers], float).reshape(-1, 2)
    bounds *= float(chain.discount.least), float(chain.discount.most)
    return {"lower": bounds[:, 0], "upper": bounds[:, 1]}
