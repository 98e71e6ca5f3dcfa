"""The order of a step's parts, the bound, and taking over from another rule."""

import math

import numpy as np

from hedgerow.aggregation import brier
from hedgerow.aggregation.games import loaded_game
from hedgerow.aggregation.robust.forecasting import (
    find_ahead,
    guard,
    normalise,
    propose,
    tame,
    weigh,
)
from hedgerow.aggregation.robust.learning import (
    learn_errors,
    learn_guard,
    learn_regression,
    learn_weights,
)
from hedgerow.aggregation.robust.parameters import (
    ALLOWANCE,
    FIRST_VARIANCE,
    FORGET_QUICK,
    PACE,
    UNTRIED,
)
from hedgerow.aggregation.robust.records import (
    CLASSES,
    CONTEXT,
    EXPERT,
    LEARNER,
    POOL,
    Context,
    part_of,
    work_of,
)
from hedgerow.aggregation.steps import (
    Rule,
    awake_of,
    entries_of,
    regrets_and_bounds,
    still_awake,
    wake,
    weights_if_awake,
)
from hedgerow.compiled import tight
from hedgerow.engine.native import Record, array_at, record_at


class RobustRule(Rule):
    """For square, absolute and pinball loss. On classes it is the `brier` algorithm."""

    dtypes = EXPERT, LEARNER

    def context(self) -> Context:
        return Context(self.game)

    @staticmethod
    @tight
    def forecast(round: Record) -> None:
        game, awake = loaded_game(round.game), awake_of(round)
        experts, learner = array_at(round.experts, 0, EXPERT), record_at(round.learner, LEARNER)
        context, count = record_at(round.context, CONTEXT), wake(game, round, awake)
        if count == 0:
            return
        work = work_of(round, context, count)
        if context.form == CLASSES or learner.has_classes:
            brier.weigh(awake, count, experts)
            normalise(awake.weights[:count])
            brier.substitute(awake.weights[:count], work.advice, work.slow, work.forecasts)
        else:
            part = part_of(context.part, learner)
            weigh(context, work, awake, count, experts, learner)
            tame(context, work, count, part)
            propose(game, context, work, awake, count, learner, part, round.time)
            context.ahead = find_ahead(work, awake, count, experts, learner)
            guard(game, context, work)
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
        experts, learner = array_at(round.experts, 0, EXPERT), record_at(round.learner, LEARNER)
        context, count = record_at(round.context, CONTEXT), still_awake(round, awake)
        work = work_of(round, context, count)
        if context.form == CLASSES:
            learner.has_classes, round.loss = 1, brier.brier_loss(work.forecasts, context.happened)
            brier.learn(awake, count, experts, learner, work.advice, context.happened, round.loss)
            return
        lesson = learn_errors(game, context, work, learner, outcome)
        round.loss = learn_guard(game, context, work, awake, count, experts, learner, lesson)
        learn_weights(context, work, awake, count, experts, learner, lesson)
        for level in work.levels:
            learn_regression(context, level, learner, lesson)
        learner.learned += 1
        learner.signed = max(learner.signed, outcome < 0)

    def bounds(self, experts: np.ndarray, learners: np.ndarray) -> np.ndarray:
        guarded = ALLOWANCE * np.sqrt(experts["squares"]) + np.sqrt(learners["overshoot"])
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
        variance, steps = 100.0, 1 / FORGET_QUICK
        fields = {
            "score": experts["regret"][rows],
            "squares": (former.bounds(old_experts[rows], theirs) / ALLOWANCE) ** 2,
            "lead": np.log(gains) * math.sqrt(variance + FIRST_VARIANCE) / PACE,
            "variance": variance,
            "recent_loss": (steps + UNTRIED) * gains**-0.25 - UNTRIED,
            "recent_steps": steps,
            "reach": 0,
            "missed": 0,
        }
        for name, values in fields.items():
            experts[name][rows] = values
        for name in ("learned", "lead", "variance", "overshoot", "signed", "has_classes"):
            learners[name] = 0
