"""The accuracy of the default preset on the real logs of trades, and what each family adds.

python -m benchmarks.trade_accuracy
"""

import math
from functools import cache
from pathlib import Path
from unittest import mock

import numba
import polars as pl

import hedgerow
from hedgerow import family
from hedgerow.files import read_log
from hedgerow.options import presets
from hedgerow.options.experts.gate import Gate
from hedgerow.options.experts.prints import Prints
from hedgerow.options.experts.quoted import Quoted
from hedgerow.options.experts.smile import Smile
from hedgerow.options.experts.vicinities import Vicinities
from hedgerow.simulation import simulate_trades

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "trades"
LOGS = {
    "txo": "txo_2021-08.csv",
    "btc": "btc_2022-12.csv",
    "vix": "cboe_vix_2016-06-01.csv",
    "btc 2025": "deribit_btc_2025-04.csv.gz",
    "one contract": "deribit_one_contract.csv",
}
QUOTED = ["bid", "ask", "mark", "side", "size"]
CASH = {"prices": "cash"}
BASELINES = ["naive", "smoothed", "regression", "mid", "mark"]


class SleepingPrints(Prints):
    """The gate needs the family to be there, so it is left out by giving no advice."""

    @staticmethod
    @numba.njit
    def advise(state, trade, out):
        trade.tape = family.read(state.tapes, trade.contract)


def vicinities(store):
    return Vicinities(store, presets.PAPER_DIAMETERS)


POOLS = {
    "The paper's vicinities": [vicinities],
    "Smile": [Smile],
    "Smile, prints": [Smile, Prints],
    "Smile, gate": [Smile, SleepingPrints, Gate],
    "Smile, prints, gate": [Smile, Prints, Gate],
    "Smile, prints, gate, quoted": [Smile, Prints, Gate, Quoted],
    "The same, and all the paper's vicinities": [vicinities, Smile, Prints, Gate, Quoted],
}


@cache
def read(name):
    return read_log(FOLDER / LOGS[name])


def ratios(trades, against="naive", forecast="forecast"):
    """The squared and the absolute error of a column over a baseline's, where both have one."""
    both = trades.drop_nulls(["outcome", forecast, f"baseline:{against}"])
    ours, theirs = (both[name] - both["outcome"] for name in (forecast, f"baseline:{against}"))
    return (ours**2).mean() / (theirs**2).mean(), ours.abs().mean() / theirs.abs().mean()


def errors(trades, against="naive", forecast="forecast"):
    return "{:.3f}, {:.3f}".format(*ratios(trades, against, forecast))


def strongest(trades):
    """The baseline that is hardest to beat, by the product of the two ratios."""
    given = [
        b for b in BASELINES if trades.get_column(f"baseline:{b}", default=pl.Series()).count()
    ]
    return max(given, key=lambda baseline: math.prod(ratios(trades, baseline)))


def with_pool(families, trades):
    with mock.patch.object(presets, "pool", lambda store, _: [make(store) for make in families]):
        return hedgerow.replay(trades)


def scaled(trades, price, time):
    """The same prices in other units, on a clock that runs `time` times as slowly."""
    start = trades["time"].min()
    return trades.with_columns(
        pl.col("strike", "spot", "forward", "price", "bid", "ask", "mark") * price,
        pl.col("iv") / time**0.5,
        pl.col("rate", "dividend_yield") / time,
        *((start + (pl.col(name) - start) * time).alias(name) for name in ("time", "expiry")),
    )


VARIANTS = {
    "Without quotes, marks, side and size": lambda trades: trades.drop(QUOTED),
    "Every tenth trade": lambda trades: trades.gather_every(10),
    "Second half only": lambda trades: trades.tail(len(trades) // 2),
    "Calls only": lambda trades: trades.filter(type="call"),
    "Prices x1,000, time x100, volatility /10": lambda trades: scaled(trades, 1e3, 100.0),
    "Prices /1,000, time /4, volatility x2": lambda trades: scaled(trades, 1e-3, 0.25),
}


def table(title, columns, rows):
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def headline(trades):
    run = hedgerow.replay(trades)
    forecasts, summary = run.forecasts, run.summary
    # Left to itself `paper` infers no forwards, and would be scored on other volatilities.
    paper = hedgerow.replay(
        forecasts.select("time", "expiry", "strike", "type", "forward", iv="outcome"), "paper"
    )
    rival = strongest(forecasts)
    return (
        f"{summary['scored']:,}",
        errors(forecasts),
        errors(paper.forecasts),
        f"{errors(forecasts, rival)} of {rival}",
        f"{summary['coverage']:.1%}",
    )


def main():
    logs = {name: read(name) for name in LOGS} | {"simulated": read_log(simulate_trades(20_000))}
    logs = {name: frame(log) for name, log in logs.items()}
    columns = ["Scored", "`default`", "`paper`", "Against the strongest baseline", "Coverage"]
    table("Log", columns, ((name, headline(trades)) for name, trades in logs.items()))
    table("Pool", logs, (
        (name, [errors(with_pool(families, trades).forecasts) for trades in logs.values()])
        for name, families in POOLS.items()
    ))  # fmt: skip
    table("Variant", logs, (
        (name, [errors(hedgerow.replay(vary(log), assume=CASH).forecasts) for log in logs.values()])
        for name, vary in VARIANTS.items()
    ))  # fmt: skip


def frame(log):
    return pl.DataFrame(log.events).drop(
        "row", "problem", "strikes", "deltas", "expiries", "bounds"
    )


if __name__ == "__main__":
    main()
