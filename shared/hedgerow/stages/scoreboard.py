"""Running totals for each stream, which survive a restart and feed the dashboards."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import Game, capped, loss
from hedgerow.compiled import kernel
from hedgerow.engine.events import TEXT
from hedgerow.engine.state import Store, Table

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


class Scores(NamedTuple):
    """Sums over each stream's scored events."""

    streams: pa.Array
    sums: np.ndarray
    """`rival_loss` and `loss_beside`, the learner's, are on the events that a rival forecast."""
    rivals: tuple[str, ...]
    is_calibrated: bool
    """Whether the `bin_` fields, one for each tenth of [0, 1], are kept."""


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

    def scores(self, learners: Table) -> Scores:
        used = learners.used()
        streams = learners.keys[used]
        rows = self._scores.rows(streams, streams, np.zeros(len(used), np.bool_))
        names = pa.array(learners.labels[used], TEXT)
        return Scores(names, self._scores.records.take(rows), self._rivals, self._calibrated)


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
