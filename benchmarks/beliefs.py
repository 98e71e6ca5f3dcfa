"""Certified bounds on option chains, against the same linear programs in cvxpy and in highspy.

The peers solve in floating point and certify nothing. Their model is built once for each chain,
with a column for every strike and every breakpoint, and only the objective changes.
"""

from benchmarks.timing import best_seconds, report  # isort: skip

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import polars as pl
from scipy import sparse

from hedgerow import dpp
from hedgerow.options.black import option_price

TABLE_1 = Path(dpp.__file__).parents[1] / "samples" / "table1.csv"
SPX = Path(__file__).parents[2] / "shared/data/quotes/cboe_spx_2022-06-10_quotedata.csv"
HEDGEROW = Path(sys.executable).with_name("hedgerow")
COLD_CVXPY = "import cvxpy as c; x = c.Variable(); c.Problem(c.Minimize(x), [x >= 1]).solve()"


def made_up_chain(types, count=300):
    strikes = 1800.0 + 1200 / count * np.arange(count)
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
    return highspy_on(sparse.csr_array(matrix), *(np.append(side, 1) for side in prices(quotes)))


def highspy_on(matrix, lower, upper):
    count, highs = matrix.shape[1], highspy.Highs()
    highs.silent()
    highs.setOptionValue("threads", 1)
    highs.addVars(count, np.zeros(count), np.full(count, np.inf))
    highs.addRows(
        len(lower), lower, upper, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
    )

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
        chain = dpp.Chain(quotes)
        return [(a.lower, a.upper) for a in (chain.ask(text, estimate=False) for text in texts)]

    def theirs():
        atoms = np.unique([0, *(quote.strike for quote in quotes), *kinks.ravel()])
        minimise = with_cvxpy(quotes, atoms)
        legs = zip(kinks, sizes, strict=True)
        costs = [np.append(np.maximum(atoms[:, None] - k, 0) @ n, n.sum()) for k, n in legs]
        return [(minimise(each), -minimise(-each)) for each in costs]

    bounds, spent = timed(theirs)
    assert np.allclose(bounds, ours(), atol=1e-4)
    report(f"{name}, per bound", best_seconds(ours, 3) / 40, "cvxpy with parameters", spent / 40, 5)


def large(name, quotes):
    """A chain from its quotes to both bounds on one probability."""

    def ours():
        answer = dpp.Chain(quotes).ask("P(S > 2600)", estimate=False)
        return answer.lower, answer.upper

    def theirs():
        atoms = np.unique([0, 2600, *(quote.strike for quote in quotes)])
        minimise = with_highspy(quotes, atoms)
        return minimise(np.append(atoms > 2600, 0.0)), -minimise(-np.append(atoms >= 2600, 0.0))

    bounds, spent = timed(theirs)
    assert np.allclose(bounds, ours(), atol=1e-5)
    report(name, best_seconds(ours, 3), "highspy", spent, 2)


def two_expiries():
    """A forward-start call, against the program with a mass for each pair of strikes.

    The peer has a column for each marginal too, which keeps its matrix sparse.
    """
    terms = {"underlying": "SPX", "rate": 0.02}
    chains = [dpp.read_chain(SPX, expiry=day, **terms) for day in ("2022-07-15", "2022-09-16")]
    carry = dpp.Calendar(*chains).carry

    def ours():
        near, far = (dpp.Chain(chain.quotes, days=chain.days, rate=0.02) for chain in chains)
        answer = dpp.Calendar(near, far).ask("E(max(S2 - S1, 0))", estimate=False)
        return answer.lower, answer.upper

    def theirs():
        x, y = (
            np.unique([0, top, *(q.strike for q in c.quotes)])
            for c, top in zip(chains, (2e4, 4e4), strict=True)
        )
        first, second = np.repeat(x, len(y)), np.tile(y, len(x))
        of_x = sparse.kron(sparse.eye(len(x)), np.ones((1, len(y))))
        of_y = sparse.kron(np.ones((1, len(x))), sparse.eye(len(y)))
        drifts = [of_x @ sparse.diags(float(a) * first + float(b) * second) for _, a, b in carry]
        near, far = (
            sparse.csr_array(float(c.discount.most) * payoffs(c.quotes, atoms)[:, :-1])
            for c, atoms in zip(chains, (x, y), strict=True)
        )
        blocks = [[of_x, -sparse.eye(len(x)), None], [of_y, None, -sparse.eye(len(y))]]
        blocks += [[sparse.vstack(drifts), None, None], [None, np.ones((1, len(x))), None]]
        matrix = sparse.bmat([*blocks, [None, near, None], [None, None, far]], "csr")
        quotes, ties = chains[0].quotes + chains[1].quotes, [0] * (len(x) + len(y))
        lower = [*ties, *[0] * 2 * len(x), 1, *(q.bid or 0 for q in quotes)]
        upper = [*ties, *[np.inf] * 2 * len(x), 1, *(q.ask or np.inf for q in quotes)]
        minimise = highspy_on(matrix, np.array(lower), np.array(upper))
        costs = np.append(np.maximum(second - first, 0), ties)
        return minimise(costs), -minimise(-costs)

    (low, high), spent = timed(theirs)
    lower, upper = ours()
    assert 0.99 * low < lower <= low < high <= upper < 1.01 * high, (lower, low, high, upper)
    report("A forward-start call on two SPX expiries", best_seconds(ours, 1), "highspy", spent, 10)


