"""A live stream's weights, from the aggregator's checkpoint."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import redis

from hedgerow.domains import DOMAINS
from hedgerow.errors import InputError
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.hosting.store import LIVE, StateStore
from hedgerow_services.runtime.partitions.checkpoints import CheckpointKey, checkpoints
from hedgerow_services.runtime.service import route
from hedgerow_services.runtime.topics import partition_of


def stored_weights(config: Config, stream: str, kind: str | None = None) -> pa.Table:
    """Heaviest first. They lag the forecasts by at most the checkpoint's age."""
    kinds = [name for name, domain in DOMAINS.items() if domain.replayable]
    if kind not in (None, *kinds):
        raise InputError(f"--kind must be one of {', '.join(kinds)}")
    kinds = [kind] if kind else kinds
    with checkpoints(config) as client:
        found = {kind: t for kind in kinds if (t := _weights(client, config, stream, kind))}
    if not found:
        raise InputError(
            f"Redis has no weights for a live stream named {stream!r}; they arrive with the first "
            f"checkpoint after an outcome, within {config.checkpoint_seconds:g} s"
        )
    if len(found) > 1:
        raise InputError(f"{stream!r} names a stream of {' and of '.join(found)}: give --kind")
    return found.popitem()[1]


def _weights(client: redis.Redis, config: Config, stream: str, kind: str) -> pa.Table | None:
    source = DOMAINS[kind].topics[-2]
    header = CheckpointKey(client, config, source, 0).header()
    home = header and CheckpointKey(
        client, config, source, partition_of(stream, header.provenance.partitions)
    )
    checkpoint = home and home.load()
    if not checkpoint:
        return None
    store = StateStore(route(source).stage)
    store.restore(checkpoint.parts, checkpoint.header.format)
    stages: list[Any] = [stage for scope, stage in store.stages.items() if scope.owner == LIVE]
    tables = (stage.weights().filter(pc.field("stream") == stream) for stage in stages)
    return next(filter(len, tables), None)
