"""Merging advice one step at a time."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, Self

import msgspec
import numpy as np
from numba import types
from numpy.typing import ArrayLike

from hedgerow.aggregation import games
from hedgerow.aggregation.dense import check_priors, dense_settings, numbers, standing
from hedgerow.aggregation.games import capped, is_refused, loaded_game
from hedgerow.aggregation.registry import EXPERT
from hedgerow.aggregation.regression import BIAS, LAST_ERROR
from hedgerow.aggregation.robust.records import Context
from hedgerow.aggregation.rules import former_rule_name, own_experts_rule
from hedgerow.aggregation.steps import ROUND, Round, entries_of, play_forecast, play_outcome
from hedgerow.compiled import formula, tight
from hedgerow.engine.native import Record, address_of, array_at, location, record_at, structure
from hedgerow.engine.state import file
from hedgerow.errors import InputError
from hedgerow.settings import Settings

Name = str | int
Advice = Mapping[Any, float | None] | ArrayLike

_MOST_AWAITED = 10_000
_READING = structure(
    **dict.fromkeys(["round", "names", "none", "float", "position", "key", "value"], "i8"),
    stands="?",  # whether the round holds the forecast for its advice
)
"""For reading a dict. `names` is the address of the `id` of each expert's name."""
_OTHER_NAMES, _REFUSED = -math.inf, math.inf


