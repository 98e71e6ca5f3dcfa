"""`hedgerow study`: the slides' experiments."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.atomic import check_writable
from hedgerow.errors import InputError
from hedgerow_services.cli.reading import AssumeOption, ColumnOption, pairs

if TYPE_CHECKING:
    from hedgerow.logs import Log

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="One log; - is stdin.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


def register(app: typer.Typer) -> None:
    study = typer.Typer(no_args_is_help=True, help="Run the slides' experiments on a log.")
    study.command()(diameters)
    study.command()(holdout)
    app.add_typer(study, name="study")


def diameters(
    files: Files,
    largest: Annotated[int, typer.Option(min=5, max=50, help="The largest diameter.")] = 10,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="An HTML page.")] = None,
    as_json: Json = False,
) -> None:
    """Trades: the loss of the vicinities by diameter, at the safe rate and the adaptive one."""
    from hedgerow.reports.diameters import write_diameters_page
    from hedgerow.studies.diameters import study_diameters

    if report:
        check_writable(report)
        if report.resolve() in (Path(file).resolve() for file in files):
            raise InputError(f"--report {report} is also an input")
    study = study_diameters(_read(files, "trades", column, assume), largest)
    if report:
        write_diameters_page(study, report)
    if as_json:
        return typer.echo(json.dumps(study.summary()))

    columns = {f"1 to d, {rule}": means for rule, means in study.up_to.items()}
    columns |= {f"d alone, {rule}": means for rule, means in study.alone.items()}
    rows = [
        [str(d + 1), *(f"{means[d]:.4e}" for means in columns.values())] for d in range(largest)
    ]
    typer.echo(f"Mean squared error over {study.scored:,} trades, by diameter d.")
    _print_table(["d", *columns], rows)
    typer.echo(f"Baselines: {', '.join(f'{n} {mean:.4e}' for n, mean in study.baselines.items())}.")
    return typer.echo(study.verdict())


def holdout(
    files: Files,
    seed: Annotated[int, typer.Option(min=0, help="Chooses where each student is cut.")] = 0,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    as_json: Json = False,
) -> None:
    """Answers: hold out one of each student's, and compare the presets with the Rasch model."""
    from hedgerow.studies.holdout import study_holdout

    study = study_holdout(_read(files, "answers", column, assume), seed)
    if as_json:
        return typer.echo(json.dumps(study.summary()))

    typer.echo(
        f"Of {study.answers:,} answers, {study.training:,} are for training and "
        f"{study.held_out:,} are held out.\nMean base-10 log loss, ± one standard error."
    )
    rows = [[name, *map(str, result)] for name, result in study.methods.items()]
    _print_table(["Method", "Held out", "Less Rasch's", "Whole log"], rows)
    return typer.echo("On the whole log the presets run online, and the others have hindsight.")


def _read(files: list[str], kind: str, column: list[str] | None, assume: list[str] | None) -> "Log":
    from hedgerow.logs import read_log

    log = read_log(files, kind=kind, columns=pairs(column), assume=pairs(assume))
    typer.echo(log.note, err=True)
    return log


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(heading, justify="right", min_width=10) for heading in headings[1:])
    table = Table(headings[0], *numbers, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    Console(highlight=False).print(table)
