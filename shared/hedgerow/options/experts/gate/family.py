"""The gate as a family of one expert."""

from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.state import Store
from hedgerow.family import Family, Panels
from hedgerow.options.experts.gate import softmax
from hedgerow.options.experts.gate.cues import CANDIDATES, CUES, FAIR, LAST_VOL, read_cues
from hedgerow.options.experts.gate.softmax import MODEL, OUTPUTS, SIZE, SIZE_MARGIN
from hedgerow.options.trades import MAX_VOL, Trades

# Bounds on the error's size, in the smile's standard errors.
LEAST_SIZE, GREATEST_SIZE = 0.1, 30.0
# The size at which a normal error has a spread of 1.
NORMAL_SIZE = 1.645 + SIZE_MARGIN


class Gate(Family[Trades]):
    """Weighs the members of `Smile` and `Prints`, which come before it, afresh for each trade.

    Its context `spread` is the size of its own error: the standard deviation, were it normal.
    """

    name = "gate"
    # Squared error is ruled by a few trades, so a rival must win by much before it is believed.
    priors = 1e8

    def __init__(self, store: Store) -> None:
        self._models = store.table("gate", MODEL)

    def advise(self, events: Trades, earlier: Mapping[str, Panels]) -> Panels:
        smile, prints = earlier["smile"], earlier["prints"]
        rows = self._models.rows(events.stream, events.stream, events.learns)
        advice, spread = np.full((2, len(rows)), np.nan)
        _weigh(
            events, self._models.records, rows, smile.advice, smile.context["view"],
            prints.advice, prints.context["tape"], advice, spread,
        )  # fmt: skip
        return Panels.one_each(events.stream, advice, spread=spread)


@kernel
def _weigh(
    trades: Trades,
    models: np.ndarray,
    rows: np.ndarray,
    smile: np.ndarray,
    views: np.ndarray,
    prints: np.ndarray,
    tapes: np.ndarray,
    advice: np.ndarray,
    spread: np.ndarray,
) -> None:
    cues, gaps = np.empty(CUES), np.empty(CANDIDATES)
    weights, gradient = np.empty(OUTPUTS), np.empty(OUTPUTS)
    for i in range(len(rows)):
        fair, model = smile[i, FAIR], models[rows[i]]
        if np.isnan(fair):
            continue
        unit = fair * views[i].scale
        for candidate in range(CANDIDATES):
            vol = smile[i, candidate] if candidate < LAST_VOL else prints[i, candidate - LAST_VOL]
            gaps[candidate] = (vol - fair) / unit
        read_cues(cues, trades.time[i], trades.is_call[i], views[i], tapes[i], gaps)
        softmax.evaluate(model, cues, weights)
        forecast = softmax.mix(weights, gaps, tapes[i])
        advice[i] = min(fair + unit * forecast, MAX_VOL)
        spread[i] = unit * min(max(weights[SIZE], LEAST_SIZE), GREATEST_SIZE) / NORMAL_SIZE
        if trades.learns[i]:
            outcome, importance = (trades.vol[i] - fair) / unit, softmax.stake(model, unit)
            softmax.differentiate(gradient, weights, gaps, forecast, outcome, importance)
            softmax.descend(model, cues, gradient)
