"""How often the surface's `low` and `high` hold a volatility that it has not seen.

python -m benchmarks.surface_coverage

The volatility is that of the option that is out of the money: its mid, or else its trade.
"""

from itertools import pairwise

import numpy as np
import polars as pl

import hedgerow
from benchmarks.surface import CONTRACT, FILE, snapshots, withheld
from benchmarks.trade_accuracy import CASH, LOGS, frame, read, table
from hedgerow.files import read_log
from hedgerow.options.implied import implied_vol

CHAINS = {
    "SPX": "cboe_spx_2022-06-10_quotedata.csv",
    "AAPL": "cboe_aapl_2019-08-23_quotedata.dat",
    "Deribit 2021": "deribit_btc_2021-06-10_orderbook.csv",
    "Deribit 2026": "deribit_btc_eth_2026-02-26_snapshot.csv",
}
WAITS = {"The next trade": 0, "An hour later": 3600, "A day later": 86400}
IS_OUT = (pl.col("strike") >= pl.col("forward")) == (pl.col("type") == "call")


def chains(name):
    if name == "NIFTY":
        return snapshots(every=8)
    quotes = frame(read_log(FILE.parents[1] / "quotes" / CHAINS[name], kind="trades"))
    return quotes.filter(pl.col("expiry") > pl.col("time")).partition_by("underlying")


def taught(events):
    forecaster = hedgerow.VolForecaster()
    forecaster.replay(events, assume=CASH)
    return forecaster


def now(chain):
    return {"underlying": chain["underlying"][0], "time": chain["time"].max()}


def mids(chain):
    """Their volatilities, on the terms that the whole chain implies."""
    quotes = chain.select(*CONTRACT, "bid", "ask").filter(pl.col("bid").is_between(1e-9, "ask"))
    quotes = quotes.join(taught(chain).surface(now(chain)), CONTRACT).filter(IS_OUT)
    price = (quotes["bid"] + quotes["ask"]) / 2 - quotes["exercise"].fill_null(0)
    vols = implied_vol(
        price / quotes["discount"],
        strike=quotes["strike"],
        years=(quotes["expiry"] - chain["time"].max()).dt.total_seconds() / 365 / 86400,
        is_call=quotes["type"] == "call",
        forward=quotes["forward"],
    )
    return quotes.select("expiry", "strike", "forward", vol=vols).drop_nans().sort("expiry")


def compared(forecaster, options, **ask):
    """The options, each with the surface's `iv`, `low` and `high`."""
    lists = {"strikes": options["strike"].unique(), "expiries": options["expiry"].unique()}
    lists = {name: column.to_list() for name, column in lists.items()}
    surface = forecaster.surface(**ask, **lists, type="call", style="european")
    return options.select("expiry", "strike", "vol").join(surface, ["expiry", "strike"])


def outer_strikes(chain, _):
    rank = pl.col("strike").rank("dense").over("expiry")
    return chain.select((rank / rank.max().over("expiry") - 0.5).abs() > 0.3).to_series()


HIDDEN = {
    "A fifth of the strikes": withheld,
    "The outer strikes": outer_strikes,
    "Every third expiry": lambda chain, _: chain["expiry"].rank("dense") % 3 == 2,
}


def unseen(name, hide):
    random = np.random.default_rng(0)
    for chain in chains(name):
        hidden = hide(chain, random)
        options = mids(chain).join(chain.filter(hidden), ["expiry", "strike"], "semi")
        yield compared(taught(chain.filter(~hidden)), options, **now(chain))


def later_quotes(steps):
    day = snapshots()
    for first, later in list(zip(day, day[steps:], strict=False))[::6]:
        options = mids(later)
        yield compared(taught(first), options, **now(later), forward=options["forward"][0])


def later_trades(name, wait, stops=300):
    """At evenly spaced stops in a log, the first trade that comes at least `wait` seconds later."""
    events, forecaster = frame(read(name)), hedgerow.VolForecaster()
    trades = hedgerow.replay(events, assume=CASH).forecasts
    events, vol = events[trades["row"]], pl.coalesce("^baseline:mid$", "outcome")
    trades = trades.with_columns(row=pl.int_range(pl.len()), vol=vol).drop_nulls("vol")
    ends = np.linspace(0, len(events), stops + 1).astype(int)
    for start, end in pairwise(ends[:-1]):
        forecaster.replay(events[start:end], assume=CASH)
        waited = (pl.col("time") - events["time"][int(end) - 1]).dt.total_seconds() >= wait
        if len(trade := trades.filter(IS_OUT, waited, pl.col("row") >= end).head(1)):
            event = events[trade["row"][0]]
            level = "forward" if event["forward"][0] else "spot"
            yield compared(forecaster, trade, **now(event), **{level: event[level][0]})


def coverage(parts):
    """The share of volatilities that are held, and the median of ln(high / iv)."""
    options = pl.concat(parts)
    held = options.select(pl.col("vol").is_between("low", "high").mean()).item()
    return held, (options["high"] / options["iv"]).log().median()


def cell(parts):
    parts = [part for part in parts if len(part)]
    return "{:.0%}, ±{:.1%}".format(*coverage(parts)) if parts else ""


def main():
    names = ["NIFTY", *CHAINS]
    table("Withheld", names, (
        (title, [cell(unseen(name, hide)) for name in names]) for title, hide in HIDDEN.items()
    ))  # fmt: skip
    table("Snapshots later", ["NIFTY"], ((n, [cell(later_quotes(n))]) for n in (1, 10, 30)))
    table("Asked about", LOGS, (
        (title, [cell(later_trades(name, wait)) for name in LOGS]) for title, wait in WAITS.items()
    ))  # fmt: skip


if __name__ == "__main__":
    main()
