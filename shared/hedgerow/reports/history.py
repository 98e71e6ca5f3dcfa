"""What a report needs from a replay, but that the replay does not keep."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.aggregation.steps import Steps, regrets_and_bounds
from hedgerow.compiled import kernel
from hedgerow.engine.columns import frozen, starts_of
from hedgerow.replaying import BATCH_ROWS

CHECKPOINTS = 50
# The sample holds about this many steps, or this many pieces of advice if that is fewer steps.
SAMPLE_STEPS, SAMPLE_ADVICE = 30_000, 1_000_000
_FEW_RECORDS, _RECORDS_PER_EVENT = 200_000, 3


class Role(NamedTuple):
    """One member of a family in all its panels, such as "at 0.7" for every student.

    Each of a user's own experts is a role, and has no family.
    """

    family: str
    member: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class Checkpoint(NamedTuple):
    """The largest regret against any expert, and that expert's bound."""

    events: int
    regret: float
    bound: float


class Sample(NamedTuple):
    """Scored steps with their awake experts."""

    draws: np.ndarray
    """Per step, the random number that chose it."""
    places: np.ndarray
    """Per step, about how many events came before it."""
    counts: np.ndarray
    outcomes: np.ndarray
    losses: np.ndarray
    streams: np.ndarray
    """Per step, its stream's row among the registry's learners."""
    roles: np.ndarray
    """Per piece of advice, an index into `History.roles`."""
    advice: np.ndarray
    shares: np.ndarray

    def below(self, rate: float) -> "Sample":
        return self.where(self.draws < rate)

    def where(self, steps: np.ndarray) -> "Sample":
        entries = np.repeat(steps, self.counts)
        return Sample(*(each[steps] for each in self[:6]), *(each[entries] for each in self[6:]))

    def steps(self) -> Steps:
        unused = np.empty(0)
        return Steps(starts_of(self.counts), unused, self.outcomes, self.roles, self.advice, unused)


class History:
    """Watches a replay of `events` events. Its size is bounded, however long the log is."""

    def __init__(self, events: int) -> None:
        self._interval = max(1, events // CHECKPOINTS)
        self.batch_rows = min(self._interval, BATCH_ROWS)
        self.checkpoints: list[Checkpoint] = []
        self.roles: dict[Role, int] = {}
        self._events, self._seen, self._advice = events, 0, 0
        self._samples: list[Sample] = []
        self.rate = SAMPLE_STEPS / max(events, 1)

    def __call__(self, aggregator: AggregatorStage, forecasts: pa.RecordBatch) -> None:
        self._take_sample(aggregator, len(forecasts))
        before, self._seen = self._seen, self._seen + len(forecasts)
        due = self._seen // self._interval > before // self._interval
        since = self._seen - (self.checkpoints[-1].events if self.checkpoints else 0)
        # A checkpoint reads every expert's record, so with very many there are fewer.
        if (
            due
            and _RECORDS_PER_EVENT * since > len(aggregator.registry.experts.records) - _FEW_RECORDS
        ):
            self.checkpoint(aggregator)

    def checkpoint(self, aggregator: AggregatorStage) -> None:
        rows = best_experts(aggregator, 1)
        if len(rows):
            (regret,), (bound,) = regrets_against(aggregator, rows)
            self.checkpoints.append(Checkpoint(self._seen, regret, bound))

    def sample(self) -> Sample | None:
        """Every step has the same chance, even if more experts woke and the rate had to fall."""
        parts = [part for each in self._samples if len((part := each.below(self.rate)).draws)]
        return Sample(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def _take_sample(self, aggregator: AggregatorStage, events: int) -> None:
        steps, entries = aggregator.sampler.steps.items, aggregator.sampler.entries.items
        if advice := int(aggregator.sampler.state["advice"]):
            self._advice += advice
            foreseen = self._advice * self._events / max(self._seen + events, 1)
            self.rate = min(self.rate, SAMPLE_ADVICE / foreseen)
        if len(steps):
            firsts = entries["row"][starts_of(steps["count"])[:-1]]
            sample = Sample(
                draws=steps["draw"],
                places=self._seen + steps["index"],
                counts=steps["count"],
                outcomes=steps["outcome"],
                losses=steps["loss"],
                streams=aggregator.registry.experts.records["stream"][firsts],
                roles=self._roles_of(aggregator, entries),
                advice=entries["advice"],
                shares=entries["share"],
            )
            self._samples.append(sample.below(self.rate))

    def _roles_of(self, aggregator: AggregatorStage, entries: np.ndarray) -> np.ndarray:
        roles, registry = np.empty(len(entries), np.int32), aggregator.registry
        for number in np.flatnonzero(np.bincount(entries["family"])).tolist():
            family, ours = registry.family(number), entries["family"] == number
            names, members = family.members, entries["member"][ours]
            if not family.name:
                rows, members = np.unique(entries["row"][ours], return_inverse=True)
                names = registry.names(rows).to_pylist()
            numbers = [self.roles.setdefault(Role(family.name, n), len(self.roles)) for n in names]
            roles[ours] = np.take(numbers, members)
        return roles


def best_experts(aggregator: AggregatorStage, count: int) -> np.ndarray:
    """The rows of the experts against which regret is largest, the largest first."""
    experts = aggregator.registry.experts.records
    return _largest_regrets(experts, frozen(aggregator.rule.regrets(experts)), count)


def regrets_against(aggregator: AggregatorStage, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regret against the experts in these rows, and its bounds."""
    experts = aggregator.registry.experts.records.take(rows)
    learners = aggregator.registry.learners.records.take(experts["stream"])
    return regrets_and_bounds(aggregator.rule, experts, learners)


@kernel
def _largest_regrets(experts: np.ndarray, undelayed: np.ndarray, count: int) -> np.ndarray:
    rows, regrets = np.zeros(count, np.int64), np.full(count, -np.inf)
    for row in range(len(experts)):
        regret = undelayed[row] + experts[row].delay
        if regret > regrets[-1] and experts[row].steps > 0:
            place = count - 1
            while place > 0 and regret > regrets[place - 1]:
                rows[place], regrets[place] = rows[place - 1], regrets[place - 1]
                place -= 1
            rows[place], regrets[place] = row, regret
    return rows[: np.count_nonzero(rows)]
