"""What a service's module declares: its stages, their topics and its metrics."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import load
from hedgerow.engine.stage import Stage
from hedgerow.errors import InputError
from hedgerow.pipelines import check_applies
from hedgerow.settings import Settings
from hedgerow_services.runtime.topics import stage_topics, topics


@dataclass(frozen=True)
class Gauge:
    """A figure per stream. `merge` combines the streams that get no label of their own."""

    name: str
    help: str
    merge: Callable[[np.ndarray], float] = np.sum


class Figure(NamedTuple):
    """A gauge's value for each of some streams, as columns, since there may be thousands."""

    gauge: Gauge
    streams: pa.Array
    values: np.ndarray
    labels: Mapping[str, str] = {}


@dataclass(frozen=True)
class Route:
    """A stage between two topics, hosted exactly once.

    On a topic that users read, each row that the stage gives becomes a JSON object. A stage may
    instead give the text in a column `json`, and then name each row's topic in a column `topic`.
    """

    kind: str
    source: str
    sink: str
    stage: Callable[[Settings], Stage]
    figures: Callable[[Any], Iterable[Figure]] | None = None
    """The metrics of one stage object."""

    @property
    def is_first(self) -> bool:
        return self.source == DOMAINS[self.kind].topics[0]

    @property
    def is_last(self) -> bool:
        return self.sink == DOMAINS[self.kind].topics[-1]

    def check(self, settings: Settings) -> None:
        """Refuse settings that this stage, or another of its pipeline, cannot be built with."""
        if not DOMAINS[self.kind].replayable:
            raise InputError(f"{self.kind} take no settings")
        check_applies(self.kind, settings)
        for stage in DOMAINS[self.kind].stages:
            load(stage)(settings)


@dataclass(frozen=True)
class Solver:
    """Answers each record at least once, several at a time and in any order. It has no state.

    `answer` must leave the event loop free. If it raises, the record is rejected.
    """

    source: str
    sink: str
    answer: Callable[[bytes], Awaitable[bytes]]


@dataclass(frozen=True)
class Service:
    name: str
    port: int
    """Of /metrics, /health and /ready, unless the configuration gives another."""
    figures: Callable[[Any], Iterable[Figure]] | None = None
    """The metrics of each of its stages."""
    solvers: Sequence[Solver] = ()

    def routes(self) -> list[Route | Solver]:
        """Each stage that a domain gives this service, and then the solvers."""
        sources = [source for source in stage_topics() if topics()[source].reader == self.name]
        return [*(route(source, figures=self.figures) for source in sources), *self.solvers]


def route(source: str, **options: Any) -> Route:
    """The stage that reads this topic."""
    domain = next(domain for domain in DOMAINS.values() if source in domain.topics[:-1])
    step = domain.topics.index(source)
    stage = load(domain.stages[step])
    if domain.replayable and step == len(domain.stages) - 1:
        stage = partial(stage, explain=True)
    return Route(domain.name, source, domain.topics[step + 1], stage, **options)
