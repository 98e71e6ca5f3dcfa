"""Certified bounds on option chains, against the same linear programs in cvxpy and in highspy.

The peers solve in floating point and certify nothing. Their model is built once for each chain,
with a column for every strike and every breakpoint, and only the objective changes.
"""

from benchmarks.timing import best_seconds, report  # isort: skip

import time
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np

from hedgerow import dpp
from hedgerow.options.black import option_price

TABLE_1 = Path(dpp.__file__).parents[1] / "samples" / "table1.csv"


def made_up_chain(types):
    strikes = 1800.0 + 4 * np.arange(300)
    quotes = []
    for type in types:
        prices = option_price(
            0.2, strike=strikes, years=0.25, is_call=type == "call", forward=2530.0
        )
        spreads = 0.05 + prices / 1000
        sides = zip(strikes, np.maximum(prices - spreads, 0), prices + spreads, strict=True)
        quotes += [
            dpp.Quote(float(k), type, round(float(bid), 2), round(float(ask), 2))
            for k, bid, ask in sides
        ]
    return quotes


def payoffs(quotes, atoms):
    """A row for each quote. The last column is the slope at infinity."""
    sign = np.array([[1 if quote.type == "call" else -1] for quote in quotes])
    strikes = np.array([[quote.strike] for quote in quotes])
    return np.hstack([np.maximum(sign * (atoms - strikes), 0), sign > 0])


def prices(quotes):
    return np.array([quote.bid for quote in quotes]), np.array([quote.ask for quote in quotes])


def with_cvxpy(quotes, atoms):
    masses, costs = cp.Variable(len(atoms) + 1, nonneg=True), cp.Parameter(len(atoms) + 1)
    values, (bids, asks) = payoffs(quotes, atoms) @ masses, prices(quotes)
    constraints = [values >= bids, values <= asks, cp.sum(masses[:-1]) == 1]
    problem = cp.Problem(cp.Minimize(costs @ masses), constraints)

    def minimise(objective):
        costs.value = objective
        return problem.solve(solver=cp.HIGHS, warm_start=True)

    return minimise


def with_highspy(quotes, atoms):
    matrix = np.vstack([payoffs(quotes, atoms), np.append(np.ones(len(atoms)), 0)])
    count, (rows, columns) = matrix.shape[1], np.nonzero(matrix)
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("threads", 1)
    highs.addVars(count, np.zeros(count), np.full(count, np.inf))
    starts = np.searchsorted(rows, np.arange(len(matrix)))
    lower, upper = (np.append(side, 1) for side in prices(quotes))
    highs.addRows(len(matrix), lower, upper, len(rows), starts, columns, matrix[rows, columns])

    def minimise(objective):
        highs.changeColsCost(count, np.arange(count), objective)
        highs.run()
        return highs.getObjectiveValue()

    return minimise


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def curve(name, quotes, targets, days=None):
    strikes = [quote.strike for quote in quotes]
    levels = np.linspace(min(strikes) - 10, max(strikes) + 25, 200)

    def ours():
        return dpp.Chain(quotes, days=days).curve(levels)

    def theirs(peer, step):
        atoms = np.unique([0, *strikes, *levels])
        minimise = peer(quotes, atoms)
        lower = [minimise(np.append(atoms > c, 0.0)) for c in levels[::step]]
        return lower, [-minimise(-np.append(atoms >= c, 0.0)) for c in levels[::step]]

    seconds = best_seconds(ours, repeats=3) / 400
    # On large chains cvxpy is timed on a tenth of the thresholds: it gains nothing from near ones.
    peers = [
        ("cvxpy with parameters", with_cvxpy, 1 if len(quotes) < 100 else 10),
        ("warm-started highspy", with_highspy, 1),
    ]
    for (label, peer, step), target in zip(peers, targets, strict=True):
        bounds, spent = timed(lambda: theirs(peer, step))  # noqa: B023
        assert days or np.allclose(bounds, np.array(ours())[:, ::step], atol=1e-5)
        report(f"{name}, per bound", seconds, label, spent / np.size(bounds), target)


def general(name, quotes):
    """Portfolios of four calls at random strikes, from the query's text to both certificates."""
    random = np.random.default_rng(0)
    kinks, sizes = (
        random.integers(2000, 2950, (20, 4)) + 0.5,
        random.choice([-2, -1, 1, 2], (20, 4)),
    )
    texts = [
        "E({})".format(" + ".join(f"{n} * max(S - {k}, 0)" for k, n in zip(*legs, strict=True)))
        for legs in zip(kinks, sizes, strict=True)
    ]

    def ours():
        return [(a.lower, a.upper) for a in map(dpp.Chain(quotes).ask, texts)]

    def theirs():
        atoms = np.unique([0, *(quote.strike for quote in quotes), *kinks.ravel()])
        minimise = with_cvxpy(quotes, atoms)
        legs = zip(kinks, sizes, strict=True)
        costs = [np.append(np.maximum(atoms[:, None] - k, 0) @ n, n.sum()) for k, n in legs]
        return [(minimise(each), -minimise(-each)) for each in costs]

    bounds, spent = timed(theirs)
    assert np.allclose(bounds, ours(), atol=1e-4)
    report(f"{name}, per bound", best_seconds(ours, 3) / 40, "cvxpy with parameters", spent / 40, 5)


def main():
    calls, both = made_up_chain(["call"]), made_up_chain(["call", "put"])
    curve("400-bound curve on Table 1", dpp.read_chain(TABLE_1).quotes, (100, 10))
    curve("400-bound curve on 300 strikes", calls, (100, 10))
    general("Piecewise-linear query on 300 strikes", calls)
    curve("400-bound curve on 300 strikes with puts", both, (2, 2))
    curve("The same with an unknown rate (peers: D = 1)", both, (2, 2), days=91)
    general("Piecewise-linear query on 300 strikes with puts", both)


if __name__ == "__main__":
    main()
