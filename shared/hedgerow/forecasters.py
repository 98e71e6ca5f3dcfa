"""Forecasting one event at a time, with the same stages as a replay."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import decode_mapping, plain, python_fields
from hedgerow.engine.pool import Recruit
from hedgerow.engine.single import EXPLAIN, LEARN, PREDICT, UNUSUAL
from hedgerow.errors import InputError
from hedgerow.pipelines import Pipeline
from hedgerow.settings import parse_settings

if TYPE_CHECKING:
    from hedgerow.replaying import Replay

Event = Mapping[str, Any] | None


class Forecaster:
    """An event is a mapping, keywords, or both. One that cannot be used raises `InputError`."""

    kind: ClassVar[str]
    """The name of its domain."""

    def __init__(
        self, preset: str = "default", experts: Sequence[Recruit] = (), **settings: Any
    ) -> None:
        self._pipeline = Pipeline(self.kind, parse_settings(preset, settings), experts)

    def predict(self, event: Event = None, /, **fields: Any) -> float | None:
        """The forecast, or None with nobody awake. It ignores any outcome, and changes nothing."""
        reply = self._quickly({**event, **fields} if event is not None else fields, PREDICT)
        return self._slowly(event, fields, PREDICT) if reply is UNUSUAL else reply

    def explain(self, event: Event = None, /, **fields: Any) -> dict[str, Any]:
        """As `predict`, but the whole reply: with the leading experts, baselines and interval."""
        reply = self._quickly({**event, **fields} if event is not None else fields, EXPLAIN)
        return self._slowly(event, fields, EXPLAIN) if reply is UNUSUAL else reply

    def learn(self, event: Event = None, /, **fields: Any) -> float | None:
        """Learn an event with its outcome. Returns the forecast that was made without it."""
        reply = self._quickly({**event, **fields} if event is not None else fields, LEARN)
        return self._slowly(event, fields, LEARN) if reply is UNUSUAL else reply

    def cancel(self, id: Any, **stream: Any) -> None:
        """Unlearn one of a stream's last 10,000 events, as if it had never been sent."""
        for name in stream.keys() - {DOMAINS[self.kind].stream}:
            raise InputError(
                f"`cancel` takes an id and its `{DOMAINS[self.kind].stream}`, not `{name}`"
            )
        self._correct("cancel", id, stream)

    def amend(self, id: Any, **fields: Any) -> None:
        """Give new values to some fields of one of a stream's last 10,000 events."""
        self._correct("amend", id, fields)

    def replay(self, source: Any, **options: Any) -> "Replay":
        """Learn a whole log at once. `columns` and `assume` are as for `hedgerow.replay`."""
        # The file readers take a while to import, and a live program may never need them.
        from hedgerow.files import Log, read_log
        from hedgerow.replaying import replay_log

        log = source if isinstance(source, Log) else read_log(source, kind=self.kind, **options)
        result = replay_log(log, self._pipeline, goes_on=True)
        result.check_usable()
        return result

    def save(self, path: str | Path) -> None:
        """Write a state file, which `hedgerow replay --state` can also read."""
        self._pipeline.save(path)

    @classmethod
    def load(cls, path: str | Path, experts: Sequence[Recruit] = ()) -> Self:
        """Resume from a state file, under its settings."""
        forecaster = cls.__new__(cls)
        forecaster._pipeline = Pipeline.load(path, cls.kind, None, experts=experts)
        return forecaster

    def __getstate__(self) -> dict[str, Any]:
        return {"_pipeline": self._pipeline}

    @cached_property
    def _quickly(self) -> Callable[..., Any]:
        return self._pipeline.single_events().run

    def _slowly(self, event: Event, keywords: dict[str, Any], mode: int) -> Any:
        fields = python_fields(self.kind, event, keywords, ask=mode != LEARN)
        outcomes = DOMAINS[self.kind].outcomes
        if mode == LEARN and all(fields.get(name) is None for name in outcomes):
            raise InputError(f"to learn from an event, give its {' or '.join(outcomes)}")
        # NumPy's numbers, or a field that is blank, need not cost a whole batch.
        if (reply := self._quickly(_plain_or_same(fields), mode)) is not UNUSUAL:
            return reply
        reply = self._process(fields, explain=mode == EXPLAIN).drop_columns("row")
        return reply.to_pylist()[0] if mode == EXPLAIN else reply["forecast"][0].as_py()

    def _correct(self, kind: str, id: Any, fields: dict[str, Any]) -> None:
        fields = python_fields(self.kind, None, fields) | {"kind": kind, "id": id}
        raise_any(self._pipeline.correct(decode_mapping(self.kind, fields)))

    def _process(self, fields: Mapping[str, Any], explain: bool = False) -> pa.RecordBatch:
        """Any event, in any spelling, as a batch of one."""
        batch, pipeline = decode_mapping(self.kind, fields), self._pipeline
        with pipeline.lock:
            pipeline.aggregator.explain = explain
            try:
                rows, rejects = pipeline.process(batch)
            finally:
                pipeline.aggregator.explain = False
        raise_any(rejects)
        return rows


def _plain_or_same(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        return plain(fields)
    except (TypeError, ValueError):
        return dict(fields)


def raise_any(rejects: pa.RecordBatch) -> None:
    if len(rejects):
        raise InputError(f"{rejects['reason'][0]}: {rejects['detail'][0]}")
