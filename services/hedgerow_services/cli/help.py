"""What `--help` adds to the commands' own words: their jobs, their order and their examples."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Forecast from your files": [
        "replay trades.csv --out forecasts.csv --report report.html",
        "replay answers.csv --column student=learner_no --state course.state",
        "replay advice.csv --set loss=absolute --out merged.csv",
        "surface trades.csv quotes.csv --out surface.csv",
        "course mastery course.state --student s1",
        "course questions course.state --out questions.csv",
        "course test course.state s1 q1 q2 q3",
        "course recommend course.state s1 --target 0.7",
        "course describe course.state q900 --tag fractions",
        "course export course.state s1",
    ],
    "Ask what prices imply": [
        'dpp quotes.csv --ask "P(S > 100)"',
        'dpp chain.csv --expiry 2030-06-21 --ask "Q(S, 0.05)"',
        "iv prices.csv --out vols.csv",
    ],
    "Experiment": [
        "simulate trades --events 5000 --out trades.csv",
        "simulate answers --students 30 --out answers.csv",
        "study diameters trades.csv --largest 10",
        "study holdout answers.csv",
    ],
    "Run live": [
        "serve gateway --port 8080",
        "serve expert-pool --expert desk.models:LastOfType",
        "feed deribit BTC",
        "feed simulated --rate 50",
        "topic rejects --follow",
        "weights BTC --top 5",
    ],
    "Look after the services": [
        "streams list",
        "streams export BTC btc.state",
        "streams import btc.state",
        "streams reset BTC",
        "streams set sales loss=absolute",
        "snapshot monday.snapshot",
        "restore monday.snapshot",
        "reset --yes",
    ],
}
"""For each job, examples of its commands, which are listed in this order."""
_JOB_OF = {example.split()[0]: job for job, examples in JOBS.items() for example in examples}


def examples(*command: str) -> list[str]:
    """Those of a command, such as ("feed", "deribit")."""
    every = (example for each in JOBS.values() for example in each)
    return [example for example in every if tuple(example.split()[: len(command)]) == command]


def add_examples(command: Any, *path: str) -> Any:
    lines = [f"hedgerow {example}" for example in examples(*path)]
    # A blank line is the only break that the formatter keeps.
    command.epilog = "\n\n".join(["For example:", *lines]) if lines else None
    for name, each in getattr(command, "commands", {}).items():
        add_examples(each, *path, name)
    return command


class ByJob(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for name in {**_JOB_OF, **self.commands} if name in self.commands]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if command := super().get_command(ctx, cmd_name):
            add_examples(command, cmd_name).rich_help_panel = _JOB_OF.get(cmd_name)
        return command
