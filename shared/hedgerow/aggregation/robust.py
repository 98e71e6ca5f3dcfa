"""The default rule for a user's own experts. It needs no bounds, and survives wild values.

Each step has four parts:

1. **Taming.** Advice that is very far from the median is drawn back to it.
2. **Blending.** A slow blend competes with the best fixed mixture, and a quick one follows whoever
   has lost least of late. A series or a horizon departs from their weights on its own evidence.
3. **Correcting.** A `regression` makes the blend into a proposal, for each quantile.
4. **Guarding.** The proposal is the forecast, unless some expert is ahead by more than its
   allowance. The forecast is then the mean of those that are ahead, weighted by how far.

Only the guard bears on the bound. With r each step's regret against an expert, after taming,

    Σ r <= 3 √squares + √overshoot.

The expert's `squares` are at least its Σ r². The `overshoot` is Σ r² of all while they were ahead.
The proof is in docs/guarantees.md. Errors are learned in units of their series' usual error, so
series of any scales share one set of weights.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.aggregation import brier
from hedgerow.aggregation import regression as fitting
from hedgerow.aggregation.games import ABSOLUTE, PINBALL, SQUARE, Game, capped, loaded_game
from hedgerow.aggregation.median import middles, sort, total
from hedgerow.aggregation.regression import FEATURES, REGRESSION, usual_quantile
from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    SCORE_FIELDS,
    Awake,
    Rule,
    attend,
    awake_of,
    entries_of,
    regrets_and_bounds,
    scratch,
    still_awake,
    wake,
    weights_if_awake,
)
from hedgerow.compiled import formula, tight
from hedgerow.engine.native import Record, address_of, array_at, location, record_at, structure
from hedgerow.fastmath import exp

POOL = ("median", "trimmed mean", "regression")
"""The guard covers these as it does the experts."""
SPARE = len(POOL)

_ALLOWANCE = 3.0
_WILD_ADVICE = 7.0
"""How many of the median's usual errors advice may lie from it."""
_WILD_ERROR = 2.5
"""How many times the largest recent error an error may be."""
# The part of what it knows that each running figure forgets on each step.
_FORGET_SLOW, _FORGET_QUICK, _FORGET_CHOICE, _FORGET_DEPARTURE = 2e-5, 0.06, 0.002, 0.001
_FORGET_ERROR, _FORGET_USUAL, _FORGET_PEAK, _FORGET_BIAS = 0.06, 0.003, 0.005, 0.15
_PACE, _FIRST_VARIANCE = 0.6, 5.0
_SIGNIFICANT = 4.0
"""The standard deviations by which a series must differ before it departs."""
_WARM_UP = 10
"""The outcomes before the regression starts, while the blend itself is far off."""
_YOUTH = 100
"""The outcomes before the regression has seen enough to outweigh one odd step."""
_STRETCH = 0.3
"""By about what part the experts' own quantiles may be too wide or too narrow."""
_STALE = 2.0
"""How many times the longest recent lag may pass before the latest errors foretell nothing."""
_MOST_GAIN, _MOST_LOSS, _LEAST_UNIT = 1000.0, 30.0, 1e-100


def _numbers(names: str) -> list[tuple[str, str]]:
    return [(name, "f8") for name in names.split()]


EVIDENCE = np.dtype(_numbers("lead variance"))
"""The sum of some gains, and the sum of their squares."""
PART = np.dtype(
    _numbers("count median_error error usual_error peak bias last_error level time lag")
)
"""What is known of the errors of one series at one horizon. `time` is that of the latest forecast
whose error is known. `lag` is the longest, of late, from that time to the next scored forecast."""
# `score` is the regret after taming. `reach` is how far from the median the expert has been right,
# and `missed` is whether it was wrong when it was last far off.
_EXPERT = np.dtype(
    EXPERT_FIELDS
    + SCORE_FIELDS
    + _numbers("lead variance recent_loss recent_steps reach squares missed")
)
# `lead` is the quick blend's over the slow one. `signed` is whether an outcome has been negative.
LEARNER = np.dtype(
    [
        *LEARNER_FIELDS,
        *_numbers("learned lead variance overshoot signed has_classes"),
        *[("part", PART), ("regression", REGRESSION), ("pool", _EXPERT, (SPARE,))],
    ]
)

