"""Options shared by the commands that read files."""

from typing import Annotated

import typer

from hedgerow.errors import InputError

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="OURS=THEIRS",
        help="Read a field from a column with another name, as in student=learner_no.",
    ),
]

AssumeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--assume",
        metavar="NAME=VALUE",
        help="Settle what the file does not say: dates=day-first|month-first, "
        "decimal=point|comma, iv=fraction|percent, rates=fraction|percent, "
        "prices=cash|coin, zone=America/New_York, "
        "expiry-time=16:00, expiry=DATE, underlying=NAME, encoding=cp1252, sheet=NAME, "
        "footer=totals|events.",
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
