"""Implied volatility through the public function, beside lbriv."""

from benchmarks import timing  # isort: skip

import lbriv
import numpy as np

import hedgerow
from hedgerow.options.black import option_price

FORWARD = 100.0


def mixed_options(count, vols=(0.05, 1.5), days=(1, 1000)):
    """Calls and puts, in and out of the money, mostly within three standard deviations."""
    rng = np.random.default_rng(count)
    vol, years = rng.uniform(*vols, count), np.exp(rng.uniform(*np.log(days), count)) / 365
    strike = FORWARD * np.exp(rng.normal(0, 1.5, count) * vol * np.sqrt(years))
    terms = {"strike": strike, "years": years, "is_call": rng.random(count) < 0.5}
    return option_price(vol, forward=FORWARD, **terms), terms


def compare(job, price, terms, target):
    # lbriv takes one type a call and returns total volatility. Sorting and scaling are not timed.
    calls = terms["is_call"]
    sides = [
        (price[side], FORWARD, terms["strike"][side], sign)
        for side, sign in ((calls, 1), (~calls, -1))
    ]

    def ours():
        return hedgerow.implied_vol(price, forward=FORWARD, **terms)

    def theirs():
        return [lbriv.vectorized_implied_vol_strikes(*side) for side in sides]

    total = ours() * np.sqrt(terms["years"])
    difference = np.concatenate([total[calls], total[~calls]]) / np.concatenate(theirs()) - 1
    assert np.nanquantile(abs(difference), 0.9) < 1e-12

    rounds = max(1, 200_000 // len(price))

    def seconds(solve):
        return timing.best_seconds(lambda: [solve() for _ in range(rounds)]) / rounds / len(price)

    timing.report(job, seconds(ours), "lbriv", seconds(theirs), target)


if __name__ == "__main__":
    compare("Implied volatility, 200,000 mixed options", *mixed_options(200_000), 3)
    compare("Implied volatility, 1,000 mixed options", *mixed_options(1000), 2)
    long_dated = mixed_options(200_000, vols=(1, 3), days=(365, 1000))
    compare("Implied volatility, 200,000 options at 100% to 300%, 1 to 3 years", *long_dated, 2)
