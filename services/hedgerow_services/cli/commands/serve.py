"""`hedgerow serve`."""

import importlib
import os
from typing import Annotated, Literal

import typer

from hedgerow.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    service: Literal["iv", "expert-pool", "aggregator", "dpp", "gateway"],
    preset: Annotated[str | None, typer.Option(help="default or paper.")] = None,
    set: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Change a setting.")
    ] = None,
    expert: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:CLASS", help="Add your own Expert to expert-pool."),
    ] = None,
    host: Annotated[str | None, typer.Option(help="Listen here, not on loopback.")] = None,
    port: Annotated[int | None, typer.Option(help="The HTTP port; 0 takes any.")] = None,
) -> None:
    """Run one replica of a service, on the servers at HEDGEROW_KAFKA and HEDGEROW_REDIS."""
    # A service scales by replicas. Handing small batches to thread pools only delays them.
    for pool in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    from hedgerow_services.runtime.config import load_config

    changes = " ".join(item.replace(" ", "") for item in set) if set else None
    if expert and service != "expert-pool":
        raise InputError("--expert is for expert-pool")
    experts = " ".join(expert) if expert else None
    config = load_config(preset=preset, set=changes, experts=experts, host=host, port=port)
    importlib.import_module(f"hedgerow_services.{service.replace('-', '_')}").main(config)
