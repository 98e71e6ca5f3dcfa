"""`hedgerow iv`."""

from typing import Annotated

import typer

from hedgerow.atomic import check_destinations
from hedgerow_services.cli.reading import (
    AssumeOption,
    ColumnOption,
    DividendsOption,
    OutOption,
    pairs,
)


def iv(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Option prices; - is stdin.")],
    out: OutOption,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    dividends: DividendsOption = None,
) -> None:
    """Copy a table of option prices, adding each row's implied volatility and status."""
    from hedgerow.files import check_table_path, read_log, write_table
    from hedgerow.options.reading import PRICES, with_implied_vols

    check_table_path(out)
    check_destinations([file], {"out": out})
    log = read_log(file, kind=PRICES, columns=pairs(column), assume=pairs(assume))
    table = with_implied_vols(log, dividends)
    write_table(table, out)

    typer.echo(log.note, err=True)
    typer.echo(f"Wrote {len(table):,} rows to {out}")
    for status, count in table["status"].value_counts(sort=True).iter_rows():
        typer.echo(f"  {count:,} {status}")
    if problems := log.events["problem"].drop_null():
        typer.echo(f"The first value that could not be read: {problems[0]}", err=True)


def register(app: typer.Typer) -> None:
    app.command()(iv)
