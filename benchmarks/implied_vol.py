"""Implied volatility through the public function, beside lbriv and QuantLib."""

from benchmarks import timing  # isort: skip

import lbriv
import numpy as np
import QuantLib as ql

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


def quantlib_puts(scheme, strike, days, vol, rate, payout):
    """American puts on a spot of 100, each with its engine, and the quote of its volatility."""
    today, year = ql.Date(1, 1, 2030), ql.Actual365Fixed()
    ql.Settings.instance().evaluationDate = today
    for k, left, sigma, *rates in zip(strike, days, vol, payout, rate, strict=True):
        quote = ql.SimpleQuote(sigma)
        flat = ql.BlackConstantVol(today, ql.NullCalendar(), ql.QuoteHandle(quote), year)
        process = ql.BlackScholesMertonProcess(
            ql.QuoteHandle(ql.SimpleQuote(FORWARD)),
            *(ql.YieldTermStructureHandle(ql.FlatForward(today, each, year)) for each in rates),
            ql.BlackVolTermStructureHandle(flat),
        )
        exercise = ql.AmericanExercise(today, today + int(left))
        option = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Put, k), exercise)
        option.setPricingEngine(ql.QdFpAmericanEngine(process, scheme))
        yield option, quote


def compare_american(count=500):
    """Errors are against QuantLib's most precise scheme. Building its objects is not timed."""
    rng, engine = np.random.default_rng(0), ql.QdFpAmericanEngine
    strike, days = FORWARD * np.exp(rng.normal(0, 0.1, count)), rng.integers(7, 730, count)
    vol, rate, payout = rng.uniform([0.15, 0.005, 0], [0.6, 0.08, 0.05], (count, 3)).T
    precise, fast = (
        list(quantlib_puts(scheme, strike, days, vol, rate, payout))
        for scheme in (engine.highPrecisionScheme(), engine.fastScheme())
    )
    exact = np.array([option.NPV() for option, _ in precise])
    terms = {"strike": strike, "years": days / 365, "is_call": False, "spot": FORWARD}
    terms |= {"rate": rate, "dividend_yield": payout, "style": "american"}

    def their_prices():
        return [option.recalculate() or option.NPV() for option, _ in fast]

    def their_vols():
        def solve(option, quote, price, guess):
            def error(sigma):
                quote.setValue(sigma)
                return option.NPV() - price

            return ql.Brent().solve(error, 1e-8, guess, 0.01)

        return [solve(*fast[i], exact[i], guesses[i]) for i in solvable]

    errors = [np.std(prices - exact) for prices in (option_price(vol, **terms), their_prices())]
    assert errors[0] <= errors[1]
    seconds = map(timing.best_seconds, (lambda: option_price(vol, **terms), their_prices))
    peer = "QuantLib, `QdFpAmericanEngine`, fast"
    job = "An American put's price (error {:.0e}; the peer's {:.0e})".format(*errors)
    timing.report(job, next(seconds) / count, peer, next(seconds) / count, 2)

    guesses = hedgerow.implied_vol(exact, **terms | {"style": "european"})
    solvable = np.flatnonzero(exact > strike - FORWARD + 0.01)
    ours = timing.best_seconds(lambda: hedgerow.implied_vol(exact, **terms)) / count
    theirs = timing.best_seconds(their_vols) / len(solvable)
    timing.report("An American put's volatility", ours, "The same, in its `Brent`", theirs, 2)


if __name__ == "__main__":
    compare("Implied volatility, 200,000 mixed options", *mixed_options(200_000), 3)
    compare("Implied volatility, 1,000 mixed options", *mixed_options(1000), 2)
    long_dated = mixed_options(200_000, vols=(1, 3), days=(365, 1000))
    compare("Implied volatility, 200,000 options at 100% to 300%, 1 to 3 years", *long_dated, 2)
    compare_american()
