"""Replaying a log, or part of one, again under other settings."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from hedgerow.logs import Log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import Replay, replay_log
from hedgerow.settings import Settings

CONSTANT_EXPERTS = Settings(preset="paper")
TAG_EXPERTS = Settings(preset="paper", counts=("tag",))


def run(log: Log, settings: Settings, events: pa.Table | None = None) -> Replay:
    """Replay the log from nothing, or only these events in place of its own."""
    log = log if events is None else replace(log, events=events)
    return replay_log(log, Pipeline(log.kind, settings))


def events_of(replay: Replay, chosen: np.ndarray) -> pa.Table:
    """The input events behind the chosen forecasts, in the same order."""
    wanted = np.zeros(replay.log.rows, np.bool_)
    wanted[replay.table["row"].to_numpy()[chosen]] = True
    return replay.log.events.filter(wanted[replay.log.events["row"].to_numpy()]).combine_chunks()
