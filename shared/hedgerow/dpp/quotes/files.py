"""Picks one book out of a table of quotes."""

import statistics
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any

from hedgerow.dpp import limits
from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.quotes.sides import Quote
from hedgerow.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

Book = tuple[str | None, datetime | None]
Row = dict[str, Any]

_COLUMNS = ["row", "problem", "time", "forward", *Quote._fields]
_MOST_LISTED, _MOST_EXAMPLES = 60, 1000


def read_chain(
    source: Any,
    *,
    underlying: str | None = None,
    expiry: str | date | None = None,
    days: float | None = None,
    rate: float | None = None,
    repair: bool = False,
    columns: Mapping[str, str] | None = None,
    assume: Mapping[str, str] | None = None,
    seconds: float = limits.SECONDS,
) -> Chain:
    """The chain in a file or a frame. `underlying` and `expiry` choose among several."""
    from hedgerow.logs import read_log

    log = read_log(source, kind="quotes", columns=columns, assume=assume)
    misread = log.events.filter(log.events["problem"].is_valid())
    examples = misread.slice(0, _MOST_EXAMPLES).select(_COLUMNS).to_pylist()
    _check_usable(len(misread), len(log.events), examples)
    readable = log.events.filter(log.events["problem"].is_null())
    book, events = _book_of(readable, underlying, expiry)
    quoted = events.select(_COLUMNS).to_pylist()
    usable: list[Row] = []
    unusable: list[Row] = []
    for row in quoted:
        (unusable if _cause(row) else usable).append(row)
    _check_usable(len(unusable), len(quoted), unusable)

    # The rows are in time order, so a contract's last quote replaces the others.
    rows = list({(row["strike"], row["type"]): row for row in usable}.values())
    said = [log.note]
    if left_out := len(unusable) + len(misread):
        first = _fault((unusable or examples)[0])
        said.append(f"{left_out:,} unusable quotes are left out, such as {first}.")
    if replaced := len(usable) - len(rows):
        said.append(f"{replaced:,} quotes are replaced by later ones on the same contract.")
    times = [row["time"] for row in rows if row["time"]]
    if days is None and times and book[1]:
        days = max(0.0, (book[1] - statistics.median_low(times)) / timedelta(days=1))
    forwards = [row["forward"] for row in rows if (row["forward"] or 0) > 0]
    return Chain(
        map(_quote, rows),
        days=days,
        rate=rate,
        repair=repair,
        forward=statistics.median(forwards) if forwards else None,
        title=(book[0] or "Option quotes") + (f", expiring {book[1]:%Y-%m-%d}" if book[1] else ""),
        assumptions=said,
        seconds=seconds,
    )


def _quote(row: Row) -> Quote:
    return Quote(*(row[name] for name in Quote._fields))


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


def _book_of(
    events: "pa.Table", underlying: str | None, expiry: str | date | None
) -> tuple[Book, "pa.Table"]:
    """The chosen book and its events. Only these become Python objects, however long the file."""
    import polars as pl

    keys = pl.DataFrame(events.select(["underlying", "expiry"]))
    name, moment = book = _choose(keys.unique(maintain_order=True).rows(), underlying, expiry)
    is_own = keys["underlying"].eq_missing(name) & keys["expiry"].eq_missing(moment)
    return book, events.filter(is_own.to_arrow())


def _moment(expiry: str | date) -> datetime:
    try:
        moment = datetime.fromisoformat(str(expiry).strip())
    except ValueError:
        raise InputError(f"an expiry is written as 2026-06-26, not {expiry!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


def _choose(books: Iterable[Book], underlying: str | None, expiry: str | date | None) -> Book:
    everything = found = list(books)
    named: list[Book] = []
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


def _listed(books: list[Book]) -> str:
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
