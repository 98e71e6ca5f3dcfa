"""What one event costs through the library's forecasters."""

import hedgerow
from benchmarks.timing import best_seconds
from hedgerow.simulation import simulate_answers, simulate_trades

EVENTS = 300


def main():
    print("| Call | Time |\n|---|---|")
    logs = {hedgerow.VolForecaster: simulate_trades, hedgerow.ExamForecaster: simulate_answers}
    for kind, simulate in logs.items():
        frame = simulate(EVENTS, seed=1)
        events = frame[hedgerow.replay(frame).forecasts["row"]].to_dicts()

        def learn_all(kind=kind, events=events):
            forecaster = kind()
            for event in events:
                forecaster.learn(event)

        print(
            f"| `{kind.__name__}.learn` | {best_seconds(learn_all, 3) / len(events) * 1e3:.2f} ms |"
        )


if __name__ == "__main__":
    main()
