"""The slides' experts, which are constants and counts, and the baselines as experts."""

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind
from hedgerow.engine.panels import last_panel, panel
from hedgerow.engine.record import members
from hedgerow.engine.state import Store, pair, read, write
from hedgerow.engine.state.index import warm
from hedgerow.exams.answers import BASELINES

GRID = np.arange(1, 10) / 10
_SCOPES = {
    "course": (),
    "student": ("student",),
    "question": ("question",),
    "tag": ("student", "tags"),
}
_COURSE, _STUDENT, _QUESTION, _TAG = range(4)


class Constants(Family):
    """Nine experts for each student, or each question, that always advise 0.1, 0.2, ... 0.9."""

    members = tuple(f"at {chance:g}" for chance in GRID)

    def __init__(self, per: str) -> None:
        self.name, self.scope, self.owned = per, (per,), per == "student"
        self.state = bind(per=list(_SCOPES).index(per))

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        advice = panel(out, _key(state.per, answer, 0))
        for member in range(len(GRID)):
            advice[member] = GRID[member]


class Counts(Family):
    """The "Trofimov-Krichevsky" experts: (k + 1)/(n + 2) after k successes in n answers.

    There is one for each course, student or question, or for each student and tag.
    """

    def __init__(self, store: Store, per: str, name: str | None = None) -> None:
        self.name = name or f"{per} count"
        self.scope, self.owned = _SCOPES[per], "student" in _SCOPES[per]
        counts = store.table(self.name, [("successes", "f8"), ("answers", "f8")])
        self.state = bind(counts=counts, per=list(_SCOPES).index(per), owned=self.owned)

    @staticmethod
    @tight
    def prefetch(state: Record, answer: Record) -> None:
        if state.per != _TAG:
            warm(state.counts, _key(state.per, answer, 0))

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        for item in range(answer.tags.size if state.per == _TAG else 1):
            key = _key(state.per, answer, item)
            count = read(state.counts, key)
            panel(out, key)[0] = (count.successes + 1) / (count.answers + 2)
            last_panel(out).item = item

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        owner = answer.owner if state.owned else answer.stream_key
        for item in range(answer.tags.size if state.per == _TAG else 1):
            count = write(state.counts, _key(state.per, answer, item), owner)
            count.successes += answer.outcome
            count.answers += 1


@formula
def _key(per: int, answer: Record, item: int) -> np.uint64:
    if per == _TAG:
        return pair(answer.student.key, members(answer.tags)[item].text.key)
    if per == _COURSE:
        return answer.stream_key
    return answer.student.key if per == _STUDENT else answer.question.key


class Means(Family):
    """The baselines as experts, one of each per course, so that the regret bound covers them."""

    name, members, priors = "baseline", tuple(BASELINES), 100.0

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        advice = panel(out, answer.stream_key)
        for member in range(len(advice)):
            advice[member] = answer.baselines[member]
