"""A piece of advice as its stage sees it: its checks, and its experts as a family."""

import math

import numpy as np

from hedgerow.advice import domain
from hedgerow.advice.events import MAX_EXPERTS
from hedgerow.aggregation.games import Game, is_refused, loaded_game, stored_game
from hedgerow.compiled import formula, tight
from hedgerow.engine.events import MAX_NAME
from hedgerow.engine.family import Family
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Buffer, Record, bind, extend, truncate
from hedgerow.engine.panels import last_panel, panel
from hedgerow.engine.record import (
    EventType,
    limit_count,
    limit_length,
    members,
    reject,
    reject_value,
    require,
)
from hedgerow.engine.state import pair

ADVICE = EventType(
    domain.ADVICE,
    baselines=("average",),
    due="f8",  # when the outcome may be learned, if not at once
    target_key="u8",
    issues="?",  # whether the advice is to wait for its outcome
    settles="?",  # whether the outcome is of advice that waited
)


class CheckAdvice(Step):
    def __init__(self, game: Game) -> None:
        self._seen = Buffer(np.uint64)
        self.state = bind(game=stored_game(game), seen=self._seen)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        known, advises, named = event.learns, event.advice.size > 0, event.target.size > 0
        if known and advises and event.outcome_time != event.time:
            event.due = event.outcome_time
        is_held = not math.isnan(event.due)
        event.counts, event.learns = known or named, known and not is_held
        event.issues, event.settles = (
            is_held or (named and not known),
            named and known and not advises,
        )
        if named and not is_held:
            event.target_key = pair(event.stream_key, event.target.key)

        require(event, "time", not (is_held and math.isnan(event.time)))
        if event.due < event.time:
            reject(event, "out of range", "`outcome_time` is before `time`")
        limit_length(event, "target", event.target, MAX_NAME)
        limit_count(event, "advice", event.advice, MAX_EXPERTS)
        game = loaded_game(state.game)
        if is_refused(game, event.outcome, False):
            detail = "`outcome` is {value:g}, not {outcomes}"
            reject_value(event, "out of range", detail, "", event.outcome)
        for item in members(event.advice):
            if is_refused(game, item.value, True) and not event.rejected:
                detail = "{text!r} advises {value:g}, not {advice}"
                reject_value(event, "out of range", detail, "", item.value)
                event.fault.text = item.text
        if not event.rejected:
            _refuse_twins(event, state.seen)


@formula
def _refuse_twins(event: Record, room: Record) -> None:
    size = 4
    while size < 4 * event.advice.size:
        size *= 2
    truncate(room, 0)
    seen, mask = extend(room, size), np.uint64(size - 1)
    seen[:] = 0
    for item in members(event.advice):
        slot = item.text.key & mask
        while seen[slot] != 0 and seen[slot] != item.text.key:
            slot = (slot + np.uint64(1)) & mask
        if seen[slot] and reject(event, "malformed", "{text} advises twice"):
            event.fault.text = item.text
        seen[slot] = item.text.key


class OwnExperts(Family):
    """The experts that are awake. Their mean is the baseline."""

    name, scope = "", ("advice",)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        total, count = 0.0, 0
        for place, item in enumerate(members(event.advice)):
            if not math.isnan(item.value):
                panel(out, pair(event.stream_key, item.text.key))[0] = item.value
                last_panel(out).item = place
                total, count = total + item.value, count + 1
        event.baselines[0] = total / count if count else math.nan
