"""The DPP stage: quotes and asks in, beliefs and programs out."""

from typing import NamedTuple, Self

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from hedgerow.dpp import limits
from hedgerow.dpp.live.admission import TOO_SLOW_TO_WATCH, QuoteIntake, is_quick, with_quotes
from hedgerow.dpp.live.books import (
    BURST,
    DEFAULT_AGE,
    LONGEST_AGE,
    SECOND,
    Ask,
    Book,
    BookStore,
    Entry,
    Stream,
    Watch,
    choose,
    is_due,
    moves,
    snapshot,
)
from hedgerow.dpp.messages import Belief, Program
from hedgerow.dpp.quotes.sides import Quote, is_quoted
from hedgerow.dpp.replying import belief, encode, reply
from hedgerow.engine.events import TEXT
from hedgerow.engine.stage import Output
from hedgerow.errors import InputError

REPLIES = pa.schema(
    {"row": pa.int64(), "id": TEXT, "underlying": TEXT, "topic": TEXT, "json": pa.large_binary()}
)

MOST_BOOKS, MOST_CONTRACTS, MOST_WATCHES, MOST_BANDS = 500, 2_000, 32, 64
_SWEEP_EVERY = 4096


class Band(NamedTuple):
    underlying: str
    expiry: str
    query: str


