"""Where each expert stands: its weight, and the learner's regret against it beside the bound."""

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.registry import ExpertRegistry
from hedgerow.aggregation.steps import Rule, own_losses, regrets_and_bounds, weights_if_awake
from hedgerow.engine.events import TEXT


def by_expert(registry: ExpertRegistry, rule: Rule) -> pa.Table:
    """Every expert that has been scored, by stream and then heaviest first."""
    rows, columns = _measure(registry, rule)
    streams, families = _names(registry, columns.pop("stream"), columns.pop("family"))
    table = pa.table(
        {"stream": streams, "expert": registry.names(rows), "family": families} | columns
    )
    return table.sort_by(
        [("stream", "ascending"), ("weight", "descending"), ("expert", "ascending")]
    )


def by_family(registry: ExpertRegistry, rule: Rule) -> pa.Table:
    """For each stream and family, its weight and the expert against which regret is worst."""
    _, columns = _measure(registry, rule)
    span = int(columns["family"].max(initial=0)) + 1
    groups = columns["stream"].astype(np.int64) * span + columns["family"]
    sizes = np.bincount(groups)
    worst, bounds = np.full(len(sizes), -np.inf), np.full(len(sizes), np.inf)
    np.maximum.at(worst, groups, columns["regret"])
    is_worst = columns["regret"] == worst[groups]
    np.minimum.at(bounds, groups[is_worst], columns["bound"][is_worst])

    used = np.flatnonzero(sizes)
    streams, families = _names(registry, used // span, used % span)
    table = pa.table(
        {
            "stream": streams,
            "family": families,
            "experts": sizes[used],
            "regret": worst[used],
            "bound": bounds[used],
            "weight": np.bincount(groups, columns["weight"])[used].astype(np.float64),
        }
    )
    return table.sort_by([("stream", "ascending"), ("family", "ascending")])


def _measure(registry: ExpertRegistry, rule: Rule) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    rows = np.flatnonzero(registry.experts.records["steps"])
    experts = registry.experts.records.take(rows)
    streams = experts["stream"].astype(np.int64)
    learners = registry.learners.records.take(streams)
    regrets, bounds = regrets_and_bounds(rule, experts, learners)

    return rows, {
        "stream": streams,
        "family": experts["family"],
        "weight": weights_if_awake(rule, registry.experts.records, registry.learners.records, rows),
        "steps": experts["steps"],
        "loss": own_losses(rule, experts),
        "regret": regrets,
        "bound": bounds,
    }


def _names(
    registry: ExpertRegistry, streams: np.ndarray, families: np.ndarray
) -> tuple[pa.Array, pa.Array]:
    numbers = range(1, int(families.max(initial=0)) + 1)
    family_names = pa.array([registry.family(number).name or "own" for number in numbers], TEXT)
    return registry.stream_names(streams), family_names.take(families - 1)
