"""Climbs the hierarchy one degree at a time, and keeps the best bound that was certified."""

from collections.abc import Iterator, Sequence

from hedgerow.dpp import limits
from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import NoOutcomeError, Region
from hedgerow.dpp.rational import ZERO
from hedgerow.dpp.results import Bound
from hedgerow.dpp.sos.counterexamples import is_unbounded
from hedgerow.dpp.sos.identities import size
from hedgerow.dpp.sos.patches import Patch, patches_of, stakeless_bound

# Unless a degree is asked for, the second rung is climbed only if it is this small.
_CHEAP_SIDE, _CHEAP_UNKNOWNS = 21, 3_000


def _degrees(patches: Sequence[Patch], asked: int | None) -> list[int]:
    least = max(1, *(p.degree for patch in patches for p in set(patch.polynomials)))
    limits.within(least, limits.SOS_DEGREE, "the degree of the polynomials")
    on_intervals = all(len(p.cell.free_axes) <= 1 and not p.cell.signs for p in patches)
    # Farkas's lemma and the Markov-Lukacs theorem: in these cases the first rung is the last.
    if least == 1 or on_intervals:
        degrees = [least]
    else:
        least += least % 2
        if asked is None:
            side, unknowns, _ = size(patches, least + 2)
            asked = least + 2 if side <= _CHEAP_SIDE and unknowns <= _CHEAP_UNKNOWNS else least
        degrees = list(range(least, max(asked, least) + 2, 2))
    side, unknowns, pairs = size(patches, degrees[-1])
    limits.within(side, limits.SOS_GRAM_SIDE, f"the side of a Gram matrix at degree {degrees[-1]}")
    limits.within(unknowns, limits.SOS_UNKNOWNS, f"unknowns at degree {degrees[-1]}")
    limits.within(pairs, limits.SOS_PAIRS, f"pairs of unknowns at degree {degrees[-1]}")
    return degrees


def _proofs(
    patches: Sequence[Patch], degree: int, deadline: Deadline, ceiling: float | None = None
) -> Iterator[Proof]:
    # Imported here because cvxpy takes most of a second to load.
    from hedgerow.dpp.sos.search import proofs

    return proofs(patches, degree, ceiling, deadline)


class _Side:
    """The best bound so far under one payoff."""

    def __init__(self, patches: list[Patch], deadline: Deadline) -> None:
        self.patches, self.deadline = patches, deadline
        if (value := stakeless_bound(patches)) is not None:
            self.bound = Bound("certified", value)
        else:
            self.bound = Bound("unbounded" if is_unbounded(patches, deadline) else "uncertified")

    def climb(self, degree: int) -> None:
        if self.bound.status != "unbounded":
            for proof in _proofs(self.patches, degree, self.deadline):
                if self.bound.value is None or proof.value > self.bound.value:
                    self.bound = Bound("certified", *proof)


def bounds(
    regions: Sequence[Region], signs: Sequence[int], degree: int | None, deadline: Deadline
) -> list[Bound]:
    patches = patches_of(regions, deadline)
    degrees = _degrees(patches, degree)
    signed = ([p._replace(payoff=p.payoff.times(sign)) for p in patches] for sign in signs)
    sides = [_Side(each, deadline) for each in signed]
    notes = []
    for reached in degrees:
        try:
            for side in sides:
                side.climb(reached)
        except limits.TimeLimitError as error:
            notes.append(f"These are the bounds that were certified when {error}.")
            break
    if any(side.bound.status == "uncertified" for side in sides):
        notes.append("Where a bound is missing none could be certified, though one may exist.")
    method = f"sum of squares, degree {reached}"
    return [side.bound._replace(method=method, notes=notes) for side in sides]


def sure_loss(regions: Sequence[Region], degree: int | None, deadline: Deadline) -> Proof | None:
    """A positive floor under the gamble that pays nothing."""
    patches = [p._replace(payoff=p.payoff.times(ZERO)) for p in patches_of(regions, deadline)]
    if not patches:
        raise NoOutcomeError
    degrees = _degrees(patches, degree)
    if patches[0].gambles and (proof := _loss(patches, degrees, deadline)) is None:
        return None
    stakeless = [patch._replace(gambles=()) for patch in patches]
    if all(patch.cell.signs for patch in patches) and _loss(stakeless, degrees, deadline):
        raise NoOutcomeError
    return proof if patches[0].gambles else None


def _loss(patches: Sequence[Patch], degrees: list[int], deadline: Deadline) -> Proof | None:
    found = (proof for degree in degrees for proof in _proofs(patches, degree, deadline, 1.0))
    return next((proof for proof in found if proof.value > 0), None)
