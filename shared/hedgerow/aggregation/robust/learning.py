"""What an outcome teaches the errors, the guard, the weights and the regression."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.aggregation import regression as fitting
from hedgerow.aggregation.games import ABSOLUTE, SQUARE, Game
from hedgerow.aggregation.regression import usual_quantile
from hedgerow.aggregation.robust.forecasting import clipped, guard, is_ahead
from hedgerow.aggregation.robust.parameters import (
    FIRST_CHOICE_VARIANCE,
    FIRST_GAIN,
    FIRST_LOSS,
    FIRST_VARIANCE,
    FORGET_BIAS,
    FORGET_CHOICE,
    FORGET_DEPARTURE,
    FORGET_ERROR,
    FORGET_PEAK,
    FORGET_QUICK,
    FORGET_SLOW,
    FORGET_USUAL,
    LEAST_UNIT,
    LEEWAY,
    MOST_GAIN,
    MOST_LOSS,
    STRETCH,
    UNTRIED,
    WARM_UP,
    WILD_ADVICE,
    WILD_ERROR,
    YOUTH,
)
from hedgerow.aggregation.robust.records import (
    POINT,
    QUANTILES,
    SPARE,
    Work,
    departure_of,
    member_of,
    part_of,
    regression_of,
)
from hedgerow.aggregation.steps import Awake, attend
from hedgerow.compiled import formula
from hedgerow.engine.native import Record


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
def learn_errors(
    game: Game, context: Record, work: Work, learner: Record, outcome: float
) -> Lesson:
    part, level = part_of(context.part, learner), work.levels[context.middle]
    memo = level.issued
    error, unit = outcome - memo.blend, memo.unit
    limit, is_first = WILD_ERROR * max(part.peak, 2 * unit), part.peak == 0
    if part.count == 1 and 0 < 3 * (abs(error) + context.spread) < part.peak:
        # The first error was a wild one.
        part.peak, unit = 0, context.spread
    if part.peak == 0:
        # With no errors to go by, one is wild if it dwarfs the values themselves.
        sizes = abs(outcome) or np.inf, (abs(memo.blend) + context.spread) or np.inf
        limit = WILD_ADVICE * min(sizes[0], sizes[1], 1e100)
        unit = min(unit or abs(error), limit)
        part.count, part.median_error, part.error, part.usual_error = 0, unit, unit, unit
        part.level = outcome if sizes[0] < sizes[1] else memo.blend
    unit = max(unit, LEAST_UNIT)
    damping = (limit / error) ** 2 if abs(error) > limit else 1.0
    size, noise = min(abs(error), limit), 2 * max(1.0, part.peak / (6 * unit)) ** 2

    part.count += 1
    rate = max(FORGET_ERROR, 1 / (1 + part.count))
    miss = min(abs(outcome - level.centre), max(limit, WILD_ADVICE * context.tolerance))
    part.median_error += rate * (miss - part.median_error)
    part.error += rate * (size - part.error)
    part.usual_error += max(FORGET_USUAL, 1 / (1 + part.count)) * (size - part.usual_error)
    part.peak = max((1 - FORGET_PEAK) * part.peak, size, part.error)
    part.level = max(min(outcome, memo.blend), min(max(outcome, memo.blend), part.level))
    part.bias += FORGET_BIAS * (clipped(error * damping, unit) - part.bias)
    part_of(context.series, learner).last_error = error * damping
    part.time, part.lag = memo.time, max((1 - FORGET_PEAK) * part.lag, memo.lag)

    # Other losses hardly depend on how far off an outcome is.
    is_square = game.code == SQUARE and context.form == POINT
    tamed = memo.blend + clipped(error, limit) if is_square and damping < 1 else outcome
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
def learn_guard(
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
    guard(game, context, work)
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
        member, regret = member_of(awake, count, experts, learner, k), tamed_ours - tamed_losses[k]
        # The allowance grows even while the guard follows this expert, or it would never let go.
        squares = member.squares + max(regret**2, (proposed - tamed_losses[k]) ** 2) * awaited
        score, member.regret = member.score + regret, member.regret + (ours - losses[k])
        member.score, member.squares = score, squares
        if is_ahead(score, squares) | (work.excess[k] > 0):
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
        return clipped(error * lesson.damping, lesson.limit) / lesson.usual / lesson.usual
    return 2 * (quantile * (error > 0) - (1 - quantile) * (error < 0)) / lesson.usual


@formula
def _add(evidence: Record, gain: float, weight: float, forgotten: float) -> None:
    gain, kept = clipped(gain, MOST_GAIN), 1 - forgotten * weight
    evidence.lead = kept * evidence.lead + weight * gain
    evidence.variance = kept * evidence.variance + weight * gain**2


@formula
def learn_weights(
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
    gains[:] = losses[:] = own_gains[: count * (context.scopes > 0)] = 0.0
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
    if learner.learned < YOUTH:
        # A short record cannot outweigh one wild step, so no step counts for much more than it.
        leeway = 1 + LEEWAY * learner.learned
        deviations = leeway * FIRST_GAIN
        choice = clipped(choice, deviations * math.sqrt(learner.variance + FIRST_CHOICE_VARIANCE))
        for k in range(count):
            expert = experts[awake.rows[k]]
            gains[k] = clipped(gains[k], deviations * math.sqrt(expert.variance + FIRST_VARIANCE))
            if learner.learned == 1:
                # The first loss had nothing to be judged by, so the second judges it.
                most = expert.recent_steps * (losses[k] + UNTRIED)
                expert.recent_loss = min(expert.recent_loss, most)
            recent = (expert.recent_loss + UNTRIED) / (expert.recent_steps + UNTRIED)
            losses[k] = min(losses[k], leeway * FIRST_LOSS * recent)
    _add(learner, choice, lesson.weight, FORGET_CHOICE)

    centre = work.levels[context.middle].centre
    advice, tolerance = work.advice[context.middle], context.tolerance or np.inf
    for k in range(count):
        expert = experts[awake.rows[k]]
        _add(expert, gains[k], lesson.weight, FORGET_SLOW)
        # An expert's first losses were measured before much was known, so they fade sooner.
        kept = 1 - max(FORGET_QUICK, 2 / (1 + expert.steps)) * lesson.weight
        expert.recent_loss = kept * expert.recent_loss + lesson.weight * min(losses[k], MOST_LOSS)
        expert.recent_steps = kept * expert.recent_steps + lesson.weight
        if abs(advice[k] - centre) > WILD_ADVICE * tolerance:
            was_right = abs(lesson.outcome - advice[k]) < abs(lesson.outcome - centre)
            reach = min(2 * abs(advice[k] - centre) / tolerance, 1e100)
            expert.reach = (
                max(expert.reach, reach) if was_right else expert.reach / (1 + expert.missed)
            )
            expert.missed = not was_right
    for scope in range(context.scopes):
        for k in range(count):
            _add(departure_of(context, count, scope, k), own_gains[k], 1.0, FORGET_DEPARTURE)


@formula
def learn_regression(context: Record, level: Record, learner: Record, lesson: Lesson) -> None:
    features, unit, weight = level.issued.features, lesson.unit, lesson.weight
    is_wild = max(features[fitting.SPREAD], features[fitting.INTERCEPT]) > 100 * unit
    if is_wild or (lesson.is_square and lesson.is_first) or learner.learned < WARM_UP:
        return
    # Advice on one quantile may as well be of the centre, from which the quantile lies far. Advice
    # on several is often too narrow, but outcomes that come in crowds cannot soon show that.
    doubt, regression = (
        1.0 if context.form == POINT else 0.3 * weight**2,
        regression_of(level, learner),
    )
    is_theirs = context.form == QUANTILES
    stretch = STRETCH * weight * is_theirs
    fitting.start(regression, doubt * usual_quantile(level.quantile), stretch)
    error = lesson.outcome - level.issued.base - fitting.correction(regression, features)
    if lesson.is_square:
        # A young regression would take one expert's slip for proof that the trimmed mean is better.
        if learner.learned < YOUTH and min(abs(error), abs(features[fitting.TRIMMED])) > 4 * unit:
            return
        fitting.fit_mean(regression, features, unit, error * lesson.damping, lesson.noise, weight)
    else:
        # Their own may start far from their place, which a distant outcome does little to find.
        is_near = not is_theirs or abs(error) <= 2 * unit
        weight = weight if is_theirs else weight * math.sqrt(weight)
        fitting.fit_quantile(regression, features, unit, error, level.quantile, weight, is_near)
