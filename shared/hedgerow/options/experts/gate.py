"""A mixture of other experts' advice, with weights that depend on the situation.

The log weights, and the log size of the error, are linear in features of the trade, and are learned
online. Forecasts and outcomes here are *gaps*: distances from a base, in standard errors.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.panels import panel
from hedgerow.engine.state import Store, read, write
from hedgerow.fastmath import exp
from hedgerow.options.surveillance import MISSES, NORMAL_QUANTILE
from hedgerow.options.trades import (
    CANDIDATES,
    CURVE,
    FAIR,
    LAST_PRICE,
    LAST_VOL,
    MAX_VOL,
    NEAREST_TICK,
    OTHER_PRICE,
    held,
)

_MAX_LOG, _MAX_SECONDS = 20.0, 1e6


class Parameters(NamedTuple):
    # Each candidate's first log weight, and then the error's first log size.
    biases: tuple[float, ...] = (0.0, -1.0, -0.7, -0.2, 3.0, -1.0, -0.5, 0.6)
    # Each feature is scaled by its gain, which sets how fast its slopes are learned.
    gains: tuple[float, ...] = (
        *(0.25, 0.25, 0.25, 1.0, 1.0),
        *(0.5, 2.0, 1.0, 1.0, 0.5),
        *(2.0, 2.0, 3.0, 3.0, 3.0, 3.0),
        *(1.0, 1.0, 2.0, 1.0),
    )
    # What a squashed feature is at half of its range.
    gap_half: float = 2.0
    surprise_half: float = 3.0
    bounce_half: float = 0.3
    carry_half: float = 0.3
    return_half: float = 0.1
    least_seconds: float = 0.01  # added to an age
    never: float = 10.0  # the log age of what has not happened
    max_wing: float = 3.0
    max_leverage: float = 4.0

    # A candidate loses its weight past these standard errors.
    far: float = 6.0  # any one, from the base
    far_price: float = 0.7  # an earlier price, from the base
    junk: float = 10.0  # a print, from what was fair when it was made

    # AdaGrad's step is rate / √(first_power + power_share·Σ gradient²), where the sum fades.
    rate: float = 0.18
    first_power: float = 0.66
    power_share: float = 0.2
    power_fade: float = 0.0002
    centre_rate: float = 0.001  # of the features' means
    max_slope: float = 2.0
    max_importance: float = 5.0
    # The loss is the absolute error, plus shares of the squared error and of the log loss of a
    # mixture of Cauchy laws about the candidates. The last teaches one that has little weight.
    rounding: float = 0.005  # of the absolute error's corner
    square_share: float = 0.15
    hit_share: float = 0.17
    hit_width: float = 0.4
    # The size is the 90% quantile of the error plus a margin. Without one it would all but vanish
    # during a run of equal prints, and the next bounce would look like junk.
    size_margin: float = 0.4
    size_rate: float = 0.2
    size_range: tuple[float, ...] = (0.1, 30.0)


def gate_state(store: Store, name: str, parameters: NamedTuple, **more: object) -> np.ndarray:
    """The state of a family that calls `evaluate`, `mix` and `descend`."""
    p = held(parameters)
    features, outputs = len(p["gains"]), len(p["biases"])
    model = structure(
        slopes=("f8", (features, outputs)),
        biases=("f8", outputs),
        powers=("f8", outputs),  # fading sums of squared gradients
        centres=("f8", features),
        log_unit="f8",  # the usual standard error
        trades="f8",
    )
    return bind(
        parameters=p,
        models=store.table(name, np.dtype(model.descr)),
        features=np.zeros(features),
        gaps=np.zeros(outputs - 1),
        weights=np.zeros(outputs),
        gradient=np.zeros(outputs),
        **dict.fromkeys(["base", "unit", "forecast"], 0.0),
        **more,
    )


class Gate(Family):
    """Weighs the members of `Smile` and `Prints`, which come before it, afresh for each trade.

    It sets `spread` to the size of its own error: the standard deviation, were it normal.
    """

    name = "gate"
    # Squared error is ruled by a few trades, so a rival must win by much before it is believed.
    priors = 1e8

    def __init__(self, store: Store) -> None:
        self.state = gate_state(store, self.name, Parameters())

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        state.base, advice = trade.candidates[FAIR], panel(out, trade.stream_key)
        if math.isnan(state.base):
            return
        p, tape, gaps, weights = state.parameters, trade.tape, state.gaps, state.weights
        state.unit = state.base * trade.filtered.scale
        for candidate in range(CANDIDATES):
            gaps[candidate] = (trade.candidates[candidate] - state.base) / state.unit
        features = _features(p, trade, gaps)
        for feature in range(len(features)):
            state.features[feature] = p.gains[feature] * features[feature]
        weights[:] = 0.0
        # At first the last price leads, by less as it ages.
        weights[LAST_PRICE] = -state.features[0]
        evaluate(state, trade)
        for candidate in range(CANDIDATES):
            surprise = tape.other.surprise if candidate == OTHER_PRICE else tape.last.surprise
            penalty = 1 + (gaps[candidate] / p.far) ** 4
            penalty += (surprise / p.junk) ** 4 if candidate > CURVE else 0.0
            if candidate >= LAST_PRICE:
                penalty *= 1 + (gaps[candidate] / p.far_price) ** 2
            weights[candidate] /= penalty
        advice[0] = trade.gated = mix(state, trade)
        for candidate in range(CANDIDATES):
            trade.gate_weights[candidate] = weights[candidate]

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if not math.isnan(state.base):
            descend(state, trade)


@formula
def log_age(p: Record, seconds: float) -> float:
    return math.log(min(max(seconds, 0.0), _MAX_SECONDS) + p.least_seconds)


@formula
def squash(value: float, half: float, missing: float) -> float:
    """Into (-1, 1), reaching ½ at `half`."""
    return value / (abs(value) + half) if math.isfinite(value) else missing


@formula
def _features(p: Record, trade: Record, gaps: np.ndarray) -> tuple[float, ...]:
    """Each is free of units."""
    tape, view, carry = trade.tape, trade.filtered, gaps[LAST_PRICE] - gaps[LAST_VOL]
    return (
        log_age(p, trade.time - tape.last.time) if tape.vol > 0 else p.never,
        log_age(p, trade.time - tape.other.time + 1) if tape.tick > 0 else p.never,
        log_age(p, view.seconds),
        0.0 if tape.vol > 0 else 1.0,
        1.0 if trade.is_call else 0.0,
        # How sure the smile is, and where on it the trade lies.
        math.log(view.scale),
        view.noise / view.scale,
        view.error_size,
        min(view.wing, p.max_wing),
        min(abs(view.leverage), p.max_leverage),
        # How plausible each earlier print looks now.
        squash(tape.run, p.gap_half, 0.0),
        squash(tape.last.surprise, p.surprise_half, 1.0),
        squash(abs(gaps[LAST_VOL]), p.gap_half, 0.5),
        squash(abs(gaps[LAST_PRICE]), p.gap_half, 0.5),
        squash(abs(gaps[OTHER_PRICE]), p.gap_half, 0.5),
        squash(abs(gaps[NEAREST_TICK]), p.gap_half, 0.5),
        # Whether the last print was at the bid or the ask, and the other price across from it.
        squash(gaps[LAST_PRICE], 1.0, 0.0),
        squash(gaps[LAST_PRICE] * gaps[OTHER_PRICE], p.bounce_half, 0.0),
        # What the forward has done to the last price, and whether towards the fair value.
        squash(abs(carry), p.carry_half, 0.5),
        squash(carry * gaps[LAST_VOL], p.return_half, 0.0),
    )


@formula
def evaluate(state: Record, trade: Record) -> None:
    """Add the model's outputs to `weights`, and take the exponential of each."""
    model, outputs = read(state.models, trade.stream_key), state.weights
    for output in range(len(outputs)):
        outputs[output] += model.biases[output] + state.parameters.biases[output]
    for feature in range(len(state.features)):
        centred = state.features[feature] - model.centres[feature]
        for output in range(len(outputs)):
            outputs[output] += centred * model.slopes[feature, output]
    for output in range(len(outputs)):
        outputs[output] = exp(min(max(outputs[output], -_MAX_LOG), _MAX_LOG))


