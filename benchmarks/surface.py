"""The surface on a day of NIFTY's quotes, beside SVI fitted to each book by scipy.

python -m benchmarks.surface [FILE] [EVERY_NTH_SNAPSHOT] [SCIPY_LOSS]
"""

from benchmarks import timing  # isort: skip

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import least_squares
from scipy.special import ndtr

import hedgerow

FILE = Path(__file__).parents[2] / "shared/data/intraday/nse_nifty_2025-08-29.parquet"
CONTRACT = ["expiry", "strike", "type"]


def snapshots(file=FILE, every=1):
    quotes = pl.read_parquet(file).with_columns(
        pl.col("time", "expiry").dt.convert_time_zone("UTC")
    )
    return quotes.sort("time", maintain_order=True).partition_by("time")[::every]


def scored(snapshot):
    """The two-sided quotes of the books that have eight strikes quoted on all four sides."""
    quotes = snapshot.filter(pl.col("bid") > 0, pl.col("ask") >= pl.col("bid"))
    return quotes.filter((pl.len().over("expiry", "strike") == 2).sum().over("expiry") >= 16)


def withheld(snapshot, random):
    """Whether each quote is at one of a random fifth of the strikes."""
    strikes = snapshot["strike"].unique().sort()
    return snapshot["strike"].is_in(strikes.filter(random.random(len(strikes)) < 0.2).to_list())


def inside(quotes, prices):
    return int(((quotes["bid"] <= prices) & (prices <= quotes["ask"])).sum())


def ours(forecaster, given, asked):
    forecaster.replay(given)
    strikes = None if asked is None else asked["strike"].unique().to_list()
    return forecaster.surface(underlying="NIFTY", time=given["time"][0], strikes=strikes)


def priced(asked, surface):
    return asked.join(surface, CONTRACT, "left", maintain_order="left")["price"]


def svi_prices(parameters, book, forward, discount):
    a, b, rho, m, sigma = parameters
    strike, side = book["strike"], book["side"]
    k = np.log(strike / forward)
    total = np.sqrt(np.maximum(a + b * (rho * (k - m) + np.hypot(k - m, sigma)), 1e-12))
    d1 = total / 2 - k / total
    return discount * side * (forward * ndtr(side * d1) - strike * ndtr(side * (d1 - total)))


def arrays(book):
    columns = book.select("strike", "bid", "ask", side=2.0 * (pl.col("type") == "call") - 1)
    return {column.name: column.to_numpy() for column in columns}


def svi(book, forward, discount, total, loss):
    """Raw SVI by least squares, in half-spreads. It is given our forward and discount."""
    mid, half = (book["ask"] + book["bid"]) / 2, (book["ask"] - book["bid"]) / 2 + 1e-3
    return least_squares(
        lambda parameters: (svi_prices(parameters, book, forward, discount) - mid) / half,
        [total**2 / 2, total / 2, -0.5, 0.0, total],
        bounds=([-1, 0, -0.999, -1, 1e-4], [1, 5, 0.999, 1, 2]),
        loss=loss,
        x_scale="jac",
    ).x


def svi_inside(given, asked, surface, loss):
    """How many of the asked quotes hold SVI's price, and the seconds that its fits took."""
    count = seconds = 0
    for (expiry,), book in given.group_by("expiry"):
        money = surface.filter(expiry=expiry).sort((pl.col("strike") - pl.col("forward")).abs())
        terms, own = money.select("forward", "discount").row(0), asked.filter(expiry=expiry)
        total = money["iv"][0] * ((expiry - book["time"][0]).total_seconds() / 365 / 86400) ** 0.5
        columns, start = arrays(book), time.process_time()
        parameters = svi(columns, *terms, total, loss)
        seconds += time.process_time() - start
        count += inside(own, pl.Series(svi_prices(parameters, arrays(own), *terms)))
    return count, seconds


def main(file=FILE, every=1, loss="linear"):
    sums, random, live = Counter(), np.random.default_rng(0), hedgerow.VolForecaster()
    days = snapshots(file, int(every))
    ours(hedgerow.VolForecaster(), days[0], None)
    for snapshot in days:
        start = time.process_time()
        surface = ours(live, snapshot, None)
        sums["our seconds"] += time.process_time() - start
        quotes = scored(snapshot)
        count, seconds = svi_inside(quotes, quotes, surface, loss)
        sums.update({"quotes": len(quotes), "ours": inside(quotes, priced(quotes, surface))})
        sums.update({"svi": count, "svi seconds": seconds})

        hidden = withheld(snapshot, random)
        asked = quotes.join(snapshot.filter(hidden), CONTRACT, "semi")
        surface = ours(hedgerow.VolForecaster(), snapshot.filter(~hidden), asked)
        sums.update({"hidden": len(asked), "ours hidden": inside(asked, priced(asked, surface))})
        sums["svi hidden"] += svi_inside(
            quotes.join(asked, CONTRACT, "anti"), asked, surface, loss
        )[0]
    for name in ("ours", "svi"):
        print(
            f"{name}: inside {sums[name] / sums['quotes']:.1%} of {sums['quotes']:,} quotes; "
            f"misses {1 - sums[f'{name} hidden'] / sums['hidden']:.1%} of those withheld"
        )
    seconds = [sums[name] / len(days) for name in ("our seconds", "svi seconds")]
    timing.report("A snapshot absorbed, and its surface", seconds[0], "scipy, SVI", seconds[1], 20)


if __name__ == "__main__":
    main(*sys.argv[1:])
