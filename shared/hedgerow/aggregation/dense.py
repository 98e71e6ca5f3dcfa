"""Merging a table of advice, all at once."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.aggregation.games import Game, first_refused
from hedgerow.aggregation.rules import own_experts_rule
from hedgerow.aggregation.steps import Merged, Rule, Steps, regrets_and_bounds, weights_if_awake
from hedgerow.engine.columns import frozen
from hedgerow.errors import InputError
from hedgerow.settings import Settings, parse_settings

# Entries in a slice of the table: its scratch arrays then stay in the cache.
_SLICE = 131_072


@dataclass(frozen=True)
class Run:
    """What `aggregate` did. If the advice was a pandas frame, the arrays are labelled as it was."""

    forecasts: Any
    """Per step. NaN where nobody was awake."""
    losses: Any
    weights: Any
    """Steps by experts: the weights behind each forecast. A sleeper's is 0."""
    final_weights: Any
    """Per expert, were they all to wake for one more step."""
    regret: Any
    """Per expert: the learner's loss less its own, over the steps on which it was awake."""
    bound: Any
    """Per expert: the most that `regret` can be."""
    pool: dict[str, tuple[float, float]]
    """The regret and the bound against the rule's own experts, such as the median."""


def aggregate(
    advice: ArrayLike,
    outcomes: ArrayLike,
    loss: str | None = None,
    bounds: tuple[float, float] | None = None,
    *,
    prior: Mapping[Any, float] | ArrayLike | None = None,
    **options: Any,
) -> Run:
    """Merge `advice`, steps by experts, in which NaN is asleep. A NaN outcome is not learned.

    `loss` is "square" (the default), "absolute", "pinball", "log" or "simple". The `options` are
    `rule` ("robust", "aa", "adaptive" or "fixed-share"), `eta`, `share` and `quantile`. A `prior`
    may name columns of a frame.

    >>> advice = [[0.2, 0.9], [0.1, np.nan], [0.3, 0.8]]
    >>> run = aggregate(advice, [0, 0, 0], bounds=(0, 1), rule="aa")
    >>> run.forecasts.round(3), bool((run.regret <= run.bound).all())
    (array([0.529, 0.1  , 0.389]), True)
    """
    rule = own_experts_rule(dense_settings(loss, bounds, options))
    pandas = sys.modules.get("pandas")
    frame: Any = advice if pandas and isinstance(advice, pandas.DataFrame) else None
    if frame is not None and pandas and isinstance(outcomes, pandas.Series):
        outcomes = _aligned(outcomes, frame.index)
    table, results = numbers("advice", advice, 2), numbers("outcomes", outcomes, 1)
    length, width = table.shape
    if len(results) != length or width == 0:
        raise InputError(f"advice must be {len(results)} steps by some experts, not {table.shape}")
    check_values(rule.game, results, "the outcome of step", advice=False)
    priors = priors_of(prior, list(getattr(advice, "columns", range(width))))

    experts, learner = np.zeros(width, rule.dtypes[0]), np.zeros(1, rule.dtypes[1])
    forecasts, losses, weights = np.empty(length), np.empty(length), np.empty((length, width))
    size = max(1, min(length, _SLICE // width))
    starts, learners = np.arange(size + 1) * width, np.zeros(size, np.int32)
    rows, tiled = np.tile(np.arange(width, dtype=np.int32), size), np.tile(priors, size)
    made = 0
    for first in range(0, length, size):
        part = slice(first, first + size)
        cells = frozen(table[part].reshape(-1))
        if (place := first_refused(rule.game, cells, True)) >= 0:
            step = first + place // width
            check_values(rule.game, table[step], f"at step {step}, the advice of expert", True)
        steps = Steps(starts, learners, frozen(results[part]), rows, cells, tiled)
        merged = Merged(forecasts[part], losses[part], weights[part])
        rule.run(steps, experts, learner, merged, made)
        made += int(np.count_nonzero(~np.isnan(merged.forecasts)))
    each, pool = standing(rule, experts, learner, priors), rule.pool(learner)
    if frame is None or not pandas:
        return Run(forecasts, losses, weights, *each, pool)
    return Run(
        pandas.Series(forecasts, frame.index, name="forecast"),
        pandas.Series(losses, frame.index, name="loss"),
        pandas.DataFrame(weights, frame.index, frame.columns, copy=False),
        pandas.Series(each[0], frame.columns, name="weight"),
        pandas.Series(each[1], frame.columns, name="regret"),
        pandas.Series(each[2], frame.columns, name="bound"),
        pool,
    )


def _aligned(outcomes: Any, index: Any) -> Any:
    """Outcomes with all the advice's labels are matched by those, and with none by position."""
    if len(outcomes) != len(index) or index.equals(outcomes.index):
        return outcomes
    shared = index.to_flat_index().isin(outcomes.index.to_flat_index())
    if index.is_unique and shared.all():
        return outcomes.reindex(index)
    if shared.any():
        raise InputError(
            "the indexes of the advice and the outcomes share only some of their labels, or repeat "
            "them: align the two, or pass `outcomes.to_numpy()` to pair the rows by position"
        )
    return outcomes


def priors_of(prior: Any, columns: list[Any]) -> np.ndarray:
    """One for each column, whether they are given in order or by name."""
    if hasattr(prior, "keys"):
        for name in dict(prior).keys() - set(columns):
            raise InputError(f"the prior names {name!r}, which is no column of the advice")
        prior = [prior.get(name, 1.0) for name in columns]
    return check_priors(np.ones(len(columns)) if prior is None else prior, len(columns))


def dense_settings(loss: str | None, bounds: ArrayLike | None, options: dict[str, Any]) -> Settings:
    # Programs written for 0.1 call the loss `game`.
    if "game" in options and loss is not None:
        raise InputError("`game` is the old name of `loss`: give only `loss`")
    loss = options.pop("game", loss)
    if "quantiles" in options or loss == "brier":
        raise InputError("for several quantiles or classes, give a table to `hedgerow.replay`")
    for name in options.keys() - {"rule", "eta", "share", "quantile"}:
        raise InputError(f"there is no option {name!r}; there are rule, eta, share and quantile")
    loss = "square" if loss is None else loss
    return parse_settings("default", options | {"bounds": bounds, "loss": loss})


def standing(
    rule: Rule, experts: np.ndarray, learner: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each expert's weight, regret and bound. One that has always slept has no regret."""
    experts, learners = experts.copy(), np.repeat(learner, len(experts))
    experts["prior"] = priors
    weights = weights_if_awake(rule, experts, learner, np.arange(len(experts)))
    regrets, bounds, woke = np.zeros(len(experts)), np.zeros(len(experts)), experts["steps"] > 0
    regrets[woke], bounds[woke] = regrets_and_bounds(rule, experts[woke], learners[woke])
    return weights, regrets, bounds


def numbers(name: str, values: Any, dimensions: int) -> np.ndarray:
    try:
        if hasattr(values, "isna"):
            # NumPy cannot convert pandas's own missing value.
            values = values.astype(np.float64)
        array = np.ascontiguousarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from error
    if array.ndim != dimensions:
        raise InputError(f"{name} must have {dimensions} dimension(s), not {array.ndim}")
    return frozen(array)


def check_values(game: Game, values: np.ndarray, what: str, advice: bool) -> None:
    if (place := first_refused(game, values, advice)) >= 0:
        raise InputError(f"{what} {place} is {values[place]:g}, not {game.wanted(advice)}")


def check_priors(prior: Any, count: int) -> np.ndarray:
    priors = numbers("prior", prior, 1)
    if len(priors) != count or not ((priors > 1e-100) & (priors < 1e100)).all():
        raise InputError(f"prior must be {count} finite numbers above zero")
    return priors.copy()
