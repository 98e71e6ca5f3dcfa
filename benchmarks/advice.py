"""The default rule on real forecasts, and its time and memory as a stream gains series."""

import sys

import numpy as np
import polars as pl

import hedgerow
from benchmarks.rules import REAL_DATA
from benchmarks.timing import best_seconds

LEVELS = 0.05, 0.25, 0.5, 0.75, 0.95


def accuracy():
    flu = hedgerow.replay(REAL_DATA / "advice" / "flusight_2023-2025.parquet").summary
    ratios = {name: round(flu["mean_loss"] / loss, 3) for name, loss in flu["baselines"].items()}
    covered = flu["quantiles"]["0.95"] - flu["quantiles"]["0.05"]
    print(f"FluSight: pinball loss over {ratios}; the 90% intervals cover {covered:.1%}")
    for path in sorted(REAL_DATA.glob("advice/power*")):
        points = hedgerow.replay(path).summary
        ratio = points["mean_absolute_error"] / points["baseline_absolute_errors"]["average"]
        shares = hedgerow.replay(path, quantiles=LEVELS).summary["quantiles"].values()
        miss = np.abs(np.subtract(list(shares), LEVELS)).max()
        print(f"{path.name}: absolute error {ratio:.3f} of the mean's; quantiles within {miss:.1%}")


def scale(series, times=4, experts=5):
    random = np.random.default_rng(2027)
    outcomes = random.normal(10, 1, series * times)
    advice = outcomes[:, None] + random.normal(size=(len(outcomes), experts))
    log = pl.DataFrame(advice).with_columns(
        outcome=outcomes,
        series=np.tile(np.arange(series), times),
        time=np.repeat(np.arange(times), series),
    )
    seconds = best_seconds(lambda: hedgerow.replay(log), 1)
    state = hedgerow.replay(log).pipeline.aggregator.state.snapshot()
    size = sum(map(len, state.values())) / series
    print(f"{series:,} series: {seconds / len(log) * 1e6:.1f} µs an event, {size:,.0f} bytes each")


def main():
    if REAL_DATA.is_dir():
        accuracy()
    else:
        print("The real logs are not beside the project.", file=sys.stderr)
    for series in (10_000, 100_000):
        scale(series)


if __name__ == "__main__":
    main()
