"""The stages that each kind of event passes through, and running them one after another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.batches import Columns
from hedgerow.engine.domain import load
from hedgerow.engine.stage import Columnar
from hedgerow.engine.state import file
from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow.stages.aggregator import AggregatorStage
from hedgerow.stages.pool import Recruit


class Pipeline(Columnar):
    """The embedded way to run: no server, and no message bus."""

    def __init__(
        self, kind: str, settings: Settings, experts: Sequence[Recruit] = (), explain: bool = False
    ) -> None:
        check_applies(kind, settings)
        *earlier, last = map(load, DOMAINS[kind].stages)
        if experts and not earlier:
            raise InputError("in a log of advice, a further expert is a further column")
        self.kind, self.settings = kind, settings
        self.aggregator: AggregatorStage = last(settings, explain=explain)
        self.stages: list[Any] = [make(settings) for make in earlier[:-1]]
        self.stages += [make(settings, experts) for make in earlier[-1:]]
        self.stages.append(self.aggregator)

    @classmethod
    def load(cls, path: str | Path, kind: str, settings: Settings | None, **options: Any) -> Self:
        """Resume from a state file, which must have been made under `settings`, if given."""
        saved = file.load(path, kind)
        try:
            if settings is not None:
                settings.check_resumes(saved.settings)
            pipeline = cls(kind, settings or saved.settings, **options)
            for stage, parts in zip(pipeline.stages, saved.stages, strict=True):
                stage.state.restore(parts)
        except InputError as error:
            raise InputError(f"cannot resume from {path}: {error}") from error
        return pipeline

    def save(self, path: str | Path) -> None:
        parts = [stage.state.snapshot() for stage in self.stages]
        file.save(path, file.Saved(self.kind, self.settings, parts))

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        # Only the first stage rejects.
        rows, rejects = self.stages[0].run(batch)
        for stage in self.stages[1:]:
            rows, _ = stage.run(rows)
        return rows, rejects


def check_applies(kind: str, settings: Settings) -> None:
    """Refuse a setting that this kind of event would ignore."""
    if not DOMAINS[kind].replayable:
        raise InputError(f"{kind} cannot be replayed; `hedgerow dpp` answers questions about them")
    for other, domain in DOMAINS.items():
        for name in set(domain.settings) & settings.named().keys():
            if other != kind:
                raise InputError(f"the setting {name!r} is for {other}, not for {kind}")
