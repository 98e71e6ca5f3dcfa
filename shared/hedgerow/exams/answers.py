"""Answers as exam experts see them."""

from typing import NamedTuple

import numpy as np

CAP = 0.01
"""Forecasts and advice stay this far from 0 and 1."""


class Answers(NamedTuple):
    """A batch of checked answers, as columns that a kernel takes whole.

    Keys are different in every course. The student owns all state that is about them.
    """

    stream: np.ndarray
    """Key of the course."""
    student: np.ndarray
    question: np.ndarray
    tag_starts: np.ndarray
    """Answer i has the distinct tags `tags[tag_starts[i]:tag_starts[i + 1]]`, perhaps none."""
    tags: np.ndarray
    time: np.ndarray
    """Epoch seconds, or NaN. Live answers can be out of order."""
    correct: np.ndarray
    """From 0 to 1. NaN for an ask."""
    learns: np.ndarray
    """False for an ask, which must change nothing."""
