"""The paper's Figure 1: the kernel method's P(S > c) beside what the quotes alone imply."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.dpp.quotes.chain import Chain
from hedgerow.errors import InputError


class Comparison(NamedTuple):
    """`kernel` is NaN where that method gives nothing."""

    title: str
    thresholds: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    kernel: np.ndarray
    assumptions: list[str]


def thresholds_for(chain: Chain, points: int) -> np.ndarray:
    """Levels that reach a little beyond the strikes, and are densest where the strikes are."""
    strikes = np.unique([quote.strike for quote in chain.quotes if quote.is_priced])
    margin = (np.ptp(strikes) or strikes[0] or 1) / 20
    knots = np.unique([max(strikes[0] - margin, 0), *strikes, strikes[-1] + margin])
    return np.interp(np.linspace(0, len(knots) - 1, points), np.arange(len(knots)), knots)


def compare(chain: Chain, forward: float | None = None, points: int = 200) -> Comparison:
    if forward is not None and not 0 < forward < math.inf:
        raise InputError(f"the forward must be a positive number, not {forward:g}")
    chain, thresholds = chain.sketch(), thresholds_for(chain, points)
    lower, upper = chain.curve(thresholds)
    curve, said = _kernel(chain, forward, thresholds)
    title = chain.title or "Option quotes"
    return Comparison(title, thresholds, lower, upper, curve, [*chain.assumptions, said])


def _kernel(chain: Chain, forward: float | None, thresholds: np.ndarray) -> tuple[np.ndarray, str]:
    # Imported here because the bounds alone need no numba.
    from hedgerow.dpp.quotes import kernel

    discount = float(min(max(1, chain.discount.least), chain.discount.most))
    mids = kernel.mids_of(chain.quotes, discount)
    too_few = f"The kernel method needs {kernel.FEWEST_STRIKES} strikes with an implied volatility."
    if len(mids.strike) < kernel.FEWEST_STRIKES:
        return np.full(len(thresholds), np.nan), too_few
    origin = "as given" if forward else "that of the quotes"
    if (forward := forward or chain.forward) is None:
        forward, origin = kernel.estimate_forward(mids)
    curve, bandwidth = kernel.kernel_curve(mids, forward, thresholds)
    return curve, too_few if math.isnan(bandwidth) else (
        f"The kernel method alone assumes a forward of {forward:.6g} ({origin}), "
        f"D = {discount:.6g}, European exercise, mid prices, and Black-Scholes volatilities "
        f"smoothed by a local quadratic with a Gaussian kernel of bandwidth {bandwidth:.3g}."
    )
