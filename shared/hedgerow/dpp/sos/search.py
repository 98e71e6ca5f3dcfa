"""Searches for a certificate of one degree: solve, round, check, and shrink the cone if need be."""

import math
from collections.abc import Iterator, Sequence

from hedgerow.dpp.exact.certify import Proof
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.sos import faces, frames
from hedgerow.dpp.sos.centring import Centred
from hedgerow.dpp.sos.check import Witness, holds
from hedgerow.dpp.sos.identities import Units, identity_of, units_of
from hedgerow.dpp.sos.patches import Patch
from hedgerow.dpp.sos.rounding import blends
from hedgerow.dpp.sos.semidefinite import Relaxation
from hedgerow.dpp.sos.system import BOUND, System

_REDUCTIONS = 8
# The search ends when a certificate is this near the solver's optimum, in the frame's units.
_NEAR = 1e-6


def proofs(
    patches: Sequence[Patch], degree: int, ceiling: float | None, deadline: Deadline
) -> Iterator[Proof]:
    """Checked lower bounds. With a `ceiling`, only a bound that can reach it is of interest."""
    for frame in frames.candidates(patches):
        centred = Centred(patches, frame)
        units = units_of(centred.patches, frame)
        identities = [identity_of(p, frame, units, degree, deadline) for p in centred.patches]
        system = System(identities, range(len(units.gambles)), deadline)
        for witness, is_optimal in _witnesses(system, ceiling, deadline):
            value, stakes = _in_original_units(witness, units)
            yield Proof(value, centred.original_stakes(stakes))
            if is_optimal:
                return


def _witnesses(
    system: System, ceiling: float | None, deadline: Deadline
) -> Iterator[tuple[Witness, bool]]:
    """Certificates on ever smaller faces, and whether each is as good as the whole cone allows."""
    hoped = math.inf
    for reductions in range(_REDUCTIONS):
        system = faces.pruned(system, deadline)
        relaxation = Relaxation(system, ceiling, deadline)
        if (best := relaxation.best()) is not None:
            if ceiling is not None and best[BOUND] < ceiling / 2:
                return
            hoped = hoped if reductions else best[BOUND]
        if (inner := relaxation.innermost(best)) is None:
            return
        candidates = map(
            system.witness, blends(system, inner if best is None else best, inner, deadline)
        )
        if witness := next((w for w in candidates if holds(system.identities, w, deadline)), None):
            yield witness, hoped - witness.bound <= _NEAR
        if (smaller := faces.reduced(system, inner, deadline)) is None:
            return
        system = smaller


def _in_original_units(witness: Witness, units: Units) -> Proof:
    value = units.offset + witness.bound * units.payoff / units.weight
    stakes = {j: stake * units.payoff / units.gambles[j] for j, stake in witness.stakes.items()}
    return Proof(value, stakes)
