"""Loss by the length of a student's history, with and without tag experts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import losses
from hedgerow.engine.state import combine, text_keys
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import BATCH_ROWS, Replay
from hedgerow.settings import Settings
from hedgerow.stages.answer_aggregator import GAME
from hedgerow.studies.runs import CONSTANT_EXPERTS, TAG_EXPERTS, accepted, batches_of, forecasts_of

MOST_ANSWERS = 200_000
# The curves end where fewer students than this are left.
FEWEST_STUDENTS = 5


class Curves(NamedTuple):
    lengths: np.ndarray
    losses: dict[str, np.ndarray]
    """By method, the mean loss of the answers of students who gave at least each length."""
    students: int
    sampled: bool


def loss_by_history(replay: Replay, most: int = MOST_ANSWERS) -> Curves:
    """The curve of this "replay", and those of the slides' experts, which are run again.

    From a log of more than `most` answers, students are sampled to give about that many.
    """
    own, keys = replay.numbers("loss"), _student_keys(replay)
    chosen = scored = ~np.isnan(own)
    if np.count_nonzero(scored) > most:
        # A key is a hash, so its low bits are a random number for each student.
        draws = keys.astype(np.uint32)
        chosen = scored & (draws <= np.partition(draws[scored], most)[most])
    sampled = not np.array_equal(chosen, scored)

    wanted, outcomes = accepted(replay, chosen), replay.numbers("outcome")[chosen]
    events = pa.Table.from_batches(batches_of(replay.log, wanted)).combine_chunks()

    def losses_with(settings: Settings) -> np.ndarray:
        forecasts = forecasts_of(Pipeline("answers", settings), events.to_batches(BATCH_ROWS))
        return losses(GAME, outcomes, forecasts)

    methods = {"replay": own[chosen]}
    if sampled or replay.pipeline.settings != CONSTANT_EXPERTS:
        methods["constant experts"] = losses_with(CONSTANT_EXPERTS)
    if events["tags"].null_count < len(events):
        methods["constant and tag experts"] = losses_with(TAG_EXPERTS)

    _, students, counts = np.unique(keys[chosen], return_inverse=True, return_counts=True)
    longest = np.sort(counts)[-min(FEWEST_STUDENTS, len(counts))]
    lengths = np.unique(np.geomspace(1, longest, 60).round().astype(np.int64))

    def from_length_on(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(counts[students], values)[::-1].cumsum()[::-1][lengths]

    means = {name: from_length_on(loss) / from_length_on(None) for name, loss in methods.items()}
    return Curves(lengths, means, len(counts), sampled)


def _student_keys(replay: Replay) -> np.ndarray:
    batches = replay.table.select(["course", "student"]).to_batches()
    return np.concatenate([combine(*map(text_keys, batch.columns)) for batch in batches])
