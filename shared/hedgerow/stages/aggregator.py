"""The stage that merges a pool's advice into one forecast for each event."""

from typing import ClassVar

import pyarrow as pa

from hedgerow.aggregation.games import LOG
from hedgerow.aggregation.steps import Merged, Rule
from hedgerow.domains import DOMAINS
from hedgerow.engine.batches import Columns, select
from hedgerow.engine.stage import Columnar
from hedgerow.engine.state import Store
from hedgerow.stages import standings
from hedgerow.stages.advice_columns import BASELINE, unpack
from hedgerow.stages.leaders import leaders
from hedgerow.stages.roster import Roster, Seating
from hedgerow.stages.scoreboard import Scoreboard, Scores


class AggregatorStage(Columnar):
    """What the aggregators of trades, answers and a user's own advice have in common."""

    kind: ClassVar[str]
    shown: ClassVar[tuple[str, ...]]
    """The columns of an event that its forecast repeats, besides the envelope."""

    def __init__(self, rule: Rule, rivals: tuple[str, ...], explain: bool) -> None:
        self.rule, self.explain = rule, explain
        self.state = Store()
        self.roster = Roster(self.state, rule)
        self.last: tuple[Seating, Merged] | None = None
        """The latest steps and how they were merged, for an observer of a replay."""
        self._rival_columns = [n if n == "reference" else BASELINE + n for n in rivals]
        self._scoreboard = Scoreboard(self.state, rule.game, rivals, rule.game.code == LOG)

    def scores(self) -> Scores:
        """Each stream's running totals."""
        return self._scoreboard.scores(self.roster.learners)

    def standings(self) -> pa.Table:
        """For each stream and family: `experts`, the worst `regret`, its `bound`, and `weight`."""
        return standings.by_family(self.roster, self.rule)

    def weights(self) -> pa.Table:
        """For each expert: its stream, name, family, weight, steps, loss, regret and bound."""
        return standings.by_expert(self.roster, self.rule)

    def _merge(self, batch: Columns) -> Columns:
        outcomes = batch["outcome"]
        names = batch[DOMAINS[self.kind].stream]
        seating = self.roster.seat(batch, names, unpack(batch), outcomes)
        merged = self.rule.run(
            seating.steps, self.roster.experts.records, self.roster.learners.records
        )
        self.last = seating, merged
        return {"forecast": merged.forecasts, "outcome": outcomes, "loss": merged.losses}

    def _publish(self, batch: Columns, results: Columns) -> Columns:
        """Add the results to the totals, and put them beside the events."""
        rivals = select(batch, self._rival_columns)
        self._scoreboard.add(batch["stream_key"], results, tuple(rivals.values()))
        shown = ("row", "id", "kind", "time", DOMAINS[self.kind].stream, *self.shown)
        forecasts = select(batch, shown) | results | rivals
        if self.explain and self.last:
            forecasts["leaders"] = leaders(batch, self.last[0], self.last[1].shares)
        return forecasts
