"""What every rule reads and writes, and the bookkeeping that they share."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from hedgerow.aggregation.games import Game, capped, loss
from hedgerow.compiled import inline
from hedgerow.engine.columns import frozen, starts_of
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


def blank_results(steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for a `Merged`. It is quicker to hand a kernel arrays than to get new ones back."""
    count = len(steps.outcomes)
    return np.empty(count), np.empty(count), np.empty(len(steps.advice))


class Rule(Protocol):
    """A way of merging advice, with a bound on the regret against each expert."""

    @property
    def game(self) -> Game: ...

    @property
    def dtypes(self) -> tuple[np.dtype, np.dtype]:
        """Of an expert's record and a learner's. Both start as zeros."""

    def run(self, steps: Steps, experts: np.ndarray, learners: np.ndarray) -> Merged:
        """Forecast each step in turn, and then learn its outcome.

        Kernels take plain tuples: named ones would double the cost of a single step.
        """

    def regrets(self, experts: np.ndarray) -> np.ndarray:
        """The learner's loss less each expert's, had no outcome been late."""

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        """The most that each of those regrets can be, given the record of the expert's learner."""


def weights_if_awake(
    rule: Rule, experts: np.ndarray, learners: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The weights that these experts would have if they were all to wake, learner by learner."""
    rows_of_learners = experts["stream"][rows]
    order = np.argsort(rows_of_learners, kind="stable")
    steps = Steps(
        starts_of(np.bincount(rows_of_learners, minlength=len(learners))),
        np.arange(len(learners), dtype=np.int32),
        frozen(np.full(len(learners), np.nan)),
        rows[order].astype(np.int32),
        frozen(np.zeros(len(rows))),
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


class Awake(NamedTuple):
    """Scratch space: the awake experts of one step, packed together."""

    entries: np.ndarray
    rows: np.ndarray
    advice: np.ndarray
    priors: np.ndarray
    weights: np.ndarray


@inline
def make_room(steps: Steps, spare: int) -> Awake:
    count, widest = len(steps.outcomes), 1
    for step in range(count):
        widest = max(widest, steps.starts[step + 1] - steps.starts[step] + 1 + spare)
    entries, rows = np.empty(widest, np.uint64), np.empty(widest, np.uint64)
    return Awake(entries, rows, np.empty(widest), np.empty(widest), np.empty(widest))


@inline
def cleared(results: tuple) -> Merged:
    """The results of steps on which nobody is awake."""
    merged = Merged(*results)
    merged.forecasts[:], merged.losses[:], merged.shares[:] = np.nan, np.nan, 0.0
    return merged


@inline
def wake(game: Game, steps: Steps, step: int, awake: Awake) -> int:
    """Gather a step's awake experts with their capped advice, and count them."""
    count = 0
    for entry in range(steps.starts[step], steps.starts[step + 1]):
        # Written regardless and kept only if awake: a branch here would be unpredictable.
        awake.entries[count] = entry
        count += not math.isnan(steps.advice[entry])
    for k in range(count):
        awake.rows[k] = steps.experts[awake.entries[k]]
        awake.priors[k] = steps.priors[awake.entries[k]]
        awake.advice[k] = capped(game, steps.advice[awake.entries[k]])
    return count


@inline
def mean_advice(awake: Awake, count: int, shares: np.ndarray) -> float:
    """The weighted mean. Each entry's part of the weight goes into `shares`."""
    # Summing differences gives unanimous advice back exactly.
    total, offset = 0.0, 0.0
    for k in range(count):
        total += awake.weights[k]
        offset += awake.weights[k] * (awake.advice[k] - awake.advice[0])
    for k in range(count):
        shares[awake.entries[k]] = awake.weights[k] / total
    return awake.advice[0] + offset / total


@inline
def attend(expert: Any, learner: Any, prior: float, ours: float) -> None:
    """Count a step on which the expert was awake, and the learner lost `ours`."""
    if expert.steps == 0:
        expert.prior = prior
        learner.total_prior += prior
    expert.steps += 1
    expert.learner_loss += ours


@inline
def charge(
    game: Game, expert: Any, learner: Any, prior: float, advice: float, outcome: float, ours: float
) -> float:
    """`attend`, adding to the regret too. Returns what the expert lost."""
    attend(expert, learner, prior, ours)
    theirs = loss(game, outcome, advice)
    expert.regret += ours - theirs
    return theirs


@inline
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
