"""The asks `surface` and `smile`: from a stream's tables to the points of a reply."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.compiled import tight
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
from hedgerow.options.books import Books
from hedgerow.options.checks import MAX_YEARS
from hedgerow.options.dividends import Dividends
from hedgerow.options.events import POINT, SECONDS_PER_YEAR
from hedgerow.options.ladder import Ladders
from hedgerow.options.quotes import LIFE, Quotes
from hedgerow.options.slices import fit_slice, is_levelled
from hedgerow.options.surface import Book, Surface
from hedgerow.options.trades import TRADE, Curve
from hedgerow.options.valuation import (
    SOURCES,
    VALUED,
    Columns,
    EarlyExercise,
    european_values,
    latest_spot,
    quoted_bounds,
    terms_at,
)

MAX_POINTS, MAX_BOUNDED = 20_000, 2_000
POINTS = pa.large_list(POINT)
_CALL, _PUT = text_keys(["call", "put"])
_AMERICAN = text_keys(["american"])[0]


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
        forwards, rates, sources, spot = terms_at(surface, ask, years, dividends)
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
                    VALUED,
                    european_values(chosen, is_call, totals, values, left, forward, rate),
                    strict=True,
                )
            )
            factors = np.exp(surface.bands(left, chosen / forward))
            piece |= {
                "strike": chosen,
                "type": is_call,
                "low": piece["iv"] / factors,
                "high": piece["iv"] * factors,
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
                piece |= quoted_bounds(book, chosen, is_call, known, latest_spot(books))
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
    columns["forward_source"] = SOURCES.take(columns["forward_source"])
    return pa.StructArray.from_arrays([arrow(columns[n]) for n in POINT.names], fields=list(POINT))
