"""What every rule reads and writes, and the bookkeeping that they share."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hedgerow.aggregation.games import GAME, Game, capped, loss, stored_game
from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import starts_of
from hedgerow.engine.native import (
    Record,
    address_of,
    aligned_zeros,
    array_at,
    call,
    entry_point,
    location,
    record_at,
    structure,
)
from hedgerow.fastmath import exp, log

# Sums run over the steps on which the expert was awake.
EXPERT_FIELDS = [
    ("prior", "f8"),  # zero until the expert is first scored
    ("learner_loss", "f8"),  # had no outcome been late
    ("delay", "f8"),  # what late outcomes added to the learner's loss
    ("steps", "i8"),
    ("family", "i4"),  # these two place the expert within a stage
    ("stream", "i4"),
]
# For rules that keep logarithms: the weight is the prior times exp(η x score).
SCORE_FIELDS = [("score", "f8"), ("regret", "f8")]
LEARNER_FIELDS = [("total_prior", "f8"), ("named", "i8")]


class Steps(NamedTuple):
    """Step i has the entries `starts[i]:starts[i + 1]`, one for each expert that may be awake."""

    starts: np.ndarray
    learners: np.ndarray
    """Per step, the row of its learner."""
    outcomes: np.ndarray
    """Per step. NaN asks for a forecast, and changes nothing."""
    experts: np.ndarray
    """Per entry, the row of its expert."""
    advice: np.ndarray
    """Per entry. NaN is asleep."""
    priors: np.ndarray


class Merged(NamedTuple):
    forecasts: np.ndarray
    """Per step. NaN with nobody awake."""
    losses: np.ndarray
    shares: np.ndarray
    """Per entry, its part of the weight behind the forecast."""


class Rule:
    """A way of merging advice, with a bound on the regret against each expert.

    Its kernels take a `ROUND`. `forecast` changes nothing else, and `learn` goes on from its
    working.
    """

    dtypes: tuple[np.dtype, np.dtype]
    """Of an expert's record and a learner's. Both start as zeros."""
    former: tuple[np.dtype | None, np.dtype | None] = None, None
    """What to read them as from state of format 1, if that was learned under another rule."""
    forecast: Any
    learn: Any

    def __init__(self, game: Game, eta: float = 0.0, c: float = 1.0, share: float = 0.0) -> None:
        self.game, self.eta, self.c, self.share = game, eta, c, share

    def run(
        self,
        steps: Steps,
        experts: np.ndarray,
        learners: np.ndarray,
        out: Merged | None = None,
        earlier: int = 0,
    ) -> Merged:
        """Forecast each step in turn, and then learn its outcome.

        Time is counted in forecasts, of which there were `earlier` ones.
        """
        count, round = len(steps.outcomes), Round(self)
        round.record["time"] = earlier + 1
        round.widen(int(np.diff(steps.starts[: count + 1]).max(initial=0)))
        merged = out or Merged(np.empty(count), np.empty(count), np.empty(len(steps.advice)))
        arrays = [np.ascontiguousarray(a, type) for a, type in zip(steps, _STEPS, strict=True)]
        addresses = tuple(map(location, (*arrays, *merged, experts, learners)))
        _run(round.address, count, learners.itemsize, addresses)
        return merged

    def context(self) -> Any:
        """What its kernels need besides a `ROUND`, at an `address`."""

    def pool(self, learners: np.ndarray) -> dict[str, tuple[float, float]]:
        """The regret and the bound against the experts that it adds, summed over the learners."""
        return {}

    def regrets(self, experts: np.ndarray) -> np.ndarray:
        """The learner's loss less each expert's, had no outcome been late."""
        return experts["regret"]

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        """The most that each of those regrets can be, given the record of the expert's learner."""
        raise NotImplementedError


ROUND = structure(
    forecast_kernel="i8",
    learn_kernel="i8",
    game=GAME,
    **dict.fromkeys(["eta", "c", "share"], "f8"),
    # Addresses: of all experts' records, of the learner's, and of the arrays of `Entries`.
    **dict.fromkeys(["experts", "learner", "rows", "advice", "priors", "shares"], "i8"),
    size="i8",
    context="i8",
    wants_shares="?",
    time="f8",  # 0 if it is not known, and infinite for any time long after the latest outcome
    **dict.fromkeys(["outcome", "forecast", "loss"], "f8"),
    # The rule's working.
    **dict.fromkeys(["scratch", "capacity", "awake"], "i8"),
    **dict.fromkeys(["top", "total", "first_prior"], "f8"),
)
"""One step of a rule."""

