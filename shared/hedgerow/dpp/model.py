"""From the lower bounds that a method proves to the answer to a query."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hedgerow.dpp import limits
from hedgerow.dpp.exact.solve import Proof, in_round_lots
from hedgerow.dpp.expectations import Expectation
from hedgerow.dpp.gambles import CERTAIN, Gamble, indicator, product
from hedgerow.dpp.language import read_query
from hedgerow.dpp.rational import Rational, nearest, round_down
from hedgerow.dpp.results import Answer, Certificate, Mass, Stake, Status, SureLoss, SureLossError
from hedgerow.errors import InputError

# An answer takes the status of the side that says least.
_WEAKEST_FIRST: Sequence[Status] = ("undefined", "uncertified", "unbounded", "certified", "exact")


class Bound(NamedTuple):
    """A proof that (h - value) w >= sum of stakes[j] * gamble j, at every outcome."""

    status: Status
    value: Rational | None = None
    stakes: Mapping[int, Rational] = {}
    distribution: list[Mass] | None = None


class Bounds(NamedTuple):
    """Lower bounds on a gamble and on its negative, since upper(h) = -lower(-h)."""

    of_gamble: Bound
    of_negative: Bound
    method: str
    notes: Sequence[str] = ()

    @property
    def never_positive(self) -> bool:
        return self.of_negative.value is not None and self.of_negative.value >= 0


class Model(ABC):
    """Accepted gambles that can be asked about."""

    variables: Mapping[str, Gamble]
    assumptions: list[str]
    likelihood: Gamble = CERTAIN

    @abstractmethod
    def bounds(
        self, gamble: Gamble, likelihood: Gamble, degree: int | None, deadline: limits.Deadline
    ) -> Bounds:
        """Bounds on E(gamble * likelihood) / E(likelihood), where the divisor is positive."""

    @abstractmethod
    def describe(self, index: int) -> tuple[str, str]:
        """An accepted gamble's text, and where it came from."""

    def read(self, query: str | Expectation) -> Expectation:
        if isinstance(query, str):
            return read_query(query, self.variables)
        if not isinstance(query, Expectation):
            raise InputError(f"a query is E(...) or P(...), not {query}")
        return query

    def ask(
        self, query: str | Expectation, degree: int | None = None, seconds: float = limits.SECONDS
    ) -> Answer:
        """The lower and upper value of E(...) or P(...), each with its certificate."""
        query, deadline = self.read(query), limits.Deadline(seconds)
        likelihood = self.likelihood_given(query)
        notes = []
        if likelihood is not CERTAIN:
            evidence = self.bounds(likelihood, CERTAIN, degree, deadline)
            if evidence.never_positive:
                return self._undefined(query, evidence.method)
            notes = _regular_extension(evidence.of_gamble)
        floors = self.bounds(query.gamble, likelihood, degree, deadline)
        low, high = floors.of_gamble, floors.of_negative
        if low.value is not None and high.value is not None and low.value > -high.value:
            # Both are proved, so no distribution gives the likelihood a positive expectation.
            if not _close(low.value, -high.value):
                if likelihood is not CERTAIN:
                    return self._undefined(query, floors.method)
                stakes = Counter(low.stakes) + Counter(high.stakes)
                raise self.sure_loss(Proof(low.value + high.value, stakes))
            notes.append("The beliefs conflict, but by no more than rounding error.")
            under, over = -high.value, -low.value
            low, high = Bound("certified", under, low.stakes), Bound("certified", over, high.stakes)
        return self._answer(query, low, high, floors.method, [*notes, *floors.notes])

    def likelihood_given(self, query: Expectation) -> Gamble:
        condition = CERTAIN if query.given is None else indicator(query.given)
        return product(condition, self.likelihood)

    def stakes(self, stakes: Mapping[int, Rational]) -> list[Stake]:
        return [Stake(*self.describe(j), nearest(y), str(y)) for j, y in sorted(stakes.items())]

    def sure_loss(self, loss: Proof) -> SureLossError:
        value, stakes = in_round_lots(loss)
        return SureLossError(SureLoss(round_down(value), self.stakes(stakes)))

    def _undefined(self, query: Expectation, method: str) -> Answer:
        note = "The condition has upper probability zero, so nothing follows from it."
        return self._answer(query, Bound("undefined"), Bound("undefined"), method, [note])

    def _answer(
        self, query: Expectation, low: Bound, high: Bound, method: str, notes: list[str]
    ) -> Answer:
        lower, below = self._side(low, 1)
        upper, above = self._side(high, -1)
        status = min(below.status, above.status, key=_WEAKEST_FIRST.index)
        return Answer(
            query.text, lower, upper, status, method, below, above, self.assumptions, notes
        )

    def _side(self, floor: Bound, sign: int) -> tuple[float | None, Certificate]:
        if floor.value is None:
            return None, Certificate(floor.status)
        value = round_down(floor.value)
        if value == -math.inf:
            return None, Certificate("uncertified")
        bound, stakes = str(sign * floor.value), self.stakes(floor.stakes)
        # Adding zero turns -0.0 into 0.0.
        return sign * value + 0.0, Certificate(floor.status, bound, stakes, floor.distribution)


def _close(a: Rational, b: Rational) -> bool:
    return abs(a - b) <= 1e-9 * max(abs(a), abs(b), 1)


def _regular_extension(evidence: Bound) -> list[str]:
    if evidence.value is not None and evidence.value > 0:
        return []
    verb = "is" if evidence.status == "exact" else "may be"
    return [
        f"The condition's lower probability {verb} zero, so this is the regular extension: "
        "the bounds over the distributions that give it a positive probability."
    ]
