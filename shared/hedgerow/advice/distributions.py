"""Quantiles and classes: from an event's long table to a matrix for the rule, and back."""

import math

import numpy as np
import pyarrow as pa

from hedgerow.advice.events import MAX_LEVELS, MAX_VALUES
from hedgerow.advice.experts import number_items
from hedgerow.aggregation.games import LOG, Game, is_refused, loaded_game, loss
from hedgerow.aggregation.median import median, sort
from hedgerow.aggregation.robust.learning import pinball
from hedgerow.aggregation.robust.records import (
    CLASSES,
    CONTEXT,
    FROM_POINTS,
    LEARNER,
    MEMO,
    POINT,
    QUANTILES,
    SPARE,
    levels_of,
)
from hedgerow.aggregation.robust.rule import RobustRule
from hedgerow.aggregation.steps import ROUND, Round, Rule, entries_of, play_forecast
from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import arrow, starts_of, texts
from hedgerow.engine.events import TEXT as TEXT_COLUMN
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Step
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    append_bytes,
    array_at,
    bind,
    copy,
    extend,
    items,
    record_at,
    structure,
    truncate,
)
from hedgerow.engine.record import (
    BASELINE,
    ITEM,
    TEXT,
    limit,
    members,
    refuse,
    reject,
    reject_value,
)

_ROW = structure(label=TEXT, quantile="f8", forecast="f8", average="f8", median="f8")
_NUMBER, _MEMO_BYTES = np.dtype("f8"), MEMO.itemsize
_TOO_LARGE = (
    f"an event may have {MAX_LEVELS:,} quantiles or classes, and {MAX_VALUES:,} for all its experts"
)
_OTHER_LEVELS = "the advice has quantiles of its own, which differ from the setting `quantiles`"


