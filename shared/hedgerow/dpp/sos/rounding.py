"""Turns floating-point solutions into one that is exact."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from gmpy2 import mpq

from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import ZERO, Rational, nearest
from hedgerow.dpp.sos.system import System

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


def blends(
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