def tenfold(name, job, size):
    """The time for each item at ten times the size, beside that at the size itself."""
    small, big = (best_seconds(job(count), 1) / count for count in (size, 10 * size))
    report(f"{name}: {10 * size:,}, per item", big, f"the same at {size:,}", small, 0.5)


def dense_chain(count, noise=0.0, **options):
    quotes = made_up_chain(["call", "put"], count)
    shifts = np.random.default_rng(0).uniform(0, noise, len(quotes)).round(2)
    quotes = [q._replace(bid=q.bid + s, ask=q.ask + s) for q, s in zip(quotes, shifts, strict=True)]
    return lambda: dpp.Chain(quotes, days=91, **options).ask("P(S > 2600)")


def figure(count):
    quotes = made_up_chain(["call", "put"], count)
    return lambda: dpp.compare(dpp.Chain(quotes, days=91))


def one_of_many_books(count):
    book = pl.DataFrame(made_up_chain(["call", "put"], 100), dpp.Quote._fields, orient="row").drop(
        "time"
    )
    table = pl.concat(book.with_columns(underlying=pl.lit(f"U{k}")) for k in range(count))
    return lambda: dpp.read_chain(table, underlying="U7").ask("E(S)")


def many_queries(count):
    chain = dpp.Chain(made_up_chain(["call", "put"]))
    levels = np.random.default_rng(0).uniform(1800, 3000, count)
    return lambda: [chain.ask(f"P(S > {level:.2f})") for level in levels]


def many_legs(count):
    strip = " + ".join(f"max(x - {strike}, 0)" for strike in range(count))
    return lambda: dpp.compile("var x >= 0\nE(x) = 1").ask(f"E({strip})")


def many_outcomes(count):
    faces = ", ".join(map(str, range(count)))
    program = f"var d in {{{faces}}}\nE(d) = 300\nE(d^2) <= 100000"
    return lambda: dpp.compile(program).ask("P(d > 500)")


def cold_seconds(*command):
    """The shortest processor time of three fresh processes."""

    def once():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return min(once() for _ in range(3))


def cold_commands():
    peer = cold_seconds(sys.executable, "-c", COLD_CVXPY)
    with tempfile.TemporaryDirectory() as folder:
        linear, moments = Path(folder, "linear.dpp"), Path(folder, "moments.dpp")
        linear.write_text("var S >= 0\nE(S) = 2500")
        moments.write_text("var S\nE(S) = 2500\nE((S - 2500)^2) = 400")
        files = {"a linear program": linear, "two moments": moments, "Table 1": TABLE_1}
        for name, file in files.items():
            ours = cold_seconds(HEDGEROW, "dpp", file, "--ask", "P(S > 2540)")
            report(f"Cold `hedgerow dpp` on {name}", ours, "a cold one-line cvxpy solve", peer, 1)


def main():
    calls, both = made_up_chain(["call"]), made_up_chain(["call", "put"])
    curve("400-bound curve on Table 1", dpp.read_chain(TABLE_1).quotes, (100, 10))
    curve("400-bound curve on 300 strikes", calls, (100, 10))
    general("Piecewise-linear query on 300 strikes", calls)
    curve("400-bound curve on 300 strikes with puts", both, (100, 20))
    curve("The same with an unknown rate (peers: D = 1)", both, (100, 20), days=91)
    general("Piecewise-linear query on 300 strikes with puts", both)
    large("One query on 1,000 new strikes with puts", made_up_chain(["call", "put"], 1000))
    if SPX.exists():
        two_expiries()
    tenfold("Strikes, with a rate", lambda count: dense_chain(count, rate=0), 1000)
    tenfold("Strikes, with no rate", dense_chain, 1000)
    tenfold("Strikes, repaired", lambda count: dense_chain(count, 0.3, repair=True), 1000)
    tenfold("Strikes in Figure 1", figure, 1000)
    tenfold("Books in a table", one_of_many_books, 50)
    tenfold("Queries on a chain", many_queries, 50)
    tenfold("Options in a payoff", many_legs, 150)
    tenfold("Outcomes of a variable", many_outcomes, 2000)
    cold_commands()


if __name__ == "__main__":
    main()
