"""Fits the trade models' parameters to the real logs, by moving one at a time.

python -m benchmarks.trade_fit [--only REGEX] [--rounds N]    prints the values that it would change
python -m benchmarks.trade_fit --leave-one-out                scores each log under the others' fit

A model's parameters are a record in its step's state, so no trial compiles anything. A move is kept
only if it gains clearly, so a parameter that the logs say nothing about stays where it is.
"""

import argparse
import math
import re
from functools import cache

import numpy as np
import polars as pl

from benchmarks.trade_accuracy import LOGS, errors, read, strongest
from hedgerow.engine.columns import array
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.settings import Settings

FACTOR, LEAST_GAIN = 1.8, 0.001
# These say what is wanted of the surveillance, or only shape intervals, and so are not fitted.
CHOSEN = r"Intervals|band|size_|overrule|restore"


def models(pipeline):
    steps = (step for stage in pipeline.stages for step in stage.steps)
    return {
        type(s).__name__: s.state["parameters"]
        for s in steps
        if "parameters" in s.state.dtype.names
    }


def defaults():
    """Each parameter's value, by its model, its name and its place."""
    return {
        (model, name, place): float(record[name][place])
        for model, record in models(Pipeline("trades", Settings())).items()
        for name in record.dtype.names
        for place in np.ndindex(record[name].shape)
    }


def pipeline_with(values):
    pipeline = Pipeline("trades", Settings())
    records = models(pipeline)
    for (model, name, place), value in values.items():
        records[model][name][place] = value
    return pipeline


def moved(key, value, direction):
    """Biases are logarithms already."""
    return value + direction * math.log(FACTOR) if key[1] == "biases" else value * FACTOR**direction


def rough(key, value):
    """To a power of four, so that a fit starts with little of what all the logs have taught."""
    if key[1] == "biases":
        return 2.0 * round(value / 2)
    return value and 4.0 ** round(math.log(value, 4))


class Fit:
    def __init__(self, start, only, rows):
        self.start = start
        self.keys = [
            k for k in start if re.search(only, name(k)) and not re.search(CHOSEN, name(k))
        ]
        self.batches = {
            log: read(log).events[:rows].combine_chunks().to_batches()[0] for log in LOGS
        }
        self.loss = cache(self._loss)

    def _loss(self, log, changes):
        """The logarithms of the root squared and the absolute error. Rejects are no gain."""
        rows, rejects = pipeline_with(self.start | dict(changes)).process(self.batches[log])
        misses = np.abs(array(rows["forecast"]) - array(rows["outcome"]))
        loss = np.log(np.nanmean(misses**2)) / 2 + np.log(np.nanmean(misses))
        return np.nan_to_num(loss, nan=np.inf) + 10 * len(rejects) / len(self.batches[log])

    def run(self, logs, rounds):
        def mean(changes):
            return np.mean([self.loss(log, frozenset(changes.items())) for log in logs])

        changes = {}
        for _ in range(rounds):
            values = self.start | changes
            moves = [{k: moved(k, values[k], way)} for k in self.keys for way in (1, -1)]
            gains = [mean(changes) - mean(changes | move) for move in moves]
            for gain, move in sorted(zip(gains, moves, strict=True), key=lambda pair: -pair[0]):
                if gain > LEAST_GAIN and mean(changes) - mean(changes | move) > LEAST_GAIN:
                    changes |= move
        return changes


def name(key):
    return f"{key[0]}.{key[1]}{list(key[2]) or ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the parameters to fit, such as Quoted")
    parser.add_argument("--logs", nargs="+", default=list(LOGS), choices=list(LOGS))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--rows", type=int, default=2_500, help="of each log, to fit on")
    parser.add_argument("--leave-one-out", action="store_true")
    options, start = parser.parse_args(), defaults()
    if options.leave_one_out:
        start = {k: v if re.search(CHOSEN, name(k)) else rough(k, v) for k, v in start.items()}
    fit = Fit(start, options.only, options.rows)
    changes = None if options.leave_one_out else fit.run(options.logs, options.rounds)
    for key, value in sorted((changes or {}).items()):
        print(f"{name(key)} = {value:.2g}, from {start[key]:.2g}")
    for log in options.logs:
        if options.leave_one_out:
            changes = fit.run([other for other in options.logs if other != log], options.rounds)
        run = replay_log(read(log), pipeline_with(start | changes))
        trades = pl.DataFrame(run.table)
        rival = strongest(trades)
        cells = (f"{errors(trades, against=b)} of {b}" for b in dict.fromkeys(["naive", rival]))
        print(f"{log}: {'; '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
