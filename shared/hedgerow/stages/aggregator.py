"""The stage that merges a pool's advice into one forecast for each event."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import LOG
from hedgerow.aggregation.steps import Merged, Rule
from hedgerow.columns import floats, frozen, with_columns
from hedgerow.events.intake import NO_REJECTS
from hedgerow.events.schemas import STREAM_COLUMNS
from hedgerow.stage import Output
from hedgerow.stages import standings
from hedgerow.stages.advice_columns import BASELINE, unpack
from hedgerow.stages.leaders import leaders
from hedgerow.stages.roster import Roster, Seating
from hedgerow.stages.scoreboard import Scoreboard, Totals
from hedgerow.state import Store


class AggregatorStage:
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
        self._scoreboard = Scoreboard(self.state, rule.game, rivals, rule.game.code == LOG)

    def process(self, batch: pa.RecordBatch) -> Output:
        return Output(self._publish(batch, self._merge(batch)), NO_REJECTS)

    def totals(self) -> dict[str, Totals]:
        """Each stream's running totals."""
        return self._scoreboard.totals(self.roster.learners)

    def standings(self) -> pa.Table:
        """For each stream and family: `experts`, the worst `regret`, its `bound`, and `weight`."""
        return standings.by_family(self.roster, self.rule)

    def weights(self) -> pa.Table:
        """For each expert: its stream, name, family, weight, steps, loss, regret and bound."""
        return standings.by_expert(self.roster, self.rule)

    def _merge(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        outcomes = floats(batch.column("outcome"))
        names = batch.column(STREAM_COLUMNS[self.kind])
        seating = self.roster.seat(batch, names, unpack(batch), outcomes)
        merged = self.rule.run(
            seating.steps, self.roster.experts.records, self.roster.learners.records
        )
        self.last = seating, merged
        return {"forecast": merged.forecasts, "outcome": outcomes, "loss": merged.losses}

    def _publish(self, batch: pa.RecordBatch, results: dict[str, np.ndarray]) -> pa.RecordBatch:
        """Add the results to the totals, and put them beside the events."""
        rivals = {name: batch.column(rival_column(name)) for name in self._scoreboard.rivals}
        numbers = {name: frozen(column) for name, column in results.items()}
        numbers |= {name: floats(column) for name, column in rivals.items()}
        self._scoreboard.add(batch.column("stream_key").to_numpy(), numbers)

        columns = results | {rival_column(name): column for name, column in rivals.items()}
        if self.explain and self.last:
            columns["leaders"] = leaders(batch, self.last[0], self.last[1].shares)
        shown = ["row", "id", "kind", "time", STREAM_COLUMNS[self.kind], *self.shown]
        return with_columns(batch.select(shown), columns)


def rival_column(name: str) -> str:
    """The column that holds the forecasts of a baseline or of the reference."""
    return name if name == "reference" else BASELINE + name
