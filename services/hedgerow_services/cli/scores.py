"""A replay's result as a short table."""

from rich import box
from rich.console import Console
from rich.table import Table

from hedgerow.replaying import Replay


def print_scores(result: Replay) -> None:
    summary, console = result.summary, Console(highlight=False, markup=False)
    counts = [f"{summary[name]:,} {name}" for name in ("scored", "rejected", "skipped")]
    console.print(f"{summary['events']:,} rows of {summary['kind']}: {', '.join(counts)}.")
    for reason, count in summary["reject_reasons"].items():
        console.print(f"  {count:,} rejected as {reason}")
    if summary["mean_loss"] is None:
        return

    losses = {"trades": "square", "answers": "log10"}
    loss = losses.get(summary["kind"], result.pipeline.settings.loss)
    table = Table("Forecaster", box=box.SIMPLE_HEAD)
    for heading in (f"Mean {loss} loss", "Mean absolute error", "Our loss over it"):
        table.add_column(heading, justify="right")
    ours = summary["mean_loss"]
    table.add_row("Hedgerow", f"{ours:.7g}", f"{summary['mean_absolute_error']:.5g}", style="bold")
    for name, theirs in summary["baselines"].items():
        error = summary["baseline_absolute_errors"][name]
        table.add_row(
            name, f"{theirs:.7g}", f"{error:.5g}", f"{ours / theirs:.3f}" if theirs else ""
        )
    console.print(table)
    if "coverage" in summary:
        console.print(
            f"The 90% intervals covered {summary['coverage']:.1%}; "
            f"{summary['flagged']:,} trades far outside them were flagged."
        )
