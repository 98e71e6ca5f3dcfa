"""What the report on a replay of trades adds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hedgerow.engine.decode import decode_mapping
from hedgerow.replaying import Replay
from hedgerow.reports.charts import (
    BLUE,
    GREY,
    ORANGE,
    Series,
    axis,
    band,
    bulk,
    chart,
    dates,
    line,
    points,
    spread,
)
from hedgerow.reports.page import Grid, Menu, Section
from hedgerow.reports.replays import rivals

# The books that are drawn are chosen among this many trades at the end of the log.
LATEST, BOOKS, ALL_POINTS = 200_000, 40, 40_000
MOST_POINTS, BY_STRIKE, WITH_SMILE, FLAGGED = 3000, 1000, 200, 10
DELTAS = (0.5, -0.25, 0.25, -0.1, 0.1)
MIXERS = ("gate", "quoted gate")
_MARKS = {"call": (BLUE, "triangle-up"), "put": (ORANGE, "circle")}


def sections(replay: Replay) -> Iterator[Section | Menu]:
    yield _adjusted_loss(replay)
    underlyings: dict[str, list[pl.DataFrame]] = {}
    books = _busiest_books(replay)
    for book in books:
        underlyings.setdefault(book["underlying"][0], []).append(book)
    if books:
        most = min(MOST_POINTS, ALL_POINTS // len(books))
        options = {name: list(_underlying(replay, own, most)) for name, own in underlyings.items()}
        yield Menu("Underlying", options)
    yield _flagged(replay)


def _underlying(replay: Replay, books: list[pl.DataFrame], most: int) -> Iterator[Section | Menu]:
    """The first book is shown first, and the others follow by date."""
    expiries = {}
    for book in [books[0], *sorted(books[1:], key=lambda book: book["expiry"][0])]:
        name = f"{book['underlying'][0]}, expiring {book['expiry'][0]:%Y-%m-%d}"
        expiries[f"{book['expiry'][0]:%Y-%m-%d %H:%M} ({len(book):,} trades)"] = [
            *_smile(replay, book.tail(WITH_SMILE), name),
            _by_number(book, name, most),
            _by_strike(book.tail(BY_STRIKE), name),
        ]
    yield from _term_structure(replay, books)
    yield Menu("Expiry", expiries)


def _term_structure(replay: Replay, books: list[pl.DataFrame]) -> Iterator[Section]:
    latest = max(books, key=lambda book: book["number"][-1])
    name, now = latest["underlying"][-1], latest["time"][-1]
    ask = {"kind": "surface", "underlying": name, "time": now, "deltas": list(DELTAS)}
    reply = replay.pipeline.process(decode_mapping("trades", ask)).rows
    if len(options := reply["surface"].flatten()) == 0:
        return
    surface = pl.DataFrame(options.to_pylist()).sort("expiry")
    series = []
    for style, delta in enumerate(DELTAS):
        side = "call" if delta > 0 else "put"
        # An American option's delta, or a discounted one, is only near the one that was asked.
        own = surface.filter(type=side).group_by("expiry", maintain_order=True)
        vols = own.agg(pl.col("iv").get((pl.col("delta") - delta).abs().arg_min()))
        x, label = dates(vols["expiry"].to_numpy()), f"{100 * abs(delta):.0f}-delta {side}"
        series.append(line(label, x, vols["iv"].to_numpy(), style, mode="lines+markers"))
    y = axis("Implied volatility, annualised", tickformat=".1~%")
    yield Section(
        "The fair surface",
        f"{name} at {now:%Y-%m-%d %H:%M} UTC, in every live expiry. The command hedgerow surface "
        "writes it for every strike.",
        chart(series, axis("Expiry", type="date"), y),
    )


def _adjusted_loss(replay: Replay) -> Section:
    ours = replay.numbers("loss")
    drawn = spread(len(ours), 600)
    series = []
    for style, (name, column) in enumerate(rivals(replay).items()):
        excess = ours - replay.losses(column)
        series.append(line(f"against {name}", drawn + 1, np.nancumsum(excess)[drawn], style))
    return Section(
        "Cumulative adjusted loss",
        "Hedgerow's total loss less another forecaster's, so it gains where a curve falls. Naive "
        "is the last volatility at the strike, smoothed is a moving average of it, and regression "
        "fits a smile to a sliding window of trades. Mid and mark are those before each trade, "
        "where the log has them. Errors, here and in the table above, are in "
        "volatility as a fraction, so 0.01 is one point.",
        chart(series, "Trade number", "Difference in total squared error"),
    )


def _busiest_books(replay: Replay) -> list[pl.DataFrame]:
    """The trades of each, the busiest first, preferring those with a week left at the log's end."""
    start = max(0, len(replay.table) - LATEST)
    columns = ["time", "underlying", "expiry", "strike", "type", "forward", "outcome", "forecast"]
    trades = pl.DataFrame(replay.table.select(columns).slice(start))
    trades = trades.with_row_index("number", start + 1).drop_nulls("outcome")
    if trades.is_empty():
        return []
    days_left = (pl.col("expiry") - trades["time"].last()).dt.total_seconds() / 86400
    # In its last days a smile moves too fast to be seen against earlier trades.
    appeal = pl.col("len") * days_left.clip(0, 7)
    books = trades.group_by("underlying", "expiry", maintain_order=True).len()
    busiest = books.sort(appeal, "len", descending=True, maintain_order=True).head(BOOKS)
    return [trades.filter(underlying=name, expiry=expiry) for name, expiry, _ in busiest.rows()]


