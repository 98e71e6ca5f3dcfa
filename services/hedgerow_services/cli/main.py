"""Finds the commands, and turns a user's mistake into one line and status 2."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from hedgerow.errors import InputError
from hedgerow_services.cli import commands
from hedgerow_services.cli.help import ByJob
from hedgerow_services.cli.memory import watch_if_large

UNUSABLE_INPUT = 2


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=ByJob,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        epilog="Start with: hedgerow replay FILE --report report.html\n\n"
        "Each command's --help has examples.",
    )
    option = typer.Option("--version", callback=_print_version, help="Show the version and exit.")

    @app.callback()
    def hedgerow(version: Annotated[bool, option] = False) -> None:
        """Online forecasts with a regret guarantee, and exact probability bounds from quotes."""

    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    # numba's imports leave very many objects. Searching them for cycles, as they load and again
    # at exit, would be a quarter of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        watch_if_large(sys.argv[1:])
        _register_domains()
        build_app()(prog_name="hedgerow")
    except (InputError, OSError) as error:
        _refuse(str(error))
    except MemoryError:
        _refuse("there is not enough memory for this input")
    except ModuleNotFoundError as error:
        _refuse(f"{error}: this command needs Hedgerow installed with its [services] extra")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hedgerow {version('hedgerow')}")
        raise typer.Exit


def _register_domains() -> None:
    for name in os.environ.get("HEDGEROW_DOMAINS", "").replace(",", " ").split():
        from hedgerow.domains import register

        try:
            register(pkgutil.resolve_name(name))
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"HEDGEROW_DOMAINS names {name!r}: {error}") from error


def _refuse(cause: str) -> None:
    print(f"hedgerow: {cause}", file=sys.stderr)
    sys.exit(UNUSABLE_INPUT)
