"""Replays with a report, in this process."""

from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.reports.history import History
from hedgerow.reports.replays import write_report
from hedgerow.settings import parse_settings


def watched(frame, preset="paper", **settings):
    log = read_log(frame)
    history = History(len(log.events))
    pipeline = Pipeline(log.kind, parse_settings(preset, settings))
    return replay_log(log, pipeline, [history], history.batch_rows), history


def reported(frame, path, preset="paper", **settings):
    replay, history = watched(frame, preset, **settings)
    write_report(replay, history, path)
    return replay
