"""Looks for an outcome at which a payoff is negative: floats search, and fractions confirm.

Sums of squares bound a payoff that touches zero by a hair below zero, as they do one that dips.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from gmpy2 import mpq
from scipy.optimize import minimize

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial, Substitution
from hedgerow.dpp.rational import nearest
from hedgerow.dpp.sos import paths
from hedgerow.dpp.sos.patches import Patch, least_on_box

_MOST_STARTS = 25


def _at(point: np.ndarray) -> paths.Path:
    return [Polynomial.number(1, mpq(x)) for x in point]


def _valleys(patch: Patch, deadline: Deadline) -> Iterator[paths.Path]:
    """Points spread over the patch, each with the local minimum that it leads to."""
    scaled = patch.payoff.times(1 / patch.payoff.largest)
    box = [(float(low), float(high)) for (low, _), (high, _) in patch.cell.box]

    def height(point: np.ndarray) -> float:
        # Summed in fractions, because near a zero the terms cancel.
        deadline.check()
        is_finite = np.isfinite(point).all()
        return nearest(Substitution(_at(point))(scaled).constant) if is_finite else np.inf

    starts = list(paths.points(patch.cell))
    yield from starts
    for start in starts[:: len(starts) // _MOST_STARTS + 1]:
        first = np.array([nearest(x.constant) for x in start])
        options = {"ftol": 0, "gtol": 0, "maxiter": 25, "maxfun": 200}
        with np.errstate(all="ignore"):
            found = minimize(height, first, method="L-BFGS-B", bounds=box, options=options).x
        if np.isfinite(found).all() and paths.ends_inside(_at(found), patch.cell):
            yield _at(found)


def goes_negative(patches: Sequence[Patch], deadline: Deadline) -> bool:
    """True is proved. False says only that no such outcome was found."""
    return any(
        Substitution(point)(patch.payoff).constant < 0
        for patch in patches
        if (least := least_on_box(patch.payoff, patch.cell)) is None or least < 0
        for point in _valleys(patch, deadline)
    )
