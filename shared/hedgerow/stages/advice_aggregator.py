"""The stage that checks and merges the advice of a user's own experts."""

import numpy as np
import pyarrow as pa

from hedgerow.advice.events import MAX_EXPERTS
from hedgerow.aggregation.games import losses, refused
from hedgerow.aggregation.rules import own_experts_rule
from hedgerow.engine.batches import Columns, array, size, take
from hedgerow.engine.columns import lengths, parents, ragged, seconds, starts_of
from hedgerow.engine.intake import Intake
from hedgerow.engine.repeats import Repeats
from hedgerow.engine.state import combine, text_keys
from hedgerow.engine.state.keys import repeated
from hedgerow.settings import Settings
from hedgerow.stages.advice_columns import ADVICE, BASELINE, Advised, Description
from hedgerow.stages.aggregator import AggregatorStage
from hedgerow.stages.pending import TAKEN, UNKNOWN, Matches, Pending
from hedgerow.stages.schedule import Agenda, Schedule

_OWN = Description(name="", members=("",), priors=(1.0,), scope=("expert",), owned=False)


class AdviceAggregator(AggregatorStage):
    """Advice in, forecasts out. A settlement's row repeats the forecast that was issued."""

    kind = "advice"
    shown = ("target",)

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        super().__init__(own_experts_rule(settings), ("average",), explain)
        self._repeats, self._schedule = Repeats(self.state), Schedule(self.state)
        self._pending = Pending(self.state, settings.patience)

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        intake = Intake("advice", batch)
        outcomes = batch["outcome"]
        times, due = seconds(batch["time"]), seconds(batch["outcome_time"])
        known, advises = outcomes == outcomes, lengths(batch["advice"]) > 0
        due = np.where(known & advises & (due != times), due, np.nan)
        self._check(intake, outcomes, times, due)
        intake.reject_repeats(self._repeats, known | (lengths(batch["target"]) > 0))

        accepted = np.flatnonzero(intake.accepted)
        agenda = self._schedule.arrange(accepted, intake.streams, times, due, outcomes)
        events = intake.rows(("target", "advice"))
        if len(agenda.events) > len(accepted):
            events = take(events, np.searchsorted(accepted, agenda.events))
        forecasts, refusals = self._forecast(events | {"outcome": agenda.outcomes}, agenda)

        # The inserted settlements have no row of their own: the advice's row shows the outcome.
        refusal = np.zeros(size(batch), np.int8)
        refusal[accepted] = refusals[~agenda.inserted]
        intake.reject(refusal == TAKEN, "repeated target", "the target is already pending")
        intake.reject(refusal == UNKNOWN, "unknown target", _NOT_PENDING)
        if not np.isnan(due).all() or agenda.inserted.any():
            forecasts = take(forecasts, np.flatnonzero(~agenda.inserted[refusals == 0]))
            shown = outcomes[intake.accepted]
            suffered = losses(self.rule.game, shown, forecasts["forecast"])
            forecasts |= {"outcome": shown, "loss": suffered}
        return forecasts, intake.rejects()

    def _forecast(self, events: Columns, agenda: Agenda) -> tuple[Columns, np.ndarray]:
        """The forecasts for an agenda's events, but for those whose target is refused."""
        streams, advice = events["stream_key"], events["advice"]
        known, named = agenda.outcomes == agenda.outcomes, events["target"]
        targeted = (agenda.targets != 0) | (lengths(named) > 0)
        issues = targeted & ~known
        settles = agenda.inserted | (targeted & known & (lengths(advice) == 0))
        targets = np.where(agenda.targets != 0, agenda.targets, combine(streams, text_keys(named)))
        found = self._pending.match(streams, targets, known | issues, issues, settles)
        kept = found.refusals == 0
        issues, settles = issues & kept, settles & kept

        events = events | {"advice": self._recall(advice, found, settles)}
        events = _advised(events if kept.all() else take(events, np.flatnonzero(kept)))
        results = self._merge(events)
        forecasts = np.full(len(kept), np.nan)
        forecasts[kept] = results["forecast"]
        if settles.any():
            issued = np.where(found.origins >= 0, forecasts[found.origins], found.issued)
            results = self._score_issued(results, np.where(settles, issued, forecasts)[kept])
        if targeted.any():
            self._pending.hold(found.rows[issues], advice.filter(issues), forecasts[issues])
            self._pending.tidy(found.rows)
        return self._publish(events, results), found.refusals

    def _check(
        self, intake: Intake, outcomes: np.ndarray, times: np.ndarray, due: np.ndarray
    ) -> None:
        game = self.rule.game
        intake.require("time", np.isnan(due) | ~np.isnan(times))
        intake.reject(due < times, "out of range", "`outcome_time` is before `time`")
        intake.limit_length("target")
        intake.limit_count("advice", MAX_EXPERTS)
        intake.refuse("outcome", outcomes, refused(game, outcomes, False), game.wanted(False))

        starts, items = ragged(intake.batch["advice"])
        names, values = items.field("expert"), array(items.field("value"))
        outside = refused(game, values, True)
        intake.reject_items(
            starts,
            outside,
            "out of range",
            lambda item: (
                f"{names[item].as_py()!r} advises {values[item]:g}, not {game.wanted(True)}"
            ),
        )
        twice = repeated(starts, text_keys(names))
        intake.reject_items(starts, twice, "malformed", lambda item: f"{names[item]} advises twice")

    def _recall(self, advice: pa.Array, found: Matches, settles: np.ndarray) -> pa.Array:
        """The advice, with each settlement's put back as it was issued."""
        if not settles.any():
            return advice
        stored = settles & (found.origins < 0)
        places = np.where(found.origins >= 0, found.origins, np.arange(len(advice)))
        places[stored] = len(advice) + np.arange(np.count_nonzero(stored))
        held = self._pending.advice(found.rows[stored], advice.type)
        return pa.concat_arrays([advice, held]).take(places)

    def _score_issued(self, results: Columns, issued: np.ndarray) -> Columns:
        """Score the issued forecasts, and charge what they lost beyond today's to the delay."""
        assert self.last
        steps = self.last[0].steps
        suffered = losses(self.rule.game, results["outcome"], issued)
        extra = np.nan_to_num(suffered - results["loss"])[parents(steps.starts)]
        np.add.at(self.roster.experts.records["delay"], steps.experts, extra)
        return results | {"forecast": issued, "loss": suffered}


def _advised(events: Columns) -> Columns:
    """The events with their awake experts as a pool's advice, and their mean as a baseline."""
    starts, items = ragged(events["advice"])
    values = array(items.field("value"))
    awake = values == values
    rows, names, values = parents(starts)[awake], items.field("expert").filter(awake), values[awake]
    counts = np.bincount(rows, minlength=size(events))
    keys = combine(events["stream_key"][rows], text_keys(names))
    panels = Advised(_OWN, starts_of(counts), keys, values.reshape(-1, 1), {"expert": names})
    average = np.bincount(rows, values, size(events)) / np.where(counts, counts, np.nan)
    return events | {ADVICE: panels, BASELINE + "average": average}


_NOT_PENDING = "no advice is pending for the target: it was never given, is settled, or lapsed"
