"""`hedgerow.replay` of a frame in memory, beside river and a plain Python loop.

Both sides start from events and end with forecasts: river's time includes making its features. The
loop is given its volatilities ready-made, and scores no baselines.
"""

from river import linear_model

import hedgerow
from benchmarks.peers import best_lr_features, paper_loop
from benchmarks.timing import best_seconds, report
from hedgerow.simulation import simulate_answers, simulate_trades

SEED = 2027


def time_replay(frame, preset):
    return best_seconds(lambda: hedgerow.replay(frame, preset=preset)) / len(frame)


def answers():
    frame = simulate_answers(200_000, seed=SEED)
    events = hedgerow.replay(frame[:30_000]).forecasts
    rows = events.select("student", "question", "tags", "outcome").rows()

    def river():
        model = linear_model.LogisticRegression()
        for features, correct in best_lr_features(rows):
            model.predict_proba_one(features)
            model.learn_one(features, correct)

    theirs = best_seconds(river, 3) / len(rows)
    for preset, target in {"paper": 20, "default": 15}.items():
        job = f"`{preset}` replay of {len(frame):,} answers"
        report(job, time_replay(frame, preset), "river `LogisticRegression`", theirs, target)


def trades():
    frame = simulate_trades(100_000, seed=SEED)
    events = hedgerow.replay(frame[:20_000], preset="paper").forecasts
    rows = events.select("expiry", "strike", "type", "outcome").cast({"expiry": int}).rows()
    theirs = best_seconds(lambda: paper_loop(rows), 3) / len(rows)
    for preset, target in {"paper": 25, "default": 25}.items():
        for size in (len(frame), 20_000):
            job = f"`{preset}` replay of {size:,} trades"
            report(job, time_replay(frame[:size], preset), "plain Python", theirs, target)


if __name__ == "__main__":
    answers()
    trades()
