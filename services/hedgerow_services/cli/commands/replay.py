"""`hedgerow replay`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hedgerow.atomic import check_destinations
from hedgerow.errors import InputError
from hedgerow_services.cli.reading import (
    AssumeOption,
    ColumnOption,
    DividendsOption,
    FilesArgument,
    JsonOption,
    pairs,
    print_table,
)

if TYPE_CHECKING:
    from hedgerow.files import Log
    from hedgerow.pipelines import Pipeline
    from hedgerow.replaying import Replay, Watch
    from hedgerow.reports.history import History

LONG_LOG = 200_000
SHOWN = 20
"""How many of a user's own experts the table lists."""


def _file(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)


def replay(
    files: FilesArgument,
    preset: Annotated[
        str, typer.Option(help="default, or paper for the slides' method.")
    ] = "default",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting, as in rule=fixed-share."),
    ] = None,
    kind: Annotated[str | None, typer.Option(help="The domain, if the columns fit two.")] = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    dividends: DividendsOption = None,
    out: Annotated[Path | None, _file("The forecasts: .csv, .parquet or .jsonl.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add leading experts to --out.")
    ] = False,
    rejects: Annotated[Path | None, _file("The rejected rows, with reasons.")] = None,
    weights: Annotated[Path | None, _file("Each expert's weight, regret and bound.")] = None,
    report: Annotated[Path | None, _file("A self-contained HTML report.")] = None,
    as_json: JsonOption = False,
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
    from hedgerow.files import check_table_path, read_log, write_table
    from hedgerow.replaying import resuming
    from hedgerow.reports.history import History
    from hedgerow.settings import parse_settings

    # Refuse now what could only fail after the work.
    chosen = parse_settings(preset, pairs(settings))
    tables = {"out": out, "rejects": rejects, "weights": weights}
    local = {"state": state, "weights": weights, "report": report}
    if kafka is None and (speed is not None or live):
        raise InputError("--speed and --live need --kafka")
    if speed is not None and not speed > 0:
        raise InputError(f"--speed must be above zero, not {speed:g}")
    if kafka is not None and (given := [name for name, path in local.items() if path]):
        raise InputError(f"--{given[0]} needs the stages in this process, so not --kafka")
    check_destinations(files, tables | local)
    for path in filter(None, tables.values()):
        check_table_path(path)

    log = read_log(files, kind=kind, columns=pairs(column), assume=pairs(assume))
    if dividends is not None:
        from hedgerow.options.schedules import with_dividends

        log = with_dividends(log, dividends)
    history = History(len(log.events)) if report else None
    # The state is saved last, so that after any failure the same command can be run again.
    with resuming(log.kind, chosen, state, explain=explain) as pipeline:
        if kafka is None:
            result = _embedded(log, pipeline, history, state is not None)
        else:
            result = _deployed(log, pipeline, explain, kafka, speed, live)
        if rejects:
            write_table(result.rejects, rejects)
        result.check_usable()
        if out:
            write_table(result.used, out)
        if weights:
            write_table(result.weights, weights)
        if report and history:
            # Only now, since its optimiser takes a quarter of a second to import.
            from hedgerow.reports.replays import write_report

            write_report(result, history, report)
    typer.echo(result.log.note, err=True)
    if as_json:
        typer.echo(json.dumps(result.summary))
    else:
        _print_scores(result)


def _embedded(
    log: "Log", pipeline: "Pipeline", history: "History | None", goes_on: bool
) -> "Replay":
    from rich.console import Console
    from rich.progress import Progress

    from hedgerow.replaying import replay_log

    console = Console(stderr=True)
    quiet = len(log.events) < LONG_LOG or not console.is_terminal
    with Progress(console=console, transient=True, disable=quiet) as progress:
        task = progress.add_task("Replaying", total=len(log.events))
        watchers: list[Watch] = [lambda _, rows: progress.advance(task, len(rows))]
        if history:
            return replay_log(
                log, pipeline, [*watchers, history], history.batch_rows, goes_on=goes_on
            )
        return replay_log(log, pipeline, watchers, goes_on=goes_on)


def _deployed(
    log: "Log", pipeline: "Pipeline", explain: bool, kafka: str, speed: float | None, live: bool
) -> "Replay":
    from hedgerow.domains import DOMAINS
    from hedgerow.engine.domain import load
    from hedgerow.replaying import screened
    from hedgerow_services.runtime.operations.replay import replay_through_kafka

    log = screened(log, pipeline)
    rows, rejects = replay_through_kafka(
        log.kind, log.events, pipeline.settings, kafka, speed, live
    )
    results = load(DOMAINS[log.kind].results)
    return results(log, pipeline, rows if explain else rows.drop_columns("leaders"), rejects)


def _print_scores(result: "Replay") -> None:
    summary = result.summary
    counts = [f"{summary[name]:,} {name}" for name in ("scored", "rejected", "skipped")]
    typer.echo(f"{summary['events']:,} rows of {summary['kind']}: {', '.join(counts)}.")
    for reason, count in summary["reject_reasons"].items():
        typer.echo(f"  {count:,} rejected as {reason}")
    if summary["corrected"]:
        typer.echo(f"  {summary['corrected']:,} corrected later, and so not scored")
    if (ours := summary["mean_loss"]) is None:
        return
    rows = [["Hedgerow", f"{ours:.7g}", f"{summary['mean_absolute_error']:.5g}"]]
    for name, loss in summary["baselines"].items():
        error = summary["baseline_absolute_errors"][name]
        ratio = f"{summary['loss_ratios'][name]:.3f}" if loss else ""
        rows.append([name, f"{loss:.7g}", f"{error:.5g}", ratio])
    headings = ["Forecaster", f"Mean {result.loss_name}", "Mean absolute error", "Our loss over it"]
    experts, best = summary.get("experts", {}), summary.get("best_expert")
    for name in dict.fromkeys(filter(None, [best, *list(experts)[:SHOWN]])):
        events, loss, ratio = experts[name].values()
        label = f"{name}{' *' * (events < summary['scored'])}"
        rows.append([label, f"{loss:.7g}", "", "" if ratio is None else f"{ratio:.3f}"])
    print_table(headings, rows)
    if any(expert["events"] < summary["scored"] for expert in experts.values()):
        typer.echo("* It slept at times. Its figures are of the events on which it was awake.")
    if best:
        rest = f"; --json lists all {len(experts):,}" if len(experts) > SHOWN else ""
        typer.echo(f"The best expert in hindsight is {best}{rest}.")
    if shares := summary.get("quantiles"):
        held = ", ".join(f"{share:.1%} for {level}" for level, share in shares.items())
        typer.echo(f"Outcomes at or below each quantile: {held}.")
    if summary.get("auc") is not None:
        error = summary["calibration_error"]
        typer.echo(f"The AUC was {summary['auc']:.4f}, and the calibration error {error:.4f}.")
    if "coverage" in summary:
        typer.echo(
            f"The 90% intervals covered {summary['coverage']:.1%}; "
            f"{summary['flagged']:,} {result.domain.noun} far outside them were flagged."
        )


def register(app: typer.Typer) -> None:
    app.command()(replay)
