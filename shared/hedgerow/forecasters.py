"""Forecasting one event at a time, with the same stages as a replay."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from hedgerow.engine.batches import Columns, to_arrow
from hedgerow.engine.decode import decode_mapping, python_fields
from hedgerow.errors import InputError
from hedgerow.pipelines import Pipeline
from hedgerow.settings import parse_settings
from hedgerow.stages.pool import Recruit

if TYPE_CHECKING:
    from hedgerow.replaying import Replay

Event = Mapping[str, Any] | None


class Forecaster:
    """An event is a mapping, keywords, or both. One that cannot be used raises `InputError`."""

    kind: ClassVar[str]
    outcomes: ClassVar[tuple[str, ...]]

    def __init__(
        self, preset: str = "default", experts: Sequence[Recruit] = (), **settings: Any
    ) -> None:
        self._pipeline = Pipeline(self.kind, parse_settings(preset, settings), experts)

    def predict(self, event: Event = None, /, **fields: Any) -> float | None:
        """The forecast, or None with nobody awake. It ignores any outcome, and changes nothing."""
        return self._forecast(self._as_ask(event, fields))

    def explain(self, event: Event = None, /, **fields: Any) -> dict[str, Any]:
        """As `predict`, but the whole reply: with the leading experts, baselines and interval."""
        return to_arrow(self._process(self._as_ask(event, fields), explain=True)).to_pylist()[0]

    def learn(self, event: Event = None, /, **fields: Any) -> float | None:
        """Learn an event with its outcome. Returns the forecast that was made without it."""
        fields = python_fields(self.kind, event, fields)
        if all(fields.get(name) is None for name in self.outcomes):
            raise InputError(f"to learn from an event, give its {' or '.join(self.outcomes)}")
        return self._forecast(fields)

    def replay(self, source: Any, **options: Any) -> "Replay":
        """Learn a whole log, far faster. `columns` and `assume` are as for `hedgerow.replay`."""
        # The file readers take a while to import, and a live program may never need them.
        from hedgerow.files import read_log
        from hedgerow.replaying import replay_log

        self._pipeline.aggregator.explain = False
        result = replay_log(read_log(source, kind=self.kind, **options), self._pipeline)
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

    def _as_ask(self, event: Event, fields: Mapping[str, Any]) -> dict[str, Any]:
        return python_fields(self.kind, event, fields, ask=True)

    def _forecast(self, fields: Mapping[str, Any]) -> float | None:
        forecast = self._process(fields)["forecast"].item()
        return forecast if forecast == forecast else None

    def _process(self, fields: Mapping[str, Any], explain: bool = False) -> Columns:
        self._pipeline.aggregator.explain = explain
        rows, rejects = self._pipeline.run(decode_mapping(self.kind, fields))
        if len(rejects):
            raise InputError(f"{rejects['reason'][0]}: {rejects['detail'][0]}")
        return rows


class VolForecaster(Forecaster):
    """Forecasts the implied volatility of the next option trade.

    >>> option = {"expiry": "2030-06-21", "strike": 100, "type": "call", "forward": 100}
    >>> forecaster = VolForecaster("paper")
    >>> forecaster.learn(option, time="2030-01-02T10:00", iv=0.25)
    >>> round(forecaster.predict(option, time="2030-01-02T10:01"), 6)
    0.25
    """

    kind = "trades"
    outcomes = ("price", "iv")

    def smile(self, book: Event = None, /, **fields: Any) -> list[dict[str, Any]]:
        """The volatility, its interval and the price at each of `strikes`, or of those seen."""
        ask = self._as_ask(book, fields) | {"kind": "smile"}
        return self._process(ask)["smile"][0].as_py()


class ExamForecaster(Forecaster):
    """Forecasts whether a student answers correctly.

    >>> forecaster = ExamForecaster("paper")
    >>> round(forecaster.learn(student="s1", question="q1", correct=1), 3)
    0.5
    >>> round(forecaster.predict(student="s1", question="q2"), 3)
    0.567
    """

    kind = "answers"
    outcomes = ("correct",)

    def chances(self, student: Any, questions: Sequence[Any], **fields: Any) -> dict[str, float]:
        """The student's chance of success on each question."""
        ask = {"kind": "chances", "student": student, "questions": questions, **fields}
        return {c["question"]: c["chance"] for c in self._process(ask)["chances"][0].as_py()}

    def strengths(self, student: Any, tags: Sequence[Any], **fields: Any) -> dict[str, float]:
        """The student's chance of success on a new question with each tag."""
        ask = {"kind": "chances", "student": student, "tags": tags, **fields}
        return {s["tag"]: s["chance"] for s in self._process(ask)["strengths"][0].as_py()}

    def forget(self, student: Any, course: Any = None) -> None:
        """Erase all that is known of the student."""
        self._process({"kind": "forget", "student": student, "course": course})
