"""A piece of advice as its stage sees it: its checks, and its experts as a family."""

import math

import numpy as np

from hedgerow.advice import domain
from hedgerow.advice.events import MAX_EXPERTS
from hedgerow.aggregation.games import LOG, SQUARE, is_refused, loaded_game, stored_game
from hedgerow.aggregation.median import median
from hedgerow.aggregation.robust.rule import RobustRule
from hedgerow.aggregation.steps import Rule
from hedgerow.compiled import formula, tight
from hedgerow.engine.events import MAX_NAME
from hedgerow.engine.family import Family
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Buffer, Record, bind, extend, truncate
from hedgerow.engine.panels import last_panel, panel
from hedgerow.engine.record import (
    LIST,
    EventType,
    limit_count,
    limit_length,
    members,
    reject,
    reject_value,
    require,
)
from hedgerow.engine.state import pair
from hedgerow.engine.state.keys import number_key

ADVICE = EventType(
    domain.ADVICE,
    baselines=("average", "median"),
    renamed={"class": "classes"},
    due="f8",  # when the outcome may be learned, if it has a time of its own
    target_key="u8",
    memos=LIST,  # the bytes that say how a settlement's forecast was made
    tied="?",  # whether the outcome waits only for an event of another time
    issues="?",  # whether the advice is to wait for its outcome
    settles="?",  # whether the outcome is of advice that waited
    inner="?",  # whether it is a settlement that no user sent
)


@formula
def horizon_key(event: Record) -> np.uint64:
    """It is 0 for an event with no horizon."""
    return np.uint64(0) if math.isnan(event.horizon) else pair(number_key(event.horizon + 0.0), 0)


class CheckAdvice(Step):
    def __init__(self, rule: Rule, needs_classes: bool) -> None:
        self._buffers, is_robust = (
            (Buffer(np.int64), Buffer(np.int64)),
            isinstance(rule, RobustRule),
        )
        self.state = bind(
            game=stored_game(rule.game),
            slots=self._buffers[0],
            places=self._buffers[1],
            takes_quantiles=is_robust and not needs_classes,
            takes_classes=rule.game.code == (SQUARE if is_robust else LOG),
            needs_classes=needs_classes,
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        known, named = event.learns or event.outcome_class.size > 0, event.target.size > 0
        advises = event.advice.size + event.expert.size > 0
        if known and advises and event.outcome_time != event.time:
            event.due = event.outcome_time
        event.tied = known and advises and math.isnan(event.due) and not math.isnan(event.time)
        is_held = event.tied or not math.isnan(event.due)
        event.counts, event.learns = known or named, known and not is_held
        event.issues = is_held or (named and not known)
        event.settles = named and known and not advises
        if named and not is_held:
            series = pair(event.stream_key, event.series.key)
            event.target_key = pair(
                series if event.series.size else event.stream_key, event.target.key
            )

        require(event, "time", not (is_held and math.isnan(event.time)))
        if event.due < event.time:
            reject(event, "out of range", "`outcome_time` is before `time`")
        limit_length(event, "target", event.target, MAX_NAME)
        limit_length(event, "series", event.series, MAX_NAME)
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
        _check_form(state, event)
        if not event.rejected:
            _refuse_twins(state, event)


@formula
def _check_form(state: Record, event: Record) -> None:
    size, quantiles, classes = event.expert.size, event.quantile.size, event.classes.size
    is_table = event.value.size == size == max(quantiles, classes) and not (quantiles and classes)
    if not is_table or (size and event.advice.size):
        detail = (
            "give `advice`, or lists of one length for `expert`, `value`, and `quantile` or `class`"
        )
        reject(event, "malformed", detail)
    if event.outcome_class.size and (quantiles or event.advice.size):
        reject(event, "malformed", "`outcome_class` needs chances by `class`")
    if (classes or event.outcome_class.size) and not math.isnan(event.outcome):
        reject(
            event, "malformed", "the class that happened is the `outcome_class`, not the `outcome`"
        )
    if state.needs_classes and (quantiles or event.advice.size):
        reject(event, "settings", "Brier loss is for classes. For one chance, it is loss=square")
    if quantiles and not state.takes_quantiles:
        reject(event, "settings", "quantiles need the robust rule, and pinball loss")
    if classes and not state.takes_classes:
        reject(event, "settings", "classes need loss=log or loss=brier")


@formula
def _refuse_twins(state: Record, event: Record) -> None:
    truncate(state.places, 0)
    advice, places = members(event.advice), extend(state.places, event.advice.size)
    if number_items(advice, False, state.slots, places) < len(advice):
        for at, place in enumerate(places):
            if place != at and reject(event, "malformed", "{text} advises twice"):
                event.fault.text = advice[at].text


@formula
def number_items(listed: np.ndarray, by_value: bool, room: Record, places: np.ndarray) -> int:
    """Number the distinct names, or else values, as they first appear, and count them."""
    size, count = 4, 0
    while size < 4 * len(listed):
        size *= 2
    truncate(room, 0)
    firsts, mask = extend(room, size), np.uint64(size - 1)
    firsts[:] = -1
    for at, item in enumerate(listed):
        key = _key(item, by_value)
        slot = key & mask
        while firsts[slot] >= 0 and _key(listed[firsts[slot]], by_value) != key:
            slot = (slot + np.uint64(1)) & mask
        if firsts[slot] < 0:
            firsts[slot], places[at], count = at, count, count + 1
        places[at] = places[firsts[slot]]
    return count


@formula
def _key(item: Record, by_value: bool) -> np.uint64:
    return pair(number_key(item.value), 0) if by_value else item.text.key


class OwnExperts(Family):
    """The experts that are awake. Their mean and their median are the baselines."""

    name, scope = "", ("advice",)

    def __init__(self) -> None:
        self._room = Buffer(np.float64)
        self.state = bind(room=self._room)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        truncate(state.room, 0)
        awake, total, count = extend(state.room, event.advice.size), 0.0, 0
        for place, item in enumerate(members(event.advice)):
            if not math.isnan(item.value):
                panel(out, pair(event.stream_key, item.text.key))[0] = awake[count] = item.value
                last_panel(out).item = place
                total, count = total + item.value, count + 1
        if count:
            event.baselines[0], event.baselines[1] = total / count, median(awake[:count])