MEMO = np.dtype(
    [
        *_numbers("forecast proposal base blend rift unit learned time lag"),
        ("features", "f8", (FEATURES,)),
    ]
)
"""How a forecast was made. An outcome that comes late must be learned from this, and not from what
is known by then."""
LEVEL = structure(
    quantile="f8",
    regression="i8",  # its address, or 0 for the learner's own
    **dict.fromkeys(["centre", "slow", "quick"], "f8"),
    now=MEMO,
    issued=MEMO,
)
POINT, FROM_POINTS, QUANTILES, CLASSES = range(4)
CONTEXT = structure(
    form="i8",  # of the forecast: a point, quantiles from points or from quantiles, or chances
    levels="i8",  # the address of a `LEVEL` for each quantile or class
    count="i8",
    middle="i8",  # the level whose forecast stands for them all
    happened="i8",  # the class
    # Unless the form is POINT: two matrices, of levels by the experts and `SPARE`. The first holds
    # the advice. After them is a number for each level.
    grid="i8",
    part="i8",  # the addresses of two `PART`s, or 0 for the learner's own
    series="i8",
    departures="i8",  # of a matrix, of `scopes` by the experts, with addresses of `EVIDENCE`
    scopes="i8",
    **dict.fromkeys(["tolerance", "spread", "ahead"], "f8"),
)
"""What a step has besides its `ROUND`."""
_NUMBER, _ADDRESS = np.dtype("f8"), np.dtype("i8")


class Context:
    """A `CONTEXT`, at first for a point forecast with no series."""

    def __init__(self, game: Game, most_levels: int = 1) -> None:
        self.record, self.levels = np.zeros((), CONTEXT), np.zeros(most_levels, LEVEL)
        self.address = location(self.record)
        self.record["levels"], self.record["count"] = location(self.levels), 1
        self.levels["quantile"][0] = game.quantile if game.code == PINBALL else 0.5


class Work(NamedTuple):
    """Scratch space for one step. Its last columns are for the `POOL`."""

    levels: np.ndarray
    advice: np.ndarray
    tamed: np.ndarray
    forecasts: np.ndarray
    slow: np.ndarray
    quick: np.ndarray
    excess: np.ndarray
    room: np.ndarray


@formula
def levels_of(context: Record) -> np.ndarray:
    return array_at(context.levels, context.count, LEVEL)


@formula
def _work(round: Record, context: Record, count: int) -> Work:
    shape, rows = (context.count, count + SPARE), scratch(round, 5, 5)
    advice, tamed, forecasts = address_of(awake_of(round).advice), address_of(rows[0]), 0
    if context.form == POINT:
        forecasts = address_of(rows[4])
    else:
        size = 8 * shape[0] * shape[1]
        advice, tamed, forecasts = context.grid, context.grid + size, context.grid + 2 * size
    return Work(
        levels_of(context),
        array_at(advice, shape, _NUMBER),
        array_at(tamed, shape, _NUMBER),
        array_at(forecasts, shape[0], _NUMBER),
        *(rows[1][:count], rows[2][:count], rows[3], scratch(round, 10, 5)),
    )


