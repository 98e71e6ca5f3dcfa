"""The paper's Figure 1: the kernel method's P(S > c) beside what the quotes alone imply.

Mid prices become implied volatilities, and a local quadratic smooths them across strikes. The
second derivative of the resulting call price is a density, whose integral beyond c is minus the
first derivative at c.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.quotes.sides import Quote, is_quoted
from hedgerow.errors import InputError
from hedgerow.options.black import option_price
from hedgerow.options.implied import implied_vol

# The smoother's work grows with the square of the strikes, so of very many it takes some.
_FEWEST_STRIKES, _MOST_STRIKES = 5, 400


class Mids(NamedTuple):
    """The two-sided quotes, in money at expiry."""

    strike: np.ndarray
    is_call: np.ndarray
    price: np.ndarray


def _mids_of(quotes: Sequence[Quote], discount: float) -> Mids:
    rows = [
        (q.strike, q.type == "call", ((q.bid or 0) + (q.ask or 0)) / 2 / discount)
        for q in quotes
        if is_quoted(q.bid) and is_quoted(q.ask) and q.strike > 0
    ]
    strike, is_call, price = np.array(sorted(rows)).reshape(-1, 3).T
    return Mids(strike, is_call > 0, price)


def _estimate_forward(mids: Mids) -> tuple[float, str]:
    """A forward, and where it came from."""
    calls, puts = (
        dict(zip(mids.strike[side], mids.price[side], strict=True))
        for side in (mids.is_call, ~mids.is_call)
    )
    if pairs := sorted(calls.keys() & puts.keys(), key=lambda k: abs(calls[k] - puts[k]))[:5]:
        return float(np.median([k + calls[k] - puts[k] for k in pairs])), "from put-call parity"

    def misfit(logs: np.ndarray) -> np.ndarray:
        forward, vol = np.exp(logs)
        terms = {"strike": mids.strike, "years": 1.0, "is_call": mids.is_call, "forward": forward}
        return option_price(vol, **terms) - mids.price

    fit = least_squares(misfit, np.log([np.median(mids.strike), 0.1]))
    return float(np.exp(fit.x[0])), "that of the Black-Scholes model nearest the mid prices"


def _local_quadratic(
    at: np.ndarray, strikes: np.ndarray, vols: np.ndarray, bandwidth: float, leave_out: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The level and the slope at each point. The kernel widens where strikes are sparse."""
    gaps = strikes - at[:, None]
    width = np.maximum(bandwidth, np.sort(np.abs(gaps), axis=1)[:, 3:4] / 2)
    roots = np.exp(-((gaps / width) ** 2) / 4) * ((gaps != 0) if leave_out else 1)
    design = (gaps / width)[:, :, None] ** np.arange(3) * roots[:, :, None]
    fitted = (np.linalg.pinv(design) @ (roots * vols)[:, :, None])[:, :, 0]
    return fitted[:, 0], fitted[:, 1] / width[:, 0]


def _kernel_curve(mids: Mids, forward: float, thresholds: np.ndarray) -> tuple[np.ndarray, float]:
    """P(S > c), NaN beyond the usable strikes, and the bandwidth chosen by cross-validation.

    Only volatility times the root of the time matters here, so the time is taken as one year.
    """
    vols = implied_vol(
        mids.price, strike=mids.strike, years=1.0, is_call=mids.is_call, forward=forward
    )
    # Where a strike has both a call and a put, the one out of the money is kept.
    order = np.argsort(mids.is_call != (mids.strike >= forward), kind="stable")
    order = order[np.isfinite(vols[order])]
    strikes, first = np.unique(mids.strike[order], return_index=True)
    kept = np.linspace(0, len(strikes) - 1, min(len(strikes), _MOST_STRIKES)).round().astype(int)
    strikes, vols = strikes[kept], vols[order][first][kept]
    if len(strikes) < _FEWEST_STRIKES:
        return np.full(len(thresholds), np.nan), np.nan

    def call(vol: np.ndarray, strike: np.ndarray) -> np.ndarray:
        return option_price(
            np.maximum(vol, 1e-9), strike=strike, years=1.0, is_call=True, forward=forward
        )

    def error(bandwidth: float) -> float:
        held_out = _local_quadratic(strikes, strikes, vols, bandwidth, leave_out=True)[0]
        return float(np.abs(call(held_out, strikes) - call(vols, strikes)).sum())

    bandwidth = min(np.median(np.diff(strikes)) * 2 ** np.arange(0.5, 5, 0.5), key=error)
    level, slope = _local_quadratic(thresholds, strikes, vols, bandwidth)
    step = 1e-4 * bandwidth
    below, above = (call(level + s * slope, thresholds + s) for s in (-step, step))
    covered = (strikes[0] <= thresholds) & (thresholds <= strikes[-1])
    return np.where(covered, np.clip((below - above) / (2 * step), 0, 1), np.nan), float(bandwidth)


class Comparison(NamedTuple):
    """`kernel` is NaN where that method gives nothing. It need not lie between the bounds."""

    title: str
    thresholds: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    kernel: np.ndarray
    assumptions: list[str]


def compare(chain: Chain, forward: float | None = None, points: int = 200) -> Comparison:
    if forward is not None and not 0 < forward < math.inf:
        raise InputError(f"the forward must be a positive number, not {forward:g}")
    chain = chain.sketch()
    thresholds = np.linspace(*chain.bulk(), points)
    lower, upper = chain.curve(thresholds)
    curve, said = _kernel(chain, forward, thresholds)
    title = chain.title or "Option quotes"
    return Comparison(title, thresholds, lower, upper, curve, [*chain.assumptions, said])


def _kernel(chain: Chain, forward: float | None, thresholds: np.ndarray) -> tuple[np.ndarray, str]:
    discount = float(min(max(1, chain.discount.least), chain.discount.most))
    mids = _mids_of(chain.quotes, discount)
    too_few = f"The kernel method needs {_FEWEST_STRIKES} strikes with an implied volatility."
    if len(mids.strike) < _FEWEST_STRIKES:
        return np.full(len(thresholds), np.nan), too_few
    origin = "as given" if forward else "that of the quotes"
    if (forward := forward or chain.forward) is None:
        forward, origin = _estimate_forward(mids)
    curve, bandwidth = _kernel_curve(mids, forward, thresholds)
    return curve, too_few if math.isnan(bandwidth) else (
        f"The kernel method alone assumes a forward of {forward:.6g} ({origin}), "
        f"D = {discount:.6g}, European exercise, mid prices, and Black-Scholes volatilities "
        f"smoothed by a local quadratic with a Gaussian kernel of bandwidth {bandwidth:.3g}."
    )
