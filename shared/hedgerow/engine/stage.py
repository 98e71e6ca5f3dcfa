"""The contract between a stage and whatever hosts it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import pyarrow as pa

from hedgerow.engine.batches import Columns, from_arrow, to_arrow


class Output(NamedTuple):
    """What a stage makes of a batch. `rejects` has the schema `events.schemas.REJECTS`."""

    rows: pa.RecordBatch
    rejects: pa.RecordBatch


class State(Protocol):
    """State as named parts, so that a checkpoint can write only those that changed."""

    def snapshot(self) -> dict[str, bytes]:
        """Every part."""

    def changes(self) -> dict[str, bytes]:
        """The parts that changed since the last call. An empty part is to be deleted."""

    def restore(self, parts: Mapping[str, bytes]) -> None:
        """Load parts into a stage that has seen no event."""


class Stage(Protocol):
    """A deterministic step over any number of streams that share their settings.

    Results do not depend on where batches are cut, nor on the other streams in a batch.
    """

    @property
    def state(self) -> State:
        """All that the stage remembers."""

    def process(self, batch: pa.RecordBatch) -> Output:
        """Take the next events, in order."""


class Columnar(ABC):
    """Work on `Columns`, which can be chained as it is, or be hosted on Arrow batches."""

    @abstractmethod
    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        """Take the next events, in order. Returns the rows that they become, and the rejects."""

    def process(self, batch: pa.RecordBatch) -> Output:
        """`run`, on Arrow."""
        rows, rejects = self.run(from_arrow(batch))
        return Output(to_arrow(rows), rejects)
