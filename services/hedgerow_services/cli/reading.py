"""What the commands that read files share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from hedgerow.errors import InputError

FilesArgument = Annotated[list[str], typer.Argument(metavar="FILE...", help="One log; - is stdin.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only a JSON summary.")]
OutOption = Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .jsonl file.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=THEIRS",
        help="Read a field from a column with another name, as in student=learner_no.",
    ),
]

DividendsOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|DATE=CASH,...",
        help="A table of ex_date, dividend and underlying, or as in 2030-01-10=1.5.",
    ),
]
AssumeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--assume",
        metavar="NAME=VALUE",
        help="Give a field that the file lacks, as in type=call, style=american or forward=100, "
        "or settle what it does not say: dates=day-first|month-first, decimal=point|comma, "
        "times=seconds|milliseconds, zone=America/New_York, encoding=cp1252, sheet=NAME, "
        "footer=totals|events, iv=fraction|percent, rates=fraction|percent, prices=cash|coin, "
        "strikes=units|thousandths, expiry-time=16:00.",
    ),
]


def pairs(options: list[str] | None) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option."""
    values = {}
    for option in options or []:
        name, equals, value = option.partition("=")
        if not equals or not name.strip():
            raise InputError(f"expected NAME=VALUE, not {option!r}")
        values[name.strip()] = value.strip()
    return values


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(heading, justify="right", min_width=10) for heading in headings[1:])
    table = Table(headings[0], *numbers, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    Console(highlight=False, markup=False).print(table)
