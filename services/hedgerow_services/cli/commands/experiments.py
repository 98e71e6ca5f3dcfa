"""`hedgerow simulate` and `hedgerow study`, whose subcommands are functions of the domains."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from hedgerow.atomic import check_destinations
from hedgerow_services.cli.help import add_examples
from hedgerow_services.cli.reading import (
    AssumeOption,
    ColumnOption,
    FilesArgument,
    JsonOption,
    OutOption,
    pairs,
    print_table,
)

if TYPE_CHECKING:
    from hedgerow.engine.domain import Domain


def register(app: typer.Typer) -> None:
    simulate = _group(_simulate, lambda domain: {domain.name: domain.simulator})
    app.add_typer(
        typer.Typer(cls=simulate, no_args_is_help=True),
        name="simulate",
        help="Write a made-up log.",
    )
    study = _group(_study, lambda domain: dict(domain.studies))
    app.add_typer(
        typer.Typer(cls=study, no_args_is_help=True),
        name="study",
        help="Run an experiment on a log.",
    )


def _simulate(kind: str, simulator: Callable[..., Any], out: OutOption, **options: Any) -> None:
    from hedgerow.files import check_table_path, write_table

    check_table_path(out)
    log = simulator(**options)
    write_table(log, out)
    typer.echo(f"Wrote {len(log):,} simulated {kind} to {out}")


def _study(
    kind: str,
    study: Callable[..., Any],
    files: FilesArgument,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="An HTML page.")] = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    from hedgerow.files import read_log
    from hedgerow.reports.page import write_page

    check_destinations(files, {"report": report})
    log = read_log(files, kind=kind, columns=pairs(column), assume=pairs(assume))
    typer.echo(log.note, err=True)
    result = study(log, **options)
    title, verdict, sections = result.page()
    if report:
        write_page(report, title, verdict, sections)
    if as_json:
        return typer.echo(json.dumps(result.summary()))
    for section in sections:
        if section.table:
            typer.echo(f"{title}.\n{section.text}")
            print_table(*section.table)
    return typer.echo(verdict)


def _group(
    run: Callable[..., None], offered: Callable[["Domain"], dict[str, Any]]
) -> type[TyperGroup]:
    """Subcommands that each `run` a function which a domain offers. They load only when used."""

    def functions() -> dict[str, tuple[str, Any]]:
        from hedgerow.domains import DOMAINS

        return {
            name: (kind, lazy)
            for kind, d in DOMAINS.items()
            for name, lazy in offered(d).items()
            if lazy
        }

    class Group(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(functions())

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            if cmd_name not in functions():
                return None
            command = _command(cmd_name, run, *functions()[cmd_name])
            return add_examples(command, str(self.name), cmd_name)

    return Group


def _command(name: str, run: Callable[..., None], kind: str, lazy: Any) -> Any:
    """Its options are those of `run`, and the function's parameters that have defaults."""
    from hedgerow.engine.domain import load

    function = load(lazy)
    callback: Any = partial(run, kind, function)
    *shared, _ = inspect.signature(callback).parameters.values()
    own = [p for p in inspect.signature(function).parameters.values() if p.default is not p.empty]
    callback.__signature__ = inspect.Signature([*shared, *own])
    callback.__annotations__ = {}
    app = typer.Typer(add_completion=False)
    app.command(name, help=inspect.cleandoc(function.__doc__ or "").partition(">>>")[0])(callback)
    return typer.main.get_command(app)
