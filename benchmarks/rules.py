"""The default rule's mean square loss beside MLpol's and BOA's, on the same advice.

The two peers follow the opera package's definitions, with its default of linearised losses.
"""

import sys
from pathlib import Path

import numpy as np

import hedgerow
from hedgerow.engine.record import BASELINE
from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


class MLpol:
    def __init__(self, experts):
        self.regret, self.squares, self.largest = np.zeros(experts), np.zeros(experts), 0.0

    def weights(self):
        return self.regret.clip(0) / (self.squares + self.largest + 1e-300)

    def update(self, gains):
        self.regret += gains
        self.squares += gains**2
        self.largest = max(self.largest, (gains**2).max())


class BOA:
    def __init__(self, experts):
        self.regret, self.squares = np.zeros(experts), np.zeros(experts)

    def weights(self):
        seen, weights = self.squares > 0, np.ones(len(self.regret))
        if seen.any():
            rates = self.squares[seen] ** -0.5
            logs = np.log(rates) + rates * self.regret[seen]
            scaled = np.exp(logs - logs.max())
            weights[seen] = seen.sum() * scaled / scaled.sum()
        return weights

    def update(self, gains):
        self.squares += 2.2 * gains**2
        self.regret += gains - gains**2 / np.sqrt(self.squares + 1e-300)


def mean_loss(peer, advice, outcomes):
    rule, losses = peer(advice.shape[1]), []
    for row, outcome in zip(advice, outcomes, strict=True):
        awake = ~np.isnan(row)
        if awake.any():
            weights = rule.weights()[awake]
            forecast = np.average(row[awake], weights=weights if weights.any() else None)
            losses.append((forecast - outcome) ** 2)
            rule.update(np.where(awake, 2 * (forecast - outcome) * (forecast - row), 0))
    return np.mean(losses)


def made_up(steps, seed):
    random = np.random.default_rng(seed)
    level = np.cumsum(random.normal(0, 0.1, (steps, 1)), axis=0)

    def noisy(sizes):
        return level + random.normal(size=(steps, np.shape(sizes)[-1])) * sizes

    outcomes = noisy([0.5])[:, 0]
    yield "12 noisy experts", noisy(np.linspace(0.3, 3, 12)), outcomes
    yield "8 biased experts", noisy(np.full(8, 0.5)) + random.normal(size=8), outcomes
    sleepy = noisy(random.uniform(0.2, 3, 100))
    yield (
        "100 experts, half asleep",
        np.where(random.random(sleepy.shape) < 0.5, np.nan, sleepy),
        outcomes,
    )
    turns = np.arange(4) == (np.arange(steps) * 4 // steps)[:, None]
    yield "a best expert that changes", noisy(np.where(turns, 0.2, 2.0)), outcomes
    yield "heavy tails", level + random.standard_t(2, (steps, 8)) * np.linspace(0.2, 2, 8), outcomes
    yield "one good expert in 30", noisy(np.full(30, 0.3)) + (np.arange(30) > 0), outcomes


def real():
    """The baselines and the always-awake experts of the default pool, without its gate."""
    for path in sorted(REAL_DATA.glob("trades/*")):
        rows = read_log(path).events.combine_chunks().to_batches()[0]
        for stage in Pipeline("trades", Settings()).stages[:-1]:
            rows = stage.process(rows).rows
        names = [name for name in rows.schema.names if name.startswith(BASELINE)]
        columns = [rows[name].to_numpy(zero_copy_only=False) for name in names]
        for family in ("smile", "prints"):
            advice = rows[f"advice:{family}"].flatten().field("advice").flatten()
            columns.append(advice.to_numpy().reshape(len(rows), -1))
        yield path.stem, np.column_stack(columns).clip(0, 5), rows["outcome"].to_numpy()


def main():
    print("| Advice | Loss over MLpol's | Loss over BOA's |\n|---|---|---|")
    for name, advice, outcomes in [*real(), *made_up(3000, seed=2027)]:
        ours = np.nanmean(hedgerow.aggregate(advice, outcomes).losses)
        ratios = [ours / mean_loss(peer, advice, outcomes) for peer in (MLpol, BOA)]
        print(f"| {name} | {ratios[0]:.3f} | {ratios[1]:.3f} |")
    if not REAL_DATA.is_dir():
        print("The real logs are not beside the project.", file=sys.stderr)


if __name__ == "__main__":
    main()
