"""One event at a time through the forecasters, beside river and a plain Python loop.

Both sides start from plain Python values and end with a float. river's time includes making its
features. The loop is given its volatilities ready-made, and the forecaster prices.
"""

import json
import time
from functools import partial

from river import linear_model

import hedgerow
from benchmarks.peers import best_lr_features, paper_loop
from benchmarks.timing import best_seconds, by_turns, report
from hedgerow.engine.decode import decode_json
from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import BATCH_ROWS, replay_log
from hedgerow.settings import Settings
from hedgerow.simulation import simulate_answers, simulate_trades

EVENTS, CALLS, SEED = 20_000, 500, 2027
HISTORIES = (25_000, 2_000_000)


def accepted(log):
    """The events that a replay accepts, as dicts, and its forecasts."""
    forecasts = hedgerow.replay(log).forecasts
    return log[forecasts["row"]].to_dicts(), forecasts


def learning(kind, events):
    forecaster = kind()
    for event in events:
        forecaster.learn(event)


def beside(kind, events, peer, their_job, target):
    """Events with ids can be corrected, so their history is kept."""
    named = [event | {"id": number} for number, event in enumerate(events)]
    jobs = (partial(learning, kind, each) for each in (events, named))
    theirs, *ours = (seconds / len(events) for seconds in by_turns(their_job, *jobs))
    for job, seconds in zip((f"`{kind.__name__}.learn`", "The same, with ids"), ours, strict=True):
        report(job, seconds, peer, theirs, target)


def beside_peers():
    answers, forecasts = accepted(simulate_answers(EVENTS, seed=SEED))
    rows = forecasts.select("student", "question", "tags", "outcome").rows()

    def river():
        model = linear_model.LogisticRegression()
        for features, correct in best_lr_features(rows):
            model.predict_proba_one(features)
            model.learn_one(features, correct)

    beside(hedgerow.ExamForecaster, answers, "river `LogisticRegression`", river, 2)

    trades, forecasts = accepted(simulate_trades(EVENTS, seed=SEED))
    rows = forecasts.select("expiry", "strike", "type", "outcome").cast({"expiry": int}).rows()
    beside(hedgerow.VolForecaster, trades, "plain Python", partial(paper_loop, rows), 5)


def smile(forecaster, event):
    book = {name: event[name] for name in ("time", "underlying", "expiry", "forward")}
    return forecaster.smile(book, strikes=[event["strike"] * (0.9 + k / 100) for k in range(20)])


def quote(forecaster, event):
    contract = {name: event[name] for name in ("time", "underlying", "expiry", "strike", "type")}
    forecaster.quote(contract, forward=event["forward"], bid=0, ask=2 * event["price"])


def chances(forecaster, event):
    return forecaster.chances(event["student"], [f"q{k}" for k in range(20)])


def call_times(kind, log, wide_ask, *more):
    """Each call meets events that the forecaster has not seen."""
    forecaster, fresh = kind(), 7 * CALLS
    forecaster.replay(log[:-fresh])
    events = accepted(log[-fresh:])[0]
    for call in (kind.predict, kind.explain, wide_ask, kind.learn, *more):
        count, waiting = CALLS // (10 if call is wide_ask else 1), iter(events)

        def run(call=call, count=count, waiting=waiting):
            for _ in range(count):
                call(forecaster, next(waiting))

        yield call.__name__, best_seconds(run) / count


def correcting():
    """The worst case: the stream goes back almost two epochs."""
    log = read_log(simulate_answers(39_990, seed=SEED).with_row_index("id"))
    for kind, change in {"cancel": {}, "amend": {"correct": 0.5}}.items():
        for count in (1, 1000):
            pipeline = replay_log(log, Pipeline(log.kind, Settings()), goes_on=True).pipeline
            corrections = ({"kind": kind, "id": 29_000 + k, **change} for k in range(count))
            batch = decode_json(log.kind, [json.dumps(each).encode() for each in corrections])
            start = time.process_time()
            assert len(pipeline.process(batch).rejects) == 0
            print(
                f"| {count:,} of the kind `{kind}` | {1e3 * (time.process_time() - start):.0f} ms |"
            )


def keeping_history():
    """As a service does, for every event of a stream that has ids."""
    for simulate in (simulate_answers, simulate_trades):
        log = read_log(simulate(500_000, seed=SEED).with_row_index("id"))

        def run(keeps, log=log):
            pipeline = Pipeline(log.kind, Settings())
            pipeline.keep_history(keeps)
            for batch in log.events.to_batches(BATCH_ROWS):
                pipeline.process(batch)

        without, kept = by_turns(partial(run, False), partial(run, True), repeats=3)
        print(f"| Speed lost to history, {log.kind} | {1 - without / kept:.0%} |")


def main():
    beside_peers()
    print("\n| Call | " + " | ".join(f"After {events:,} events" for events in HISTORIES) + " |")
    print("|---" * (len(HISTORIES) + 1) + "|")
    for kind, simulate, *calls in (
        (hedgerow.VolForecaster, simulate_trades, smile, quote),
        (hedgerow.ExamForecaster, simulate_answers, chances),
    ):
        times = [dict(call_times(kind, simulate(n, seed=1), *calls)) for n in HISTORIES]
        for name in times[0]:
            cells = " | ".join(f"{seconds[name] * 1e6:,.1f} µs" for seconds in times)
            print(f"| `{kind.__name__}.{name}` | {cells} |", flush=True)
    correcting()
    keeping_history()


if __name__ == "__main__":
    main()