class RobustRule(Rule):
    """For square, absolute and pinball loss. On classes it is the `brier` algorithm."""

    dtypes = _EXPERT, LEARNER

    def context(self) -> Context:
        return Context(self.game)

    @staticmethod
    @tight
    def forecast(round: Record) -> None:
        game, awake = loaded_game(round.game), awake_of(round)
        experts, learner = array_at(round.experts, 0, _EXPERT), record_at(round.learner, LEARNER)
        context, count = record_at(round.context, CONTEXT), wake(game, round, awake)
        if count == 0:
            return
        work = _work(round, context, count)
        if context.form == CLASSES or learner.has_classes:
            brier.weigh(awake, count, experts)
            _normalise(awake.weights[:count])
            brier.substitute(awake.weights[:count], work.advice, work.slow, work.forecasts)
        else:
            part = _part(context.part, learner)
            _tame(context, work, awake, count, experts, part)
            _weigh(context, work, awake, count, experts, learner)
            _propose(game, context, work, awake, count, learner, part, round.time)
            context.ahead = _find_ahead(work, awake, count, experts, learner)
            _guard(game, context, work)
        for k, level in enumerate(work.levels):
            level.now.forecast = work.forecasts[k]
            level.issued = level.now
        shares = entries_of(round).shares
        for k in range(count * round.wants_shares):
            shares[awake.entries[k]] = awake.weights[k]
        round.forecast = work.forecasts[context.middle]

    @staticmethod
    @tight
    def learn(round: Record) -> None:
        game, awake, outcome = loaded_game(round.game), awake_of(round), round.outcome
        experts, learner = array_at(round.experts, 0, _EXPERT), record_at(round.learner, LEARNER)
        context, count = record_at(round.context, CONTEXT), still_awake(round, awake)
        work = _work(round, context, count)
        if context.form == CLASSES:
            learner.has_classes, round.loss = 1, brier.brier_loss(work.forecasts, context.happened)
            brier.learn(awake, count, experts, learner, work.advice, context.happened, round.loss)
            return
        lesson = _learn_errors(game, context, work, learner, outcome)
        round.loss = _learn_guard(game, context, work, awake, count, experts, learner, lesson)
        _learn_weights(context, work, awake, count, experts, learner, lesson)
        for level in work.levels:
            _learn_regression(context, level, learner, lesson)
        learner.learned += 1
        learner.signed = max(learner.signed, outcome < 0)

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        guarded = _ALLOWANCE * np.sqrt(experts["squares"]) + np.sqrt(learners["overshoot"])
        hidden_by_taming = np.maximum(experts["regret"] - experts["score"], 0)
        mixable = np.log(learners["total_prior"] / experts["prior"])
        return np.where(learners["has_classes"] > 0, mixable, guarded + hidden_by_taming)

    def pool(self, learners: np.ndarray) -> dict[str, tuple[float, float]]:
        learners, standings = learners[learners["learned"] > 0], {}
        for place, name in enumerate(POOL if len(learners) else ()):
            regrets, bounds = regrets_and_bounds(self, learners["pool"][:, place], learners)
            standings[name] = float(regrets.sum()), float(bounds.sum())
        return standings

    @classmethod
    def former_dtypes(cls, former: Rule) -> tuple[np.dtype, np.dtype]:
        """Types that read the records of the `former` rule into the start of this one's."""
        experts, learners = (
            np.dtype(ours.descr[: sum(f[1] < theirs.itemsize for f in ours.fields.values())])  # type: ignore[union-attr]
            for ours, theirs in zip(cls.dtypes, former.dtypes, strict=True)
        )
        return experts, learners

    @staticmethod
    def take_over(former: Rule, experts: np.ndarray, learners: np.ndarray) -> None:
        """Go on from records that were read so, with the same weights, regrets and bounds."""
        old_experts, old_learners = (
            np.ndarray(len(ours), theirs, ours, strides=ours.strides).copy()
            for ours, theirs in zip((experts, learners), former.dtypes, strict=True)
        )
        rows = np.flatnonzero(experts["steps"])
        theirs = old_learners[experts["stream"][rows]]
        weights = weights_if_awake(former, old_experts, old_learners, rows)
        gains = np.maximum(weights, 1e-12) * theirs["total_prior"] / experts["prior"][rows]
        variance, steps = 100.0, 1 / _FORGET_QUICK
        fields = {
            "score": experts["regret"][rows],
            "squares": (former.bounds(old_experts[rows], theirs) / _ALLOWANCE) ** 2,
            "lead": np.log(gains) * math.sqrt(variance + _FIRST_VARIANCE) / _PACE,
            "variance": variance,
            "recent_loss": (steps + 0.5) * gains**-0.25 - 0.5,
            "recent_steps": steps,
            "reach": 0,
            "missed": 0,
        }
        for name, values in fields.items():
            experts[name][rows] = values
        for name in ("learned", "lead", "variance", "overshoot", "signed", "has_classes"):
            learners[name] = 0


