"""Running totals for each stream, which survive a restart and feed the dashboards."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import LOG, Game, capped, loaded_game, loss, stored_game
from hedgerow.aggregation.registry import ExpertRegistry
from hedgerow.compiled import tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.record import BASELINE, ENVELOPE, EventType, number_at
from hedgerow.engine.state import Store, write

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


class Scoreboard(Step):
    """Totals of the learner beside its rivals, which are columns such as the baselines'."""

    event = ENVELOPE

    def __init__(self, store: Store, game: Game, events: EventType, rivals: Sequence[str]) -> None:
        self._scores = store.table("scores", _SCORES)
        self._rivals = tuple(name.removeprefix(BASELINE) for name in rivals)
        self._calibrated = game.code == LOG
        places = np.zeros(MAX_RIVALS, np.int64)
        places[: len(rivals)] = [events.offset(rival) or 0 for rival in rivals]
        self.state = bind(scores=self._scores, game=stored_game(game), rivals=places)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        ours, outcome, game = event.loss, event.outcome, loaded_game(state.game)
        if math.isnan(ours):
            return
        score = write(state.scores, event.stream_key, event.stream_key)
        score.scored += 1
        score.loss += ours
        if game.code == LOG:
            place = min(int(event.forecast * BINS), BINS - 1)
            score.bin_count[place] += 1
            score.bin_forecast[place] += event.forecast
            score.bin_outcome[place] += outcome
        for place, offset in enumerate(state.rivals):
            theirs = number_at(event, offset)[0]
            if offset and not math.isnan(theirs):
                score.rival_loss[place] += loss(game, outcome, capped(game, theirs))
                score.loss_beside[place] += ours
        if not math.isnan(event.low):
            score.intervals += 1
            score.covered += event.low <= outcome <= event.high
            score.flagged += event.flagged

    def scores(self, registry: ExpertRegistry) -> Scores:
        used = registry.learners.used()
        used = used[registry.learners.records["named"][used] > 0]
        sums = self._scores.records.take(self._scores.find(registry.learners.keys[used]))
        return Scores(registry.stream_names(used), sums, self._rivals, self._calibrated)
