"""The slides' experts: a grid of fixed views of each student and each question."""

from collections.abc import Mapping

import numpy as np

from hedgerow.exams.answers import Answers
from hedgerow.family import Family, Panels

GRID = np.arange(1, 10) / 10


class Constants(Family[Answers]):
    """Nine experts for each student, or each question, that always advise 0.1, 0.2, ... 0.9."""

    members = tuple(f"at {chance:g}" for chance in GRID)

    def __init__(self, per: str) -> None:
        self.name, self.scope, self.owned = per, (per,), per == "student"
        self._grids = np.empty((0, len(GRID)))

    def advise(self, events: Answers, earlier: Mapping[str, Panels]) -> Panels:
        keys = getattr(events, self.name)
        if len(keys) > len(self._grids):
            self._grids = np.tile(GRID, (len(keys), 1))
        return Panels.one_each(keys, self._grids[: len(keys)])
