"""`hedgerow surface`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hedgerow.atomic import check_destinations
from hedgerow.errors import InputError
from hedgerow_services.cli.reading import (
    AssumeOption,
    ColumnOption,
    DividendsOption,
    FilesArgument,
    OutOption,
    pairs,
)


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def surface(
    files: FilesArgument,
    out: OutOption,
    underlying: Annotated[str | None, _option("NAME", "One underlying, and not all.")] = None,
    time: Annotated[str | None, _option("TIME", "As of then, and not the log's end.")] = None,
    spot: Annotated[float | None, _option("PRICE", "Move the surface to this spot.")] = None,
    forward: Annotated[float | None, _option("PRICE", "Or to this, at the first expiry.")] = None,
    expiries: Annotated[str | None, _option("TIME,...", "Traded or not.")] = None,
    strikes: Annotated[str | None, _option("K,...", "Traded or not.")] = None,
    deltas: Annotated[str | None, _option("D,...", "As in 0.25,-0.25.")] = None,
    bounds: Annotated[
        bool, typer.Option("--bounds", help="Add the prices that the live quotes prove.")
    ] = False,
    report: Annotated[Path | None, _option("FILE", "A self-contained HTML report.")] = None,
    state: Annotated[Path | None, _option("FILE", "Start from this. It is not changed.")] = None,
    dividends: DividendsOption = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
) -> None:
    """Learn trades and quotes, and write fair values and Greeks that are free of arbitrage."""
    import polars as pl

    from hedgerow import VolForecaster
    from hedgerow.files import check_table_path, write_table
    from hedgerow.options.reading import read_trades

    check_table_path(out)
    check_destinations(files, {"out": out, "report": report, "state": state})
    log = read_trades(files, dividends, time, columns=pairs(column), assume=pairs(assume))
    forecaster = VolForecaster.load(state) if state else VolForecaster()
    learned = pl.DataFrame(forecaster.replay(log).table.select(["underlying", "time"]))
    # The last event's time, since the latest may be mistyped.
    ends = dict(learned.group_by("underlying", maintain_order=True).last().rows())
    if underlying is not None and underlying not in ends:
        raise InputError(f"the log has no underlying {underlying!r}, only {', '.join(ends)[:300]}")
    if underlying is None and len(ends) > 1 and (spot or forward):
        raise InputError("--spot and --forward are for one underlying: add --underlying NAME")
    ask: dict[str, Any] = {"spot": spot, "forward": forward, "bounds": bounds}
    ask |= {"expiries": expiries, "strikes": strikes, "deltas": deltas}
    tables = [
        forecaster.surface(ask, underlying=name, time=time or end).select(
            pl.lit(name).alias("underlying"), pl.all()
        )
        for name, end in ends.items()
        if underlying in (None, name)
    ]
    table = pl.concat(tables) if tables else pl.DataFrame()
    if table.is_empty():
        raise InputError("no book is live then, with a forward and a volatility to go by")
    write_table(table.select(column for column in table if column.count()), out)
    if report:
        from hedgerow.options.report import surface_sections
        from hedgerow.reports.page import write_page

        write_page(report, "Volatility surface", log.note, list(surface_sections(table)))
    typer.echo(log.note, err=True)
    books = table.n_unique(["underlying", "expiry"])
    typer.echo(f"Wrote {len(table):,} options in {books:,} expiries to {out}")


def register(app: typer.Typer) -> None:
    app.command()(surface)
