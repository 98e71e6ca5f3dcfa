"""What the stage remembers: books, clocks and standing queries. Times are epoch microseconds.

Only the events decide what lapses and what is answered again, never the wall clock.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from hedgerow.dpp.messages import BookState, Quotes
from hedgerow.engine.state import Store
from hedgerow.errors import InputError

SECOND = 1_000_000
DAY = 86_400 * SECOND
DEFAULT_AGE, LONGEST_AGE = 600.0, 86_400.0
_RECENT_TIMES = 16
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Contract = tuple[float, str]


def moment(time: int | None) -> datetime | None:
    return None if time is None else _EPOCH + timedelta(microseconds=time)


class Entry(Struct, array_like=True):
    """A contract's quote. `arrived` is the stream's clock when it came."""

    bid: float | None
    ask: float | None
    style: str | None
    time: int | None
    arrived: int | None
    spot: float | None = None


class Ask(Struct):
    id: str | None
    expiry: int | None
    queries: list[str]
    rate: float | None
    repair: bool
    max_age: int
    views: list[str] = []
    expiry2: int | None = None
    dividends: float | None = None
    spot: float | None = None

    def is_about(self, expiry: int | None) -> bool:
        """An ask may name just the day of the expiry, or none at all."""
        if self.expiry is None or self.expiry == expiry:
            return True
        return expiry is not None and self.expiry == expiry - expiry % DAY


class Watch(Struct):
    """A standing ask. It is answered again when it is `stale` and has `credit` left."""

    ask: Ask
    credit: float
    credited_at: int | None
    stale: bool = False
    next_lapse: int | None = None


class Book(Struct):
    underlying: str
    expiry: int | None
    entries: dict[Contract, Entry] = {}
    version: int = 0
    last_id: str | None = None
    format: Literal[1] = 1


class Stream(Struct):
    underlying: str
    recent: list[int] = []
    clock: int | None = None
    first_clock: int | None = None
    count: int = 0
    watches: dict[str, Watch] = {}
    swept_at: int | None = None
    format: Literal[1] = 1

    def tick(self, time: int | None, books: Iterable[Book]) -> list[Book]:
        """Moves the clock, and returns the books that this changed.

        The clock is the second latest of the recent times, so no single one can move it on. It
        falls back when real times resume after wrong ones, and so does all that it had stamped.
        """
        self.count += 1
        if time is None:
            return []
        before = self.clock
        self.recent.append(time)
        del self.recent[:-_RECENT_TIMES]
        if len(self.recent) > 1:
            self.clock = sorted(self.recent)[-2]
            if self.first_clock is None:
                self.first_clock = self.clock
        if before is None or self.clock is None or before - self.clock <= DEFAULT_AGE * SECOND:
            return []
        self.first_clock = min(self.first_clock or self.clock, self.clock)
        for watch in self.watches.values():
            watch.stale = True
        for book in books:
            for entry in book.entries.values():
                entry.arrived = entry.arrived and min(entry.arrived, self.clock)
        return list(books)

    def now(self, asked_at: int | None) -> int | None:
        return max((time for time in (self.clock, asked_at) if time is not None), default=None)

    def time_of(self, entry: Entry, now: int | None, max_age: int) -> int | None:
        """A quote with no time, or with one far ahead, is as old as its arrival."""
        if entry.time is not None and (now is None or entry.time <= now + max_age):
            return entry.time
        return self.first_clock if entry.arrived is None else entry.arrived

    def live(self, book: Book, now: int | None, max_age: int) -> dict[Contract, int | None]:
        """The contracts whose quotes have not lapsed, and the time of each."""
        times = {key: self.time_of(entry, now, max_age) for key, entry in book.entries.items()}
        return {k: t for k, t in times.items() if t is None or now is None or now - t <= max_age}


def choose(books: dict[int | None, Book], ask: Ask, field: str = "expiry") -> Book:
    if ask.expiry in books:
        return books[ask.expiry]
    found = [book for expiry, book in books.items() if ask.is_about(expiry)]
    if len(found) == 1:
        return found[0]
    if not books:
        raise InputError("there are no quotes on this underlying")
    expiries = (moment(expiry) for expiry in sorted(books, key=lambda expiry: expiry or 0))
    listed = ", ".join(expiry.isoformat() if expiry else "none" for expiry in expiries)
    raise InputError(f"`{field}` must name one of this underlying's books: {listed}")


def snapshot(stream: Stream, book: Book, ask: Ask, now: int | None) -> tuple[Quotes, int | None]:
    """The live quotes, and when the first of them will lapse."""
    live = stream.live(book, now, ask.max_age)
    entries = [(key, book.entries[key]) for key in sorted(live)]
    # Entries stand in the order of their arrival, which settles a tie.
    in_order = sorted(live, key=lambda key: live[key] or 0)
    spot = ask.spot or next(filter(None, (book.entries[key].spot for key in in_order[::-1])), None)
    times = [moment(live[key]) for key, _ in entries if ask.repair]
    contracts = [(*key, entry.bid, entry.ask, entry.style) for key, entry in entries]
    oldest = min((time for time in live.values() if time is not None), default=None)
    days = None if now is None or book.expiry is None else max(0, book.expiry - now) / DAY
    lapsed = len(book.entries) - len(live)
    state = BookState(
        book.underlying,
        moment(book.expiry),
        book.version,
        book.last_id,
        len(live),
        lapsed,
        moment(now),
        moment(oldest),
    )
    next_lapse = None if oldest is None else oldest + ask.max_age
    quotes = Quotes(contracts, days, ask.rate, ask.repair, state, times, spot, ask.dividends)
    return quotes, next_lapse


# A watch may be answered this many times in a burst, and earns one more each second.
BURST = 100.0


def moves(stream: Stream, ask: Ask, old: Entry | None, new: Entry | None) -> bool:
    """Whether a quote changes what the ask sees. Repeating a live one does not."""
    if old is None or new is None:
        return old is not new
    if (old.bid, old.ask, old.style) != (new.bid, new.ask, new.style):
        return True
    if old.spot != new.spot and (new.style == "american" or ask.dividends is not None):
        return True
    since = stream.time_of(old, stream.clock, ask.max_age)
    return since is not None and stream.clock is not None and stream.clock - since > ask.max_age


def is_due(stream: Stream, watch: Watch) -> bool:
    if (clock := stream.clock) is None:
        # With no times there is no rate to limit.
        watch.credit = BURST
        return watch.stale
    earned = 0 if watch.credited_at is None else max(0, clock - watch.credited_at) / SECOND
    watch.credit, watch.credited_at = min(BURST, watch.credit + earned), clock
    lapsed = watch.next_lapse is not None and clock > watch.next_lapse
    return (watch.stale or lapsed) and watch.credit >= 1


_BOOK, _STREAM = "book/", "stream/"


class BookStore:
    def __init__(self, ids: Store) -> None:
        self.ids = ids
        self.streams: dict[str, Stream] = {}
        self.books: dict[str, dict[int | None, Book]] = defaultdict(dict)
        self.changed_streams: set[str] = set()
        self.changed_books: set[tuple[str, int | None]] = set()

    def stream(self, name: str) -> Stream:
        """The stream, which the caller is about to change."""
        self.changed_streams.add(name)
        if name not in self.streams:
            self.streams[name] = Stream(name)
        return self.streams[name]

    def replace(self, name: str, stream: Stream | None, books: dict[int | None, Book]) -> None:
        self.changed_streams.add(name)
        self.changed_books.update((name, expiry) for expiry in (*self.books.pop(name, ()), *books))
        self.streams.pop(name, None)
        if stream:
            self.streams[name], self.books[name] = stream, books

    def snapshot(self) -> dict[str, bytes]:
        books = [(name, expiry) for name, each in self.books.items() for expiry in each]
        return self.ids.snapshot() | self._parts(self.streams, books)

    def changes(self) -> dict[str, bytes]:
        parts = self._parts(self.changed_streams, self.changed_books)
        self.changed_streams, self.changed_books = set(), set()
        return self.ids.changes() | parts

    def restore(self, parts: Mapping[str, bytes]) -> None:
        self.ids.restore({k: v for k, v in parts.items() if not k.startswith((_BOOK, _STREAM))})
        try:
            for name, part in parts.items():
                if name.startswith(_STREAM):
                    stream = msgspec.msgpack.decode(part, type=Stream)
                    self.streams[stream.underlying] = stream
                elif name.startswith(_BOOK):
                    book = msgspec.msgpack.decode(part, type=Book)
                    self.books[book.underlying][book.expiry] = book
        except msgspec.DecodeError as error:
            raise InputError(f"the stored books cannot be read: {error}") from None

    def _parts(
        self, streams: Iterable[str], books: Iterable[tuple[str, int | None]]
    ) -> dict[str, bytes]:
        parts = {}
        for name in streams:
            stream = self.streams.get(name)
            parts[_STREAM + name] = msgspec.msgpack.encode(stream) if stream else b""
        for name, expiry in books:
            book = self.books.get(name, {}).get(expiry)
            parts[f"{_BOOK}{expiry}/{name}"] = msgspec.msgpack.encode(book) if book else b""
        return parts
