"""What a report adds to a replay of five million events, and the Rasch fit beside a replay."""

from benchmarks import timing  # isort: skip

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from hedgerow.exams.rasch import fit_rasch
from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.reports.history import History
from hedgerow.reports.replays import write_report
from hedgerow.settings import Settings
from hedgerow.simulation import simulate_answers, simulate_trades

EVENTS, WARM_UP = 5_000_000, 5000
STUDENTS, QUESTIONS = 179_106, 6045


def replay_with_report(frame, preset):
    """Seconds for the replay, seconds that its report added, and the report's size."""
    log, watching = read_log(frame), 0.0
    history = History(len(log.events))

    def watch(*batch):
        nonlocal watching
        start = time.process_time()
        history(*batch)
        watching += time.process_time() - start

    start = time.process_time()
    replay = replay_log(log, Pipeline(log.kind, Settings(preset)), [watch], history.batch_rows)
    assert replay.summary["scored"]
    replayed = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        write_report(replay, history, path)
        added = time.process_time() - replayed + watching
        return replayed - start - watching, added, path.stat().st_size


def time_report(kind, frame, preset):
    """Prints the row, and returns the replay's seconds. A ratio of 2 is half the replay's time."""
    replay_with_report(frame[:WARM_UP], preset)
    replay, report, size = replay_with_report(frame, preset)
    job = f"Report on {len(frame):,} {kind} ({size / 1e6:.1f} MB)"
    timing.report(job, report / len(frame), f"the `{preset}` replay", replay / len(frame), 2)
    return replay


def time_rasch(answers, replay):
    columns = [answers[name].rank("dense").to_numpy() - 1 for name in ("student", "question")]
    correct = answers["correct"].cast(float).to_numpy()
    fit = timing.best_seconds(
        lambda: fit_rasch(*columns, correct, (STUDENTS, QUESTIONS)), repeats=1
    )
    job = f"Rasch fit, {len(answers):,} answers"
    timing.report(job, fit / len(answers), "the `default` replay", replay / len(answers), 1)


def simulate_advice():
    """Few experts make the quickest replay, and so the hardest ratio."""
    rng = np.random.default_rng(0)
    outcome = rng.normal(size=EVENTS)
    advice = {f"expert {k}": outcome + rng.normal(0, k, EVENTS) for k in (1, 2, 3)}
    return pl.DataFrame(advice | {"outcome": outcome})


if __name__ == "__main__":
    answers = simulate_answers(EVENTS, students=STUDENTS, questions=QUESTIONS)
    time_report("answers", answers, "paper")
    time_rasch(answers, time_report("answers", answers, "default"))
    del answers
    time_report("trades", simulate_trades(EVENTS), "default")
    time_report("steps of advice", simulate_advice(), "default")
