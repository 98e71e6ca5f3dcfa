"""Merging advice one step at a time."""

import math
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from hedgerow.aggregation import games
from hedgerow.aggregation.dense import check_priors, dense_settings, numbers, standing
from hedgerow.aggregation.games import capped, is_refused, loaded_game
from hedgerow.aggregation.registry import EXPERT
from hedgerow.aggregation.rules import own_experts_rule
from hedgerow.aggregation.steps import ROUND, Round, entries_of, play_forecast, play_outcome
from hedgerow.compiled import tight
from hedgerow.engine.native import location, record_at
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

    _rows: dict[Name, int]
    _experts: np.ndarray
    _learner: np.ndarray
    _forecast: float | None
    _values: list | None
    """Those of the dict that was last read, while its forecast stands."""

    def __init__(
        self,
        loss: str | None = None,
        bounds: tuple[float, float] | None = None,
        *,
        prior: Mapping[Name, float] | ArrayLike | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(prior, Mapping):
            prior = {} if prior is None else dict(enumerate(numbers("prior", prior, 1).tolist()))
        check_priors(list(prior.values()), len(prior))
        self._begin(dense_settings(loss, bounds, options), {n: float(p) for n, p in prior.items()})

    def predict(self, advice: Advice) -> float | None:
        """The forecast, or None with nobody awake. It changes nothing."""
        with self._lock:
            return self._read(advice)

    def learn(self, advice: Advice, outcome: float, issued: float | None = None) -> float | None:
        """Learn the outcome of this advice. Returns the forecast that is scored.

        If other outcomes were learned since `predict` gave its forecast, pass that as `issued`.
        """
        game = self._rule.game
        if type(outcome) is not float:
            (outcome,) = numbers("the outcome", [outcome], 1).tolist()
        if is_refused(game, outcome, False):
            raise InputError(f"the outcome is {outcome:g}, not {game.wanted(False)}")
        if issued is not None:
            (issued,) = numbers("issued", [issued], 1).tolist()
            if not game.low <= issued <= game.high:
                raise InputError(f"issued is {issued:g}, not from {game.low:g} to {game.high:g}")
        with self._lock:
            forecast = self._read(advice)
            if outcome != outcome:
                return forecast
            if not self._all_joined:
                self._join()
            self._values = None
            late = math.nan if issued is None else issued
            _learn(self._round.address, outcome, late, self._experts.itemsize)
        return forecast if issued is None or forecast is None else issued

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
        file.save(path, self.__getstate__())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        merger = cls.__new__(cls)
        merger.__setstate__(file.load(path, "an Aggregator"))
        return merger

    def __getstate__(self) -> file.Saved:
        with self._lock:
            parts = {
                "names": msgspec.msgpack.encode([list(self._rows), self._prior]),
                "experts": self._experts[: len(self._rows) + 1].tobytes(),
                "learner": self._learner.tobytes(),
            }
        return file.Saved("an Aggregator", self._settings, [parts])

    def __setstate__(self, saved: file.Saved) -> None:
        (parts,) = saved.stages
        names, prior = msgspec.msgpack.decode(parts["names"])
        self._begin(saved.settings, prior)
        self._rows = {name: row for row, name in enumerate(names, start=1)}
        self._experts = np.frombuffer(parts["experts"], self._experts.dtype).copy()
        self._learner = np.frombuffer(parts["learner"], self._learner.dtype).copy()
        self._seat([])

    def _begin(self, settings: Settings, prior: dict[Name, float]) -> None:
        self._settings, self._prior, self._lock = settings, prior, Lock()
        self._rule = own_experts_rule(settings, prefer_algorithm=True)
        # Row 0 stays blank, and stands for every expert that has not joined.
        self._rows = {}
        self._experts, self._learner = (np.zeros(1, dtype) for dtype in self._rule.dtypes)
        self._round = Round(self._rule)
        self._round.record["wants_shares"] = False
        self._seat([])

    def _seat(self, names: Any) -> None:
        """Lay out a step for these experts. It is reused for as long as the same ones advise."""
        round, count = self._round, len(names)
        rows = [self._rows.get(name, 0) for name in names]
        if count >= round.record["capacity"]:
            round.widen(2 * count + 1)
        round.rows[:count], round.priors[:count] = rows, [self._prior.get(n, 1.0) for n in names]
        self._names, self._all_joined, self._advice = names, all(rows), np.empty(count)
        self._values = None
        self._pack = struct.Struct(f"{count}d").pack_into
        round.record["size"], round.record["advice"] = count, location(self._advice)
        round.record["experts"] = location(self._experts)
        round.record["learner"] = location(self._learner)

    def _join(self) -> None:
        for name in self._names:
            if not isinstance(name, str | int):
                raise InputError(f"an expert's name is text or a whole number, not {name!r}")
        rows = [self._rows.setdefault(name, len(self._rows) + 1) for name in self._names]
        if len(self._rows) >= len(self._experts):
            self._experts = np.append(self._experts, np.zeros(len(self._rows), self._experts.dtype))
        self._round.rows[: len(rows)], self._all_joined = rows, True
        self._round.record["experts"] = location(self._experts)

    def _read(self, advice: Any) -> float | None:
        """Take in the advice, and forecast."""
        try:
            if type(advice) is dict or (
                hasattr(advice, "keys") and (advice := dict(advice)) is not None
            ):
                names: Any = list(advice)
                values = list(advice.values())
            else:
                names, values = range(len(advice)), None
            if names != self._names:
                self._seat(names)
            # `learn` usually follows `predict` with the same advice, which need not be read again.
            elif values is not None and values == self._values:
                return self._forecast
            self._values = None
            self._fill(advice if values is None else values)
        except (TypeError, ValueError) as error:
            raise InputError(f"unusable advice: {error}") from error
        forecast = _forecast(self._round.address)
        if forecast == math.inf:
            game = self._rule.game
            name, value = next(
                pair
                for pair in zip(names, self._advice, strict=True)
                if is_refused(game, pair[1], True)
            )
            raise InputError(f"expert {name!r} advises {value:g}, not {game.wanted(True)}")
        self._values, self._forecast = values, forecast if forecast == forecast else None
        return self._forecast

    def _fill(self, values: Any) -> None:
        """`struct` reads a list of floats three times as fast as NumPy, but does not take None."""
        if type(values) is list:
            with suppress(struct.error):
                return self._pack(self._advice.data, 0, *values)
        self._advice[:] = values
        return None

    def _standing(self, which: int) -> dict[Name, float]:
        priors = np.array([self._prior.get(name, 1.0) for name in self._rows])
        experts = self._experts[1 : len(priors) + 1]
        values = standing(self._rule, experts, self._learner, priors)[which]
        return dict(zip(self._rows, values.tolist(), strict=True))


@tight
def _forecast(address: int) -> float:
    """Infinite if the game refuses some advice."""
    round = record_at(address, ROUND)
    game, refused = loaded_game(round.game), False
    for advice in entries_of(round).advice:
        refused |= is_refused(game, advice, True)
    return math.inf if refused else play_forecast(round)


@tight
def _learn(address: int, outcome: float, issued: float, expert_size: int) -> None:
    round = record_at(address, ROUND)
    today, given = play_outcome(round, outcome), entries_of(round)
    if not math.isnan(issued + today):
        game = loaded_game(round.game)
        delay = games.loss(game, outcome, capped(game, issued)) - today
        for entry, row in enumerate(given.rows):
            if not math.isnan(given.advice[entry]):
                record_at(round.experts + row * expert_size, EXPERT).delay += delay