class Aggregator:
    """The arguments are those of `aggregate`, and so are the results.

    Advice is a mapping from names to numbers, or a sequence, whose experts are named 0, 1 and so
    on. An expert that is absent, None or NaN is asleep. A new one joins with its `prior`, or 1.

    >>> merger = Aggregator(bounds=(0, 1), rule="aa")
    >>> round(merger.learn({"low": 0.2, "high": 0.8}, outcome=1.0), 3)
    0.5
    >>> round(merger.predict({"low": 0.2, "high": 0.8, "new": 0.5}), 3)
    0.597
    """

    _rows: dict[Name, int]
    _experts: np.ndarray
    _learner: np.ndarray
    _memos: OrderedDict[float | None, bytes]
    """How the latest forecasts that await their outcomes were made."""

    def __init__(
        self,
        loss: str | None = None,
        bounds: tuple[float, float] | None = None,
        *,
        prior: Mapping[Name, float] | ArrayLike | None = None,
        **options: Any,
    ) -> None:
        if hasattr(prior, "keys"):
            prior = dict(prior)  # type: ignore[arg-type]
        else:
            prior = {} if prior is None else dict(enumerate(numbers("prior", prior, 1).tolist()))
        check_priors(list(prior.values()), len(prior))
        priors = {_plain(name): float(value) for name, value in prior.items()}
        self._begin(dense_settings(loss, bounds, options), priors)

    def predict(self, advice: Advice) -> float | None:
        """The forecast for the next step, or None with nobody awake. It teaches nothing."""
        with self._lock:
            return self._issue(advice)

    def predict_ahead(self, advice: Advice) -> float | None:
        """`predict`, for a step so long after the last outcome that recent errors say nothing."""
        with self._lock:
            self._round.record["time"], self._reading["stands"] = math.inf, False
            try:
                return self._issue(advice)
            finally:
                self._round.record["time"], self._reading["stands"] = 0, False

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
            late, memo = math.nan, self._memos.pop(forecast if issued is None else issued, None)
            if issued is not None:
                late = issued
                self._recall(memo, issued, forecast)
            self._learn(self._address, outcome, late, self._experts.itemsize)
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

    @property
    def pool(self) -> dict[str, tuple[float, float]]:
        """The regret and the bound against the rule's own experts, such as the median."""
        return self._rule.pool(self._learner)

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
                "memos": msgspec.msgpack.encode(list(self._memos.items())),
            }
        return file.Saved("an Aggregator", self._settings, [parts])

    def __setstate__(self, saved: file.Saved) -> None:
        (parts,) = saved.stages
        names, prior = msgspec.msgpack.decode(parts["names"])
        settings = saved.settings
        if "memos" not in parts:
            # A state of format 1 goes on under the rule that was then the default.
            settings = msgspec.structs.replace(settings, rule=former_rule_name(settings, True))
        self._begin(settings, prior)
        self._memos.update(msgspec.msgpack.decode(parts["memos"]) if "memos" in parts else ())
        self._rows = {name: row for row, name in enumerate(names, start=1)}
        self._experts = np.frombuffer(parts["experts"], self._experts.dtype).copy()
        self._learner = np.frombuffer(parts["learner"], self._learner.dtype).copy()
        self._seat([])

    def _begin(self, settings: Settings, prior: dict[Name, float]) -> None:
        self._settings, self._prior, self._lock = settings, prior, Lock()
        self._rule = own_experts_rule(settings)
        # Row 0 stays blank, and stands for every expert that has not joined.
        self._rows = {}
        self._experts, self._learner = (np.zeros(1, dtype) for dtype in self._rule.dtypes)
        self._round = Round(self._rule)
        self._round.record["wants_shares"] = False
        self._round.use(Context(self._rule.game))
        self._level, self._memos = self._round.context.levels, OrderedDict()
        self._memo = self._level["issued"].view(np.uint8).data
        self._reading = np.zeros((), _READING)
        self._reading["round"] = self._round.address
        self._reading["none"], self._reading["float"] = id(None), id(float)
        self._address = location(self._reading)
        self._forecast = _forecast.compile("f8(i8, i8)")
        self._learn = _learn.compile("void(i8, f8, f8, i8)")
        self._seat([])

    def _seat(self, names: list) -> None:
        """Lay out a step for these experts. It is reused for as long as the same ones advise."""
        round, count = self._round, len(names)
        rows = [self._rows.get(name, 0) for name in names]
        if count >= round.record["capacity"]:
            round.widen(2 * count + 1)
        round.rows[:count], round.priors[:count] = rows, [self._prior.get(n, 1.0) for n in names]
        self._names, self._all_joined, self._advice = names, all(rows), np.empty(count)
        self._ids = np.fromiter(map(id, names), np.int64, count)
        self._reading["names"], self._reading["stands"] = location(self._ids), False
        round.record["size"], round.record["advice"] = count, location(self._advice)
        round.record["experts"] = location(self._experts)
        round.record["learner"] = location(self._learner)

    def _issue(self, advice: Advice) -> float | None:
        forecast, memos = self._read(advice), self._memos
        memos[forecast] = self._memo.tobytes()
        if len(memos) > _MOST_AWAITED:
            memos.popitem(last=False)
        return forecast

    def _recall(self, memo: bytes | None, issued: float, today: float | None) -> None:
        if memo is not None:
            self._memo[:] = memo
        elif issued != today:
            # The errors that are known now were not then, so they must not seem to foretell.
            self._level["issued"]["features"][0, [LAST_ERROR, BIAS]] = 0
            self._level["issued"]["forecast"] = issued

    def _join(self) -> None:
        names = list(map(_plain, self._names))
        for name in names:
            if not isinstance(name, str | int):
                raise InputError(f"an expert's name is text or a whole number, not {name!r}")
        is_in_order = self._prior and list(self._prior) == _positions(len(self._prior))
        if is_in_order and not self._rows and all(isinstance(name, str) for name in names):
            raise InputError("these experts have names, so give the prior by name too")
        rows = [self._rows.setdefault(name, len(self._rows) + 1) for name in names]
        if len(self._rows) >= len(self._experts):
            self._experts = np.append(self._experts, np.zeros(len(self._rows), self._experts.dtype))
        self._round.rows[: len(rows)], self._all_joined = rows, True
        self._round.record["experts"] = location(self._experts)

    def _read(self, advice: Any) -> float | None:
        """Take in the advice, and forecast."""
        forecast = (
            self._forecast(self._address, id(advice)) if type(advice) is dict else _OTHER_NAMES
        )
        if forecast == _OTHER_NAMES:
            self._fill(advice)
            forecast = self._forecast(self._address, 0)
        if forecast == _REFUSED:
            game = self._rule.game
            given = zip(self._names, self._advice, strict=True)
            name, value = next(pair for pair in given if is_refused(game, pair[1], True))
            raise InputError(f"expert {name!r} advises {value:g}, not {game.wanted(True)}")
        return forecast if forecast == forecast else None

    def _fill(self, advice: Any) -> None:
        try:
            if hasattr(advice, "keys"):
                advice = dict(advice)
                names, advice = list(advice), list(advice.values())
            else:
                names = _positions(len(advice))
            if names is not self._names and names != self._names:
                self._seat(names)
            self._advice[:] = advice
        except (TypeError, ValueError, OverflowError) as error:
            self._reading["stands"] = False
            raise InputError(f"unusable advice: {error}") from error

    def _standing(self, which: int) -> dict[Name, float]:
        priors = np.array([self._prior.get(name, 1.0) for name in self._rows])
        experts = self._experts[1 : len(priors) + 1]
        values = standing(self._rule, experts, self._learner, priors)[which]
        return dict(zip(self._rows, values.tolist(), strict=True))


