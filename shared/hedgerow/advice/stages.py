"""The stage that checks and merges the advice of a user's own experts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Self

import msgspec
import pyarrow as pa

from hedgerow.advice import parts
from hedgerow.advice.distributions import CheckTable, Distribution, Listing, Tabulate
from hedgerow.advice.events import MAX_LEVELS
from hedgerow.advice.experts import ADVICE, CheckAdvice, OwnExperts
from hedgerow.advice.pending import Issued, Recall, Recheck, Schedule, Targets
from hedgerow.aggregation.registry import ExpertRegistry
from hedgerow.aggregation.robust.records import Context
from hedgerow.aggregation.robust.rule import RobustRule
from hedgerow.aggregation.rules import former_rule_name, own_experts_rule
from hedgerow.aggregation.scores import Scores
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.aggregation.steps import Rule
from hedgerow.engine.events import NUMBER
from hedgerow.engine.loop import Loop, Step
from hedgerow.engine.record import BASELINE
from hedgerow.errors import InputError
from hedgerow.settings import Settings


class AdviceAggregator(AggregatorStage):
    """Advice in, forecasts out. A settlement's row repeats the forecast that was issued.

    An outcome that is held until its time has no row of its own: the advice's row shows it.
    """

    events, is_first = ADVICE, True
    repeated = ("series", "horizon", "target", "outcome_time", "outcome_class")
    gives = dict.fromkeys([BASELINE + name for name in ADVICE.baselines], NUMBER)

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        rule = own_experts_rule(settings)
        is_robust = isinstance(rule, RobustRule) and settings.loss != "brier"
        if settings.quantiles and not is_robust:
            raise InputError("`quantiles` need the robust rule, and pinball loss")
        if is_robust:
            former = _former_rule(settings)
            rule.former = RobustRule.former_dtypes(former)
        check = CheckAdvice(rule, settings.loss == "brier")
        super().__init__(rule, explain, check)
        self.words |= {"outcomes": rule.game.wanted(False), "advice": rule.game.wanted(True)}
        round = self.registry.round
        round.use(Context(rule.game, MAX_LEVELS))
        self.checks.append(CheckTable(rule, round, settings.quantiles))

        targets, table = (
            Targets(self.state, settings.patience),
            Tabulate(rule, round, settings.quantiles),
        )
        forecasting: list[Step] = [Recall(targets), Recheck(check), table, OwnExperts().described()]
        if is_robust:
            forecasting.append(parts.Parts(self.state, round))
            self.state.migrations.append(partial(_take_over, former, self.registry))
        forecasting += [self.registry, Distribution(table)]
        scoring = [Issued(targets, self.registry), self.scoreboard]
        settling = Loop(ADVICE.dtype, (), [targets, *forecasting, self.sampler, *scoring])
        self._schedule = Schedule(self.state, targets, settling)
        explaining = [*self.merging[1:], Listing(table)]
        self.steps += [targets, self._schedule, *forecasting, *explaining, *scoring]

    def outdated(self, other: Self) -> set[str]:
        tables = super().outdated(other)
        return tables | parts.TABLES.keys() if "experts" in tables else tables

    def scores(self) -> Scores:
        with self._caught_up():
            return super().scores()

    def standings(self) -> pa.Table:
        with self._caught_up():
            return super().standings()

    def weights(self) -> pa.Table:
        with self._caught_up():
            return super().weights()

    def pool(self) -> dict[str, tuple[float, float]]:
        """The regret and the bound against the rule's own experts, summed over the streams."""
        with self._caught_up():
            return self.rule.pool(self.registry.learners.records)

    @contextmanager
    def _caught_up(self) -> Iterator[None]:
        """The state as an event of a later time would find it, but for outcomes not yet due."""
        try:
            self._schedule.try_ties()
            yield
        finally:
            self.enter.finish()


def _former_rule(settings: Settings) -> Rule:
    """State of format 1 that named no rule was learned under this one."""
    unnamed = msgspec.structs.replace(settings, rule=None)
    name = former_rule_name(unnamed, prefer_binary=False)
    return own_experts_rule(msgspec.structs.replace(settings, rule=name))


def _take_over(former: Rule, registry: ExpertRegistry) -> None:
    RobustRule.take_over(former, registry.experts.records, registry.learners.records)
