"""Bounds on curved gambles, through piecewise-linear envelopes that are refined to a tolerance.

A gamble that is accepted is replaced by an envelope above it, and the query's by one below. So
whatever is proved of the envelopes holds for the gambles. Each round then cuts the intervals on
which the distribution that attains the bound finds an envelope furthest from its gamble.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hedgerow.dpp.cells import Cell, Interval, overlay
from hedgerow.dpp.enclosures import Line, Span
from hedgerow.dpp.exact.tables import is_linear
from hedgerow.dpp.gambles import Event, Gamble, Node, evaluate, gamble, indicator, maximum
from hedgerow.dpp.inference import Goal
from hedgerow.dpp.limits import Deadline, TimeLimitError
from hedgerow.dpp.pieces import Piece, Problem, Splitter
from hedgerow.dpp.rational import ONE, ZERO, Rational, nearest, rational, show
from hedgerow.dpp.results import Bound, Mass, Status
from hedgerow.errors import InputError

if TYPE_CHECKING:
    from hedgerow.dpp.model import Model

METHOD = "piecewise-linear envelopes"
# An envelope may be this far from its gamble on average, as a share of the gamble's size.
TOLERANCE = 1e-6
_MOST_ROUNDS, _MOST_STRIPS = 30, 1500
# With no distribution to follow, or where there is no line yet, strips are cut up to this many.
_BLIND_STRIPS, _OPEN_STRIPS = 16, 200
_OPEN_ROUNDS = 6
_FAR = 1e40


class Strip(NamedTuple):
    """An interval, the parts of the gamble that are linear on it, and the envelope's line."""

    interval: Interval
    known: Mapping[Node, Line]
    line: Line | None


class Envelope:
    """Lines below a gamble in one variable, where the `events` hold."""

    def __init__(self, term: Gamble, events: Sequence[Event], deadline: Deadline) -> None:
        (variable,) = term.variables
        self.term, self.variable, self.deadline = term, Gamble("var", value=variable), deadline
        self.name = variable.name
        self._splitter = Splitter([variable], deadline)
        own = [e for e in events if e.variables == term.variables and e.degree <= 1]
        cells = self._splitter.domain(own)
        parts: list[tuple[Cell, dict[Node, Line]]] = [(cell, {}) for cell in cells]
        for node, pieces in self._linear_parts(term, cells):
            parts = [
                (cell, {**known, node: (line.constant, line.coefficient(0))})
                for cell, known, line in overlay(parts, pieces, deadline)
            ]
        self.is_exact = all(term in known for _, known in parts)
        parts.sort(key=lambda part: part[0].box)
        self._lay([s for cell, known in parts for s in self._strips(cell.box[0], known, [ZERO])])
        for _ in range(_OPEN_ROUNDS):
            if len(self.strips) < _OPEN_STRIPS:
                self.cut({i: [] for i, strip in enumerate(self.strips) if not strip.line})

    def _linear_parts(self, node: Node, cells: list[Cell]) -> Iterator[tuple[Node, list[Piece]]]:
        if not node.is_curved:
            pieces = [piece for cell in cells for piece in self._splitter.split(node, cell)]
            if is_linear(pieces):
                yield node, pieces
                return
        for arg in node.args:
            yield from self._linear_parts(arg, cells)

    def _strips(
        self, interval: Interval, known: Mapping[Node, Line], cuts: Sequence[Rational]
    ) -> Iterator[Strip]:
        start, end = interval
        inner = sorted({x for x in cuts if start[0] < x < end[0]})
        starts, ends = [start, *((x, 0) for x in inner)], [*((x, -1) for x in inner), end]
        for low, high in zip(starts, ends, strict=True):
            self.deadline.check()
            yield Strip((low, high), known, Span(low[0], high[0], known).enclose(self.term).below)

    def _lay(self, strips: list[Strip]) -> None:
        self.strips = strips
        self.open = [strip.interval for strip in strips if not strip.line]
        lines = [(strip.interval, strip.line) for strip in strips]
        self.gamble = None if self.open else Gamble("lines", (self.variable,), lines)

    def cut(self, chosen: Mapping[int, Sequence[Rational]]) -> bool:
        """Cuts each chosen strip at these places and in four. False if that changes nothing."""
        strips: list[Strip] = []
        for i, strip in enumerate(self.strips):
            cuts = [*chosen[i], *_quarters(strip.interval)] if i in chosen else []
            strips += self._strips(strip.interval, strip.known, cuts) if cuts else [strip]
        if is_finer := len(self.strips) < len(strips) <= _MOST_STRIPS:
            self._lay(strips)
        return is_finer

    def faults(self, masses: Sequence[Mass]) -> tuple[float, float, dict[int, list[Rational]]]:
        """The means of the gap and of the gamble, over the tolerance, and the strips to cut."""
        starts, ends = np.array([[float(x) for x, _ in s.interval] for s in self.strips]).T
        places, weights = np.array(list(map(self._atom, masses))).T
        which = np.maximum(np.searchsorted(starts, places, side="right") - 1, 0)
        weights = weights * ((starts[which] <= places) & (places <= ends[which]))
        intercepts, slopes = np.array([self.strips[i].line for i in which]).astype(float).T
        values = intercepts + slopes * places
        gaps = evaluate(self.term, {self.name: places}) - values
        gaps = weights * np.where(np.isfinite(gaps), gaps, 1 + np.abs(values))
        allowed = TOLERANCE * weights @ (np.abs(values) + np.abs(slopes * places) / 100) + 1e-12
        chosen: dict[int, list[Rational]] = {}
        # A ray's gap can be vast, and must not hide the others.
        least = max(allowed, gaps[np.abs(places) < _FAR].sum() / 4) / len(gaps)
        for j in np.flatnonzero(gaps > least).tolist():
            i, limit = int(which[j]), masses[j].limit
            chosen.setdefault(i, []).extend([] if limit else [rational(places[j])])
            # An atom at the edge of a strip would only cross to its neighbour.
            for step, edge in ((-1, starts[i]), (1, ends[i])):
                chosen.setdefault(i + step * math.isclose(edge, places[j]), [])
        return gaps.sum() / allowed, (gaps.sum() + weights @ values) / allowed, chosen

    def _atom(self, mass: Mass) -> tuple[float, float]:
        """A place and a weight. Mass that escapes to infinity counts as an atom far out."""
        if self.name not in mass.outcome:
            return (_FAR if mass.limit == "+inf" else -_FAR), (mass.moment or 0) / _FAR
        x = mass.outcome[self.name]
        step = {"below": -1, "above": 1}.get(mass.limit or "", 0) * (mass.variable == self.name)
        return x + step * (1e-13 * abs(x) + 1e-300), mass.probability


