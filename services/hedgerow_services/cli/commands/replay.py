"""`hedgerow replay`."""

from pathlib import Path
from typing import Annotated

import typer

from hedgerow_services.cli.reading import AssumeOption, ColumnOption, pairs


def _file(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)


def replay(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="One log; - is stdin.")],
    preset: Annotated[
        str, typer.Option(help="default, or paper for the slides' method.")
    ] = "default",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting, as in rule=fixed-share."),
    ] = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    out: Annotated[Path | None, _file("The forecasts: .csv, .parquet or .jsonl.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add leading experts to --out.")
    ] = False,
    rejects: Annotated[Path | None, _file("The rejected rows, with reasons.")] = None,
    weights: Annotated[Path | None, _file("Each expert's weight, regret and bound.")] = None,
    report: Annotated[Path | None, _file("A self-contained HTML report.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only a JSON summary.")] = False,
    state: Annotated[Path | None, _file("Loaded if it exists, and saved at the end.")] = None,
    kafka: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Send the log through the services.")
    ] = None,
    speed: Annotated[
        float | None, typer.Option(metavar="X", help="With --kafka: X times real time.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="With --kafka: teach the live streams, not a run's own.")
    ] = False,
) -> None:
    """Forecast each trade, answer or row of advice in a log, and then learn from it."""
    from hedgerow.settings import parse_settings
    from hedgerow_services.cli.replay_job import ReplayJob

    job = ReplayJob(
        files=files,
        settings=parse_settings(preset, pairs(settings)),
        columns=pairs(column),
        assume=pairs(assume),
        out=out,
        explain=explain,
        rejects=rejects,
        weights=weights,
        report=report,
        state=state,
        kafka=kafka,
        speed=speed,
        live=live,
    )
    job.run(as_json)


def register(app: typer.Typer) -> None:
    app.command()(replay)
