"""Taming, blending, correcting and guarding."""

import math

import numpy as np

from hedgerow.aggregation import regression as fitting
from hedgerow.aggregation.games import Game, capped
from hedgerow.aggregation.median import middles, sort, total
from hedgerow.aggregation.regression import usual_quantile
from hedgerow.aggregation.robust.parameters import (
    ALLOWANCE,
    EARNED_REACH,
    FIRST_CHOICE_VARIANCE,
    FIRST_VARIANCE,
    HEAD_START,
    HEAD_START_STEPS,
    LEAST_UNIT,
    PACE,
    SIGNIFICANT,
    STALE,
    UNTRIED,
    UNTRIED_REACH,
    WILD_ADVICE,
)
from hedgerow.aggregation.robust.records import (
    FROM_POINTS,
    SPARE,
    Work,
    departure_of,
    member_of,
    part_of,
    regression_of,
)
from hedgerow.aggregation.steps import Awake
from hedgerow.compiled import formula
from hedgerow.engine.native import Record
from hedgerow.fastmath import exp


@formula
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@formula
def normalise(weights: np.ndarray) -> None:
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


@formula
def tame(context: Record, work: Work, count: int, part: Record) -> None:
    """Advice at a distance d beyond its limit is put at limit⁴/d³, so the wilder counts less."""
    ordered, reaches, gap = work.room[0][:count], work.reach, 0.0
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

    # An expert that is more accurate than the median is far from it whenever the median is wrong.
    per_accuracy = WILD_ADVICE * part.median_error / max(part.error, LEAST_UNIT)
    for k in range(count):
        earned = max(WILD_ADVICE, min(per_accuracy * work.accuracy[k], EARNED_REACH))
        reaches[k] = max(earned, reaches[k])
    reaches[count] = reaches[count + 1] = WILD_ADVICE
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
def weigh(
    context: Record, work: Work, awake: Awake, count: int, experts: np.ndarray, learner: Record
) -> None:
    """The slow weight is exp(0.6 lead/s)/s, with s² the variance. The quick one is 1/loss⁴."""
    logs, steps, weights = work.room[0][:count], work.room[1], awake.weights[:count]
    for k in range(count):
        expert = experts[awake.rows[k]]
        logs[k], work.slow[k] = expert.lead, expert.variance
        work.quick[k], steps[k] = expert.recent_loss, expert.recent_steps
        work.reach[k] = expert.reach
    for k in range(count):
        rate = 1 / math.sqrt(work.slow[k] + FIRST_VARIANCE)
        logs[k], work.slow[k] = PACE * logs[k] * rate, awake.priors[k] * rate
        work.accuracy[k] = steps[k] / (work.quick[k] + UNTRIED_REACH)
        inverse_loss = (steps[k] + UNTRIED) / (work.quick[k] + UNTRIED)
        work.quick[k] = awake.priors[k] * (inverse_loss**2) ** 2
    _tilt(work.slow, logs)
    normalise(work.slow)
    normalise(work.quick)
    # The quick blend gets over an early slip sooner, but would make too much of a lone outcome.
    odds = HEAD_START * (learner.learned > 1) / (1 + (learner.learned / HEAD_START_STEPS) ** 2)
    odds += 1.5 * learner.lead / math.sqrt(learner.variance + FIRST_CHOICE_VARIANCE)
    share = 1 / (1 + exp(-odds))
    for k in range(count):
        weights[k] = work.slow[k] + share * (work.quick[k] - work.slow[k])
    if context.scopes:
        for k in range(count):
            # An expert that is useless elsewhere keeps a little weight, from which it can rise.
            weights[k], logs[k] = weights[k] + 0.01 / count, 0.0
            for scope in range(context.scopes):
                evidence = departure_of(context, count, scope, k)
                deviations = evidence.lead / math.sqrt(evidence.variance + 3)
                logs[k] += 2 * (deviations - clipped(deviations, SIGNIFICANT))
        _tilt(weights, logs)
    normalise(weights)


@formula
def _tilt(weights: np.ndarray, logs: np.ndarray) -> None:
    top = -np.inf
    for k in range(0, len(logs), 2):
        top = max(top, max(logs[k], logs[min(k + 1, len(logs) - 1)]))
    for k in range(len(weights)):
        weights[k] *= exp(logs[k] - top)


@formula
def propose(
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
    last_error, bias = part_of(context.series, learner).last_error, part.bias
    if time == np.inf:
        last_error = bias = time = 0.0
    lag = time - part.time if time and part.time else 0.0
    if lag > STALE * part.lag > 0:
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
        features[fitting.LAST_ERROR] = clipped(last_error, unit)
        features[fitting.BIAS] = clipped(bias, unit)
        features[fitting.WIDTH] = level.centre - centre
        proposal = memo.base + fitting.correction(regression_of(level, learner), features)
        # Counts and prices stay above zero, until the advice or an outcome says otherwise.
        if proposal < 0 and not learner.signed and memo.blend >= 0:
            proposal = 0.0
        work.forecasts[place] = capped(game, proposal)
    sort(work.forecasts)
    for place, level in enumerate(work.levels):
        level.now.proposal = work.tamed[place, -1] = work.forecasts[place]


@formula
def is_ahead(score: float, squares: float) -> bool:
    return score * abs(score) > ALLOWANCE**2 * squares


@formula
def find_ahead(work: Work, awake: Awake, count: int, experts: np.ndarray, learner: Record) -> float:
    """How far each expert is beyond its allowance. Returns the sum."""
    ahead = 0.0
    for k in range(count + SPARE):
        member, work.excess[k] = member_of(awake, count, experts, learner, k), 0.0
        if is_ahead(member.score, member.squares):
            work.excess[k] = max(member.score - ALLOWANCE * math.sqrt(member.squares), 0.0)
            ahead += work.excess[k]
    return ahead


@formula
def guard(game: Game, context: Record, work: Work) -> None:
    for place, tamed in enumerate(work.tamed):
        offset = 0.0
        for k in range(len(tamed) * (context.ahead > 0)):
            offset += work.excess[k] / context.ahead * (tamed[k] - tamed[-1])
        work.forecasts[place] = capped(game, tamed[-1] + offset)
    # Putting quantiles in order can only lower their loss.
    sort(work.forecasts)
