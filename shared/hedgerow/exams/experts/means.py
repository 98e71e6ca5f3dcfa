"""The baselines as experts, so that the regret bound covers them too."""

from collections.abc import Mapping, Sequence

import numpy as np

from hedgerow.exams.answers import Answers
from hedgerow.family import Family, Panels


class Means(Family[Answers]):
    """One expert per course for each of the named baselines, whose advice it repeats."""

    name = "baseline"
    priors = 100.0

    def __init__(self, baselines: Sequence[str]) -> None:
        self.members = tuple(baselines)

    def advise(self, events: Answers, earlier: Mapping[str, Panels]) -> Panels:
        advice = np.concatenate([earlier[name].advice for name in self.members], axis=1)
        return Panels.one_each(events.stream, advice)
