"""Vovk's Aggregating Algorithm, for sleeping experts.

An awake expert's log weight gains η(learner's loss / C - its loss), and a sleeper's stays. The
forecast is chosen so that the total weight never grows. Hence, over an expert's awake steps,

    regret <= (C - 1) (its loss) + (C / η) ln(total prior / its prior).
"""

import math

import numpy as np

from hedgerow.aggregation.games import (
    ABSOLUTE,
    LOG,
    SIMPLE,
    SQUARE,
    Game,
    capped,
    loaded_game,
    loss,
)
from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    SCORE_FIELDS,
    Awake,
    Rule,
    awake_of,
    charge,
    mean_advice,
    own_losses,
    scratch,
    share_weight,
    still_awake,
    wake,
)
from hedgerow.compiled import formula, tight
from hedgerow.engine.native import Record, array_at, record_at
from hedgerow.errors import InputError
from hedgerow.fastmath import exp

_EXPERT, _LEARNER = np.dtype(EXPERT_FIELDS + SCORE_FIELDS), np.dtype(LEARNER_FIELDS)
# A weight below exp(-_DEEP) is in danger of underflow.
_DEEP = 100.0


class AggregatingAlgorithm(Rule):
    """The algorithm at the rate `eta`, with `c` = C(η), and with fixed share if `share` > 0."""

    dtypes = _EXPERT, _LEARNER

    @classmethod
    def for_game(cls, game: Game, eta: float | None, share: float) -> "AggregatingAlgorithm":
        """At the given rate, or else the largest at which the game is mixable, or else 1."""
        if game.binary:
            eta = eta or 1.0
            if eta > 100:
                raise InputError(f"eta may be at most 100 in this game, not {eta:g}")
            c = eta / -math.log1p(math.expm1(-eta) / 2)
            return cls(game, eta, c / 2 if game.code == ABSOLUTE else c, share)
        if game.code not in (SQUARE, LOG) or not game.bounded:
            raise InputError("the rule 'aa' needs bounds with square loss, or else a binary game")
        largest = 2 / (game.high - game.low) ** 2 if game.code == SQUARE else 1 / game.unit
        if eta is not None and eta > largest * (1 + 1e-12):
            raise InputError(f"the guarantee holds for eta up to {largest:g}, not {eta:g}")
        return cls(game, eta or largest, 1.0, share)

    @staticmethod
    @tight
    def forecast(round: Record) -> None:
        game, awake = loaded_game(round.game), awake_of(round)
        count = wake(game, round, awake)
        if count:
            _weigh(awake, count, array_at(round.experts, 0, _EXPERT), round.eta)
            mean, terms = mean_advice(round, awake, count), scratch(round, 5, 2)
            chosen = _substitute(game, round.eta, round.c, awake, count, mean, terms)
            round.forecast = capped(game, chosen)

    @staticmethod
    @tight
    def learn(round: Record) -> None:
        game, awake, outcome, c = loaded_game(round.game), awake_of(round), round.outcome, round.c
        experts, learner = array_at(round.experts, 0, _EXPERT), record_at(round.learner, _LEARNER)
        count = still_awake(round, awake)
        ours = round.loss = loss(game, outcome, round.forecast)
        for k in range(count):
            expert, prior = experts[awake.rows[k]], awake.priors[k]
            theirs = charge(game, expert, learner, prior, awake.advice[k], outcome, ours)
            expert.score += ours / c - theirs
        if round.share > 0:
            share_weight(awake, count, experts, round.share, round.eta)

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        nats = np.log(learners["total_prior"] / experts["prior"])
        nats -= experts["steps"] * math.log1p(-self.share)
        return (self.c - 1) * own_losses(self, experts) + self.c / self.eta * nats


@formula
def _weigh(awake: Awake, count: int, experts: np.ndarray, eta: float) -> None:
    """No weight can overflow, since the total never grows. Rarely, all awake ones underflow."""
    for k in range(count):
        awake.weights[k] = eta * experts[awake.rows[k]].score
    top = 0.0
    for k in range(count):
        if awake.weights[k] > -_DEEP:
            break
    else:
        top = -np.inf
        for k in range(count):
            top = max(top, awake.weights[k])
    for k in range(count):
        awake.weights[k] = awake.priors[k] * exp(awake.weights[k] - top)


@formula
def _mixture_gap(game: Game, eta: float, awake: Awake, count: int, terms: np.ndarray) -> float:
    """g(low) - g(high), where g(ω) = -ln(Σ p exp(-η loss)) / η, for square or absolute loss."""
    for k in range(count):
        below, above = awake.advice[k] - game.low, game.high - awake.advice[k]
        terms[0, k] = exp(-eta * (below**2 if game.code == SQUARE else below))
        terms[1, k] = exp(-eta * (above**2 if game.code == SQUARE else above))
    at_low, at_high = 0.0, 0.0
    for k in range(count):
        at_low += awake.weights[k] * terms[0, k]
        at_high += awake.weights[k] * terms[1, k]
    return math.log(at_high / at_low) / eta


@formula
def _substitute(
    game: Game, eta: float, c: float, awake: Awake, count: int, mean: float, terms: np.ndarray
) -> float:
    """A forecast whose loss is at most C g(ω), whatever the outcome ω."""
    if game.code == LOG:
        return mean
    if game.code == SIMPLE:
        # The margin keeps a tie from turning on the order of a sum.
        return 1.0 if mean > 0.5 - 1e-14 else 0.0
    gap = _mixture_gap(game, eta, awake, count, terms)
    return (game.low + game.high) / 2 + c * gap / (2 * (game.high - game.low))
