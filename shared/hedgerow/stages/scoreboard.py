"""Running totals for each stream, which survive a restart and feed the dashboards."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hedgerow.aggregation.games import Game, capped, loss
from hedgerow.compiled import kernel
from hedgerow.state import Store, Table

MAX_RIVALS = 6
BINS = 10

_SCORES = np.dtype(
    [
        ("scored", "i8"),
        ("loss", "f8"),
        ("rival_loss", "f8", (MAX_RIVALS,)),
        ("loss_beside", "f8", (MAX_RIVALS,)),
        ("intervals", "i8"),
        ("flagged", "i8"),
        ("covered", "i8"),
        ("bin_count", "i8", (BINS,)),
        ("bin_forecast", "f8", (BINS,)),
        ("bin_outcome", "f8", (BINS,)),
    ]
)


class Totals(NamedTuple):
    """Sums over a stream's scored events."""

    scored: int
    loss: float
    rivals: dict[str, float]
    """The loss of each baseline, and of the reference, on the events that it forecast."""
    adjusted: dict[str, float]
    """The learner's loss less each rival's, on those same events."""
    intervals: int
    covered: int
    flagged: int
    calibration: list[tuple[int, float, float]]
    """Under log loss, for each tenth of [0, 1]: the count, and sums of forecasts and outcomes."""


class Scoreboard:
    """Totals of the learner beside its `rivals`."""

    def __init__(self, store: Store, game: Game, rivals: tuple[str, ...], calibrated: bool) -> None:
        self._scores = store.table("scores", _SCORES)
        self._game, self._rivals, self._calibrated = game, rivals, calibrated

    def add(
        self, streams: np.ndarray, columns: Mapping[str, np.ndarray], rivals: tuple[np.ndarray, ...]
    ) -> None:
        """Count scored events. `columns` has outcome, forecast and loss, and any interval."""
        ours, outcomes = columns["loss"], columns["outcome"]
        rows = self._scores.rows(streams, streams, ours == ours)
        scores = self._scores.records
        _add_learner(scores, rows, ours, columns["forecast"], outcomes, self._calibrated)
        _add_rivals(scores, rows, ours, outcomes, tuple(self._game), rivals)
        if "low" in columns:
            _add_intervals(
                scores, rows, ours, outcomes, columns["low"], columns["high"], columns["flagged"]
            )

    def totals(self, learners: Table) -> dict[str, Totals]:
        """By the name of the stream."""
        used = learners.used()
        streams = learners.keys[used]
        rows = self._scores.rows(streams, streams, np.zeros(len(used), np.bool_))
        return dict(zip(learners.labels[used], map(self._totals, rows), strict=True))

    def _totals(self, row: int) -> Totals:
        score = {name: self._scores.records[row][name].tolist() for name in _SCORES.names or ()}
        rivals = dict(zip(self._rivals, score["rival_loss"], strict=False))
        beside = dict(zip(self._rivals, score["loss_beside"], strict=False))
        bins = zip(score["bin_count"], score["bin_forecast"], score["bin_outcome"], strict=True)
        return Totals(
            score["scored"],
            score["loss"],
            rivals,
            {name: beside[name] - theirs for name, theirs in rivals.items()},
            score["intervals"],
            score["covered"],
            score["flagged"],
            list(bins) if self._calibrated else [],
        )


@kernel
def _add_learner(
    scores: np.ndarray,
    rows: np.ndarray,
    ours: np.ndarray,
    forecasts: np.ndarray,
    outcomes: np.ndarray,
    calibrated: bool,
) -> None:
    for i in range(len(rows)):
        if math.isnan(ours[i]):
            continue
        score = scores[rows[i]]
        score.scored += 1
        score.loss += ours[i]
        if calibrated:
            place = min(int(forecasts[i] * BINS), BINS - 1)
            score.bin_count[place] += 1
            score.bin_forecast[place] += forecasts[i]
            score.bin_outcome[place] += outcomes[i]


@kernel
def _add_rivals(
    scores: np.ndarray,
    rows: np.ndarray,
    ours: np.ndarray,
    outcomes: np.ndarray,
    rules: tuple,
    rivals: tuple[np.ndarray, ...],
) -> None:
    game = Game(*rules)
    for place, forecasts in enumerate(rivals):
        for i in range(len(rows)):
            if not math.isnan(ours[i] + forecasts[i]):
                score = scores[rows[i]]
                score.rival_loss[place] += loss(game, outcomes[i], capped(game, forecasts[i]))
                score.loss_beside[place] += ours[i]


@kernel
def _add_intervals(
    scores: np.ndarray,
    rows: np.ndarray,
    ours: np.ndarray,
    outcomes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    flagged: np.ndarray,
) -> None:
    for i in range(len(rows)):
        if not math.isnan(ours[i] + low[i]):
            scores[rows[i]].intervals += 1
            scores[rows[i]].covered += low[i] <= outcomes[i] <= high[i]
            scores[rows[i]].flagged += flagged[i]
