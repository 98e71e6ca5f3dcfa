"""The sections about trades."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hedgerow.aggregation.games import losses
from hedgerow.events.decode import decode_mapping
from hedgerow.replaying import Replay
from hedgerow.reports.charts import (
    BLUE,
    GREY,
    ORANGE,
    Series,
    axis,
    band,
    chart,
    line,
    points,
    spread,
)
from hedgerow.reports.overview import rivals
from hedgerow.reports.page import Section, Table
from hedgerow.studies.runs import numbers

# The book that is drawn is chosen among this many trades at the end of the log.
LATEST = 200_000
MOST_POINTS, BY_STRIKE, WITH_SMILE, FLAGGED = 3000, 1000, 200, 10
STRIKE, VOLATILITY = "Strike, in the log's currency", "Implied volatility, annualised"
_MARKS = {"call": (BLUE, "triangle-up"), "put": (ORANGE, "circle")}


def trade_sections(replay: Replay) -> Iterator[Section]:
    yield _adjusted_loss(replay)
    book = _busiest_book(replay)
    if len(book):
        name = f"{book['underlying'][0]}, expiring {book['expiry'][0]:%Y-%m-%d}"
        yield from _smile(replay, book.tail(WITH_SMILE), name)
        yield _by_number(book, name)
        yield _by_strike(book.tail(BY_STRIKE), name)
    yield _flagged(replay)


def _adjusted_loss(replay: Replay) -> Section:
    ours, outcomes = numbers(replay, "loss"), numbers(replay, "outcome")
    drawn = spread(len(ours), 600)
    series = []
    for style, (name, column) in enumerate(rivals(replay).items()):
        excess = ours - losses(replay.game, outcomes, numbers(replay, column))
        series.append(line(f"against {name}", drawn + 1, np.nancumsum(excess)[drawn], style))
    return Section(
        "Cumulative adjusted loss",
        "Hedgerow's total loss less another forecaster's, so it gains where a curve falls. Naive is "
        "the last volatility at the strike, smoothed is a moving average of it, and regression "
        "fits a smile to a sliding window of trades.",
        chart(series, "Trade number", "Difference in total squared error"),
    )


def _busiest_book(replay: Replay) -> pl.DataFrame:
    """The trades of the busiest book, preferring one that is still open when the log ends."""
    start = max(0, len(replay.table) - LATEST)
    columns = ["time", "underlying", "expiry", "strike", "type", "forward", "outcome", "forecast"]
    trades = pl.DataFrame(replay.table.select(columns).slice(start))
    trades = trades.with_row_index("number", start + 1).drop_nulls("outcome")
    is_open = (pl.col("expiry") > pl.col("time").last()).alias("open")
    books = trades.group_by("underlying", "expiry", is_open, maintain_order=True).len()
    busiest = books.sort("open", "len", maintain_order=True).tail(1)
    return trades.join(busiest, on=["underlying", "expiry"], how="semi", maintain_order="left")


def _smile(replay: Replay, trades: pl.DataFrame, name: str) -> Iterator[Section]:
    last = trades.row(-1, named=True)
    ask = {field: last[field] for field in ("time", "underlying", "expiry", "forward")}
    ask |= {"kind": "smile", "strikes": trades["strike"].unique().sort().to_list()}
    reply = replay.pipeline.process(decode_mapping("trades", ask)).rows
    # A book that has expired is forgotten, and the ask is rejected.
    if len(reply) == 0:
        return
    smile = pl.DataFrame(reply["smile"].flatten().to_pylist()).drop_nulls("iv")
    smile = smile.filter((pl.col("type") == "call") == (pl.col("strike") >= last["forward"]))
    strikes, vols, low, high = (
        smile[c].cast(float).to_numpy() for c in ("strike", "iv", "low", "high")
    )
    series = [
        band("90% interval", strikes, low, high),
        *_calls_and_puts(trades, "strike"),
        line("forecast", strikes, vols, line={"color": "#1c2430"}),
    ]
    yield Section(
        "The forecast smile",
        f"{name}, after its last trade at {last['time']:%Y-%m-%d %H:%M} UTC, with its last "
        f"{len(trades):,} trades. The curve is for puts below the forward, "
        f"{last['forward']:,.6g}, and for calls above it.",
        chart(series, STRIKE, _volatility_axis(pl.concat([trades["outcome"], pl.Series(vols)]))),
    )


def _by_number(book: pl.DataFrame, name: str) -> Section:
    drawn = book[spread(len(book), MOST_POINTS)]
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
        chart(series, "Trade number", _volatility_axis(drawn["outcome"])),
    )


def _by_strike(trades: pl.DataFrame, name: str) -> Section:
    return Section(
        "Volatility against strike",
        f"{name}: the last {len(trades):,} trades.",
        chart(_calls_and_puts(trades, "strike"), STRIKE, _volatility_axis(trades["outcome"])),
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


def _volatility_axis(vols: pl.Series) -> dict[str, Any]:
    """It opens on the bulk of the values, which one junk print would otherwise flatten."""
    low, high = np.quantile(vols.to_numpy(), [0.005, 0.995])
    margin = max(0.25 * (high - low), 0.01)
    return axis(VOLATILITY, range=[max(0, low - margin), high + margin], tickformat=".1~%")


def _flagged(replay: Replay) -> Section:
    rows = np.flatnonzero(numbers(replay, "flagged") == 1)
    worst = rows[np.argsort(-numbers(replay, "loss")[rows], kind="stable")[:FLAGGED]]
    table = [
        (
            trade["row"],
            f"{trade['underlying']} {trade['expiry']:%Y-%m-%d} {trade['strike']:g} {trade['type']}",
            f"{trade['outcome']:.2%}",
            f"{trade['low']:.2%} to {trade['high']:.2%}",
        )
        for row in worst
        for trade in replay.table.slice(row, 1).to_pylist()
    ]
    return Section(
        "Flagged trades",
        f"The 90% intervals covered {replay.summary['coverage']:.1%} of the trades, and "
        f"{len(rows):,} fell far outside them.{' These had the largest errors.' if table else ''}",
        table=Table(("Row", "Contract", "Volatility", "Interval"), table),
    )
