"""A domain's stages in one loop: the embedded way to run, with no server and no message bus."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, Self
from warnings import warn

import pyarrow as pa

from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import dropped_warning, load
from hedgerow.engine.pool import PoolStage, Recruit
from hedgerow.engine.single import SingleEvents
from hedgerow.engine.stage import Chained, LoopStage, Output, with_streams
from hedgerow.engine.state import file
from hedgerow.errors import InputError
from hedgerow.settings import Settings


class Pipeline:
    """Threads may share one. They take turns, by its `lock`."""

    def __init__(
        self, kind: str, settings: Settings, experts: Sequence[Recruit] = (), explain: bool = False
    ) -> None:
        check_applies(kind, settings)
        *earlier, last = map(load, DOMAINS[kind].stages)
        if experts and not any(issubclass(make, PoolStage) for make in earlier):
            raise InputError(f"in a log of {kind}, a further expert is a further column")
        self.kind, self.settings, self.experts, self.lock = kind, settings, experts, RLock()
        self.aggregator: AggregatorStage = last(settings, explain=explain)
        self.stages: list[LoopStage] = [
            make(settings, experts) if issubclass(make, PoolStage) else make(settings)
            for make in earlier
        ]
        self.stages.append(self.aggregator)

    @classmethod
    def load(cls, path: str | Path, kind: str, settings: Settings | None, **options: Any) -> Self:
        """Resume from a state file, which must have been made under `settings`, if given."""
        saved = file.load(path, kind)
        try:
            if settings is not None:
                settings.check_resumes(saved.settings)
            pipeline = cls(kind, settings or saved.settings, **options)
            pipeline.__setstate__(saved.stages)
        except InputError as error:
            raise InputError(f"cannot resume from {path}: {error}") from error
        return pipeline

    def save(self, path: str | Path) -> None:
        file.save(path, file.Saved(self.kind, self.settings, self.__getstate__()))

    def process(self, batch: pa.RecordBatch) -> Output:
        with self.lock:
            self.settle()
            return self._chained.process(self.stages, batch)

    def correct(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Take corrections, and give the rejects. Their replay waits until it is needed."""
        first = self.stages[0]
        with self.lock:
            assert first.corrections
            # Making the chain also finds any expert that cannot be undone.
            if self._chained.begun:
                self.settle()
            named = with_streams(batch, first.events.domain.stream)
            return first.corrections.take(named, first.check)[1]

    def keep_history(self, keeps: bool) -> None:
        """Events that are learned without it cannot be corrected, nor can any before them."""
        self.stages[0].enter.state["sets_epochs"] = keeps

    def settle(self) -> None:
        """Replay the streams that have corrections waiting."""
        first = self.stages[0]
        if first.corrections and first.corrections.drafts:
            nothing = pa.RecordBatch.from_pylist([], first.events.domain.schema)
            for reject in self._chained.process(self.stages, nothing).rejects.to_pylist():
                warn(dropped_warning(reject["id"], reject["detail"]), stacklevel=4)

    def single_events(self) -> SingleEvents:
        return SingleEvents(self.stages, self._chained, self.lock)

    @cached_property
    def _chained(self) -> Chained:
        return Chained(self.stages)

    # Steps hold addresses, so a copy or a pickle is made anew from the state.

    def __reduce__(self) -> tuple:
        made_with = self.kind, self.settings, self.experts, self.aggregator.explain
        return type(self), made_with, self.__getstate__()

    def __getstate__(self) -> list[dict[str, bytes]]:
        with self.lock:
            self.settle()
            return [stage.state.snapshot() for stage in self.stages]

    def __setstate__(self, stages: list[dict[str, bytes]]) -> None:
        for stage, parts in zip(self.stages, stages, strict=True):
            stage.state.restore(parts)


def check_applies(kind: str, settings: Settings) -> None:
    """Refuse a setting that this kind of event would ignore."""
    if not DOMAINS[kind].replayable:
        raise InputError(
            f"{kind} cannot be replayed alone; `hedgerow surface` gives their fair values, and "
            "`hedgerow dpp` answers questions about them"
        )
    for other, domain in DOMAINS.items():
        for name in set(domain.settings) & settings.named().keys() - set(DOMAINS[kind].settings):
            raise InputError(f"the setting {name!r} is for {other}, not for {kind}")