@formula
def _part(address: int, learner: Record) -> Record:
    return record_at(address or address_of(learner.part), PART)


@formula
def _regression(level: Record, learner: Record) -> Record:
    return record_at(level.regression or address_of(learner.regression), REGRESSION)


@formula
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@formula
def _normalise(weights: np.ndarray) -> None:
    factor = 1 / total(weights)
    for k in range(len(weights)):
        weights[k] *= factor


@formula
def _mean(weights: np.ndarray, advice: np.ndarray, room: np.ndarray) -> float:
    """Summing differences gives unanimous advice back exactly."""
    first = advice[0]
    for k in range(len(weights)):
        room[k] = weights[k] * (advice[k] - first)
    return first + total(room[: len(weights)])


# Forecasting.


@formula
def _tame(
    context: Record, work: Work, awake: Awake, count: int, experts: np.ndarray, part: Record
) -> None:
    """Advice at a distance d beyond its limit is put at limit⁴/d³, so the wilder counts less."""
    ordered, reaches, gap = work.room[0][:count], work.room[1], 0.0
    for place, level in enumerate(work.levels):
        advice = work.advice[place]
        for k in range(count):
            ordered[k] = advice[k]
        advice[count], low, advice[count + 1], high = middles(work.room[0], count, work.room[1])
        level.centre = advice[count]
        if count == 2 and part.peak > 0:
            # Two experts have no majority, so the series' own level says which is the wild one.
            level.centre = low if abs(low - part.level) <= abs(high - part.level) else high
        gap += min(high - level.centre, level.centre - low) / len(work.levels)
    usual = part.median_error if part.peak > 0 else abs(work.levels[context.middle].centre)
    context.tolerance = max(usual, gap / 2, work.levels[-1].centre - work.levels[0].centre)

    for k in range(count):
        reaches[k] = max(_WILD_ADVICE, experts[awake.rows[k]].reach)
    reaches[count] = reaches[count + 1] = _WILD_ADVICE
    context.spread, tolerance = 0.0, context.tolerance or np.inf
    for place, level in enumerate(work.levels):
        advice, tamed, centre = work.advice[place], work.tamed[place], level.centre
        for k in range(count + 2):
            distance, limit = advice[k] - centre, tolerance * reaches[k]
            tamed[k] = (
                centre + limit * (limit / distance) ** 3 if abs(distance) > limit else advice[k]
            )
        middle = tamed[count]
        for k in range(count):
            ordered[k] = abs(tamed[k] - middle)
        context.spread += total(ordered) / (count * len(work.levels))