def _plain(name: Any) -> Any:
    return name.item() if isinstance(name, np.integer | np.str_) else name


@lru_cache(maxsize=4)
def _positions(count: int) -> list[int]:
    return list(range(count))


# Python's own C functions. Reading a dict in Python would cost twice as much as the forecast.
_WORD, _INT = types.int64, types.int32
_external: Any = types.ExternalFunction
_lock = _external("PyGILState_Ensure", _INT())
_unlock = _external("PyGILState_Release", types.void(_INT))
_size = _external("PyDict_Size", _WORD(_WORD))
_next_item = _external("PyDict_Next", _INT(_WORD, _WORD, _WORD, _WORD))
_compare = _external("PyObject_RichCompareBool", _INT(_WORD, _WORD, _INT))
_as_number = _external("PyFloat_AsDouble", types.float64(_WORD))
_error = _external("PyErr_Occurred", _WORD())
_clear_error = _external("PyErr_Clear", types.void())
_EQUAL, _ID = 2, np.dtype("i8")
# An object's header ends with its type, and a float's value follows.
_HEAD, _FLOAT = object.__basicsize__ - 8, structure(type="i8", value="f8")
_POSITION, _KEY, _VALUE = (_READING.fields[name][1] for name in ("position", "key", "value"))  # type: ignore[index]


@formula
def _read_dict(reading: Record, given: int, advice: np.ndarray) -> bool:
    """Whether it holds numbers, under the round's own names and in their order."""
    at, names, lock = address_of(reading), array_at(reading.names, len(advice), _ID), _lock()
    reading.position, fits = 0, _size(given) == len(advice)
    for k in range(len(advice) * fits):
        fits = _next_item(given, at + _POSITION, at + _KEY, at + _VALUE) != 0
        fits = fits and (reading.key == names[k] or _compare(reading.key, names[k], _EQUAL) == 1)
        if not fits:
            break
        if record_at(reading.value + _HEAD, _FLOAT).type == reading.float:
            value = record_at(reading.value + _HEAD, _FLOAT).value
        else:
            value = np.nan if reading.value == reading.none else _as_number(reading.value)
            if value == -1 and _error():
                fits = False
                break
        reading.stands &= (value == advice[k]) | (math.isnan(value) & math.isnan(advice[k]))
        advice[k] = value
    _clear_error()
    _unlock(lock)
    return fits


@tight
def _forecast(address: int, given: int) -> float:
    """From the dict whose `id` is given, or else from the advice in the round."""
    reading = record_at(address, _READING)
    round = record_at(reading.round, ROUND)
    game, advice, refused = loaded_game(round.game), entries_of(round).advice, False
    if given and not _read_dict(reading, given, advice):
        reading.stands = False
        return _OTHER_NAMES
    # `learn` usually follows `predict` with the same advice.
    if not (given and reading.stands):
        for value in advice:
            refused |= is_refused(game, value, True)
        reading.stands = not refused
        return _REFUSED if refused else play_forecast(round)
    return round.forecast


@tight
def _learn(address: int, outcome: float, issued: float, expert_size: int) -> None:
    reading = record_at(address, _READING)
    round, reading.stands = record_at(reading.round, ROUND), False
    today, given = play_outcome(round, outcome), entries_of(round)
    if not math.isnan(issued + today):
        game = loaded_game(round.game)
        delay = games.loss(game, outcome, capped(game, issued)) - today
        for entry, row in enumerate(given.rows):
            if not math.isnan(given.advice[entry]):
                record_at(round.experts + row * expert_size, EXPERT).delay += delay
