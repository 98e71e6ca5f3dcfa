"""`hedgerow feed`: a live market into the topics."""

import re
from typing import Annotated

import typer

from hedgerow.errors import InputError

Port = Annotated[int | None, typer.Option(help="The port for /metrics; 0 takes any.")]


def register(app: typer.Typer) -> None:
    feed = typer.Typer(no_args_is_help=True, help="Send live events to Kafka at HEDGEROW_KAFKA.")
    feed.command()(deribit)
    feed.command()(simulated)
    app.add_typer(feed, name="feed")


def deribit(
    currency: Annotated[str, typer.Argument(help="BTC, ETH, or USDC for the linear options.")],
    url: Annotated[
        str, typer.Option(help="The WebSocket API.")
    ] = "wss://www.deribit.com/ws/api/v2",
    port: Port = None,
) -> None:
    """Public option trades, marks and quotes from Deribit."""
    if not re.fullmatch("[A-Za-z]{2,10}", currency):
        raise InputError(f"{currency!r} is not a currency such as BTC or ETH")
    if not re.match(r"wss?://\w", url):
        raise InputError("--url must begin with ws:// or wss:// and a host")
    from hedgerow_services.feeds import deribit, running
    from hedgerow_services.runtime.config import load_config

    running.run(deribit.venue(currency.upper(), url), load_config(port=port))


def simulated(
    rate: Annotated[int, typer.Option(min=1, max=2000, help="Trades, and answers, a second.")] = 20,
    seed: int = 0,
    port: Port = None,
) -> None:
    """Made-up trades, quotes, answers and advice, with standing belief queries."""
    from hedgerow_services.feeds import running, simulated
    from hedgerow_services.runtime.config import load_config

    running.run(simulated.venue(rate, seed), load_config(port=port))