@formula
def _weigh(
    context: Record, work: Work, awake: Awake, count: int, experts: np.ndarray, learner: Record
) -> None:
    """The slow weight is exp(0.6 lead/s)/s, with s² the variance. The quick one is 1/loss⁴."""
    logs, steps, weights = work.room[0][:count], work.room[1], awake.weights[:count]
    for k in range(count):
        expert = experts[awake.rows[k]]
        logs[k], work.slow[k] = expert.lead, expert.variance
        work.quick[k], steps[k] = expert.recent_loss, expert.recent_steps
    for k in range(count):
        rate = 1 / math.sqrt(work.slow[k] + _FIRST_VARIANCE)
        logs[k], work.slow[k] = _PACE * logs[k] * rate, awake.priors[k] * rate
        work.quick[k] = awake.priors[k] * (((steps[k] + 0.5) / (work.quick[k] + 0.5)) ** 2) ** 2
    _tilt(work.slow, logs)
    _normalise(work.slow)
    _normalise(work.quick)
    share = 1 / (1 + exp(-1.5 * learner.lead / math.sqrt(learner.variance + 0.3)))
    for k in range(count):
        weights[k] = work.slow[k] + share * (work.quick[k] - work.slow[k])
    if context.scopes:
        for k in range(count):
            # An expert that is useless elsewhere keeps a little weight, from which it can rise.
            weights[k], logs[k] = weights[k] + 0.01 / count, 0.0
            for scope in range(context.scopes):
                evidence = _departure(context, count, scope, k)
                deviations = evidence.lead / math.sqrt(evidence.variance + 3)
                logs[k] += 2 * (deviations - _clipped(deviations, _SIGNIFICANT))
        _tilt(weights, logs)
        _normalise(weights)


@formula
def _tilt(weights: np.ndarray, logs: np.ndarray) -> None:
    top = -np.inf
    for k in range(0, len(logs), 2):
        top = max(top, max(logs[k], logs[min(k + 1, len(logs) - 1)]))
    for k in range(len(weights)):
        weights[k] *= exp(logs[k] - top)


@formula
def _departure(context: Record, count: int, scope: int, k: int) -> Record:
    addresses = array_at(context.departures, (context.scopes, count), _ADDRESS)
    return record_at(addresses[scope, k], EVIDENCE)


@formula
def _propose(
    game: Game,
    context: Record,
    work: Work,
    awake: Awake,
    count: int,
    learner: Record,
    part: Record,
    time: float,
) -> None:
    spread, centre = context.spread, work.levels[context.middle].centre
    width = work.levels[-1].centre - work.levels[0].centre
    unit = (
        max(part.error, part.peak / 1000) + spread / 50 if part.peak > 0 else spread
    ) + width / 50
    last_error, bias = _part(context.series, learner).last_error, part.bias
    if time == np.inf:
        last_error = bias = time = 0.0
    lag = time - part.time if time and part.time else 0.0
    if lag > _STALE * part.lag > 0:
        last_error = bias = 0.0
    for place, level in enumerate(work.levels):
        memo, tamed, room = level.now, work.tamed[place], work.room[0]
        level.slow, level.quick = _mean(work.slow, tamed, room), _mean(work.quick, tamed, room)
        memo.base = memo.blend = _mean(awake.weights[:count], tamed, room)
        memo.rift, memo.unit, memo.learned = level.quick - level.slow, unit, learner.learned
        memo.time, memo.lag = time, lag
        if context.form == FROM_POINTS:
            memo.base += unit * usual_quantile(level.quantile)
        elif width > 0:
            # A mixture of distributions is wider than they are, by how much they disagree.
            memo.base += spread * (level.quantile - 0.5)
        features = memo.features
        features[fitting.INTERCEPT], features[fitting.SPREAD] = unit, spread
        features[fitting.TRIMMED] = tamed[count + 1] - memo.blend
        features[fitting.LAST_ERROR] = _clipped(last_error, unit)
        features[fitting.BIAS] = _clipped(bias, unit)
        features[fitting.WIDTH] = level.centre - centre
        proposal = memo.base + fitting.correction(_regression(level, learner), features)
        # Counts and prices stay above zero, until the advice or an outcome says otherwise.
        if proposal < 0 and not learner.signed and memo.blend >= 0:
            proposal = 0.0
        work.forecasts[place] = capped(game, proposal)
    sort(work.forecasts)
    for place, level in enumerate(work.levels):
        level.now.proposal = work.tamed[place, -1] = work.forecasts[place]


