"""Picks books out of a table of quotes: those of one underlying, expiry and day."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from hedgerow.dpp import limits
from hedgerow.dpp.language import View
from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.quotes.sides import Quote
from hedgerow.errors import InputError

if TYPE_CHECKING:
    from hedgerow.files import Log

Key = tuple[str | None, datetime | None]
Row = dict[str, Any]

_MOST_LISTED, _MOST_EXAMPLES = 60, 1000
_SESSION = timedelta(hours=12)
"""Longer than a day's trading, and shorter than the night that follows it."""


class Book(NamedTuple):
    """The latest quote on each contract of one underlying and expiry."""

    underlying: str | None
    expiry: datetime | None
    quotes: list[Quote]
    """A quote's time is its contract's last trade, if the file has that."""
    days: float | None
    spot: float | None
    forward: float | None
    notes: list[str]

    @property
    def title(self) -> str:
        expiring = f", expiring {self.expiry:%Y-%m-%d}" if self.expiry else ""
        return (self.underlying or "Option quotes") + expiring


def read_chain(
    source: Any,
    *,
    underlying: str | None = None,
    expiry: str | date | Sequence[str | date] | None = None,
    days: float | None = None,
    rate: float | None = None,
    dividends: float | None = None,
    forward: float | None = None,
    repair: bool = False,
    views: Iterable[View] = (),
    columns: Mapping[str, str] | None = None,
    assume: Mapping[str, Any] | None = None,
    seconds: float = limits.SECONDS,
) -> Any:
    """The `Chain` in files or a frame, or for two expiries their `Calendar`.

    `underlying` and `expiry` choose among several books. `forward` is for a file that has none,
    such as one whose prices are in coin.
    """
    assume = {**({} if forward is None else {"forward": forward}), **(assume or {})}
    expiries = [expiry] if isinstance(expiry, str | date) else list(expiry or ())
    if len(expiries) > 2 or (len(expiries) == 2 and days is not None):
        raise InputError("give one expiry, or two whose days to expiry come from the quotes")
    books = read_books(
        source, underlying=underlying, expiries=expiries, columns=columns, assume=assume
    )

    def chain(book: Book, views: Iterable[View] = ()) -> Chain:
        return Chain(
            book.quotes,
            days=book.days if days is None else days,
            rate=rate,
            dividends=dividends,
            spot=book.spot,
            repair=repair,
            views=views,
            forward=book.forward,
            title=book.title,
            assumptions=book.notes,
            seconds=seconds,
        )

    if len(books) == 1:
        return chain(books[0], views)
    # Imported here because one expiry needs no SciPy.
    from hedgerow.dpp.quotes.calendar import Calendar

    near, far = books
    if near.underlying != far.underlying:
        raise InputError(
            f"the two expiries are on {near.underlying} and {far.underlying}: choose --underlying"
        )
    if not near.expiry or not far.expiry or near.expiry >= far.expiry:
        raise InputError("give two different expiries, the earlier first: they are S1 and S2")
    title = f"{near.title} (S1) and {far.expiry:%Y-%m-%d} (S2)"
    return Calendar(*map(chain, books), repair=repair, views=views, title=title, seconds=seconds)


def read_books(
    source: Any,
    *,
    underlying: str | None = None,
    expiries: Sequence[str | date] = (),
    columns: Mapping[str, str] | None = None,
    assume: Mapping[str, Any] | None = None,
) -> list[Book]:
    """A book for each of these expiries, or with none the only book that there is."""
    import polars as pl

    from hedgerow.files import read_log

    log = read_log(source, kind="quotes", columns=columns, assume=assume)
    events = pl.DataFrame(log.events)
    misread, events = (
        events.filter(pl.col("problem").is_null() == sound) for sound in (False, True)
    )
    examples = misread.head(_MOST_EXAMPLES).to_dicts()
    _check_usable(len(misread), len(log.events), examples)
    keys = events.select("underlying", "expiry").unique(maintain_order=True).rows()
    books = []
    for expiry in expiries if expiries else [None]:
        name, moment = _choose(keys, underlying, expiry)
        # Only these become Python objects, however long the file.
        own = events.filter(
            pl.col("underlying").eq_missing(name), pl.col("expiry").eq_missing(moment)
        )
        books.append(_book(log, own.to_dicts(), len(misread), examples))
    return books


