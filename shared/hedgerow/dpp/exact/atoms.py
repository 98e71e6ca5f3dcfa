"""The outcomes that a table's columns stand for, and distributions over them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from hedgerow.dpp.exact.simplex import Table
from hedgerow.dpp.rational import Rational, nearest
from hedgerow.dpp.results import Mass

_SIDES: dict[int, Any] = {-1: "below", 0: None, 1: "above"}


class Atom(NamedTuple):
    """An outcome, approached from one `side` along `axis`. If infinite there, it is a ray."""

    outcome: Any
    axis: int = 0
    side: int = 0

    @property
    def is_ray(self) -> bool:
        return len(self.outcome) > 0 and abs(self.outcome[self.axis]) == math.inf


class Tabulated(NamedTuple):
    table: Table
    atoms: list[Atom]
    method: str


def distribution(names: Sequence[str], masses: Sequence[tuple[Atom, Rational]]) -> list[Mass]:
    """The masses as probabilities, before any updating."""
    total = sum(mass for atom, mass in masses if not atom.is_ray)
    listed = []
    for atom, mass in masses if total else ():
        share = nearest(mass / total)
        outcome = {
            n: nearest(x) for n, x in zip(names, atom.outcome, strict=True) if abs(x) != math.inf
        }
        if atom.is_ray:
            end: Any = "+inf" if atom.outcome[atom.axis] > 0 else "-inf"
            listed.append(Mass(outcome, 0.0, end, names[atom.axis], share))
        else:
            listed.append(
                Mass(outcome, share, _SIDES[atom.side], names[atom.axis] if atom.side else None)
            )
    return listed
