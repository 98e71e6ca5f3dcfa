"""Merging advice one step at a time."""

import math
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from hedgerow.aggregation.dense import check_priors, dense_settings, numbers, standing
from hedgerow.aggregation.games import first_refused, is_refused, losses
from hedgerow.aggregation.rules import own_experts_rule
from hedgerow.aggregation.steps import Merged, Steps
from hedgerow.engine.columns import frozen
from hedgerow.engine.state import file
from hedgerow.errors import InputError
from hedgerow.settings import Settings

Name = str | int
Advice = Mapping[Any, float | None] | ArrayLike


class Aggregator:
    """The arguments are those of `aggregate`, and so are the results.

    Advice is a mapping from names to numbers, or a sequence, whose experts are named 0, 1 and so
    on. An expert that is absent, None or NaN is asleep. A new one joins with its `prior`, or 1.

    >>> merger = Aggregator(bounds=(0, 1))
    >>> round(merger.learn({"low": 0.2, "high": 0.8}, outcome=1.0), 3)
    0.5
    >>> round(merger.predict({"low": 0.2, "high": 0.8, "new": 0.5}), 3)
    0.597
    """

    def __init__(
        self,
        game: str = "square",
        bounds: tuple[float, float] | None = None,
        *,
        prior: Mapping[Name, float] | ArrayLike | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(prior, Mapping):
            prior = {} if prior is None else dict(enumerate(numbers("prior", prior, 1).tolist()))
        check_priors(list(prior.values()), len(prior))
        self._begin(dense_settings(game, bounds, options), {n: float(p) for n, p in prior.items()})

    def predict(self, advice: Advice) -> float | None:
        """The forecast, or None with nobody awake. It changes nothing."""
        return self._step(advice, math.nan)[0]

    def learn(self, advice: Advice, outcome: float, issued: float | None = None) -> float | None:
        """Learn the outcome of this advice. Returns the forecast that is scored.

        If other outcomes were learned since `predict` gave its forecast, pass that as `issued`.
        """
        forecast, merged = self._step(advice, outcome)
        if issued is None or forecast is None or math.isnan(merged.losses[0]):
            return forecast
        (suffered,) = losses(self._rule.game, self._steps.outcomes, numbers("issued", [issued], 1))
        awake = self._steps.experts[~np.isnan(self._advice)]
        self._experts["delay"][awake] += suffered - merged.losses[0]
        return issued

    @property
    def weights(self) -> dict[Name, float]:
        """Each expert's weight, were they all awake."""
        return self._standing(0)

    @property
    def regret(self) -> dict[Name, float]:
        """The learner's loss less each expert's, over the steps on which it was awake."""
        return self._standing(1)

    @property
    def bound(self) -> dict[Name, float]:
        """The most that each `regret` can be."""
        return self._standing(2)

    def save(self, path: str | Path) -> None:
        parts = {
            "names": msgspec.msgpack.encode([list(self._rows), self._prior]),
            "experts": self._experts[: len(self._rows) + 1].tobytes(),
            "learner": self._learner.tobytes(),
        }
        file.save(path, file.Saved("an Aggregator", self._settings, [parts]))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        saved, merger = file.load(path, "an Aggregator"), cls.__new__(cls)
        names, prior = msgspec.msgpack.decode(saved.stages[0]["names"])
        merger._begin(saved.settings, prior)
        merger._rows = {name: row for row, name in enumerate(names, start=1)}
        merger._experts = np.frombuffer(saved.stages[0]["experts"], merger._experts.dtype).copy()
        merger._learner = np.frombuffer(saved.stages[0]["learner"], merger._learner.dtype).copy()
        return merger

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In a copy, the step's arrays are no longer views of the ones that are written to.
        self.__dict__.update(state)
        self._seat([], join=False)

    def _begin(self, settings: Settings, prior: dict[Name, float]) -> None:
        self._settings, self._prior = settings, prior
        self._rule = own_experts_rule(settings, prefer_algorithm=True)
        # Row 0 stays blank, and stands for every expert that has not joined.
        self._rows: dict[Name, int] = {}
        self._experts, self._learner = (np.zeros(1, dtype) for dtype in self._rule.dtypes)
        self._outcome = np.zeros(1)
        self._seat([], join=False)

    def _seat(self, names: Any, join: bool) -> None:
        """Lay out a step for these experts. It is reused for as long as the same ones advise."""
        if join:
            for name in names:
                if not isinstance(name, str | int):
                    raise InputError(f"an expert's name is text or a whole number, not {name!r}")
                self._rows.setdefault(name, len(self._rows) + 1)
            if len(self._rows) >= len(self._experts):
                self._experts = np.append(
                    self._experts, np.zeros(len(self._rows), self._experts.dtype)
                )
        rows = np.array([self._rows.get(name, 0) for name in names], np.int32)
        priors = np.array([self._prior.get(name, 1.0) for name in names], np.float64)
        self._names, self._all_joined, self._advice = names, bool(rows.all()), np.empty(len(rows))
        self._values: list | None = None
        starts, learners = np.array([0, len(rows)]), np.zeros(1, np.int32)
        self._steps = Steps(
            starts, learners, frozen(self._outcome), rows, frozen(self._advice), priors
        )

    def _step(self, advice: Any, outcome: float) -> tuple[float | None, Merged]:
        game, learns = self._rule.game, outcome == outcome
        try:
            self._outcome[0] = outcome
            self._read(advice, learns)
        except (TypeError, ValueError) as error:
            raise InputError(f"unusable advice or outcome: {error}") from error
        if learns and is_refused.py_func(game, self._outcome.item(), False):
            raise InputError(f"the outcome is {outcome:g}, not {game.wanted(False)}")
        merged = self._rule.run(self._steps, self._experts, self._learner)
        forecast = merged.forecasts.item()
        return (forecast if forecast == forecast else None), merged

    def _read(self, advice: Any, learns: bool) -> None:
        if isinstance(advice, np.ndarray) or not hasattr(advice, "keys"):
            names, values = range(len(advice)), None
        else:
            named = advice if isinstance(advice, dict) else dict(advice)
            names, values = list(named), list(named.values())  # type: ignore[assignment]
        if names != self._names or (learns and not self._all_joined):
            self._seat(names, join=learns)
        # `learn` usually follows `predict` with the same advice, which need not be read again.
        if values is not None and values == self._values:
            return
        self._values = None
        if values is None:
            self._advice[:] = advice
        else:
            _fill(self._advice, values)
        if (place := first_refused(self._rule.game, self._steps.advice, True)) >= 0:
            value, wanted = self._advice[place], self._rule.game.wanted(True)
            raise InputError(f"expert {names[place]!r} advises {value:g}, not {wanted}")
        self._values = values

    def _standing(self, which: int) -> dict[Name, float]:
        priors = np.array([self._prior.get(name, 1.0) for name in self._rows])
        experts = self._experts[1 : len(priors) + 1]
        values = standing(self._rule, experts, self._learner, priors)[which]
        return dict(zip(self._rows, values.tolist(), strict=True))


def _fill(array: np.ndarray, values: list) -> None:
    """`struct` reads a list of floats three times as fast as NumPy, but does not take None."""
    try:
        struct.pack_into(f"{len(values)}d", array.data, 0, *values)
    except struct.error:
        array[:] = values
