"""Facial reduction: removes what every certificate must leave at zero.

Rounding needs room to spare in every Gram matrix. Where there is none, the basis shrinks until
there is. A wrong guess here can lose a certificate, but cannot make a false one.
"""

import numpy as np
import scipy.linalg

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import simplest_near
from hedgerow.dpp.sos.identities import Square
from hedgerow.dpp.sos.system import System

NO_ROOM = 1e-7


def _without(system: System, zero: set[int], deadline: Deadline) -> System:
    """The system less these stakes, and less the basis elements with these diagonal unknowns."""
    identities = [
        identity._replace(
            squares=[
                Square(multiplier, [b for i, b in enumerate(basis) if places[i, i] not in zero])
                for (multiplier, basis), places in zip(identity.squares, grams, strict=True)
            ]
        )
        for identity, grams in zip(system.identities, system.grams, strict=True)
    ]
    return System(identities, _staked(system, zero), deadline)


def _staked(system: System, zero: set[int]) -> list[int]:
    kept = [j for j, unknown in system.stakes.items() if unknown not in zero]
    return kept + [system.opposites[j] for j in kept if j in system.opposites]


def pruned(system: System, deadline: Deadline) -> System:
    """If terms that cannot be negative add up to zero, each is zero, with its row and column."""
    lines = {int(cone[i, i]): cone[i].tolist() for cone in system.cones for i in range(len(cone))}
    balanced = [row for row, target in zip(system.rows, system.targets, strict=True) if not target]
    zero: set[int] = set()
    while True:
        deadline.check()
        before = len(zero)
        for row in balanced:
            live = [unknown for unknown in row if unknown not in zero]
            one_signed = all(u in lines for u in live) and len({row[u] > 0 for u in live}) == 1
            if one_signed or len(live) == 1:
                zero.update(other for unknown in live for other in lines.get(unknown, [unknown]))
        if len(zero) == before:
            return _without(system, zero, deadline) if zero else system


def reduced(system: System, inner: np.ndarray, deadline: Deadline) -> System | None:
    """The face on which a solution of greatest rank lies. None if that is the whole cone."""
    flat = {int(u) for cone in system.cones for u in cone.diagonal() if inner[u] < NO_ROOM}
    if flat:
        return _without(system, flat, deadline)
    identities = [
        identity._replace(
            squares=[
                Square(multiplier, _spanned(basis, inner[places]))
                for (multiplier, basis), places in zip(identity.squares, grams, strict=True)
            ]
        )
        for identity, grams in zip(system.identities, system.grams, strict=True)
    ]
    smaller = System(identities, _staked(system, set()), deadline)
    return smaller if smaller.count < system.count else None


def _spanned(basis: list[Polynomial], gram: np.ndarray) -> list[Polynomial]:
    """A basis for the matrix's range, in echelon form so that its numbers are simple."""
    values, vectors = np.linalg.eigh(gram)
    span = vectors[:, values > NO_ROOM].T
    if len(span) == len(basis):
        return basis
    leads = scipy.linalg.qr(span, pivoting=True)[2][: len(span)]
    return [
        Polynomial.sum(
            basis[0].arity, zip((simplest_near(x, 1e-4) for x in row), basis, strict=True)
        )
        for row in np.linalg.solve(span[:, leads], span)
    ]
