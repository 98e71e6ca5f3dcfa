"""What the robust rule keeps for each series, horizon and quantile of a stream."""

import numpy as np

from hedgerow.advice.experts import horizon_key
from hedgerow.aggregation.regression import REGRESSION
from hedgerow.aggregation.robust.records import CLASSES, CONTEXT, EVIDENCE, PART, POINT, levels_of
from hedgerow.aggregation.steps import Round
from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import (
    Buffer,
    Record,
    address_of,
    bind,
    extend,
    items,
    record_at,
    truncate,
)
from hedgerow.engine.panels import BALLOT
from hedgerow.engine.state import Store, pair, reserve
from hedgerow.engine.state.index import claim, find, row_address
from hedgerow.engine.state.keys import number_key

TABLES = {"parts": PART, "departures": EVIDENCE, "regressions": REGRESSION}


class Parts(Step):
    """Shows the rule an event's records: blank ones to forecast from, and its own to learn in."""

    def __init__(self, store: Store, round: Round) -> None:
        self._addresses = Buffer(np.int64)
        tables = {name: store.table(name, dtype) for name, dtype in TABLES.items()}
        self.state = bind(**tables, addresses=self._addresses, context=round.context.address, out=0)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        state.out = address_of(out)
        _locate(state, event, False)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        context = record_at(state.context, CONTEXT)
        if (context.scopes or context.form != POINT) and event.forecast == event.forecast:
            # One event may settle any number of others, so the usual headroom will not do.
            reserve(state.parts, 2)
            reserve(state.departures, len(items(state.addresses)))
            reserve(state.regressions, context.count)
            _locate(state, event, True)


@tight
def _locate(state: Record, event: Record, creates: bool) -> None:
    context, stream = record_at(state.context, CONTEXT), event.stream_key
    series, horizon = pair(stream, event.series.key), horizon_key(event)
    context.part = context.series = context.scopes = levels_of(context)[0].regression = 0
    truncate(state.addresses, 0)
    if context.form == CLASSES:
        return
    if event.series.size:
        context.part = context.series = _address(state.parts, series, stream, creates)
        _add_scope(state, context, series, stream, creates)
    if horizon:
        context.part = _address(state.parts, pair(series, horizon), stream, creates)
        _add_scope(state, context, horizon, stream, creates)
    if context.form != POINT:
        for level in levels_of(context):
            key = pair(pair(stream, context.form), number_key(level.quantile))
            level.regression = _address(state.regressions, key, stream, creates)


@formula
def _add_scope(
    state: Record, context: Record, scope: np.uint64, stream: np.uint64, creates: bool
) -> None:
    panels = items(record_at(state.out, BALLOT).panels)
    addresses = extend(state.addresses, len(panels))
    for k, panel in enumerate(panels):
        addresses[k] = _address(state.departures, pair(scope, panel.key), stream, creates)
    context.scopes, context.departures = context.scopes + 1, address_of(items(state.addresses))


@formula
def _address(table: Record, key: np.uint64, stream: np.uint64, creates: bool) -> int:
    return row_address(table, claim(table, key, stream, 1) if creates else find(table, key))
