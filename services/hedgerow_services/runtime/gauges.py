"""The metrics that are read from a replica's partitions when Prometheus asks."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import TEXT
from hedgerow_services.runtime.hosting.processor import Processor
from hedgerow_services.runtime.partitions.staged import StageWorker
from hedgerow_services.runtime.partitions.worker import PartitionWorker
from hedgerow_services.runtime.service import Figure, Gauge, Route

OTHER = "(other)"
READING_SHARE = 0.005
"""The most of its time that a partition spends on these figures."""

Labels = tuple[tuple[str, str], ...]


class _Reading(NamedTuple):
    offset: int
    due: float
    figures: list[tuple[str, Figure]]


class PartitionGauges(Collector):
    """The first `most_streams` streams get a label each, and the rest share one."""

    def __init__(self, workers: Mapping[Any, PartitionWorker], most_streams: int) -> None:
        self._workers, self._most_streams = workers, most_streams
        self._named = pa.array([], TEXT)
        self._readings: WeakKeyDictionary[PartitionWorker, _Reading] = WeakKeyDictionary()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        place = ["topic", "partition"]
        lag = GaugeMetricFamily("hedgerow_lag_records", "Input offsets not committed", labels=place)
        ready = GaugeMetricFamily("hedgerow_partition_ready", "0 while recovering", labels=place)
        age = GaugeMetricFamily(
            "hedgerow_checkpoint_age_seconds", "Since Redis last held all commits", labels=place
        )
        held = GaugeMetricFamily("hedgerow_streams", "Live streams", labels=place)
        most = GaugeMetricFamily("hedgerow_streams_limit", "The budget of them", labels=place)
        for worker in self._workers.values():
            labels = [worker.source, str(worker.partition)]
            lag.add_metric(labels, worker.lag)
            ready.add_metric(labels, worker.is_ready)
            if isinstance(worker, StageWorker):
                age.add_metric(labels, time.monotonic() - worker.saved_at)
                if worker.route.is_first and worker.state:
                    usual = DOMAINS[worker.route.kind].most_streams
                    held.add_metric(labels, len(worker.state.processor.store.streams))
                    most.add_metric(labels, worker.context.config.partition_streams or usual)
        yield from (lag, ready, age, held, most)
        yield from self._stream_gauges()

    def _stream_gauges(self) -> Iterator[GaugeMetricFamily]:
        found = [
            (worker.route.kind, run, figure)
            for worker in self._workers.values()
            if isinstance(worker, StageWorker)
            for run, figure in self._read(worker)
        ]
        # Most figures share their column of streams.
        columns = {id(figure.streams): figure.streams for _, _, figure in found}
        self._name(list(columns.values()))
        rows = {key: _rows_by_label(streams, self._named) for key, streams in columns.items()}
        values: dict[Gauge, dict[Labels, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
        for kind, run, figure in found:
            for stream, chosen in rows[id(figure.streams)]:
                labels = {"kind": kind, "run": run, "stream": stream, **figure.labels}
                values[figure.gauge][tuple(labels.items())].append(figure.values[chosen])
        for gauge, series in values.items():
            family = GaugeMetricFamily(gauge.name, gauge.help)
            for names, parts in series.items():
                family.add_sample(gauge.name, dict(names), gauge.merge(np.concatenate(parts)))
            yield family

    def _read(self, worker: StageWorker) -> list[tuple[str, Figure]]:
        """Reading passes over every expert and holds up the work, so a large state waits longer."""
        if worker.state is None:
            return []
        last, start = self._readings.get(worker), time.thread_time()
        if last is None or (last.offset != worker.state.offset and time.monotonic() > last.due):
            figures = list(_figures(worker.state.processor, worker.route))
            due = time.monotonic() + min(60, (time.thread_time() - start) / READING_SHARE)
            last = self._readings[worker] = _Reading(worker.state.offset, due, figures)
        return last.figures

    def _name(self, columns: list[pa.Array]) -> None:
        """Hand out the labels. A stream keeps its own for as long as it has figures."""
        streams = pa.chunked_array(columns, TEXT).unique()
        kept = self._named.filter(pc.is_in(self._named, streams))
        self._named = pa.concat_arrays([kept, streams]).unique()[: self._most_streams]


def _rows_by_label(streams: pa.Array, named: pa.Array) -> list[tuple[str, np.ndarray]]:
    is_named = pc.is_in(streams, named).to_numpy(zero_copy_only=False)
    own = zip(streams.filter(is_named).to_pylist(), np.argwhere(is_named), strict=True)
    return [*own] if is_named.all() else [*own, (OTHER, np.flatnonzero(~is_named))]


def _figures(processor: Processor, route: Route) -> Iterator[tuple[str, Figure]]:
    """Those of the live streams, and those of the partition's latest run."""
    if route.figures is None:
        return
    latest = None
    for scope, stage in processor.store.stages.items():
        if scope.owner:
            latest = stage
        else:
            yield from (("live", figure) for figure in route.figures(stage))
    replayed = processor.last_run if latest is None else route.figures(latest)
    yield from (("replay", figure) for figure in replayed)
