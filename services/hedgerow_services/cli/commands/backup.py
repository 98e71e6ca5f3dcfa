"""`hedgerow snapshot`, `restore` and `reset`."""

from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    for command in (snapshot, restore, reset):
        app.command()(command)


def snapshot(
    file: Path,
    partial: Annotated[
        bool, typer.Option("--partial", help="Even if Redis lacks some of the checkpoints.")
    ] = False,
) -> None:
    """Copy the services' state from Redis to a file, while they run."""
    from hedgerow_services.runtime.config import load_config
    from hedgerow_services.runtime.operations import backup

    print(f"saved {backup.snapshot(load_config(), file, partial)} checkpoints to {file}")


def restore(
    file: Path,
    accept_gap: Annotated[
        bool,
        typer.Option(
            "--accept-gap",
            help="Even if Kafka lacks the records that came after it, or has other partitions.",
        ),
    ] = False,
) -> None:
    """Put a snapshot back into Redis, with the services stopped. They recompute the rest."""
    from hedgerow_services.runtime.config import load_config
    from hedgerow_services.runtime.operations import backup

    count, gaps = backup.restore(load_config(), file, accept_gap)
    print(f"restored {count} checkpoints" + (f", {gaps} of them across a gap" if gaps else ""))


def reset(yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Forget all that the stopped services have learned, and skip what they have not read."""
    from hedgerow_services.runtime.config import load_config
    from hedgerow_services.runtime.operations import backup

    config = load_config()
    if not yes:
        typer.confirm(f"Forget every stream of {config.prefix} on {config.kafka}?", abort=True)
    backup.reset(config)
    print("the services will start afresh, from the end of each topic")
