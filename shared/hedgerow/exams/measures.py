"""How well chances rank answers, and how well they are calibrated."""

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from hedgerow.replaying import Replay

BINS = 10


def auc(chances: np.ndarray, marks: np.ndarray) -> float:
    """The area under the ROC curve. Half credit or more counts as right.

    >>> auc(np.array([0.15, 0.15, 0.55, 0.95]), np.array([0, 1, 0, 1]))
    0.625
    """
    right, wrong = np.sort(chances[marks >= 0.5]), np.sort(chances[marks < 0.5])
    if len(right) * len(wrong) == 0:
        return math.nan
    below = np.searchsorted(wrong, right, "left") + np.searchsorted(wrong, right, "right")
    return float(below.mean() / 2 / len(wrong))


def calibration_error(chances: np.ndarray, marks: np.ndarray) -> float:
    """The mean gap between chance and mark, over ten bins of equal width.

    >>> round(calibration_error(np.array([0.15, 0.15, 0.55, 0.95]), np.array([0, 1, 0, 1])), 3)
    0.325
    """
    gaps = np.bincount((BINS * chances).astype(np.int64), marks - chances)
    return float(np.abs(gaps).sum() / len(chances)) if len(chances) else math.nan


def scored(replay: "Replay") -> tuple[np.ndarray, np.ndarray]:
    """The chances and the marks of a replay's answers."""
    rows = ~np.isnan(replay.numbers("loss"))
    return replay.numbers("forecast")[rows], replay.numbers("outcome")[rows]


def summarise(replay: "Replay") -> dict[str, float | None]:
    pair = scored(replay)
    found = {"auc": auc(*pair), "calibration_error": calibration_error(*pair)}
    return {name: None if math.isnan(value) else value for name, value in found.items()}
