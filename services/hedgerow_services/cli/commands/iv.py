"""`hedgerow iv`."""

from pathlib import Path
from typing import Annotated

import typer

from hedgerow.errors import InputError
from hedgerow_services.cli.reading import AssumeOption, ColumnOption, pairs


def iv(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Option prices; - is stdin.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file.")],
    column: ColumnOption = None,
    assume: AssumeOption = None,
) -> None:
    """Copy a table of option prices, adding each row's implied volatility and status."""
    from hedgerow.logs import check_table_path, read_log, write_table
    from hedgerow.options.implied_table import with_implied_vols

    check_table_path(out)
    if out.resolve() == Path(file).resolve():
        raise InputError(f"--out {out} is also the input")
    log = read_log(file, kind="prices", columns=pairs(column), assume=pairs(assume))
    table = with_implied_vols(log)
    write_table(table, out)

    typer.echo(log.note, err=True)
    typer.echo(f"Wrote {len(table):,} rows to {out}")
    for status, count in table["status"].value_counts(sort=True).iter_rows():
        typer.echo(f"  {count:,} {status}")
    if problems := log.events["problem"].drop_null():
        typer.echo(f"The first value that could not be read: {problems[0]}", err=True)


def register(app: typer.Typer) -> None:
    app.command()(iv)
