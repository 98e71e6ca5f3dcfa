"""Which experts forecast answers."""

from hedgerow.engine.state import Store
from hedgerow.exams.experts.constants import Constants
from hedgerow.exams.experts.counts import Counts
from hedgerow.exams.experts.means import Means
from hedgerow.exams.experts.ratings import Ratings
from hedgerow.exams.experts.tracer import Tracer
from hedgerow.family import Family
from hedgerow.settings import Settings

BASELINES = {"course mean": "course", "student mean": "student", "question mean": "question"}


def baselines(store: Store) -> list[Family]:
    return [Counts(store, per, name) for name, per in BASELINES.items()]


def pool(store: Store, settings: Settings) -> list[Family]:
    """The preset's families, in the order in which they advise."""
    counts: list[Family] = [Counts(store, per) for per in dict.fromkeys(settings.counts)]
    if settings.preset == "paper":
        return [Constants("student"), Constants("question"), *counts]
    return [
        *counts,
        Means(list(BASELINES)),
        Ratings(store, frozen=settings.frozen),
        Tracer(store, frozen=settings.frozen),
    ]
