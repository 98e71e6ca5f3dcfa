"""Searches for a certificate of one degree: solve, round, check, and shrink the cone if need be.

The semidefinite programs go through cvxpy to Clarabel, whose results are only suggestions.
Rounding them needs room to spare in every Gram matrix. Where there is none, facial reduction
shrinks the basis until there is. A wrong guess can lose a certificate, but cannot make a false one.
"""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse
from gmpy2 import mpq

from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Polynomial
from hedgerow.dpp.rational import ZERO, Rational, nearest, simplest_near
from hedgerow.dpp.sos import scaling
from hedgerow.dpp.sos.identities import (
    BOUND,
    Square,
    System,
    Units,
    Witness,
    holds,
    identity_of,
    units_of,
)
from hedgerow.dpp.sos.patches import Patch
from hedgerow.dpp.sos.scaling import Centred

_REDUCTIONS = 8
# The search ends when a certificate is this near the solver's optimum, in the frame's units.
_NEAR = 1e-6


def proofs(
    patches: Sequence[Patch], degree: int, ceiling: float | None, deadline: Deadline
) -> Iterator[Proof]:
    """Checked lower bounds. With a `ceiling`, only a bound that can reach it is of interest."""
    for frame in scaling.candidates(patches):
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
        system = _pruned(system, deadline)
        relaxation = Relaxation(system, ceiling, deadline)
        if (best := relaxation.best()) is not None:
            if ceiling is not None and best[BOUND] < ceiling / 2:
                return
            hoped = hoped if reductions else best[BOUND]
        if (inner := relaxation.innermost(best)) is None:
            return
        candidates = map(
            system.witness, _blends(system, inner if best is None else best, inner, deadline)
        )
        if witness := next((w for w in candidates if holds(system.identities, w, deadline)), None):
            yield witness, hoped - witness.bound <= _NEAR
        if (smaller := _reduced(system, inner, deadline)) is None:
            return
        system = smaller


def _in_original_units(witness: Witness, units: Units) -> Proof:
    value = units.offset + witness.bound * units.payoff / units.weight
    stakes = {j: stake * units.payoff / units.gambles[j] for j, stake in witness.stakes.items()}
    return Proof(value, stakes)


_SETTINGS = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10, "max_threads": 1}


class Relaxation:
    """A system in floating point. `ceiling` caps the bound, for a search that has no other cap."""

    def __init__(self, system: System, ceiling: float | None, deadline: Deadline) -> None:
        self.cones, self.deadline = system.cones, deadline
        self.unknowns = cp.Variable(system.count)
        matrix = scipy.sparse.dok_array((len(system.rows), system.count))
        for index, row in enumerate(system.rows):
            for unknown, value in row.items():
                matrix[index, unknown] = nearest(value)
        targets = np.array([nearest(target) for target in system.targets])
        self.equations = [matrix.tocsr() @ self.unknowns == targets] if system.rows else []
        if ceiling is not None:
            self.equations.append(self.unknowns[BOUND] <= ceiling)

    def best(self) -> np.ndarray | None:
        """A solution with the greatest bound, which lies on the edge of the cone."""
        return self._solve(self.unknowns[BOUND], self._semidefinite(0.0))

    def innermost(self, best: np.ndarray | None) -> np.ndarray | None:
        """A solution whose least eigenvalue is greatest, among those not far from the best."""
        margin = cp.Variable()
        diagonal = np.array([u for cone in self.cones for u in cone.diagonal()], dtype=int)
        trace, least = (
            (100.0, -100.0) if best is None else (np.abs(best[diagonal]).sum(), best[BOUND])
        )
        near = [margin <= 1, self.unknowns[BOUND] >= least - max(0.5, abs(least) / 2)]
        if len(diagonal):
            near.append(cp.sum(self.unknowns[diagonal]) / (4 * trace + 10 * len(diagonal)) <= 1)
        return self._solve(margin, self._semidefinite(margin) + near)

    def _semidefinite(self, margin: cp.Variable | float) -> list[cp.Constraint]:
        """Sides 1 and 2 go in one constraint each, since cvxpy is slow with many small ones."""
        z = self.unknowns
        constraints: list[cp.Constraint] = [
            z[cone] >> margin * np.eye(len(cone)) for cone in self.cones if len(cone) > 2
        ]
        if singles := [cone[0, 0] for cone in self.cones if len(cone) == 1]:
            constraints.append(z[np.array(singles)] >= margin)
        if doubles := [cone.ravel() for cone in self.cones if len(cone) == 2]:
            a, b, _, c = (z[places] for places in np.array(doubles).T)
            constraints.append(cp.SOC(a + c - 2 * margin, cp.vstack([a - c, 2 * b]), axis=0))
        return constraints

    def _solve(
        self, objective: cp.Expression, constraints: list[cp.Constraint]
    ) -> np.ndarray | None:
        problem = cp.Problem(cp.Maximize(objective), self.equations + constraints)
        with warnings.catch_warnings():
            # An inaccurate solution is as welcome as any, since each is checked.
            warnings.simplefilter("ignore")
            try:
                problem.solve(
                    cp.CLARABEL, time_limit=self.deadline.left(), accept_unknown=True, **_SETTINGS
                )
            except (cp.SolverError, ValueError):
                return None
            except BaseException as error:
                # A panic in Clarabel's Rust code has a class that cannot be imported.
                if type(error).__name__ != "PanicException":
                    raise
                return None
        values = self.unknowns.value
        return np.array(values) if values is not None and np.abs(values).max() < 1e15 else None