def _quarters(interval: Interval) -> list[Rational]:
    (low, _), (high, _) = interval
    if high == math.inf:
        return [low + max(abs(low), ONE) * times for times in (1, 3)]
    if low == -math.inf:
        return [high - max(abs(high), ONE) * times for times in (1, 3)]
    return [low + (high - low) * k / 4 for k in (1, 2, 3)] if low < high else []


class Relaxation:
    """A gamble, with each term that is not linear replaced by an envelope below it."""

    def __init__(
        self, whole: Gamble, events: Sequence[Event], is_alone: bool, deadline: Deadline
    ) -> None:
        """If its variable `is_alone` in the problem, polynomials get envelopes too."""
        terms = [whole] if is_alone else list(_terms(whole))
        is_wanted = [bool(t.is_curved or (is_alone and t.degree > 1)) for t in terms]
        self.envelopes = [
            Envelope(t, events, deadline) for t in itertools.compress(terms, is_wanted)
        ]
        self._plain = [term for term, wanted in zip(terms, is_wanted, strict=True) if not wanted]

    @property
    def gamble(self) -> Gamble | None:
        """None if some envelope is open."""
        terms = [*self._plain, *(envelope.gamble for envelope in self.envelopes)]
        closed = tuple(term for term in terms if term is not None)
        return Gamble("+", closed) if len(closed) == len(terms) else None


def _terms(node: Node, factor: Rational = ONE) -> Iterator[Gamble]:
    """A sum as terms, of which each that is curved has one variable."""
    first, last = node.args[:1], node.args[-1:]
    if not node.is_curved or len(node.variables) == 1:
        yield gamble(node) * factor
    elif node.op in ("+", "neg"):
        for arg in node.args:
            yield from _terms(arg, -factor if node.op == "neg" else factor)
    elif node.op == "*" and len(node.args) == 2 and first[0].op == "number":
        yield from _terms(last[0], factor * first[0].value)
    elif node.op in ("*", "/") and len(node.args) == 2 and last[0].op == "number":
        number = last[0].value
        yield from _terms(first[0], factor * (number if node.op == "*" else 1 / number))
    else:
        raise InputError(
            f"{node} has several variables, but a term with log, sqrt, exp or a real divisor takes "
            "one: write log(x / y) as log(x) - log(y), and x / y > 2 as x > 2 * y"
        )