@formula
def _member(awake: Awake, count: int, experts: np.ndarray, learner: Record, k: int) -> Record:
    return experts[awake.rows[k]] if k < count else learner.pool[k - count]


@formula
def _find_ahead(
    work: Work, awake: Awake, count: int, experts: np.ndarray, learner: Record
) -> float:
    """How far each expert is beyond its allowance. Returns the sum."""
    ahead = work.excess[: count + SPARE] = 0.0
    for k in range(count + SPARE):
        member = _member(awake, count, experts, learner, k)
        if member.score * abs(member.score) > _ALLOWANCE**2 * member.squares:
            work.excess[k] = max(member.score - _ALLOWANCE * math.sqrt(member.squares), 0.0)
            ahead += work.excess[k]
    return ahead


@formula
def _guard(game: Game, context: Record, work: Work) -> None:
    for place, tamed in enumerate(work.tamed):
        offset = 0.0
        for k in range(len(tamed) * (context.ahead > 0)):
            offset += work.excess[k] / context.ahead * (tamed[k] - tamed[-1])
        work.forecasts[place] = capped(game, tamed[-1] + offset)
    # Putting quantiles in order can only lower their loss.
    sort(work.forecasts)


# Learning.


class Lesson(NamedTuple):
    """An outcome, and how much is to be made of it."""

    outcome: float
    tamed: float
    is_square: bool
    is_first: bool
    """Of its series, so that its size cannot be judged."""
    limit: float
    """The largest error that counts in full."""
    damping: float
    """1, or less for an error beyond the limit."""
    unit: float
    """The size of recent errors."""
    usual: float
    """Their size in the long run, so that a turbulent time counts for more."""
    noise: float
    weight: float
    """Outcomes that were awaited together tend to err together, so each counts for less."""


@formula
def _learn_errors(
    game: Game, context: Record, work: Work, learner: Record, outcome: float
) -> Lesson:
    part, level = _part(context.part, learner), work.levels[context.middle]
    memo = level.issued
    error, unit = outcome - memo.blend, memo.unit
    limit, is_first = _WILD_ERROR * max(part.peak, 2 * unit), part.peak == 0
    if part.count == 1 and 0 < 3 * (abs(error) + context.spread) < part.peak:
        # The first error was a wild one.
        part.peak, unit = 0, context.spread
    if part.peak == 0:
        # With no errors to go by, one is wild if it dwarfs the values themselves.
        sizes = abs(outcome) or np.inf, (abs(memo.blend) + context.spread) or np.inf
        limit = _WILD_ADVICE * min(sizes[0], sizes[1], 1e100)
        unit = min(unit or abs(error), limit)
        part.count, part.median_error, part.error, part.usual_error = 0, unit, unit, unit
        part.level = outcome if sizes[0] < sizes[1] else memo.blend
    unit = max(unit, _LEAST_UNIT)
    damping = (limit / error) ** 2 if abs(error) > limit else 1.0
    size, noise = min(abs(error), limit), 2 * max(1.0, part.peak / (6 * unit)) ** 2

    part.count += 1
    rate = max(_FORGET_ERROR, 1 / (1 + part.count))
    miss = min(abs(outcome - level.centre), max(limit, _WILD_ADVICE * context.tolerance))
    part.median_error += rate * (miss - part.median_error)
    part.error += rate * (size - part.error)
    part.usual_error += max(_FORGET_USUAL, 1 / (1 + part.count)) * (size - part.usual_error)
    part.peak = max((1 - _FORGET_PEAK) * part.peak, size, part.error)
    part.level = max(min(outcome, memo.blend), min(max(outcome, memo.blend), part.level))
    part.bias += _FORGET_BIAS * (_clipped(error * damping, unit) - part.bias)
    _part(context.series, learner).last_error = error * damping
    part.time, part.lag = memo.time, max((1 - _FORGET_PEAK) * part.lag, memo.lag)

    # Other losses hardly depend on how far off an outcome is.
    is_square = game.code == SQUARE and context.form == POINT
    tamed = memo.blend + _clipped(error, limit) if is_square and damping < 1 else outcome
    usual = max(part.usual_error, unit / 5)
    weight = 1 / math.sqrt(1 + max(learner.learned - memo.learned, 0.0))
    return Lesson(outcome, tamed, is_square, is_first, limit, damping, unit, usual, noise, weight)