def _smile(replay: Replay, trades: pl.DataFrame, name: str) -> Iterator[Section]:
    last = trades.row(-1, named=True)
    ask = {field: last[field] for field in ("time", "underlying", "expiry")}
    ask |= {"kind": "smile", "type": "call", "strikes": trades["strike"].unique().sort().to_list()}
    reply = replay.pipeline.process(decode_mapping("trades", ask)).rows
    # A book that has expired is forgotten, and the ask is rejected.
    if len(reply["smile"].flatten()) == 0:
        return
    smile = pl.DataFrame(reply["smile"].flatten().to_pylist())
    strikes, vols, low, high = (
        smile[c].cast(float).to_numpy() for c in ("strike", "iv", "low", "high")
    )
    series = [
        band("low to high", strikes, low, high),
        *_calls_and_puts(trades, "strike"),
        line("fair", strikes, vols, line={"color": "#1c2430"}),
    ]
    yield Section(
        "The fair smile",
        f"{name}, after its last trade at {last['time']:%Y-%m-%d %H:%M} UTC, with its last "
        f"{len(trades):,} trades. The forward is {smile['forward'][0]:,.6g}.",
        chart(series, _strike_axis(trades), _volatility_axis(trades)),
    )


def _by_number(book: pl.DataFrame, name: str, most: int) -> Section:
    drawn = book[spread(len(book), most)]
    forecasts = points(
        "forecasts",
        drawn["number"].to_numpy(),
        drawn["forecast"].to_numpy(),
        color=GREY,
        symbol="x-thin-open",
    )
    series = [*_calls_and_puts(drawn, "number"), forecasts | {"visible": "legendonly"}]
    return Section(
        "Volatility against trade number",
        f"{name}: {len(drawn):,} of the trades from number {book['number'][0]:,} on. "
        "Choose forecasts in the legend to add them.",
        chart(series, "Trade number", _volatility_axis(drawn)),
    )


def _by_strike(trades: pl.DataFrame, name: str) -> Section:
    return Section(
        "Volatility against strike",
        f"{name}: the last {len(trades):,} trades.",
        chart(_calls_and_puts(trades, "strike"), _strike_axis(trades), _volatility_axis(trades)),
    )


def _calls_and_puts(trades: pl.DataFrame, x: str) -> Iterator[Series]:
    for side, (colour, symbol) in _MARKS.items():
        own = trades.filter(type=side)
        yield points(
            f"{side}s",
            own[x].to_numpy(),
            own["outcome"].to_numpy(),
            color=colour,
            symbol=symbol,
            opacity=0.6,
        )


def _strike_axis(trades: pl.DataFrame) -> dict[str, Any]:
    return axis("Strike, in the log's currency", range=bulk(trades["strike"].to_numpy()))


def _volatility_axis(trades: pl.DataFrame) -> dict[str, Any]:
    span = bulk(trades["outcome"].to_numpy())
    return axis("Implied volatility, annualised", range=span, tickformat=".1~%")


def _flagged(replay: Replay) -> Section:
    rows = np.flatnonzero(replay.numbers("flagged") == 1)
    worst = rows[np.argsort(-replay.numbers("severity_widths")[rows], kind="stable")[:FLAGGED]]
    places = replay.log.locate(replay.table["row"].take(worst).to_pylist())
    table = [
        (
            place,
            f"{trade['time']:%Y-%m-%d %H:%M:%S}",
            f"{trade['underlying']} {trade['expiry']:%Y-%m-%d} {trade['strike']:g} {trade['type']}",
            f"{trade['outcome']:.2%}",
            f"{trade['forecast']:.2%}",
            f"{trade['outcome'] - trade['forecast']:+.2%}",
            f"{trade['low']:.2%} to {trade['high']:.2%}",
            trade["severity_widths"],
            trade["severity_ticks"],
        )
        for row, place in zip(worst, places, strict=True)
        for trade in replay.table.slice(row, 1).to_pylist()
    ]
    headings = "In the file", "Time, UTC", "Contract", "Volatility", "Forecast", "Error", "Interval"
    unpriced = replay.summary["flagged"] - len(rows)
    return Section(
        "Flagged trades",
        f"The 90% intervals covered {replay.summary['coverage']:.1%} of the trades, and "
        f"{len(rows):,} fell far outside them.{' These were the furthest.' if table else ''}"
        + (f" Another {unpriced:,} had a price with no volatility." if unpriced else ""),
        table=Grid((*headings, "Half-widths", "Ticks"), table),
    )


def surface_sections(surface: pl.DataFrame) -> Iterator[Section]:
    """For each expiry of a surface, its smile, and its prices between any bounds."""
    surface = surface.filter((pl.col("type") == "call") == (pl.col("strike") >= pl.col("forward")))
    for (name, expiry), book in surface.group_by("underlying", "expiry", maintain_order=True):
        title, first = f"{name}, expiring {expiry:%Y-%m-%d}", book.row(0, named=True)
        columns = book.sort("strike").select(
            "strike", "iv", "low", "high", "price", "lower", "upper"
        )
        strikes, vols, low, high, prices, lower, upper = columns.to_numpy().T.copy()
        series = [band("low to high", strikes, low, high), line("fair", strikes, vols)]
        yield Section(
            f"{title}: volatility",
            f"The forward is {first['forward']:,.6g} ({first['forward_source']}). It rests on "
            f"{first['observations']:,} trades and quotes, the latest {first['age']:,.0f} s old.",
            chart(series, "Strike", axis("Implied volatility, annualised", tickformat=".1~%")),
        )
        if book["upper"].count():
            proved = band("proved by the quotes", strikes, lower, upper)
            yield Section(
                f"{title}: prices and bounds",
                "Puts below the forward, and calls above it. A price outside the band could be "
                "arbitraged against the quotes.",
                chart([proved, line("fair", strikes, prices)], "Strike", "Price"),
            )
