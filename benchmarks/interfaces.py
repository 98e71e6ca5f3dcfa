"""What one call costs through the library's forecasters, after a short and a long history."""

import hedgerow
from benchmarks.timing import best_seconds
from hedgerow.simulation import simulate_answers, simulate_trades

CALLS, REPEATS = 100, 5
HISTORIES = (2_000, 2_000_000)


def smile(forecaster, event):
    return forecaster.smile(event, strikes=[event["strike"] * (0.9 + k / 100) for k in range(20)])


def chances(forecaster, event):
    return forecaster.chances(event["student"], range(20))


def call_times(kind, log, wide_ask):
    """Each call meets events that the forecaster has not seen."""
    fresh = CALLS * (REPEATS + 1)
    forecaster = kind()
    forecaster.replay(log[:-fresh])
    events = log[-fresh:]
    events = events[hedgerow.replay(events).forecasts["row"]].to_dicts()
    for call in (kind.predict, kind.explain, wide_ask, kind.learn):
        count, waiting = len(events) // (REPEATS + 1), iter(events)

        def run(call=call, count=count, waiting=waiting):
            for _ in range(count):
                call(forecaster, next(waiting))

        yield call.__name__, best_seconds(run, REPEATS) / count


def main():
    print("| Call | " + " | ".join(f"After {events:,} events" for events in HISTORIES) + " |")
    print("|---" * (len(HISTORIES) + 1) + "|")
    for kind, simulate, wide_ask in (
        (hedgerow.VolForecaster, simulate_trades, smile),
        (hedgerow.ExamForecaster, simulate_answers, chances),
    ):
        times = [dict(call_times(kind, simulate(n, seed=1), wide_ask)) for n in HISTORIES]
        for name in times[0]:
            cells = " | ".join(f"{seconds[name] * 1e3:.2f} ms" for seconds in times)
            print(f"| `{kind.__name__}.{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
