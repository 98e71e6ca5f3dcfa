"""The slides' "Trofimov-Krichevsky" experts: (k + 1)/(n + 2) after k successes in n answers."""

from collections.abc import Mapping

import numpy as np

from hedgerow.compiled import kernel
from hedgerow.engine.columns import parents
from hedgerow.engine.state import Store, combine
from hedgerow.exams.answers import Answers
from hedgerow.family import Family, Panels

_SCOPES = {
    "course": (),
    "student": ("student",),
    "question": ("question",),
    "tag": ("student", "tags"),
}


class Counts(Family[Answers]):
    """One expert for each course, student or question, or for each student and tag."""

    def __init__(self, store: Store, per: str, name: str | None = None) -> None:
        self.name = name or f"{per} count"
        self.scope, self.owned = _SCOPES[per], "student" in _SCOPES[per]
        self._per = per
        self._counts = store.table(self.name, [("successes", "f8"), ("answers", "f8")])

    def advise(self, events: Answers, earlier: Mapping[str, Panels]) -> Panels:
        owners = events.student if self.owned else events.stream
        if self._per != "tag":
            keys = events.stream if self._per == "course" else getattr(events, self._per)
            return Panels.one_each(keys, self._count(keys, owners, events.correct))
        answers = parents(events.tag_starts)
        keys = combine(events.student[answers], events.tags)
        advice = self._count(keys, owners[answers], events.correct[answers])
        return Panels(events.tag_starts, keys, advice[:, None])

    def _count(self, keys: np.ndarray, owners: np.ndarray, correct: np.ndarray) -> np.ndarray:
        rows = self._counts.rows(keys, owners, correct == correct)
        return _advise(self._counts.records, rows, correct)


@kernel
def _advise(counts: np.ndarray, rows: np.ndarray, correct: np.ndarray) -> np.ndarray:
    advice = np.empty(len(rows))
    for i in range(len(rows)):
        count = counts[rows[i]]
        advice[i] = (count.successes + 1) / (count.answers + 2)
        if not np.isnan(correct[i]):
            count.successes += correct[i]
            count.answers += 1
    return advice
