"""Replaying a log, or part of one, again under other settings."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from hedgerow.logs import Log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import BATCH_ROWS, Replay, replay_log
from hedgerow.settings import Settings

CONSTANT_EXPERTS = Settings(preset="paper")
TAG_EXPERTS = Settings(preset="paper", counts=("tag",))


def run(log: Log, settings: Settings) -> Replay:
    """Replay the log from nothing."""
    return replay_log(log, Pipeline(log.kind, settings))


def accepted(replay: Replay, chosen: np.ndarray) -> np.ndarray:
    """Which of the log's events are behind the chosen forecasts."""
    wanted = np.zeros(replay.log.rows, np.bool_)
    wanted[replay.table["row"].to_numpy()[chosen]] = True
    return wanted[replay.log.events["row"].to_numpy()]


def batches_of(log: Log, chosen: np.ndarray) -> Iterator[pa.RecordBatch]:
    """The chosen events a batch at a time, so that the log is never copied whole."""
    start = 0
    for batch in log.events.to_batches(BATCH_ROWS):
        if (own := chosen[start : start + len(batch)]).any():
            yield batch if own.all() else batch.filter(own)
        start += len(batch)


def forecasts_of(pipeline: Pipeline, batches: Iterable[pa.RecordBatch]) -> np.ndarray:
    """Runs events that were accepted before, and keeps nothing but their forecasts."""
    return np.concatenate([pipeline.process(b).rows["forecast"].to_numpy(False) for b in batches])
