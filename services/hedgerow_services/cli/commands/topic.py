"""`hedgerow topic`."""

import asyncio
import sys
from contextlib import aclosing
from typing import Annotated

import typer

from hedgerow.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(topic)


def topic(
    name: Annotated[str, typer.Argument(help="Such as vol-forecasts, vol-advice or rejects.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
) -> None:
    """Print a topic's committed events as JSON lines, those in Arrow batches too."""
    from hedgerow_services.runtime.config import load_config
    from hedgerow_services.runtime.operations.printing import lines
    from hedgerow_services.runtime.topics import topics

    config = load_config()
    name = name.removeprefix(config.topic(""))
    if name not in topics():
        raise InputError(f"there is no topic {name!r}; the topics are {', '.join(topics())}")

    async def print_lines() -> None:
        async with aclosing(lines(config, name, follow)) as found:
            async for line in found:
                sys.stdout.buffer.write(line + b"\n")
                if follow:
                    sys.stdout.buffer.flush()

    asyncio.run(print_lines())