class BeliefStage:
    """Each row that it gives is a JSON record for the topic `beliefs` or `programs`."""

    def __init__(self, settings: object = None) -> None:
        self._intake = QuoteIntake()
        self.state = BookStore(self._intake.state)
        self.bands: dict[Band, tuple[float | None, float | None]] = {}
        """The latest bounds of the queries answered most recently. They are not stored."""

    def check(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self._intake.check(with_quotes(batch)[0])

    def reset(self, *streams: str) -> None:
        """Erase these underlyings' books and standing queries."""
        self._intake.reset(*streams)
        self.bands = {b: v for b, v in self.bands.items() if b.underlying not in streams}
        for name in streams:
            self.state.replace(name, None, {})

    def adopt(self, other: Self, *streams: str) -> None:
        """Take these underlyings over from a stage that will not be used again."""
        self._intake.adopt(other._intake, *streams)
        for name in streams:
            self.state.replace(name, other.state.streams.get(name), other.state.books.get(name, {}))

    def process(self, batch: pa.RecordBatch) -> Output:
        batch, quotes = with_quotes(batch)
        accepted, rejects = self._intake.process(batch)
        names = dict(zip(*accepted.to_pydict().values(), strict=True))
        rows, ids, kinds, spots = (batch[n].to_pylist() for n in ("row", "id", "kind", "spot"))
        times, expiries = (batch.column(n).cast(pa.int64()).to_pylist() for n in ("time", "expiry"))
        overflows, given = [], []
        for i in names:
            try:
                if kinds[i]:
                    replies = [self._take_ask(names[i], kinds[i], _ask(batch, i), times[i])]
                else:
                    terms = expiries[i], quotes[i], ids[i], times[i], spots[i]
                    replies = self._take_quote(names[i], *terms)
            except limits.LimitError as error:
                overflows.append((rows[i], names[i], ids[i], "too large", str(error)))
            else:
                given += [_row(rows[i], names[i], each) for each in replies]
        if overflows:
            more = pa.record_batch(
                list(map(list, zip(*overflows, strict=True))), schema=rejects.schema
            )
            rejects = pa.concat_batches([rejects, more]).sort_by("row")
        return Output(pa.RecordBatch.from_pylist(given, REPLIES), rejects)

    def _take_quote(
        self,
        name: str,
        expiry: int | None,
        quote: Quote,
        id: str | None,
        time: int | None,
        spot: float | None,
    ) -> list[Belief | Program]:
        books, contract = self.state.books[name], (quote.strike, quote.type)
        book = books.get(expiry) or Book(name, expiry)
        stream = self.state.stream(name)
        restamped = stream.tick(time, books.values())
        self.state.changed_books.update((name, each.expiry) for each in restamped)
        if stream.count % _SWEEP_EVERY == 0:
            self._sweep(stream)
        old = book.entries.get(contract)
        if old is None:
            limits.within(len(books) + (expiry not in books), MOST_BOOKS, "books of one underlying")
            limits.within(len(book.entries) + 1, MOST_CONTRACTS, "contracts in one book")
        bid, ask = (price if is_quoted(price) else None for price in (quote.bid, quote.ask))
        book.entries.pop(contract, None)
        if bid or ask:
            book.entries[contract] = Entry(bid, ask, quote.style, time, stream.clock, spot)
        book.version, book.last_id, books[expiry] = book.version + 1, id, book
        self.state.changed_books.add((name, expiry))

        replies = []
        for watch in stream.watches.values():
            if watch.ask.is_about(expiry):
                watch.stale |= moves(stream, watch.ask, old, book.entries.get(contract))
            if is_due(stream, watch):
                replies.append(self._answer(stream, watch, None))
        return replies

    def _take_ask(self, name: str, kind: str, ask: Ask, time: int | None) -> Belief | Program:
        stream, request = self.state.streams.get(name) or Stream(name), Program(id=ask.id)
        watch = Watch(ask, BURST, stream.clock)
        if kind == "unwatch":
            if ask.id not in stream.watches:
                return belief(request, "refused", error="no standing query has this id")
            del self.state.stream(name).watches[str(ask.id)]
            return belief(request, "unwatched")
        if kind == "watch":
            try:
                if not is_quick(ask):
                    raise InputError(TOO_SLOW_TO_WATCH)
                limits.within(len({*stream.watches, ask.id}), MOST_WATCHES, "standing queries")
            except InputError as error:
                return belief(request, "refused", error=str(error))
            self.state.stream(name).watches[str(ask.id)] = watch
        answer = self._answer(stream, watch, time)
        if time is not None and stream.clock is not None:
            # A watch that was dated ahead is answered again as of the quotes.
            watch.stale = time > stream.clock + ask.max_age
        return answer

    def _answer(self, stream: Stream, watch: Watch, time: int | None) -> Belief | Program:
        ask, program = watch.ask, Program(id=watch.ask.id)
        watch.stale, watch.next_lapse, watch.credit = False, None, watch.credit - 1
        try:
            quick = is_quick(ask)
            books, now = self.state.books.get(stream.underlying, {}), stream.now(time)
            quotes, watch.next_lapse = snapshot(stream, choose(books, ask), ask, now)
            program, later = Program(id=ask.id, queries=ask.queries, quotes=quotes), None
            if ask.expiry2 is not None:
                book = choose(books, replace(ask, expiry=ask.expiry2), "expiry2")
                later, _ = snapshot(stream, book, ask, now)
            if later or ask.views:
                program = replace(program, later=later, views=ask.views, format=2)
            if not quotes.contracts or (later and not later.contracts):
                raise InputError("every quote in this book has lapsed or been withdrawn")
        except InputError as error:
            answer = belief(program, "refused", error=str(error))
        else:
            if not quick:
                return program
            answer = reply(program)
        if time is None or stream.clock is None or time <= stream.clock + ask.max_age:
            self._note_bands(ask, answer)
        return answer

    def _note_bands(self, ask: Ask, answer: Belief) -> None:
        if book := answer.book:
            expiry = f"{book.expiry:%Y-%m-%d}" if book.expiry else ""
            for query in ask.queries:
                self.bands.pop(Band(book.underlying, expiry, query), None)
            for each in answer.answers:
                self.bands[Band(book.underlying, expiry, each.query)] = each.lower, each.upper
            self.bands = dict(list(self.bands.items())[-MOST_BANDS:])

    def _sweep(self, stream: Stream) -> None:
        """Frees the quotes that are too old for any ask, and the books that this empties.

        It goes by the clock at the last sweep too, so that a run of wrong times frees nothing.
        """
        books, before = self.state.books[stream.underlying], stream.swept_at
        stream.swept_at = stream.clock
        now = None if before is None or stream.clock is None else min(before, stream.clock)
        for expiry, book in list(books.items()):
            live = [key for key, entry in book.entries.items() if not _is_old(stream, entry, now)]
            if not live or len(live) < len(book.entries):
                book.entries = {contract: book.entries[contract] for contract in live}
                self.state.changed_books.add((stream.underlying, expiry))
            if not live:
                del books[expiry]


def _is_old(stream: Stream, entry: Entry, now: int | None) -> bool:
    longest = int(LONGEST_AGE * SECOND)
    time = stream.time_of(entry, stream.clock, longest)
    return now is not None and time is not None and now - time > longest


def _ask(batch: pa.RecordBatch, row: int) -> Ask:
    names = ("id", "rate", "repair", "max_age", "dividends", "spot")
    id, rate, repair, age, dividends, spot = (batch.column(name)[row].as_py() for name in names)
    expiry, later = (batch.column(name)[row].value for name in ("expiry", "expiry2"))
    texts = (batch.column(name)[row].as_py() or [] for name in ("queries", "views"))
    queries, views = ([text or "" for text in each] for each in texts)
    max_age = int((age if age and age > 0 else DEFAULT_AGE) * SECOND)
    return Ask(id, expiry, queries, rate, bool(repair), max_age, views, later, dividends, spot)


def _row(row: int, underlying: str, message: Belief | Program) -> dict[str, object]:
    if isinstance(message, Belief):
        topic, record = "beliefs", encode(message)
    else:
        topic, record = "programs", msgspec.json.encode(message)
    return {"row": row, "id": message.id, "underlying": underlying, "topic": topic, "json": record}
