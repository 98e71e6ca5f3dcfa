"""The metrics that are read from a worker's partitions when Prometheus asks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hedgerow_services.runtime.partitions.owner import Owner
from hedgerow_services.runtime.partitions.staged import StagedOwner
from hedgerow_services.runtime.service import Figure, Gauge

OTHER = "(other)"

Labels = tuple[tuple[str, str], ...]


class PartitionGauges(Collector):
    """The first `most_streams` streams get a label each, and the rest share one."""

    def __init__(self, owners: Mapping[tuple[str, int], Owner], most_streams: int) -> None:
        self._owners, self._most_streams = owners, most_streams
        self._named: set[str] = set()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        place = ["topic", "partition"]
        lag = GaugeMetricFamily("hedgerow_lag_records", "Input offsets not committed", labels=place)
        ready = GaugeMetricFamily("hedgerow_partition_ready", "0 while recovering", labels=place)
        age = GaugeMetricFamily(
            "hedgerow_checkpoint_age_seconds", "Since Redis last held all commits", labels=place
        )
        for (source, partition), owner in self._owners.items():
            labels = [source, str(partition)]
            lag.add_metric(labels, owner.lag)
            ready.add_metric(labels, owner.is_ready)
            if isinstance(owner, StagedOwner):
                age.add_metric(labels, owner.checkpointer.age)
        yield from (lag, ready, age)
        yield from self._stream_gauges()

    def _stream_gauges(self) -> Iterator[GaugeMetricFamily]:
        found = [
            (owner.route.kind, run, figure)
            for owner in self._owners.values()
            if isinstance(owner, StagedOwner)
            for run, figure in _figures(owner)
        ]
        self._named &= {figure.stream for _, _, figure in found}
        values: dict[Gauge, dict[Labels, list[float]]] = defaultdict(lambda: defaultdict(list))
        for kind, run, figure in found:
            labels = {"kind": kind, "run": run, "stream": self._label(figure.stream)}
            values[figure.gauge][(*labels.items(), *figure.labels.items())].append(figure.value)
        for gauge, series in values.items():
            family = GaugeMetricFamily(gauge.name, gauge.help)
            for names, parts in series.items():
                family.add_sample(gauge.name, dict(names), gauge.merge(parts))
            yield family

    def _label(self, stream: str) -> str:
        if len(self._named) < self._most_streams:
            self._named.add(stream)
        return stream if stream in self._named else OTHER


def _figures(owner: StagedOwner) -> Iterator[tuple[str, Figure]]:
    """Those of the live streams, and those of the partition's latest run."""
    if owner.position is None or owner.route.figures is None:
        return
    processor = owner.position.processor
    latest = None
    for scope, stage in processor.ledger.stages.items():
        if scope.owner:
            latest = stage
        else:
            yield from (("live", figure) for figure in owner.route.figures(stage))
    replayed = processor.last_run if latest is None else owner.route.figures(latest)
    yield from (("replay", figure) for figure in replayed)