class CheckTable(Step):
    """Checks an event's long table, by making it into a matrix."""

    def __init__(self, rule: Rule, round: Round, quantiles: tuple[float, ...]) -> None:
        self._buffers = {
            **{name: Buffer(np.int64) for name in ("slots", "places")},
            **{name: Buffer(_NUMBER) for name in ("grid", "room")},
            "rows": Buffer(_ROW),
            "experts": Buffer(ITEM),
        }
        self.state = bind(
            **self._buffers,
            round=round.address,
            quantile=round.context.levels["quantile"][0],
            is_robust=isinstance(rule, RobustRule),
            quantiles=np.resize(np.array(sorted({*quantiles}), float), 99),
            wanted=len({*quantiles}),
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if event.expert.size:
            game = loaded_game(record_at(state.round, ROUND).game)
            for item in members(event.quantile):
                level = item.value if item.value == item.value else -math.inf
                limit(event, "quantile", level, 1e-9, 1 - 1e-9, "between 0 and 1")
            for item in members(event.value):
                if event.classes.size:
                    limit(event, "value", item.value, 0.0, 1.0, "a chance from 0 to 1")
                if math.isnan(item.value) or is_refused(game, item.value, True):
                    detail = "`value` is {value:g}, not {advice}"
                    reject_value(event, "out of range", detail, "", item.value)
            if not event.rejected:
                _tabulate(state, event)
            if state.wanted and event.classes.size:
                reject(event, "settings", "classes have no `quantiles`: leave that setting out")
            if state.wanted and not event.rejected and not _has_wanted_levels(state):
                reject(event, "settings", _OTHER_LEVELS)


class Tabulate(CheckTable):
    """Tells the rule what is to be forecast. An expert's `advice` becomes its middle value."""

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        round = record_at(state.round, ROUND)
        context = record_at(round.context, CONTEXT)
        context.form, round.time = POINT, 0.0 if math.isnan(event.time) else event.time
        if event.expert.size:
            context.form = CLASSES if event.classes.size else QUANTILES
            _tabulate(state, event)
        elif state.wanted and _repeat_points(state, event):
            context.form = FROM_POINTS
        rows = items(state.rows)
        context.count, context.middle = 1 if context.form == POINT else len(rows), 0
        context.grid, context.happened = address_of(items(state.grid)), -1
        for place, level in enumerate(levels_of(context)):
            array_at(address_of(level.now), _MEMO_BYTES, BYTE)[:] = 0
            level.quantile = state.quantile if context.form == POINT else rows[place].quantile
            if abs(level.quantile - 0.5) < abs(levels_of(context)[context.middle].quantile - 0.5):
                context.middle = place
            if context.form == CLASSES and rows[place].label.key == event.outcome_class.key:
                context.happened = place
        if event.expert.size and not event.rejected:
            experts, middle = items(state.experts), _grid(state)[context.middle]
            for k, expert in enumerate(experts):
                expert.value = middle[k]
            event.advice.address, event.advice.size = address_of(experts), len(experts)
            round.wants_shares = True
        if event.settles and (context.form == CLASSES) != (event.outcome_class.size > 0):
            refuse(
                event, "malformed", "classes are settled by `outcome_class`, all else by `outcome`"
            )

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        """Under log loss, any rule learns classes as it does a chance: that of what happened."""
        round = record_at(state.round, ROUND)
        context = record_at(round.context, CONTEXT)
        if context.form == CLASSES and not state.is_robust:
            advice, chances = entries_of(round).advice, _grid(state)[context.happened]
            for k in range(len(advice)):
                advice[k] = chances[k] if event.outcome else 1 - chances[k]
            play_forecast(round)


@formula
def _has_wanted_levels(state: Record) -> bool:
    rows = items(state.rows)
    same = len(rows) == state.wanted
    for place in range(state.wanted * same):
        same &= abs(rows[place].quantile - state.quantiles[place]) < 1e-7
    return same


@formula
def _grid(state: Record) -> np.ndarray:
    shape = len(items(state.rows)), len(items(state.experts)) + SPARE
    return array_at(address_of(items(state.grid)), shape, _NUMBER)


@formula
def _clear(state: Record, height: int, count: int) -> None:
    for buffer in (state.grid, state.room):
        truncate(buffer, 0)
    truncate(state.rows, 0)
    truncate(state.experts, 0)
    extend(state.grid, 2 * height * (count + SPARE) + height)[:] = np.nan
    extend(state.room, count)
    extend(state.experts, count)
    for row in extend(state.rows, height):
        row.label.size, row.quantile = 0, np.nan


@formula
def _repeat_points(state: Record, event: Record) -> bool:
    """Take each point for every quantile. Returns whether anyone is awake."""
    count = 0
    for item in members(event.advice):
        count += not math.isnan(item.value)
    _clear(state, state.wanted, count)
    for place, row in enumerate(items(state.rows)):
        row.quantile, values, k = state.quantiles[place], _grid(state)[place], 0
        for item in members(event.advice):
            values[k] = item.value
            k += not math.isnan(item.value)
    if count:
        _summarise(state)
    return count > 0


@tight
def _tabulate(state: Record, event: Record) -> None:
    size, by_class = event.value.size, event.classes.size > 0
    experts, levels = members(event.expert), members(event.classes if by_class else event.quantile)
    truncate(state.places, 0)
    room = extend(state.places, 3 * size)
    columns, places, ranks = room[:size], room[size : 2 * size], room[2 * size :]
    count = number_items(experts, False, state.slots, columns)
    height = number_items(levels, not by_class, state.slots, places)
    if height > MAX_LEVELS or height * count > MAX_VALUES:
        reject(event, "too large", _TOO_LARGE)
        return
    _clear(state, height, count)
    rows, grid = items(state.rows), _grid(state)
    for at in range(size * (not by_class)):
        rows[places[at]].forecast = levels[at].value
    for place in range(height):
        ranks[place] = place if by_class else 0
        for other in range(height * (not by_class)):
            ranks[place] += rows[other].forecast < rows[place].forecast
    for at in range(size):
        place, column = ranks[places[at]], columns[at]
        if by_class:
            rows[place].label = levels[at].text
        else:
            rows[place].quantile = levels[at].value
        is_repeat = not math.isnan(grid[place, column])
        if is_repeat and reject(event, "malformed", "{text} advises twice on a quantile or class"):
            event.fault.text = experts[at].text
        items(state.experts)[column].text = experts[at].text
        grid[place, column] = members(event.value)[at].value
    if by_class:
        _complete_chances(state, event)
    _summarise(state)
    if by_class:
        total = 0.0
        for row in rows:
            total += row.median
        for row in rows:
            row.median = row.median / total if total > 0 else row.average
    for k in range(count * (not by_class)):
        sort(grid[:, k])


@formula
def _complete_chances(state: Record, event: Record) -> None:
    """A class that an expert leaves out has the least chance that the game allows."""
    grid, least = _grid(state), record_at(state.round, ROUND).game.cap
    for k, expert in enumerate(items(state.experts)):
        total = 0.0
        for chances in grid:
            chances[k] = 0.0 if math.isnan(chances[k]) else chances[k]
            total += chances[k]
        if abs(total - 1) > 0.05 and not event.rejected:
            detail = "the chances of {text!r} sum to {value:g}, not to 1"
            reject_value(event, "out of range", detail, "", total)
            event.fault.text = expert.text
        for chances in grid:
            chances[k] = chances[k] / total * (1 - least * len(grid)) + least
    is_listed = event.outcome_class.size == 0
    for row in items(state.rows):
        is_listed |= row.label.key == event.outcome_class.key
    if not (is_listed or event.rejected):
        refuse(event, "out of range", "the outcome {text!r} is none of the classes")
        event.fault.text = event.outcome_class


@tight
def _summarise(state: Record) -> None:
    """Find the baselines. An expert that leaves out a quantile is given the others' median."""
    room = items(state.room)
    for place, row in enumerate(items(state.rows)):
        values, count, total = _grid(state)[place][: len(room)], 0, 0.0
        for value in values:
            if not math.isnan(value):
                room[count], count, total = value, count + 1, total + value
        row.average, row.median = total / count, median(room[:count])
        for k in range(len(values)):
            values[k] = row.median if math.isnan(values[k]) else values[k]


class Distribution(Step):
    """Completes the rule's forecast. A settlement's is the one that was issued."""

    def __init__(self, table: Tabulate) -> None:
        self.state = table.state

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        round = record_at(state.round, ROUND)
        context = record_at(round.context, CONTEXT)
        levels, shares = levels_of(context), entries_of(round).shares
        if state.is_robust and len(shares):
            learner = record_at(round.learner, LEARNER)
            if learner.total_prior > 0 and (learner.has_classes > 0) != (context.form == CLASSES):
                refuse(event, "malformed", "one stream cannot have both classes and numbers")
        for place, level in enumerate(levels):
            if context.form == CLASSES and not state.is_robust:
                for k, share in enumerate(shares):
                    level.now.forecast += share * _grid(state)[place, k]
                level.issued = level.now
            if event.memos.size == len(levels) * _MEMO_BYTES:
                copy(
                    address_of(level.issued), event.memos.address + place * _MEMO_BYTES, _MEMO_BYTES
                )
        if context.form != POINT:
            event.baselines[:] = np.nan
        if context.form == CLASSES:
            likeliest = 0
            for place, level in enumerate(levels):
                if level.issued.forecast > levels[likeliest].issued.forecast:
                    likeliest = place
            event.forecast = levels[likeliest].issued.forecast
            if event.outcome_class.size:
                event.outcome = likeliest == context.happened


@formula
def append_memos(buffer: Record, context: Record) -> None:
    for level in levels_of(context):
        append_bytes(buffer, address_of(level.now), _MEMO_BYTES)


@formula
def issued_loss(game: Game, context: Record, outcome: float, forecast: float) -> float:
    """Over quantiles it is the mean pinball loss."""
    if context.form == POINT:
        return loss(game, outcome, forecast)
    total = 0.0
    for place, level in enumerate(levels_of(context)):
        issued, happened = level.issued.forecast, place == context.happened
        if context.form != CLASSES:
            total += pinball(level.quantile, outcome - issued) / context.count
        elif game.code != LOG:
            total += (issued - happened) ** 2
        elif happened:
            total = -math.log(issued)
    return total


class Listing(Step):
    """Writes the column `distribution`."""

    always = True

    def __init__(self, table: Tabulate) -> None:
        self._buffers = Buffer(np.int64), Buffer(_ROW), Buffer(BYTE)
        self.state = bind(
            **dict(zip(("counts", "listed", "labels"), self._buffers, strict=True)),
            **{name: table.state[name] for name in ("rows", "round")},
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        context = record_at(record_at(state.round, ROUND).context, CONTEXT)
        count = 0 if event.passes or event.silent or context.form == POINT else context.count
        extend(state.counts, 1)[0] = count
        listed = extend(state.listed, count)
        for place in range(count):
            row = listed[place] = items(state.rows)[place]
            listed[place].forecast = levels_of(context)[place].issued.forecast
            append_bytes(state.labels, row.label.address, row.label.size)

    def begin(self, batch: pa.RecordBatch) -> None:
        for buffer in self._buffers:
            buffer.clear()

    def columns(
        self, inputs: Inputs, rows: dict[str, pa.Array], accepted: np.ndarray | slice
    ) -> dict[str, pa.Array]:
        counts, listed, labels = (buffer.items for buffer in self._buffers)
        sizes = listed["label"]["size"]
        fields = {
            "quantile": arrow(listed["quantile"].copy()),
            "class": texts(sizes, labels.copy()).take(_present(sizes))
            if len(labels)
            else pa.nulls(len(sizes), TEXT_COLUMN),
            "forecast": listed["forecast"].copy(),
            **{BASELINE + name: listed[name].copy() for name in ("average", "median")},
        }
        each = pa.StructArray.from_arrays(list(fields.values()), names=list(fields))
        column = pa.LargeListArray.from_arrays(starts_of(counts), each, mask=pa.array(counts == 0))
        return {"distribution": column}


def _present(sizes: np.ndarray) -> pa.Array:
    return pa.array(np.arange(len(sizes)), mask=sizes == 0)
