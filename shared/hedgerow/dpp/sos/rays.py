"""Proves that there is no finite bound, by finding where the payoff outruns every gamble.

A bound m with stakes y needs the slack, payoff - m weight - y . gambles, to be nowhere negative.
Along a ray the slack is a polynomial in the distance, so its top coefficient is at least zero.
That is linear in m and y, and so is its value at a point.

Suppose that a mixture of these has no weight, and no gamble below zero. If its payoff is negative,
no m and y will do. If its payoff is zero, so is each coefficient in it. The next coefficient of
each of those rays is then the top one, and joins the search.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hedgerow.dpp.exact.simplex import Table, minimise
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.polynomials import Substitution
from hedgerow.dpp.rational import ONE, ZERO, Rational
from hedgerow.dpp.sos import frames, paths
from hedgerow.dpp.sos.patches import Patch

# The coefficients of one power of the distance: in the payoff, the weight and each gamble.
Term = tuple[Rational, ...]
Expansion = tuple[Term, ...]

_MOST_PATHS = 400
_MOST_ROUNDS = 12


def _expansions(
    patches: Sequence[Patch], walk: Callable[[Patch], Iterator[paths.Path]], deadline: Deadline
) -> Iterator[Expansion]:
    """For each path, its terms that are not all zero, from the highest power down."""
    walked = ((patch, path) for patch in patches for path in walk(patch))
    for patch, path in itertools.islice(walked, _MOST_PATHS):
        deadline.check()
        along = list(map(Substitution(path), (patch.payoff, patch.weight, *patch.gambles)))
        powers = sorted({power for p in along for (power,) in p.terms}, reverse=True)
        if powers:
            yield tuple(tuple(p.coefficient(0, power) for p in along) for power in powers)


def _weightless_mixture(
    terms: Sequence[Term], counted: Sequence[Rational], deadline: Deadline
) -> list[Term]:
    """The terms of a mixture with no weight, gain or losing gamble, whose `counted` sum is 1."""
    payoff, weight, *gambles = np.array(terms, dtype=object).T
    rows = np.array([-payoff, weight, -weight, *gambles])
    table = Table(rows, np.full(len(terms), ZERO), np.array(counted, dtype=object))
    return [terms[column] for column in minimise(table, deadline).masses]


def _along_valleys(patch: Patch) -> Iterator[paths.Path]:
    """Rays on which the payoff or a gamble is level across one axis, as (x - 2y)^2 is on x = 2y."""
    polynomials = dict.fromkeys([patch.payoff, *patch.gambles])
    slopes = dict.fromkeys(p.derivative(axis) for p in polynomials for axis in p.axes)
    valleys = [slope for slope in slopes if len(slope.axes) > 1]
    return paths.rays(patch.cell, valleys) if valleys else iter(())


def is_unbounded(patches: Sequence[Patch], deadline: Deadline) -> bool:
    rays = list(_expansions(patches, lambda patch: paths.rays(patch.cell), deadline))
    if not rays:
        return False
    weightless = [patch for patch in patches if not patch.weight.terms]
    points = list(_expansions(weightless, lambda patch: paths.points(patch.cell), deadline))
    if _outruns(rays, points, deadline):
        return True
    frame = frames.candidates(patches)[0]
    points += _expansions(weightless, lambda patch: paths.points(patch.cell, frame), deadline)
    return _outruns([*rays, *_expansions(patches, _along_valleys, deadline)], points, deadline)


def _outruns(rays: list[Expansion], points: list[Expansion], deadline: Deadline) -> bool:
    known = dict.fromkeys(point for (point,) in points)
    for _ in range(_MOST_ROUNDS):
        known |= dict.fromkeys(ray[0] for ray in rays)
        terms = list(known)
        if _weightless_mixture(terms, [-term[0] for term in terms], deadline):
            return True
        with_more = {ray[0] for ray in rays if len(ray) > 1}
        counted = [ONE if term in with_more else ZERO for term in terms]
        if not (vanishing := set(_weightless_mixture(terms, counted, deadline))):
            break
        rays = [ray[1:] if ray[0] in vanishing and len(ray) > 1 else ray for ray in rays]
    return False
