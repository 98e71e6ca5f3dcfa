"""A linear map from cues to the candidates' log weights and the error's log size, learned online.

Forecasts and outcomes here are gaps: distances from the fair value, in standard errors.
"""

import math

import numpy as np

from hedgerow.compiled import formula
from hedgerow.fastmath import exp
from hedgerow.options.experts.gate.cues import AGE, CUES
from hedgerow.options.trades import CANDIDATES, CURVE, LAST_PRICE, OTHER_PRICE

# One output for each candidate, and the last for the error's size.
SIZE = CANDIDATES
OUTPUTS = CANDIDATES + 1
# At first the last price leads, by less as it ages.
FIRST_BIASES = (0.0, -1.0, -0.7, -0.2, 3.0, -1.0, -0.5, 0.6)

# A candidate loses its weight past these standard errors: any one from the fair value, a price
# from the fair value, and a print from what was fair when it was made.
FAR = 6.0
FAR_PRICE = 0.7
JUNK = 10.0

# AdaGrad's step is RATE / √(FIRST_POWER + POWER_SHARE·Σ gradient²), where the sum fades.
RATE = 0.18
FIRST_POWER = 0.66
POWER_SHARE = 0.2
POWER_FADE = 0.0002
CENTRE_RATE = 0.001
MAX_SLOPE = 2.0
MAX_STAKE = 5.0
# The loss is the absolute error, plus shares of the squared error and of the log loss of a mixture
# of Cauchy laws about the candidates. The last teaches a candidate that has little weight.
SQUARE_SHARE = 0.15
HIT_SHARE = 0.17
HIT_WIDTH = 0.4
# The size is the 90% quantile of the error plus a margin. Without one it would all but vanish
# during a run of equal prints, and the next bounce would look like junk.
SIZE_MARGIN = 0.4
SIZE_RATE = 0.2

MODEL = np.dtype(
    [
        ("slopes", "f8", (CUES, OUTPUTS)),
        ("biases", "f8", OUTPUTS),
        ("powers", "f8", OUTPUTS),  # fading sums of squared gradients
        ("centres", "f8", CUES),
        ("log_unit", "f8"),  # the usual standard error
        ("trades", "f8"),
    ]
)


@formula
def evaluate(model: np.record, cues: np.ndarray, outputs: np.ndarray) -> None:
    """The exponential of each output."""
    for output in range(OUTPUTS):
        outputs[output] = model.biases[output] + FIRST_BIASES[output]
    outputs[LAST_PRICE] -= cues[AGE]
    for cue in range(CUES):
        centred = cues[cue] - model.centres[cue]
        for output in range(OUTPUTS):
            outputs[output] += centred * model.slopes[cue, output]
    for output in range(OUTPUTS):
        outputs[output] = exp(min(max(outputs[output], -20.0), 20.0))


@formula
def mix(weights: np.ndarray, gaps: np.ndarray, tape: np.record) -> float:
    """Turn outputs into weights that sum to 1, and return the mean gap. A sleeper's becomes 0."""
    total = mean = 0.0
    for candidate in range(CANDIDATES):
        gap = gaps[candidate]
        if math.isnan(gap):
            weights[candidate] = gaps[candidate] = 0.0
            continue
        surprise = tape.other.surprise if candidate == OTHER_PRICE else tape.last.surprise
        doubt = 1 + (gap / FAR) ** 4 + ((surprise / JUNK) ** 4 if candidate > CURVE else 0.0)
        if candidate >= LAST_PRICE:
            doubt *= 1 + (gap / FAR_PRICE) ** 2
        weights[candidate] /= doubt
        total += weights[candidate]
        mean += weights[candidate] * gap
    for candidate in range(CANDIDATES):
        weights[candidate] /= total
    return mean / total


@formula
def stake(model: np.record, unit: float) -> float:
    """A trade's importance: the root of its standard error, against the usual one."""
    excess = math.log(unit) - model.log_unit
    rate = max(1 / (model.trades + 1), CENTRE_RATE)
    model.log_unit += rate * excess
    return min(math.exp((1 - rate) * excess / 2), MAX_STAKE)


@formula
def differentiate(
    gradient: np.ndarray,
    weights: np.ndarray,
    gaps: np.ndarray,
    forecast: float,
    outcome: float,
    importance: float,
) -> None:
    """The loss's gradient in the log outputs."""
    error, likelihood = forecast - outcome, 1e-300
    side = importance * error * (1 / (abs(error) + 0.005) + SQUARE_SHARE * importance)
    for candidate in range(CANDIDATES):
        miss = (gaps[candidate] - outcome) / HIT_WIDTH
        gradient[candidate] = weights[candidate] / (1 + miss * miss)
        likelihood += gradient[candidate]
    for candidate in range(CANDIDATES):
        weight, posterior = weights[candidate], gradient[candidate] / likelihood
        slope = min(max(side * weight * (gaps[candidate] - forecast), -MAX_SLOPE), MAX_SLOPE)
        gradient[candidate] = slope + HIT_SHARE * (weight - posterior)
    gradient[SIZE] = SIZE_RATE * (0.1 - (abs(error) + SIZE_MARGIN > weights[SIZE]))


@formula
def descend(model: np.record, cues: np.ndarray, gradient: np.ndarray) -> None:
    """An AdaGrad step with one rate for each output. It uses up `gradient`."""
    model.trades += 1
    for output in range(OUTPUTS):
        model.powers[output] += gradient[output] ** 2 - POWER_FADE * model.powers[output]
        gradient[output] *= RATE / math.sqrt(FIRST_POWER + POWER_SHARE * model.powers[output])
        model.biases[output] -= gradient[output]
    rate = max(1 / model.trades, CENTRE_RATE)
    for cue in range(CUES):
        model.centres[cue] += rate * (cues[cue] - model.centres[cue])
        centred = cues[cue] - model.centres[cue]
        for output in range(OUTPUTS):
            model.slopes[cue, output] -= centred * gradient[output]
