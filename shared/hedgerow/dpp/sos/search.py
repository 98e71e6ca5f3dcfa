"""Searches for a certificate of one degree: solve, round, check, and shrink the cone if need be."""

from collections.abc import Iterator, Sequence

from hedgerow.dpp.exact.certify import Proof
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.sos import faces, frames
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
        units = units_of(patches, frame)
        identities = [identity_of(patch, frame, units, degree, deadline) for patch in patches]
        system: System | None = System(identities, range(len(units.gambles)), deadline)
        for _ in range(_REDUCTIONS):
            if system is None:
                break
            system = faces.pruned(system, deadline)
            relaxation = Relaxation(system, ceiling, deadline)
            best = relaxation.best()
            if ceiling is not None and best is not None and best[BOUND] < ceiling / 2:
                break
            if (inner := relaxation.innermost(best)) is None:
                break
            for values in blends(system, inner if best is None else best, inner, deadline):
                if holds(system.identities, witness := system.witness(values), deadline):
                    yield _in_original_units(witness, units)
                    if best is not None and best[BOUND] - witness.bound <= _NEAR:
                        return
                    break
            system = faces.reduced(system, inner, deadline)


def _in_original_units(witness: Witness, units: Units) -> Proof:
    value = units.offset + witness.bound * units.payoff / units.weight
    stakes = {j: stake * units.payoff / units.gambles[j] for j, stake in witness.stakes.items()}
    return Proof(value, stakes)
