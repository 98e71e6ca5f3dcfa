"""`hedgerow weights`."""

from pathlib import Path
from typing import Annotated

import typer

NUMBERS = ("weight", "steps", "loss", "regret", "bound")


def register(app: typer.Typer) -> None:
    app.command()(weights)


def weights(
    stream: Annotated[str, typer.Argument(help="An underlying, a course or a stream of advice.")],
    kind: Annotated[str | None, typer.Option(help="If streams of two kinds share a name.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many experts to print.")] = 20,
    out: Annotated[Path | None, typer.Option(help="Write them all: .csv, .parquet, .jsonl")] = None,
) -> None:
    """Print a live stream's heaviest experts, from Redis."""
    import rich
    from rich.table import Column, Table
    from rich.text import Text

    from hedgerow.files import write_table
    from hedgerow_services.runtime.config import load_config
    from hedgerow_services.runtime.operations.weights import stored_weights

    found = stored_weights(load_config(), stream, kind)
    if out:
        write_table(found, out)
    numbers = (Column(name, justify="right") for name in NUMBERS)
    table = Table(Column("expert", overflow="fold"), *numbers, box=None)
    for row in found.slice(0, top).to_pylist():
        cells = (f"{row[name]:,}" if name == "steps" else f"{row[name]:.4g}" for name in NUMBERS)
        table.add_row(Text(row["expert"]), *cells)
    rich.print(table)