_STEPS = (np.int64, np.int32, np.float64, np.int32, np.float64, np.float64)
_ROW, _INDEX, _WHOLE, _NUMBER = map(np.dtype, ("i4", "u8", "i8", "f8"))
# The arrays of scratch space that the greediest rule takes, and the further experts that it adds.
_ARRAYS, _SPARE = 16, 8
_entry_point = cache(entry_point)


class Round:
    """A `ROUND`, with room for its entries."""

    def __init__(self, rule: Rule) -> None:
        self.record = np.zeros((), ROUND)
        self.address = location(self.record)
        self.record["forecast_kernel"] = _entry_point(rule.forecast, ROUND)
        self.record["learn_kernel"] = _entry_point(rule.learn, ROUND)
        self.record["game"], self.record["wants_shares"] = stored_game(rule.game), True
        self.record["eta"], self.record["c"], self.record["share"] = rule.eta, rule.c, rule.share
        self.use(rule.context())

    def use(self, context: Any) -> None:
        self.context, self.record["context"] = context, context.address if context else 0

    def widen(self, size: int) -> None:
        """Make room for this many entries."""
        size += -size % 8
        self._scratch = aligned_zeros(_ARRAYS * (size + _SPARE), _NUMBER)
        self.rows, (self.priors, self.shares) = np.zeros(size, _ROW), np.zeros((2, size))
        self.record["capacity"], self.record["scratch"] = size, location(self._scratch)
        for name in ("rows", "priors", "shares"):
            self.record[name] = location(getattr(self, name))


@tight
def _run(address: int, count: int, learner_size: int, addresses: tuple[int, ...]) -> None:
    starts, learners, outcomes, rows, advice, priors, forecasts, losses, shares = addresses[:9]
    round = record_at(address, ROUND)
    round.experts = addresses[9]
    for step in range(count):
        first, end = array_at(starts + 8 * step, 2, _WHOLE)
        round.learner = addresses[10] + learner_size * array_at(learners, count, _ROW)[step]
        round.size, round.rows, round.advice = end - first, rows + 4 * first, advice + 8 * first
        round.priors, round.shares = priors + 8 * first, shares + 8 * first
        array_at(forecasts, count, _NUMBER)[step] = play_forecast(round)
        round.time += not math.isnan(round.forecast)
        outcome = array_at(outcomes, count, _NUMBER)[step]
        array_at(losses, count, _NUMBER)[step] = play_outcome(round, outcome)


@formula
def play_forecast(round: Record) -> float:
    """The forecast, or NaN with nobody awake."""
    round.forecast = np.nan
    call(round.forecast_kernel, (address_of(round),))
    return round.forecast


@formula
def play_outcome(round: Record, outcome: float) -> float:
    """Learn the outcome of the last forecast. Returns the loss, or NaN if either is missing."""
    round.outcome, round.loss = outcome, np.nan
    if not math.isnan(outcome + round.forecast):
        call(round.learn_kernel, (address_of(round),))
    return round.loss


