"""The stage that checks and merges the advice of a user's own experts."""

from hedgerow.advice.experts import ADVICE, CheckAdvice, OwnExperts
from hedgerow.advice.pending import Issued, Recall, Schedule, Targets
from hedgerow.aggregation.rules import own_experts_rule
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.engine.events import NUMBER
from hedgerow.engine.loop import Loop
from hedgerow.engine.record import BASELINE
from hedgerow.settings import Settings


class AdviceAggregator(AggregatorStage):
    """Advice in, forecasts out. A settlement's row repeats the forecast that was issued.

    An outcome that is held until its time has no row of its own: the advice's row shows it.
    """

    events, is_first, repeated, gives = ADVICE, True, ("target",), {BASELINE + "average": NUMBER}

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        rule = own_experts_rule(settings)
        super().__init__(rule, explain, CheckAdvice(rule.game))
        self.words |= {"outcomes": rule.game.wanted(False), "advice": rule.game.wanted(True)}
        targets = Targets(self.state, settings.patience)
        advising = [Recall(targets), OwnExperts().described()]
        scoring = [Issued(targets, self.registry), self.scoreboard]
        settling = Loop(
            ADVICE.dtype, (), [targets, *advising, self.registry, self.sampler, *scoring]
        )
        self.steps += [targets, Schedule(self.state, settling), *advising, *self.merging, *scoring]