@formula
def pinball(quantile: float, error: float) -> float:
    return max(quantile * error, (quantile - 1) * error)


@formula
def _loss(lesson: Lesson, quantile: float, error: float) -> float:
    return error * error if lesson.is_square else pinball(quantile, error)


@formula
def _learn_guard(
    game: Game,
    context: Record,
    work: Work,
    awake: Awake,
    count: int,
    experts: np.ndarray,
    learner: Record,
    lesson: Lesson,
) -> float:
    """Returns the loss of the proposal that was issued, as it would be guarded now."""
    for place, level in enumerate(work.levels):
        work.advice[place, -1] = work.tamed[place, -1] = level.issued.proposal
    _guard(game, context, work)
    share = (2 if game.code == ABSOLUTE and context.form == POINT else 1) / len(work.levels)
    losses, tamed_losses = work.room[0][: count + SPARE], work.room[1][: count + SPARE]
    ours = tamed_ours = issued = losses[:] = tamed_losses[:] = 0.0
    for place, level in enumerate(work.levels):
        advice, tamed, quantile = work.advice[place], work.tamed[place], level.quantile
        ours += share * _loss(lesson, quantile, lesson.outcome - work.forecasts[place])
        tamed_ours += share * _loss(lesson, quantile, lesson.tamed - work.forecasts[place])
        issued += share * _loss(lesson, quantile, lesson.outcome - level.issued.forecast)
        for k in range(count + SPARE):
            losses[k] += share * _loss(lesson, quantile, lesson.outcome - advice[k])
            tamed_losses[k] += share * _loss(lesson, quantile, lesson.tamed - tamed[k])

    awaited, proposed, overshoot = 1 / lesson.weight, tamed_losses[-1], 0.0
    for k in range(count + SPARE):
        member, regret = _member(awake, count, experts, learner, k), tamed_ours - tamed_losses[k]
        # The allowance grows even while the guard follows this expert, or it would never let go.
        squares = member.squares + max(regret**2, (proposed - tamed_losses[k]) ** 2) * awaited
        score, member.regret = member.score + regret, member.regret + (ours - losses[k])
        member.score, member.squares = score, squares
        if (score * abs(score) > _ALLOWANCE**2 * squares) | (work.excess[k] > 0):
            overshoot += regret**2
        if k < count:
            attend(member, learner, awake.priors[k], ours)
        else:
            member.prior, member.delay = 1.0, member.delay + (issued - ours)
    learner.overshoot += overshoot
    return ours


@formula
def _pull(lesson: Lesson, quantile: float, forecast: float) -> float:
    """How fast the loss falls as the forecast rises, in units of the usual error."""
    error = lesson.outcome - forecast
    if lesson.is_square:
        return _clipped(error * lesson.damping, lesson.limit) / lesson.usual / lesson.usual
    return 2 * (quantile * (error > 0) - (1 - quantile) * (error < 0)) / lesson.usual


@formula
def _add(evidence: Record, gain: float, weight: float, forgotten: float) -> None:
    gain, kept = _clipped(gain, _MOST_GAIN), 1 - forgotten * weight
    evidence.lead = kept * evidence.lead + weight * gain
    evidence.variance = kept * evidence.variance + weight * gain**2