def weights_if_awake(
    rule: Rule, experts: np.ndarray, learners: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The weights that these experts would have if they were all to wake, learner by learner."""
    rows_of_learners = experts["stream"][rows]
    order = np.argsort(rows_of_learners, kind="stable")
    steps = Steps(
        starts_of(np.bincount(rows_of_learners, minlength=len(learners))),
        np.arange(len(learners), dtype=np.int32),
        np.full(len(learners), np.nan),
        rows[order].astype(np.int32),
        np.zeros(len(rows)),
        experts["prior"][rows[order]],
    )
    weights = np.empty(len(rows))
    weights[order] = rule.run(steps, experts, learners).shares
    return weights


def own_losses(rule: Rule, experts: np.ndarray) -> np.ndarray:
    """What each expert has lost. Rounding must not make a perfect one's negative."""
    return np.maximum(experts["learner_loss"] - rule.regrets(experts), 0)


def regrets_and_bounds(
    rule: Rule, experts: np.ndarray, learners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The regret of the forecasts that were issued, and its bound.

    A rule learns a late outcome as if the advice had just been given. Its own bound covers the
    forecasts that it would then have made, and `delay` is what the issued ones lost beyond those.
    """
    delay = experts["delay"]
    return rule.regrets(experts) + delay, rule.bounds(experts, learners) + np.maximum(delay, 0)


class Entries(NamedTuple):
    """A step's experts. Advice is NaN where they sleep."""

    rows: np.ndarray
    advice: np.ndarray
    priors: np.ndarray
    shares: np.ndarray


class Awake(NamedTuple):
    """Scratch space: the awake experts of one step, packed together."""

    entries: np.ndarray
    rows: np.ndarray
    advice: np.ndarray
    priors: np.ndarray
    weights: np.ndarray


@formula
def entries_of(round: Record) -> Entries:
    return Entries(
        array_at(round.rows, round.size, _ROW),
        array_at(round.advice, round.size, _NUMBER),
        array_at(round.priors, round.size, _NUMBER),
        array_at(round.shares, round.size, _NUMBER),
    )


@formula
def scratch(round: Record, first: int, count: int) -> np.ndarray:
    """Rows of scratch space. `Awake` has the first five."""
    width = round.capacity + _SPARE
    return array_at(round.scratch + 8 * first * width, (count, width), _NUMBER)


@formula
def awake_of(round: Record) -> Awake:
    room = scratch(round, 0, 5)
    entries = array_at(address_of(room[0]), round.size, _INDEX)
    return Awake(
        entries, array_at(address_of(room[1]), round.size, _INDEX), room[2], room[3], room[4]
    )


@formula
def wake(game: Game, round: Record, awake: Awake) -> int:
    """Gather a step's awake experts with their capped advice, and count them."""
    given, count = entries_of(round), 0
    for entry in range(len(given.advice)):
        # Written regardless and kept only if awake: a branch here would be unpredictable.
        awake.entries[np.uint64(count)] = entry
        count += not math.isnan(given.advice[entry])
    for k in range(count):
        awake.rows[k] = given.rows[awake.entries[k]]
        awake.priors[k] = given.priors[awake.entries[k]]
        awake.advice[k] = capped(game, given.advice[awake.entries[k]])
    if round.wants_shares:
        given.shares[:] = 0.0
    round.awake = count
    return count


@formula
def still_awake(round: Record, awake: Awake) -> int:
    """The count of `wake`. An expert that was new has since been given a row."""
    rows, count = entries_of(round).rows, round.awake
    for k in range(count):
        awake.rows[k] = rows[awake.entries[k]]
    return count


@formula
def mean_advice(round: Record, awake: Awake, count: int) -> float:
    """The weighted mean. Each entry's part of the weight goes into its share."""
    # Summing differences gives unanimous advice back exactly.
    total, offset, shares = 0.0, 0.0, entries_of(round).shares
    for k in range(count):
        total += awake.weights[k]
        offset += awake.weights[k] * (awake.advice[k] - awake.advice[0])
    for k in range(count * round.wants_shares):
        shares[awake.entries[k]] = awake.weights[k] / total
    return awake.advice[0] + offset / total


@formula
def attend(expert: Any, learner: Any, prior: float, ours: float) -> None:
    """Count a step on which the expert was awake, and the learner lost `ours`."""
    if expert.steps == 0:
        expert.prior = prior
        learner.total_prior += prior
    expert.steps += 1
    expert.learner_loss += ours


@formula
def charge(
    game: Game, expert: Any, learner: Any, prior: float, advice: float, outcome: float, ours: float
) -> float:
    """`attend`, adding to the regret too. Returns what the expert lost."""
    attend(expert, learner, prior, ours)
    theirs = loss(game, outcome, advice)
    expert.regret += ours - theirs
    return theirs


@formula
def share_weight(awake: Awake, count: int, experts: np.ndarray, share: float, eta: float) -> None:
    """Fixed share: spread a part of the awake experts' weight among them, by their priors."""
    top = -np.inf
    for k in range(count):
        top = max(top, experts[awake.rows[k]].score)
    weight, prior = 0.0, 0.0
    for k in range(count):
        expert = experts[awake.rows[k]]
        awake.weights[k] = exp(eta * (expert.score - top))
        weight += expert.prior * awake.weights[k]
        prior += expert.prior
    for k in range(count):
        mixed = (1 - share) * awake.weights[k] + share * weight / prior
        experts[awake.rows[k]].score = top + log(mixed) / eta
