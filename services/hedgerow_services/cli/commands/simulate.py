"""`hedgerow simulate`: write a made-up log."""

from pathlib import Path
from typing import Annotated

import typer

Events = Annotated[int, typer.Option(help="How many events to write.")]
Out = Annotated[Path, typer.Option(help="A .csv, .parquet or .jsonl file.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same log.")]


def register(app: typer.Typer) -> None:
    simulate = typer.Typer(no_args_is_help=True, help="Write a made-up log of trades or answers.")
    simulate.command()(trades)
    simulate.command()(answers)
    app.add_typer(simulate, name="simulate")


def trades(
    out: Out,
    events: Events = 20_000,
    seed: Seed = 0,
    underlyings: int = 1,
    strikes: Annotated[int, typer.Option(help="Strikes in each expiry.")] = 41,
) -> None:
    """Option trades on a moving smile, with ticks, spreads and a mark."""
    from hedgerow.logs import check_table_path, write_table
    from hedgerow.simulation import simulate_trades

    check_table_path(out)
    write_table(simulate_trades(events, seed, underlyings=underlyings, strikes=strikes), out)
    typer.echo(f"Wrote {events:,} simulated trades to {out}")


def answers(
    out: Out,
    events: Events = 20_000,
    seed: Seed = 0,
    students: Annotated[int | None, typer.Option(show_default="one per 100 answers")] = None,
    questions: int = 300,
    tags: int = 20,
) -> None:
    """Answers from students who learn with practice."""
    from hedgerow.logs import check_table_path, write_table
    from hedgerow.simulation import simulate_answers

    check_table_path(out)
    log = simulate_answers(events, seed, students=students, questions=questions, tags=tags)
    write_table(log, out)
    typer.echo(f"Wrote {events:,} simulated answers to {out}")
