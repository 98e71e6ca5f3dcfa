"""A live stream's weights, from the aggregator's checkpoint."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import redis

from hedgerow.errors import InputError
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.hosting.ledger import LIVE, Ledger
from hedgerow_services.runtime.partitions.checkpoints import Slot, checkpoints
from hedgerow_services.runtime.service import route
from hedgerow_services.runtime.topics import CHAINS, partition_of


def stored_weights(config: Config, stream: str, kinds: Iterable[str]) -> pa.Table:
    """Heaviest first. They lag the forecasts by at most the checkpoint's age."""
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
    source = CHAINS[kind][-2]
    header = Slot(client, config, source, 0).header()
    home = header and Slot(client, config, source, partition_of(stream, header.terms.partitions))
    checkpoint = home and home.load()
    if not checkpoint:
        return None
    ledger = Ledger(route(source).stage)
    ledger.restore(checkpoint.parts)
    stages: list[Any] = [stage for scope, stage in ledger.stages.items() if scope.owner == LIVE]
    tables = (stage.weights().filter(pc.field("stream") == stream) for stage in stages)
    return next(filter(len, tables), None)
