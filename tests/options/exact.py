"""Black-Scholes in 50-digit arithmetic and more, straight from the textbook formula."""

import mpmath as mp
import numpy as np

# Twice the digits that are needed, because the formula's two terms can nearly cancel.
precisely = mp.workdps(100)


@precisely
def price_and_vega(vol, strike, years, is_call, spot, rate=0.0, dividend_yield=0.0):
    vol, strike, years, spot, rate = map(mp.mpf, (vol, strike, years, spot, rate))
    forward = spot * mp.exp((rate - mp.mpf(dividend_yield)) * years)
    discount, total, sign = mp.exp(-rate * years), vol * mp.sqrt(years), 1 if is_call else -1
    d1 = mp.log(forward / strike) / total + total / 2
    price = sign * (forward * mp.ncdf(sign * d1) - strike * mp.ncdf(sign * (d1 - total)))
    return discount * price, discount * forward * mp.npdf(d1) * mp.sqrt(years)


@precisely
def relative_error(vol, price, *option):
    """How far `vol` is from the exact inverse of `price`, to first order."""
    exact, vega = price_and_vega(vol, *option)
    return float(abs(exact - price) / (vega * vol))


def random_options(count, seed):
    """Volatilities and terms, from half a minute to 20 years and out to 12 standard deviations."""
    rng = np.random.default_rng(seed)
    years, vol = np.exp(rng.uniform(-14, 3, count)), np.exp(rng.uniform(-5, 1.5, count))
    return vol, {
        "strike": 100 * np.exp(rng.normal(0, 3, count) * vol * np.sqrt(years)),
        "years": years,
        "is_call": rng.random(count) < 0.5,
        "spot": np.full(count, 100.0),
        "rate": rng.uniform(-0.02, 0.2, count),
        "dividend_yield": rng.uniform(0, 0.05, count),
    }


def prices_and_vegas(vols, terms):
    rows = zip(vols, *terms.values(), strict=True)
    return np.array([price_and_vega(*row) for row in rows], dtype=float).T