@formula
def mix(state: Record, trade: Record) -> float:
    """The weighted mean of the candidates that are awake, as a volatility. It sets `spread`."""
    p, weights, gaps, total, mean = state.parameters, state.weights, state.gaps, 0.0, 0.0
    for candidate in range(len(gaps)):
        if math.isnan(gaps[candidate]):
            weights[candidate] = gaps[candidate] = 0.0
        total += weights[candidate]
        mean += weights[candidate] * gaps[candidate]
    for candidate in range(len(gaps)):
        weights[candidate] /= total
    state.forecast, size = mean / total, min(max(weights[-1], p.size_range[0]), p.size_range[1])
    trade.spread = state.unit * size / (NORMAL_QUANTILE + p.size_margin)
    return min(state.base + state.unit * state.forecast, MAX_VOL)


@formula
def descend(state: Record, trade: Record) -> None:
    """An AdaGrad step on the trade's outcome, with one rate for each output."""
    p, weights, gaps, gradient = state.parameters, state.weights, state.gaps, state.gradient
    model = write(state.models, trade.stream_key, trade.stream_key)
    model.trades += 1
    # A trade's importance is the root of its standard error, against the usual one.
    excess, rate = math.log(state.unit) - model.log_unit, max(1 / model.trades, p.centre_rate)
    model.log_unit += rate * excess
    importance = min(math.exp((1 - rate) * excess / 2), p.max_importance)

    outcome = (trade.outcome - state.base) / state.unit
    error, likelihood = state.forecast - outcome, 1e-300
    side = importance * error * (1 / (abs(error) + p.rounding) + p.square_share * importance)
    for candidate in range(len(gaps)):
        miss = (gaps[candidate] - outcome) / p.hit_width
        gradient[candidate] = weights[candidate] / (1 + miss * miss)
        likelihood += gradient[candidate]
    for candidate in range(len(gaps)):
        weight, posterior = weights[candidate], gradient[candidate] / likelihood
        slope = side * weight * (gaps[candidate] - state.forecast)
        slope = min(max(slope, -p.max_slope), p.max_slope)
        gradient[candidate] = slope + p.hit_share * (weight - posterior)
    gradient[-1] = p.size_rate * (MISSES - (abs(error) + p.size_margin > weights[-1]))

    for output in range(len(gradient)):
        model.powers[output] += gradient[output] ** 2 - p.power_fade * model.powers[output]
        gradient[output] *= p.rate / math.sqrt(p.first_power + p.power_share * model.powers[output])
        model.biases[output] -= gradient[output]
    for feature in range(len(state.features)):
        model.centres[feature] += rate * (state.features[feature] - model.centres[feature])
        centred = state.features[feature] - model.centres[feature]
        for output in range(len(gradient)):
            model.slopes[feature, output] -= centred * gradient[output]