@formula
def _learn_weights(
    context: Record,
    work: Work,
    awake: Awake,
    count: int,
    experts: np.ndarray,
    learner: Record,
    lesson: Lesson,
) -> None:
    """An expert's gain is how fast a blend's loss would fall if it moved towards the expert."""
    gains, own_gains, losses = work.room[0][:count], work.room[1][:count], work.room[2][:count]
    share, choice = 1 / len(work.levels), 0.0
    gains[:] = own_gains[:] = losses[:] = 0.0
    scale = 2 * share * lesson.damping / lesson.unit
    for place, level in enumerate(work.levels):
        tamed, quantile, slow, blend = (
            work.tamed[place],
            level.quantile,
            level.slow,
            level.now.blend,
        )
        choice += share * _pull(lesson, quantile, level.issued.base) * level.issued.rift
        pull, own_pull = _pull(lesson, quantile, slow), _pull(lesson, quantile, blend)
        for k in range(count):
            gains[k] += share * pull * (tamed[k] - slow)
            losses[k] += scale * pinball(quantile, lesson.outcome - tamed[k])
        for k in range(count * (context.scopes > 0)):
            own_gains[k] += share * own_pull * (tamed[k] - blend)
    _add(learner, choice, lesson.weight, _FORGET_CHOICE)

    centre = work.levels[context.middle].centre
    advice, tolerance = work.advice[context.middle], context.tolerance or np.inf
    for k in range(count):
        expert = experts[awake.rows[k]]
        _add(expert, gains[k], lesson.weight, _FORGET_SLOW)
        # An expert's first losses were measured before much was known, so they fade sooner.
        kept = 1 - max(_FORGET_QUICK, 2 / (1 + expert.steps)) * lesson.weight
        expert.recent_loss = kept * expert.recent_loss + lesson.weight * min(losses[k], _MOST_LOSS)
        expert.recent_steps = kept * expert.recent_steps + lesson.weight
        if abs(advice[k] - centre) > _WILD_ADVICE * tolerance:
            was_right = abs(lesson.outcome - advice[k]) < abs(lesson.outcome - centre)
            reach = min(2 * abs(advice[k] - centre) / tolerance, 1e100)
            expert.reach = (
                max(expert.reach, reach) if was_right else expert.reach / (1 + expert.missed)
            )
            expert.missed = not was_right
    for scope in range(context.scopes):
        for k in range(count):
            _add(_departure(context, count, scope, k), own_gains[k], 1.0, _FORGET_DEPARTURE)


@formula
def _learn_regression(context: Record, level: Record, learner: Record, lesson: Lesson) -> None:
    features, unit, weight = level.issued.features, lesson.unit, lesson.weight
    is_wild = max(features[fitting.SPREAD], features[fitting.INTERCEPT]) > 100 * unit
    if is_wild or (lesson.is_square and lesson.is_first) or learner.learned < _WARM_UP:
        return
    # Advice on one quantile may as well be of the centre, from which the quantile lies far. Advice
    # on several is often too narrow, but outcomes that come in crowds cannot soon show that.
    doubt, regression = (
        1.0 if context.form == POINT else 0.3 * weight**2,
        _regression(level, learner),
    )
    is_theirs = context.form == QUANTILES
    stretch = _STRETCH * weight * is_theirs
    fitting.start(regression, doubt * usual_quantile(level.quantile), stretch)
    error = lesson.outcome - level.issued.base - fitting.correction(regression, features)
    if lesson.is_square:
        # A young regression would take one expert's slip for proof that the trimmed mean is better.
        if learner.learned < _YOUTH and min(abs(error), abs(features[fitting.TRIMMED])) > 4 * unit:
            return
        fitting.fit_mean(regression, features, unit, error * lesson.damping, lesson.noise, weight)
    else:
        # Their own may start far from their place, which a distant outcome does little to find.
        is_near = not is_theirs or abs(error) <= 2 * unit
        weight = weight if is_theirs else weight * math.sqrt(weight)
        fitting.fit_quantile(regression, features, unit, error, level.quantile, weight, is_near)