_GRID = 2**50
# The shares of the inner solution to try, from about 1e-11 to all of it.
_SHARES = [ZERO] + [mpq(1, 2**power) for power in range(36, -1, -2)]

Row = dict[int, Rational]


def _pivots(system: System, deadline: Deadline) -> list[tuple[int, Row, Rational]] | None:
    """Equations in an order in which each can be met by moving one unknown, undoing no earlier.

    Most have an unknown of their own, an entry of a Gram matrix. The others are eliminated.
    """
    uses = Counter(unknown for row in system.rows for unknown in row)
    private, shared = [], list[tuple[int, Row, Rational]]()
    for row, target in zip(system.rows, system.targets, strict=True):
        own = max((u for u in row if uses[u] == 1), key=lambda u: abs(row[u]), default=None)
        if own is not None and abs(row[own]) * 1000 >= max(map(abs, row.values())):
            private.append((own, row, target))
            continue
        deadline.check()
        row = dict(row)
        for pivot, other, other_target in shared:
            if row.get(pivot):
                factor = row[pivot] / other[pivot]
                target -= factor * other_target
                for unknown, value in other.items():
                    row[unknown] = row.get(unknown, ZERO) - factor * value
        if row := {unknown: value for unknown, value in row.items() if value}:
            shared.append((max(row, key=lambda u: abs(row[u])), row, target))
        elif target:
            return None
    return shared[::-1] + private


def _projected(pivots: list[tuple[int, Row, Rational]], solution: np.ndarray) -> np.ndarray:
    values = [mpq(round(x * _GRID), _GRID) for x in solution.tolist()]
    for pivot, row, target in pivots:
        values[pivot] += (target - sum(values[u] * value for u, value in row.items())) / row[pivot]
    return np.array(values)


def _blends(
    system: System, best: np.ndarray, inner: np.ndarray, deadline: Deadline
) -> Iterator[np.ndarray]:
    """Exact solutions of the equations that look semidefinite, the best bound first.

    The best solution is a little outside the cone once it is made exact. The inner one has room
    to spare, so a small share of it brings the blend inside.
    """
    pivots = _pivots(system, deadline)
    if pivots is None:
        return
    edge, middle = _projected(pivots, best), _projected(pivots, inner)
    near, far = (np.array([nearest(x) for x in values]) for values in (edge, middle))
    cones = system.cones
    stacks = [np.array([c for c in cones if len(c) == side]) for side in set(map(len, cones))]
    for share in _SHARES:
        blend = near + float(share) * (far - near)
        if all(np.linalg.eigvalsh(blend[stack]).min() >= 0 for stack in stacks):
            yield edge + share * (middle - edge)


_NO_ROOM = 1e-7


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


def _pruned(system: System, deadline: Deadline) -> System:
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


def _reduced(system: System, inner: np.ndarray, deadline: Deadline) -> System | None:
    """The face on which a solution of greatest rank lies. None if that is the whole cone."""
    flat = {int(u) for cone in system.cones for u in cone.diagonal() if inner[u] < _NO_ROOM}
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
    span = vectors[:, values > _NO_ROOM].T
    if len(span) == len(basis):
        return basis
    leads = scipy.linalg.qr(span, pivoting=True)[2][: len(span)]
    return [
        Polynomial.sum(
            basis[0].arity, zip((simplest_near(x, 1e-4) for x in row), basis, strict=True)
        )
        for row in np.linalg.solve(span[:, leads], span)
    ]
