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
from hedgerow.options.slices import ENOUGH_QUOTES, Slice, aged, fit_slice, is_levelled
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

    @property
    def observations(self) -> int:
        return self.market["trades"] + len(self.quotes)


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
        self.laws = [fit.law.stretched(s) for fit, s in zip(self.fits, stretches, strict=True)]
        self.widths = np.array([_width(law) for law in self.laws])
        self._put_in_order()

    def _put_in_order(self) -> None:
        """Where two books disagree, the one that is known less well gives way."""
        errors = np.array([self.errors(years, _ONE)[0] for years in self.years])
        counts = np.array([max(book.observations, 1) for book in self.books])
        errors, is_thin = errors + _UNSEEN_ERROR / counts, counts < ENOUGH_QUOTES
        floors, ceilings = np.zeros(len(errors)), np.full(len(errors), np.inf)
        for book in np.argsort(errors, kind="stable"):
            law, width = self.laws[book], min(max(self.widths[book], floors[book]), ceilings[book])
            for _ in range(8 * (width != self.widths[book])):
                law = law.stretched(width / _width(law))
            # A thin book gives way in the wings too, or they would lift those of a full one.
            better = ~is_thin[book:] & (errors[book:] < errors[book]) & is_thin[book]
            for later in book + np.flatnonzero(better)[:1]:
                fit = self.fits[later]
                most = self.laws[later].time_values(fit.strikes) + fit.room / 2
                law = _shrunk(law, fit.strikes, most)
            width = max(min(width, _width(law)), floors[book])
            self.laws[book], self.widths[book] = law, width
            floors[book:] = floors[book:].clip(width)
            ceilings[:book] = ceilings[:book].clip(0, width)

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


def _shrunk(law: Mixture, strikes: np.ndarray, most: np.ndarray) -> Mixture:
    """The law, narrowed by bisection until its time values are at most these."""
    if (law.time_values(strikes) <= most).all():
        return law
    low, high = 1e-3, 1.0
    while high > 1.002 * low:
        middle = math.sqrt(low * high)
        fits = (law.stretched(middle).time_values(strikes) <= most).all()
        low, high = (middle, high) if fits else (low, middle)
    return law.stretched(low)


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

    def _live_books(self, ask: Record, dividends: np.ndarray) -> list[Book]:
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
            curve = partial(self._curve, key, stream, years)
            fit = fit_slice(market, years, live, curve, rate, dividends)
            books.append(Book(key, expiry, market, live, own["strike"], fit))
            rate = fit.rate if fit else rate
        return books

    def _points(
        self, ask: Record, strikes: Any = None, deltas: Any = None, expiries: Any = None
    ) -> pa.Array:
        dividends = self._dividends.of(ask["stream_key"])
        books, time = self._live_books(ask, dividends), ask["time"]
        listed = {book.expiry: book for book in books}
        wanted = _expiries(ask, expiries, list(listed))
        if not (len(wanted) and (fitted := [book for book in books if book.fit])):
            return pa.array([], POINT)
        surface = Surface(fitted, time)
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
            market, style, early = (book or fitted[nearest]).market, ask["style"], None
            if style["key"] == _AMERICAN or (not style["size"] and market["is_american"]):
                share = spot
                if not (spot > 0 or is_levelled(market)):
                    share = american.share_price(forward, left, rate, time, dividends)
                early = EarlyExercise(left, forward, share, rate, time, dividends)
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
                if early:
                    ratios = early.strikes_at(surface, signed, ratios)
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
            if early:
                piece |= early.added_to(piece)
            if ask["bounds"] > 0 and book and len(book.quotes):
                if count > MAX_BOUNDED:
                    raise InputError(
                        f"`bounds` takes at most {MAX_BOUNDED:,} options: ask for fewer"
                    )
                # Parity gives an American book's rate only through a model, which proves nothing.
                is_known = market["has_rate"] or not (
                    market["is_american"] and math.isnan(ask["rate"])
                )
                known = float(rate) if is_known else None
                piece |= _bounds(book, chosen, is_call, known, _latest_spot(books))
            seen = book.observations if book and book.fit else 0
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


def _expiries(ask: Record, spelled: list[str] | None, listed: list[float]) -> np.ndarray:
    """Those that are asked for, in order. A date alone means the last book of that day, if any."""
    on_day = {each // 86400 * 86400: each for each in listed} | {each: each for each in listed}
    own = [] if math.isnan(ask["expiry"]) else [on_day.get(ask["expiry"], ask["expiry"])]
    if spelled is None:
        return np.array(own or listed)
    times = read_times(spelled, faults := Faults()).astype("datetime64[us]").astype(np.int64) / 1e6
    for fault in faults.values():
        raise InputError(f"`expiries` {fault}")
    pairs = zip(spelled, times, strict=True)
    times = np.array([time if ":" in str(text) else on_day.get(time, time) for text, time in pairs])
    if not ((times > ask["time"]) & (times < ask["time"] + MAX_YEARS * SECONDS_PER_YEAR)).all():
        raise InputError("each of `expiries` must be after `time`, by at most 100 years")
    return np.union1d(own, times)


def _latest_spot(books: Sequence[Book]) -> float:
    """Or 0, if none came with one."""
    markets = (book.market for book in books)
    return max(markets, key=lambda market: (market["spot"] > 0, market["time"]))["spot"]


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
    nearest = np.array([surface.nearest(left) for left in years])

    def owed(times: Any, lives: np.ndarray) -> np.ndarray:
        terms = np.broadcast(times, lives, np.interp(lives, known, rates))
        return (
            np.array([american.escrow(dividends, *each) for each in terms])
            if len(dividends)
            else np.zeros(len(lives))
        )

    # Each book's carry is ln(forward / spot), with the spot net of dividends.
    spots, spot = markets["spot"], _latest_spot(surface.books)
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
            vols, _, found, *_ = _value(
                strikes, is_call, *totals, self.years, self.forward, self.rate
            )
            move, up, down = self.bumped({"iv": vols, "strike": strikes, "type": is_call})
            is_low = found + (up - down) / (2 * move) > deltas
            ratios, step = ratios * np.exp(np.where(is_low, step, -step)), step / 2
        return ratios


def _bounds(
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
