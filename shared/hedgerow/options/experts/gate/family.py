"""The gate as a family of one expert."""

import numpy as np

from hedgerow.compiled import tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write
from hedgerow.options.experts.gate import softmax
from hedgerow.options.experts.gate.cues import CUES, read_cues
from hedgerow.options.experts.gate.softmax import MODEL, OUTPUTS, SIZE, SIZE_MARGIN
from hedgerow.options.trades import CANDIDATES, FAIR, MAX_VOL

# Bounds on the error's size, in the smile's standard errors.
LEAST_SIZE, GREATEST_SIZE = 0.1, 30.0
# The size at which a normal error has a spread of 1.
NORMAL_SIZE = 1.645 + SIZE_MARGIN


class Gate(Family):
    """Weighs the members of `Smile` and `Prints`, which come before it, afresh for each trade.

    It sets `spread` to the size of its own error: the standard deviation, were it normal.
    """

    name = "gate"
    # Squared error is ruled by a few trades, so a rival must win by much before it is believed.
    priors = 1e8

    def __init__(self, store: Store) -> None:
        self.state = bind(
            models=store.table("gate", MODEL),
            cues=np.zeros(CUES),
            gaps=np.zeros(CANDIDATES),
            weights=np.zeros(OUTPUTS),
            gradient=np.zeros(OUTPUTS),
            forecast=0.0,
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        fair, advice = trade.candidates[FAIR], panel(out, trade.stream_key)
        if np.isnan(fair):
            return
        unit, gaps, weights = fair * trade.filtered.scale, state.gaps, state.weights
        for candidate in range(CANDIDATES):
            gaps[candidate] = (trade.candidates[candidate] - fair) / unit
        read_cues(state.cues, trade.time, trade.is_call, trade.filtered, trade.tape, gaps)
        softmax.evaluate(read(state.models, trade.stream_key), state.cues, weights)
        state.forecast = softmax.mix(weights, gaps, trade.tape)
        advice[0] = min(fair + unit * state.forecast, MAX_VOL)
        trade.spread = unit * min(max(weights[SIZE], LEAST_SIZE), GREATEST_SIZE) / NORMAL_SIZE

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        fair = trade.candidates[FAIR]
        if np.isnan(fair):
            return
        model, unit = (
            write(state.models, trade.stream_key, trade.stream_key),
            fair * trade.filtered.scale,
        )
        outcome, importance = (trade.outcome - fair) / unit, softmax.stake(model, unit)
        softmax.differentiate(
            state.gradient, state.weights, state.gaps, state.forecast, outcome, importance
        )
        softmax.descend(model, state.cues, state.gradient)
