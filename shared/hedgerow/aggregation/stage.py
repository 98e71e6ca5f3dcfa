"""The stage that merges a pool's advice into one forecast for each event."""

from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from hedgerow.aggregation import standings
from hedgerow.aggregation.registry import ExpertRegistry, Leaders, Sampler
from hedgerow.aggregation.scores import Scoreboard, Scores
from hedgerow.aggregation.steps import Rule
from hedgerow.engine.columns import array
from hedgerow.engine.events import NUMBER
from hedgerow.engine.loop import Step
from hedgerow.engine.native import location
from hedgerow.engine.pool import Receiver, families_in
from hedgerow.engine.record import BASELINE
from hedgerow.engine.stage import LoopStage, Rows


class AggregatorStage(LoopStage):
    """Advice in, forecasts out. A domain lists its steps, `merging` and `scoreboard` among them."""

    repeated: ClassVar[tuple[str, ...]] = ()
    """The columns of an event that its forecast repeats, besides the envelope."""
    rivals: ClassVar[tuple[str, ...]] = ()
    """Columns that are scored as the baselines are."""
    lists: ClassVar[tuple[str, ...]] = ()
    """The columns in which it answers wide asks."""

    def __init__(self, rule: Rule, explain: bool, *checks: Step) -> None:
        super().__init__(*checks)
        self.rule, self.registry = rule, ExpertRegistry(self.state, rule)
        self._leaders, self.sampler = Leaders(self.registry), Sampler(self.registry)
        self.merging: list[Step] = [self.registry, self._leaders, self.sampler]
        rivals = (*(BASELINE + name for name in self.events.baselines), *self.rivals)
        self.scoreboard = Scoreboard(self.state, rule.game, self.events, rivals)
        results = dict.fromkeys(["forecast", "outcome", "loss"], NUMBER) | dict(type(self).gives)
        envelope = ("row", "id", "kind", "time", self.events.domain.stream)
        self.shown = (*envelope, *self.repeated, *results, *(r for r in rivals if r not in results))
        """The columns of a forecast, before its leaders and lists."""
        self.gives, self.columns = {**self.gives, **results}, (*self.shown, "silent", *self.columns)
        self.explain, self.sample_rate = explain, 0.0

    @property
    def flags(self) -> tuple[int, int]:
        """The addresses of the flags that ask for leaders, and for the weights behind them."""
        shares = self.registry.round.record["wants_shares"]
        return location(self._leaders.state["wanted"]), location(shares)

    def begin(self) -> None:
        self._leaders.state["wanted"] = self.explain
        self.sampler.start(self.sample_rate)
        self.registry.round.record["wants_shares"] = self.explain or self.sample_rate > 0

    def published(self, rows: Rows) -> Rows:
        """Published forecasts stand, so those made again after a correction are dropped."""
        silent = rows.pop("silent", None)
        if silent is not None and np.any(array(silent)):
            kept = pa.array(np.flatnonzero(array(silent) == 0))
            rows = {name: column.take(kept) for name, column in rows.items()}
        return self.gathered(rows)

    def gathered(self, rows: Rows) -> Rows:
        """With the parts of each wide ask made into one row again."""
        return rows

    def outdated(self, other: Self) -> set[str]:
        """Weights, and the bounds that rest on them, start afresh under another rule."""
        tables = super().outdated(other)
        if (type(self.rule), vars(self.rule)) != (type(other.rule), vars(other.rule)):
            tables |= {"experts", "learners"}
        return tables if self.rule.game == other.rule.game else tables | {"scores"}

    def shape(self, batch: pa.RecordBatch) -> tuple:
        return families_in(batch.schema)

    def receivers(self, shape: tuple) -> list[Step]:
        return [Receiver(family, self.events) for family in shape]

    def scores(self) -> Scores:
        """Each stream's running totals."""
        return self.scoreboard.scores(self.registry)

    def standings(self) -> pa.Table:
        """For each stream and family: `experts`, the worst `regret`, its `bound`, and `weight`."""
        return standings.by_family(self.registry, self.rule)

    def weights(self) -> pa.Table:
        """For each expert: its stream, name, family, weight, steps, loss, regret and bound."""
        return standings.by_expert(self.registry, self.rule)