def _book(log: "Log", rows: list[Row], misread: int, examples: list[Row]) -> Book:
    """`rows` are one book's, in time order. `examples` are some of the log's `misread` rows."""
    usable: list[Row] = []
    unusable: list[Row] = []
    for row in rows:
        (unusable if _cause(row) else usable).append(row)
    _check_usable(len(unusable), len(rows), unusable)
    notes = [log.note]
    if left_out := len(unusable) + misread:
        first = _fault((unusable or examples)[0])
        notes.append(f"{left_out:,} unusable quotes are left out, such as {first}.")
    if len({row["days"] for row in usable if not row["time"]} - {None}) > 1:
        raise InputError(
            "its quotes have several numbers of days to expiry, and no dates: add "
            "--assume date=DATE for the day of the quotes, and then choose one with --expiry"
        )

    latest = {(row["strike"], row["type"]): row for row in usable}
    for row in usable:
        _check_ordered(log, row, latest[row["strike"], row["type"]])
    if replaced := len(usable) - len(latest):
        notes.append(f"{replaced:,} quotes are replaced by later ones on the same contract.")
    now = max((row["time"] for row in usable if row["time"]), default=None)
    rows = [row for row in latest.values() if not row["time"] or now - row["time"] < _SESSION]
    if stale := len(latest) - len(rows):
        notes.append(f"{stale:,} quotes from before the last day, {now:%Y-%m-%d}, are left out.")

    def typical(name: str) -> float | None:
        values = [row[name] for row in rows if (row[name] or 0) > 0]
        return statistics.median(values) if values else None

    times, expiry = [row["time"] for row in rows if row["time"]], rows[0]["expiry"]
    time = statistics.median_low(times) if times else None
    days = max(0.0, (expiry - time) / timedelta(days=1)) if time and expiry else typical("days")
    levels = typical("spot"), typical("forward")
    return Book(rows[0]["underlying"], expiry, [*map(_quote, rows)], days, *levels, notes)


def _check_ordered(log: "Log", row: Row, last: Row) -> None:
    """Two quotes on a contract at one time belong to books that an unread column tells apart."""
    if (row["time"], row["order"]) != (last["time"], last["order"]):
        return
    if (row["bid"], row["ask"]) != (last["bid"], last["ask"]):
        cells = log.cells([row["row"], last["row"]])
        differing = ", ".join(repr(column.name) for column in cells if column.n_unique() > 1)
        raise InputError(
            f"data rows {row['row'] + 1} and {last['row'] + 1} both quote the {row['strike']:g} "
            f"{row['type']}, and no time puts them in order. They differ in {differing}: add "
            "--column expiry=NAME, --column underlying=NAME, --column time=NAME or, for a number "
            "that grows from one quote to the next, --column order=NAME"
        )


def _quote(row: Row) -> Quote:
    terms = (row[name] for name in ("strike", "type", "bid", "ask", "style"))
    return Quote._make([*terms, row["last_trade"] or row["time"]])


def _cause(row: Row) -> str:
    """Why the row is unusable, or "" if it is not."""
    return row["problem"] or _quote(row).fault or ""


def _fault(row: Row) -> str:
    return f"data row {row['row'] + 1}: {_cause(row)}"


def _check_usable(unusable: int, count: int, examples: list[Row]) -> None:
    if not count:
        raise InputError("there are no quotes")
    if 2 * unusable > count:
        # A fault opens with the name of its column.
        columns = [_cause(row).split()[0] for row in examples]
        example = _fault(examples[columns.index(statistics.mode(columns))])
        raise InputError(f"{unusable:,} of {count:,} quotes are unusable, most as in {example}")


def _moment(expiry: str | date) -> datetime:
    try:
        moment = datetime.fromisoformat(str(expiry).strip())
    except ValueError:
        raise InputError(f"an expiry is written as 2026-06-26, not {expiry!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _choose(books: Iterable[Key], underlying: str | None, expiry: str | date | None) -> Key:
    everything = found = list(books)
    named: list[Key] = []
    if underlying is not None:
        alike = [book for book in found if (book[0] or "").casefold() == underlying.casefold()]
        found = named = [book for book in alike if book[0] == underlying] or alike
    if expiry is not None:
        moment = _moment(expiry)
        that_day = [book for book in found if book[1] and book[1].date() == moment.date()]
        found = [book for book in that_day if book[1] == moment] or that_day
    if len(found) == 1:
        return found[0]
    if not found:
        wanted = " ".join(str(each) for each in (underlying, expiry) if each is not None)
        raise InputError(
            f"there are no quotes for {wanted}; there are {_listed(named or everything)}"
        )
    options = [
        option
        for option, values in zip(
            ("--underlying", "--expiry"), zip(*found, strict=True), strict=True
        )
        if len(set(values)) > 1
    ]
    raise InputError(f"choose one book with {' and '.join(options)}: {_listed(found)}")


def _listed(books: list[Key]) -> str:
    books = sorted(books, key=lambda book: (str(book[0]), str(book[1])))
    books, rest, groups = books[:_MOST_LISTED], books[_MOST_LISTED:], []
    for name in sorted({name for name, _ in books}, key=str):
        expiries = sorted(expiry for each, expiry in books if each == name and expiry)
        days = [f"{expiry:%Y-%m-%d}" for expiry in expiries]
        shown = days if len(set(days)) == len(days) else [each.isoformat() for each in expiries]
        groups.append(
            f"{name or 'quotes'} expiring {', '.join(shown)}"
            if shown
            else f"{name or 'quotes'} with no expiry"
        )
    return "; ".join(groups) + (f"; and {len(rest):,} more" if rest else "")
