"""The work of `hedgerow replay`: check the options, run the log, and write what was asked for."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from hedgerow.atomic import check_writable
from hedgerow.errors import InputError
from hedgerow.logs import Log, check_table_path, read_log, write_table
from hedgerow.replaying import Replay, Watch, replay_log, resume
from hedgerow.reports.history import History
from hedgerow.settings import Settings
from hedgerow_services.cli.scores import print_scores

LONG_LOG = 200_000


@dataclass(frozen=True)
class ReplayJob:
    files: list[str]
    settings: Settings
    columns: dict[str, str]
    assume: dict[str, str]
    out: Path | None
    explain: bool
    rejects: Path | None
    weights: Path | None
    report: Path | None
    state: Path | None
    kafka: str | None
    speed: float | None
    live: bool

    def run(self, as_json: bool) -> None:
        self._check_options()
        self._check_destinations()
        log = read_log(self.files, columns=self.columns, assume=self.assume)
        history = History(len(log.events)) if self.report else None
        result = (
            self._embedded(log, history) if self.kafka is None else self._deployed(log, self.kafka)
        )
        if self.rejects:
            write_table(result.rejects, self.rejects)
        result.check_usable()
        if self.out:
            write_table(result.used, self.out)
        if self.weights:
            write_table(result.weights, self.weights)
        if self.report and history:
            # Only now, since its optimiser takes a quarter of a second to import.
            from hedgerow.reports.replays import write_report

            write_report(result, history, self.report)
        # Last, so that after any failure the same command can be run again.
        if self.state:
            result.pipeline.save(self.state)

        print(log.note, file=sys.stderr)
        if as_json:
            print(json.dumps(result.summary))
        else:
            print_scores(result)

    def _embedded(self, log: Log, history: History | None) -> Replay:
        pipeline = resume(log.kind, self.settings, self.state, explain=self.explain)
        console = Console(stderr=True)
        quiet = len(log.events) < LONG_LOG or not console.is_terminal
        with Progress(console=console, transient=True, disable=quiet) as progress:
            task = progress.add_task("Replaying", total=len(log.events))
            watchers: list[Watch] = [lambda _, rows: progress.advance(task, len(rows))]
            if history:
                return replay_log(log, pipeline, [*watchers, history], history.batch_rows)
            return replay_log(log, pipeline, watchers)

    def _deployed(self, log: Log, bootstrap: str) -> Replay:
        from hedgerow_services.runtime.operations.replay import replay_through_kafka

        forecasts, rejects = replay_through_kafka(
            log.kind, log.events, self.settings, bootstrap, self.speed, self.live
        )
        if not self.explain:
            forecasts = forecasts.drop_columns("leaders")
        return Replay(log, resume(log.kind, self.settings, None), forecasts, rejects)

    def _check_options(self) -> None:
        if self.kafka is None:
            if self.speed is not None or self.live:
                raise InputError("--speed and --live need --kafka")
            return
        if self.speed is not None and not self.speed > 0:
            raise InputError(f"--speed must be above zero, not {self.speed:g}")
        for name in ("state", "weights", "report"):
            if getattr(self, name):
                raise InputError(f"--{name} needs the stages in this process, so not --kafka")

    def _check_destinations(self) -> None:
        """Refuse now what could only fail after the work, or would overwrite another file."""
        taken = {Path(file).resolve(): "an input" for file in self.files}
        for name in ("out", "rejects", "weights", "report", "state"):
            path = getattr(self, name)
            if path is None:
                continue
            check_writable(path)
            if name in ("out", "rejects", "weights"):
                check_table_path(path)
            if path.resolve() in taken:
                raise InputError(f"--{name} {path} is also {taken[path.resolve()]}")
            taken[path.resolve()] = f"the file for --{name}"
