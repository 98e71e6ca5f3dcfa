"""`aggregate` and `Aggregator` beside river's exponentially weighted average."""

from functools import partial

import numpy as np
from river import base, ensemble

import hedgerow
from benchmarks.timing import by_turns, report

EXPERTS = 100


class Column(base.Regressor):
    """An expert that costs river next to nothing: it reads its advice from the row."""

    def __init__(self, name):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def make_advice(steps, seed):
    random = np.random.default_rng(seed)
    outcomes = random.uniform(0.2, 0.8, steps)
    noise = random.normal(size=(steps, EXPERTS)) * random.uniform(0.02, 0.3, EXPERTS)
    return (outcomes[:, None] + noise).clip(0, 1), outcomes


def main():
    advice, outcomes = make_advice(50_000, seed=2027)
    half_asleep = np.where(np.random.default_rng(1).random(advice.shape) < 0.5, np.nan, advice)
    few = 3000
    named = [{f"expert {k}": x for k, x in enumerate(row)} for row in advice[:few].tolist()]

    def river():
        # It has no sleeping experts, so all of its experts are awake.
        model = ensemble.EWARegressor([Column(name) for name in named[0]])
        for row, outcome in zip(named, outcomes.tolist(), strict=False):
            model.predict_one(row)
            model.learn_one(row, outcome)

    def step_by_step(rows, options):
        merger = hedgerow.Aggregator(**options)
        for row, outcome in zip(rows, outcomes[:few].tolist(), strict=False):
            merger.predict(row)
            merger.learn(row, outcome)

    for rule, options in {"default": {}, "`aa`": {"rule": "aa", "bounds": (0, 1)}}.items():
        whole = partial(hedgerow.aggregate, half_asleep, outcomes, **options)
        steps = (partial(step_by_step, rows, options) for rows in (advice, named))
        theirs, ours, *stepwise = by_turns(river, whole, *steps)
        job, peer = f"`aggregate`, 100 experts, half asleep, {rule}", "river `EWARegressor`"
        report(job, ours / len(outcomes), peer, theirs / few, 50)
        for form, seconds in zip(("arrays", "dicts"), stepwise, strict=True):
            job = f"`Aggregator`, predict and learn, 100 experts as {form}, {rule}"
            report(job, seconds / few, peer, theirs / few, 10)


if __name__ == "__main__":
    main()