def bound(model: "Model", problem: Problem, goal: Goal, deadline: Deadline) -> Bound:
    """The lower bound of a goal whose only sign is 1."""
    payoff, likelihood, *_ = goal
    events, is_alone = problem.assumptions, len(problem.variables) == 1
    factors = likelihood.args if likelihood.op == "*" else [likelihood]
    seen = [gamble(factor) != 0 for factor in factors]
    query = Relaxation(payoff, [*events, *seen], is_alone, deadline)
    # An envelope above a gamble is minus one below its negative.
    negatives = [Relaxation(-each, events, is_alone, deadline) for each in problem.gambles]
    accepted = [e for each in negatives for e in each.envelopes if not e.is_exact]
    notes = [
        f"A gamble of {view.source} is not used: no linear bound was found {_opening(envelope)}"
        for view, negative in zip(model.accepted, negatives, strict=True)
        for envelope in negative.envelopes
        if envelope.open
    ]
    relaxed = _relaxed(problem, negatives)

    def solve(target: Gamble) -> Bound:
        return model.solve(relaxed, goal._replace(gamble=target), deadline)[0]

    if (target := query.gamble) is None:
        envelope = next(each for each in query.envelopes if each.open)
        escapes = _escapes(envelope, per_unit=True) if is_alone and not accepted else ()
        is_unbounded = any(_can_be_positive(solve(-each)) for each in escapes)
        note = f"A side is open, because no linear bound was found {_opening(envelope)}"
        return Bound("unbounded" if is_unbounded else "uncertified", method=METHOD, notes=[note])

    best, gap = Bound("uncertified"), 0.0
    for _ in range(_MOST_ROUNDS):
        try:
            if accepted and (loss := model.find_sure_loss(relaxed, deadline)):
                raise model.sure_loss(loss)
            found = solve(target)
        except TimeLimitError:
            if best.value is None:
                raise
            break
        if best.value is None or (found.value is not None and found.value > best.value):
            best = found
        is_finer, gap = False, 0.0
        for envelope in (*query.envelopes, *accepted):
            if found.distribution and not envelope.open:
                own, mean, chosen = envelope.faults(found.distribution)
                if is_alone and envelope in accepted:
                    # The envelope is good enough if the distribution fits the gamble itself.
                    own = min(own, mean)
                gap = max(gap, own)
                is_finer |= own > 1 and envelope.cut(chosen)
            elif not envelope.open:
                gap, count = math.inf, len(envelope.strips)
                is_finer |= count < _BLIND_STRIPS and envelope.cut(dict.fromkeys(range(count), ()))
        if not is_finer:
            break
        target, relaxed = (
            gamble(query.gamble),
            _relaxed(problem, negatives) if accepted else relaxed,
        )
    if gap > 1 and best.value is not None:
        notes.append("An envelope did not reach its tolerance, so the true bound may be tighter.")
    status: Status = "certified" if best.status == "exact" else best.status
    if status == "unbounded" and (inexact := [e for e in query.envelopes if not e.is_exact]):
        # The mean can be infinite, and then the question is whether the payoff is bounded.
        if not (is_alone and _escapes(inexact[0], per_unit=False)):
            status = "uncertified"
        notes.append(f"A side is open. `assume` a range for {inexact[0].name} to close it.")
    if status == "unbounded" and accepted:
        status = "uncertified"
        notes.append("A side is open, though the curved gambles may bound it: `assume` a range.")
    return best._replace(status=status, method=METHOD, notes=[*notes, *best.notes])


def _relaxed(problem: Problem, negatives: Sequence[Relaxation]) -> Problem:
    """A gamble with no envelope above it becomes zero, which says nothing."""
    below = (each.gamble for each in negatives)
    return problem._replace(gambles=[gamble(0) if each is None else -each for each in below])


def _opening(envelope: Envelope) -> str:
    """Where an envelope has no line, and the assumption that would close it."""
    name, wanted = envelope.name, []
    (low, _), (high, _) = envelope.open[0][0], envelope.open[-1][1]
    first, last = envelope.strips[0], envelope.strips[-1]
    if not first.line:
        wanted.append((f"towards {name} = {_shown(low)}", f"{name} >= LOW"))
    if not last.line:
        wanted.append((f"towards {name} = {_shown(high)}", f"{name} <= HIGH"))
    if not wanted:
        return f"between {name} = {_shown(low)} and {_shown(high)}: `assume` a range without these."
    where, events = (" and ".join(part) for part in zip(*wanted, strict=True))
    return f"{where}. State `assume {events}` to close it."


def _shown(end: Rational) -> str:
    return show(end) if abs(end) != math.inf else "infinity" if end > 0 else "minus infinity"


def _escapes(envelope: Envelope, per_unit: bool) -> list[Gamble]:
    """For each end at which the payoff falls without limit, a gamble that pays only there.

    At an infinite end, the fall may be counted `per_unit` of the variable.
    """
    x, steps, found = envelope.variable, np.array([1, 2, 4]), []
    for end, outward in ((0, -1), (-1, 1)):
        edge = envelope.strips[end].interval[end][0]
        if abs(edge) == math.inf:
            places, pays = outward * 1e18**steps, maximum(outward * x - 10**12, 0)
        else:
            size = abs(nearest(edge))
            places = nearest(edge) - outward * (size * 1e-3**steps if size else 1e-18**steps)
            pays = indicator(abs(x - edge) < rational(1e-9) * max(abs(edge), 1))
        falls = -evaluate(envelope.term, {envelope.name: places})
        falls /= np.maximum(abs(places), 1) ** per_unit
        if falls[2] >= 1.5 * falls[1] >= 2.25 * falls[0] > 0:
            found.append(pays)
    return found


def _can_be_positive(of_negative: Bound) -> bool:
    is_tight = of_negative.status == "exact" and (of_negative.value or 0) < 0
    return is_tight or of_negative.status == "unbounded"
