"""What an underlying's options are worth, at any strike, expiry and forward, with no arbitrage.

Each book is fitted alone, as a law for S/F. An expiry's prices are the highest that its own law or
an earlier one gives, so no calendar spread is worth less than nothing. Between books, prices are
interpolated at equal K/F. None of this depends on what is asked, so separate answers agree.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel, tight
from hedgerow.engine.columns import arrow, starts_of
from hedgerow.engine.events import MAX_ASKED, TEXT
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind, invoke, location
from hedgerow.engine.record import is_word, reject
from hedgerow.engine.spellings import Faults, read_times
from hedgerow.engine.state import text_keys
from hedgerow.errors import InputError
from hedgerow.options import american
from hedgerow.options.black_formula import normal_cdf, normal_pdf
from hedgerow.options.books import Books
from hedgerow.options.checks import MAX_YEARS
from hedgerow.options.dividends import Dividends
from hedgerow.options.events import POINT, SECONDS_PER_YEAR
from hedgerow.options.implied import implied_vol
from hedgerow.options.ladder import Ladders
from hedgerow.options.mixture import Mixture
from hedgerow.options.quotes import LIFE, Quotes
from hedgerow.options.slices import Slice, aged, fit_slice
from hedgerow.options.trades import TRADE, Curve

MAX_POINTS, MAX_BOUNDED = 20_000, 2_000
POINTS = pa.large_list(POINT)
_SOURCES = pa.array(["given", "spot", "parity"], TEXT)
_GIVEN, _SPOT, _PARITY = range(3)
_CALL, _PUT = text_keys(["call", "put"])
_AMERICAN = text_keys(["american"])[0]
_ONE = np.ones(1)
_UNSEEN_ERROR = 0.1
"""What the interval of log volatility gains for each width, or each e-fold of the time to expiry,
that lies between an option and the nearest that has been seen."""

Columns = dict[str, np.ndarray]


class Book(NamedTuple):
    key: np.uint64
    expiry: float
    market: np.void
    quotes: np.ndarray
    """Those that stand."""
    strikes: np.ndarray
    """All that have been quoted."""
    fit: Slice | None


class Surface:
    """The books that could be fitted, as of one time."""

    def __init__(self, books: Sequence[Book], time: float) -> None:
        self.books, self.time = books, time
        self.fits = [book.fit for book in books if book.fit]
        expiries, times = (
            np.array(c) for c in zip(*((b.expiry, b.market["time"]) for b in books), strict=True)
        )
        self.years, self.ages = (expiries - time) / SECONDS_PER_YEAR, np.maximum(time - times, 0)
        stretches = np.sqrt((expiries - time) / (expiries - times))
        self.widths = stretches * [_width(fit.law) for fit in self.fits]
        # Where two books disagree at the money, the one that is known less well gives way.
        errors = [np.interp(1, fit.strikes, fit.errors) for fit in self.fits]
        floors, ceilings = np.zeros(len(books)), np.full(len(books), np.inf)
        for book in np.argsort(aged(np.array(errors), self.ages), kind="stable"):
            width = min(max(self.widths[book], floors[book]), ceilings[book])
            stretches[book] *= width / self.widths[book]
            self.widths[book] = width
            floors[book:], ceilings[:book] = (
                floors[book:].clip(width),
                ceilings[:book].clip(0, width),
            )
        self.laws = [fit.law.stretched(s) for fit, s in zip(self.fits, stretches, strict=True)]

    def time_values(self, years: float, strikes: np.ndarray) -> np.ndarray:
        """As shares of the forward, as the strikes are."""
        after, floor = int(np.searchsorted(self.years, years)), np.zeros(len(strikes))
        for law in self.laws[:after]:
            floor = np.maximum(floor, law.time_values(strikes))
        book = min(after, len(self.laws) - 1)
        if years == self.years[book]:
            return np.maximum(floor, self.laws[book].time_values(strikes))
        if after in (0, len(self.laws)):
            law = self.laws[book].stretched(math.sqrt(years / self.years[book]))
            return np.maximum(floor, law.time_values(strikes))
        # This weight makes the variance at the money linear in time.
        (first, last), (near, far) = self.years[book - 1 :][:2], self.widths[book - 1 :][:2]
        share = (years - first) / (last - first)
        weight = share * (near + far) / (near + math.sqrt(near**2 + share * (far**2 - near**2)))
        return floor + weight * np.maximum(self.laws[book].time_values(strikes) - floor, 0)

    def totals(self, years: float, strikes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """vol·√years, and the time values."""
        values = self.time_values(years, strikes)
        totals = implied_vol(values, strike=strikes, years=1.0, is_call=strikes >= 1, forward=1.0)
        # Where a price is too small for a double, the widest component has long since taken over.
        book = self.nearest(years)
        limit = self.laws[book].deviations.max() * math.sqrt(years / self.years[book])
        return np.where(totals > 0, totals, limit), values

    def strikes_at(self, years: float, shares: np.ndarray) -> np.ndarray:
        """Where Φ(d1) has these values, by bisection. Without arbitrage, it only falls."""
        wanted = np.array([NormalDist().inv_cdf(share) for share in shares])
        logs, step = np.zeros(len(shares)), 32.0
        while step > 1e-11:
            totals = self.totals(years, np.exp(logs))[0]
            logs, step = logs + np.where(totals / 2 - logs / totals > wanted, step, -step), step / 2
        return np.exp(logs)

    def nearest(self, years: float) -> int:
        return int(np.argmin(np.abs(np.log(self.years / years))))

    def errors(self, years: float, strikes: np.ndarray) -> np.ndarray:
        book = self.nearest(years)
        fit, apart = self.fits[book], math.log(years / self.years[book])
        logs, seen = np.log(strikes) * math.exp(-apart / 2), np.log(fit.strikes)
        beyond = np.abs(logs - logs.clip(seen[0], seen[-1])) / self.widths[book]
        errors = np.interp(logs, seen, fit.errors) + _UNSEEN_ERROR * (beyond + abs(apart))
        return aged(errors, self.ages[book]).clip(1e-6, 1)


def _width(law: Mixture) -> float:
    return law.time_values(_ONE)[0] * math.sqrt(math.tau)


class Surfaces(Step):
    """Answers the asks `surface` and `smile`, in the column `points`."""

    def __init__(
        self,
        books: Books,
        ladders: Ladders,
        quotes: Quotes,
        dividends: Dividends,
        curve: Callable[[int, int, float, float], Curve | None],
    ) -> None:
        self._books, self._ladders, self._quotes = books, ladders, quotes
        self._dividends, self._curve = dividends, curve
        self.state = bind(ask=TRADE.dtype, step=id(self), problem=np.zeros(2, np.int64))

    def begin(self, batch: pa.RecordBatch) -> None:
        self._batch, self._problems = batch, list[np.ndarray]()
        self._answers: dict[int, pa.Array] = {}

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        if trade.kind.size and (is_word(trade.kind, "surface") or is_word(trade.kind, "smile")):
            state.ask, state.problem[1] = trade, 0
            invoke(state.step, "answer", trade.index)
            if state.problem[1] and reject(trade, "out of range", "{text}"):
                trade.fault.text.address, trade.fault.text.size = state.problem[0], state.problem[1]

    def answer(self, index: int) -> None:
        names = {"strikes", "deltas", "expiries"} & set(self._batch.schema.names)
        lists = {name: self._batch[name][index].as_py() for name in names}
        try:
            with np.errstate(all="ignore"):
                self._answers[index] = self._points(self.state["ask"][()], **lists)
        except InputError as error:
            self._problems.append(np.frombuffer(str(error).encode(), np.uint8))
            self.state["problem"] = location(self._problems[-1]), len(self._problems[-1])

    def columns(
        self, inputs: Inputs, rows: dict[str, pa.Array], accepted: np.ndarray | slice
    ) -> dict[str, pa.Array]:
        if not self._answers:
            return {"points": pa.nulls(len(rows["kind"]), POINTS)}
        counts = np.full(len(self._batch), -1)
        counts[list(self._answers)] = list(map(len, self._answers.values()))
        points = pa.concat_arrays(list(self._answers.values()))
        lists = pa.LargeListArray.from_arrays(
            starts_of(counts.clip(0)), points, mask=pa.array(counts < 0)
        )
        return {"points": lists.take(np.arange(len(counts))[accepted])}

    def _live_books(self, ask: Record) -> list[Book]:
        stream = ask["stream_key"]
        keys, expiries = self._books.live(stream, np.fmax(ask["time"], ask["horizon"]))
        table, markets = self._quotes.quotes, self._quotes.markets
        quotes = table.records[table.owned_by(keys)]
        quotes = quotes[np.lexsort((quotes["is_call"], quotes["strike"], quotes["expiry"]))]
        starts, ends = (
            np.searchsorted(quotes["expiry"], expiries, side) for side in ("left", "right")
        )
        is_sound = (
            (quotes["ask"] > 0) & (quotes["bid"] <= quotes["ask"]) & (quotes["exercise"] < np.inf)
        )
        books, rate = [], 0.0
        found = markets.records[markets.find(keys)]
        for key, expiry, market, start, end in zip(
            keys, expiries, found, starts, ends, strict=True
        ):
            if market["discount"] == 0:
                # Format 1 kept no terms, so the ask's must do.
                market["time"], market["discount"], market["trades"] = ask["time"], 1, 1
                market["forward"] = np.fmax(ask["forward"], 0) or np.fmax(ask["spot"], 0)
            own, years = quotes[start:end], (expiry - market["time"]) / SECONDS_PER_YEAR
            live = own[is_sound[start:end] & (np.abs(own["time"] - market["time"]) <= LIFE)]
            fit = fit_slice(market, years, live, partial(self._curve, key, stream, years), rate)
            books.append(Book(key, expiry, market, live, own["strike"], fit))
            rate = fit.rate if fit else rate
        return books

    def _points(
        self, ask: Record, strikes: Any = None, deltas: Any = None, expiries: Any = None
    ) -> pa.Array:
        books, time = self._live_books(ask), ask["time"]
        listed = {book.expiry: book for book in books}
        wanted = _expiries(ask, expiries)
        wanted = np.array(list(listed)) if wanted is None else wanted
        if not (len(wanted) and (fitted := [book for book in books if book.fit])):
            return pa.array([], POINT)
        surface, dividends = Surface(fitted, time), self._dividends.of(ask["stream_key"])
        years = (wanted - time) / SECONDS_PER_YEAR
        forwards, rates, sources, spot = _terms(surface, ask, years, dividends)
        types = [
            is_call
            for is_call, other in ((True, _PUT), (False, _CALL))
            if ask["type"]["key"] != other
        ]
        pieces, count = [], 0
        for expiry, left, forward, rate, source in zip(
            wanted, years, forwards, rates, sources, strict=True
        ):
            nearest = surface.nearest(left)
            book, discount = listed.get(expiry), math.exp(-rate * left)
            if strikes is None and deltas is None:
                chosen = self._seen(book or fitted[nearest], forward)
            else:
                chosen = np.array(strikes or [], float)
            totals, values = (
                column.repeat(len(types)) for column in surface.totals(left, chosen / forward)
            )
            chosen, is_call = chosen.repeat(len(types)), np.tile(types, len(chosen))
            if deltas:
                # A discounted option's delta is less than the discount.
                signed = np.array([d for d in deltas if abs(d) < discount and (d > 0) in types])
                ratios = surface.strikes_at(left, signed / discount + (signed < 0))
                more = ratios * forward, signed > 0, *surface.totals(left, ratios)
                chosen, is_call, totals, values = map(
                    np.append, (chosen, is_call, totals, values), more
                )
            if (count := count + len(chosen)) > MAX_POINTS:
                raise InputError(
                    f"the answer would have over {MAX_POINTS:,} options: ask for fewer"
                )
            piece = dict(
                zip(
                    _VALUED,
                    _value(chosen, is_call, totals, values, left, forward, rate),
                    strict=True,
                )
            )
            errors = np.exp(surface.errors(left, chosen / forward))
            piece |= {
                "strike": chosen,
                "type": is_call,
                "low": piece["iv"] / errors,
                "high": piece["iv"] * errors,
            }
            style = ask["style"]
            if style["key"] == _AMERICAN or (
                not style["size"] and (book or fitted[nearest]).market["is_american"]
            ):
                piece |= _american(piece, left, forward, spot, rate, time, dividends)
            if ask["bounds"] > 0 and book and len(book.quotes):
                if count > MAX_BOUNDED:
                    raise InputError(
                        f"`bounds` takes at most {MAX_BOUNDED:,} options: ask for fewer"
                    )
                piece |= _bounds(book, chosen, is_call, rate)
            seen = book.market["trades"] + len(book.quotes) if book and book.fit else 0
            same = {
                "expiry": expiry,
                "forward": forward,
                "discount": discount,
                "forward_source": source,
            }
            pieces.append((piece, same | {"age": surface.ages[nearest], "observations": seen}))
        return _table(pieces)

    def _seen(self, book: Book, forward: float) -> np.ndarray:
        seen = np.union1d(self._ladders.strikes(book.key), book.strikes)
        if len(seen) > MAX_ASKED:
            seen = np.sort(
                seen[np.argsort(np.abs(np.log(seen / forward)), kind="stable")[:MAX_ASKED]]
            )
        return seen


def _expiries(ask: Record, spelled: list[str] | None) -> np.ndarray | None:
    """Those that are asked for, in order."""
    own = [] if math.isnan(ask["expiry"]) else [ask["expiry"]]
    if spelled is None:
        return np.array(own) if own else None
    times = read_times(spelled, faults := Faults()).astype("datetime64[us]").astype(np.int64) / 1e6
    for fault in faults.values():
        raise InputError(f"`expiries` {fault}")
    if not ((times > ask["time"]) & (times < ask["time"] + MAX_YEARS * SECONDS_PER_YEAR)).all():
        raise InputError("each of `expiries` must be after `time`, by at most 100 years")
    return np.union1d(own, times)


def _terms(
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
    growth = np.nan_to_num(ask["rate"]) - np.nan_to_num(ask["dividend_yield"])
    nearest = np.array([surface.nearest(left) for left in years])

    def owed(times: Any, lives: np.ndarray) -> np.ndarray:
        terms = np.broadcast(times, lives, np.interp(lives, known, rates))
        return (
            np.array([american.escrow(dividends.view(np.recarray), *each) for each in terms])
            if len(dividends)
            else np.zeros(len(lives))
        )

    spots = markets["spot"]
    spot = ask["spot"] if ask["spot"] > 0 else spots[np.argmax(markets["time"] * (spots > 0))]
    if spot > 0:
        then = known + (ask["time"] - markets["time"]) / SECONDS_PER_YEAR
        carry = np.log(forwards / (spots - owed(markets["time"], then))) * known / then
        if ask["spot"] > 0:
            unmoved, sources = growth * known, np.where(spots > 0, sources, _SPOT)
        else:
            unmoved = np.log(forwards / (spot - owed(ask["time"], known)))
        carry = np.interp(
            years, np.append(0, known), np.append(0, np.where(spots > 0, carry, unmoved))
        )
        answers = (spot - owed(ask["time"], years)) * np.exp(carry)
    else:
        answers = np.exp(np.interp(years, known, np.log(forwards)))
        answers = np.where(years == known[nearest], forwards[nearest], answers)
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


_VALUED = ("iv", "price", "delta", "gamma", "vega", "theta")


@kernel
def _value(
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


def _american(
    european: Columns,
    years: float,
    forward: float,
    spot: float,
    rate: float,
    time: float,
    dividends: np.ndarray,
) -> Columns:
    """Add early exercise to the price, and to the Greeks by finite differences."""
    vols, terms = european["iv"], (european["strike"], european["type"], rate, dividends)
    move, step = np.minimum(0.05 * vols * math.sqrt(years), 0.1), min(years / 100, 1 / 365 / 24)

    def premium(bump: Any = 0.0, scale: float = 1.0, wait: float = 0.0) -> np.ndarray:
        moved = np.broadcast_to(1 + bump, vols.shape).copy()
        now = time + wait * SECONDS_PER_YEAR
        return american.premiums(vols * scale, moved, years - wait, forward, spot, now, *terms)

    here, up, down = premium(), premium(move), premium(-move)
    added = {
        "price": here,
        "delta": (up - down) / (2 * move * forward),
        "gamma": (up - 2 * here + down) / (move * forward) ** 2,
        "vega": (premium(scale=1.02) - premium(scale=0.98)) / (0.04 * vols),
        "theta": (premium(wait=step) - here) / step,
    }
    return {name: european[name] + more for name, more in added.items()} | {"exercise": here}


def _bounds(book: Book, strikes: np.ndarray, is_call: np.ndarray, rate: float) -> Columns:
    """The least and the most that each European option can be worth, given the book's quotes."""
    # The solver takes a while to import, and few asks need it.
    from hedgerow.dpp.quotes.chain import Chain

    style = "american" if book.market["is_american"] else "european"
    quotes = book.quotes[["strike", "is_call", "bid", "ask"]].tolist()
    days = (book.expiry - book.market["time"]) / 86400
    chain = Chain(
        [(strike, "call" if call else "put", bid, ask, style) for strike, call, bid, ask in quotes],
        days=float(days),
        rate=float(rate),
        repair=True,
    )
    payoffs = (
        f"S - {strike!r}" if call else f"{strike!r} - S"
        for strike, call in zip(strikes.tolist(), is_call.tolist(), strict=True)
    )
    answers = [chain.ask(f"E(max({payoff}, 0))", estimate=False) for payoff in payoffs]
    bounds = np.array([(answer.lower, answer.upper) for answer in answers], float).reshape(-1, 2)
    bounds *= math.exp(-rate * days / 365)
    return {"lower": bounds[:, 0], "upper": bounds[:, 1]}


def _table(pieces: list[tuple[Columns, dict[str, Any]]]) -> pa.Array:
    """Each piece has columns, and values that are the same in all its rows."""
    counts = [len(own["strike"]) for own, _ in pieces]
    columns: dict[str, Any] = {
        n: np.repeat([same[n] for _, same in pieces], counts) for n in pieces[0][1]
    }
    for name in set(POINT.names) - columns.keys():
        parts = (
            own[name] if name in own else np.full(count, np.nan)
            for (own, _), count in zip(pieces, counts, strict=True)
        )
        columns[name] = np.concatenate(list(parts))
    columns["expiry"] = np.rint(columns["expiry"] * 1e6).astype("datetime64[us]")
    columns["type"] = pa.array(["put", "call"], TEXT).take(columns["type"].astype(np.int8))
    columns["forward_source"] = _SOURCES.take(columns["forward_source"])
    return pa.StructArray.from_arrays([arrow(columns[n]) for n in POINT.names], fields=list(POINT))
