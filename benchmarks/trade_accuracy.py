"""The accuracy of the default preset on the real logs of trades, and what each family adds.

python -m benchmarks.trade_accuracy [FOLDER_OF_LOGS]
"""

import sys
from pathlib import Path
from unittest import mock

import numba
import polars as pl

import hedgerow
from hedgerow.family import read
from hedgerow.files import read_log
from hedgerow.options import presets
from hedgerow.options.experts.gate import Gate
from hedgerow.options.experts.prints import Prints
from hedgerow.options.experts.smile import Smile
from hedgerow.options.experts.vicinities import Vicinities
from hedgerow.simulation import simulate_trades

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "trades"
LOGS = {
    "txo": "txo_2021-08.csv",
    "btc": "btc_2022-12.csv",
    "vix": "cboe_vix_2016-06-01.csv",
    "one contract": "deribit_one_contract.csv",
}


class SleepingPrints(Prints):
    """The gate needs the family to be there, so it is left out by giving no advice."""

    @staticmethod
    @numba.njit
    def advise(state, trade, out):
        trade.tape = read(state.tapes, trade.contract)


def vicinities(store):
    return Vicinities(store, presets.PAPER_DIAMETERS)


POOLS = {
    "The paper's vicinities": [vicinities],
    "Smile": [Smile],
    "Smile, prints": [Smile, Prints],
    "Smile, gate": [Smile, SleepingPrints, Gate],
    "Smile, prints, gate": [Smile, Prints, Gate],
    "The same, and all the paper's vicinities": [vicinities, Smile, Prints, Gate],
}


def errors(run, forecast="forecast"):
    """The squared and the absolute error of a column, each over naive's."""
    scored = run.forecasts.drop_nulls("loss").drop_nans("loss")
    ours, naive = (scored[name] - scored["outcome"] for name in (forecast, "baseline:naive"))
    return (
        f"{(ours**2).mean() / (naive**2).mean():.3f}, {ours.abs().mean() / naive.abs().mean():.3f}"
    )


def with_pool(families, trades):
    with mock.patch.object(presets, "pool", lambda store, _: [make(store) for make in families]):
        return hedgerow.replay(trades)


def scaled(trades, price, time):
    """The same prices in other units, on a clock that runs `time` times as slowly."""
    start = trades["time"].min()
    return trades.with_columns(
        pl.col("strike", "spot", "forward", "price") * price,
        pl.col("iv") / time**0.5,
        pl.col("rate", "dividend_yield") / time,
        *((start + (pl.col(name) - start) * time).alias(name) for name in ("time", "expiry")),
    )


VARIANTS = {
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
    baselines = (errors(run, f"baseline:{name}") for name in ("smoothed", "regression"))
    # Left to itself `paper` infers no forwards, and would be scored on other volatilities.
    paper = hedgerow.replay(
        run.forecasts.select("time", "expiry", "strike", "type", "forward", iv="outcome"), "paper"
    )
    summary = run.summary
    return (
        f"{summary['scored']:,}",
        errors(run),
        errors(paper),
        *baselines,
        f"{summary['coverage']:.1%}",
    )


def main(folder=FOLDER):
    logs = {
        name: pl.DataFrame(read_log(Path(folder) / file).events).drop("row", "problem")
        for name, file in LOGS.items()
    }
    logs["simulated"] = pl.DataFrame(read_log(simulate_trades(20_000)).events).drop(
        "row", "problem"
    )
    columns = ["Scored", "`default`", "`paper`", "Smoothed", "Regression", "Coverage"]
    table("Log", columns, ((name, headline(trades)) for name, trades in logs.items()))
    table("Pool", logs, (
        (name, [errors(with_pool(families, trades)) for trades in logs.values()])
        for name, families in POOLS.items()
    ))  # fmt: skip
    table("Variant", logs, (
        (name, [errors(hedgerow.replay(vary(trades))) for trades in logs.values()])
        for name, vary in VARIANTS.items()
    ))  # fmt: skip


if __name__ == "__main__":
    main(*sys.argv[1:])
