"""What the report on a replay of trades adds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hedgerow.aggregation.games import losses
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
    line,
    points,
    spread,
)
from hedgerow.reports.page import Grid, Section
from hedgerow.reports.replays import rivals

# The book that is drawn is chosen among this many trades at the end of the log.
LATEST = 200_000
MOST_POINTS, BY_STRIKE, WITH_SMILE, FLAGGED = 3000, 1000, 200, 10
_MARKS = {"call": (BLUE, "triangle-up"), "put": (ORANGE, "circle")}


def sections(replay: Replay) -> Iterator[Section]:
    yield _adjusted_loss(replay)
    book = _busiest_book(replay)
    if len(book):
        name = f"{book['underlying'][0]}, expiring {book['expiry'][0]:%Y-%m-%d}"
        yield from _smile(replay, book.tail(WITH_SMILE), name)
        yield _by_number(book, name)
        yield _by_strike(book.tail(BY_STRIKE), name)
    yield _flagged(replay)


def _adjusted_loss(replay: Replay) -> Section:
    ours, outcomes = replay.numbers("loss"), replay.numbers("outcome")
    drawn = spread(len(ours), 600)
    series = []
    for style, (name, column) in enumerate(rivals(replay).items()):
        excess = ours - losses(replay.game, outcomes, replay.numbers(column))
        series.append(line(f"against {name}", drawn + 1, np.nancumsum(excess)[drawn], style))
    return Section(
        "Cumulative adjusted loss",
        "Hedgerow's total loss less another forecaster's, so it gains where a curve falls. Naive "
        "is the last volatility at the strike, smoothed is a moving average of it, and regression "
        "fits a smile to a sliding window of trades. Errors, here and in the table above, are in "
        "volatility as a fraction, so 0.01 is one point.",
        chart(series, "Trade number", "Difference in total squared error"),
    )


def _busiest_book(replay: Replay) -> pl.DataFrame:
    """The trades of the busiest book, preferring one with a week left when the log ends."""
    start = max(0, len(replay.table) - LATEST)
    columns = ["time", "underlying", "expiry", "strike", "type", "forward", "outcome", "forecast"]
    trades = pl.DataFrame(replay.table.select(columns).slice(start))
    trades = trades.with_row_index("number", start + 1).drop_nulls("outcome")
    if trades.is_empty():
        return trades
    days_left = (pl.col("expiry") - trades["time"].last()).dt.total_seconds() / 86400
    # In its last days a smile moves too fast to be seen against earlier trades.
    appeal = pl.col("len") * days_left.clip(0, 7)
    books = trades.group_by("underlying", "expiry", maintain_order=True).len()
    busiest = books.sort(appeal, "len", maintain_order=True).tail(1)
    return trades.join(busiest, on=["underlying", "expiry"], how="semi", maintain_order="left")


def _smile(replay: Replay, trades: pl.DataFrame, name: str) -> Iterator[Section]:
    last = trades.row(-1, named=True)
    ask = {field: last[field] for field in ("time", "underlying", "expiry", "forward")}
    ask |= {"kind": "smile", "strikes": trades["strike"].unique().sort().to_list()}
    reply = replay.pipeline.process(decode_mapping("trades", ask)).rows
    # A book that has expired is forgotten, and the ask is rejected.
    if len(reply["smile"]) == 0:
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
        chart(series, _strike_axis(trades), _volatility_axis(trades)),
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
    worst = rows[np.argsort(-replay.numbers("loss")[rows], kind="stable")[:FLAGGED]]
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
        table=Grid(("Row", "Contract", "Volatility", "Interval"), table),
    )
