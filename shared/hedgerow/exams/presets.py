"""Which experts forecast answers."""

from hedgerow.engine.family import Family
from hedgerow.engine.state import Store
from hedgerow.exams.answers import BASELINES
from hedgerow.exams.experts.counts import Constants, Counts, Means
from hedgerow.exams.experts.mastery import Mastery
from hedgerow.exams.experts.tracer import Tracer
from hedgerow.settings import Settings


def baselines(store: Store) -> list[Family]:
    return [Counts(store, per, name) for name, per in BASELINES.items()]


def mastery(store: Store, settings: Settings) -> Mastery:
    """It learns only if `pool` takes it in."""
    return Mastery(store, frozen=settings.frozen)


def pool(store: Store, settings: Settings, mastery: Mastery) -> list[Family]:
    """The preset's families, in the order in which they advise."""
    counts: list[Family] = [Counts(store, per) for per in dict.fromkeys(settings.counts)]
    if settings.preset == "paper":
        return [Constants("student"), Constants("question"), *counts]
    return [*counts, Means(), mastery, Tracer(store, frozen=settings.frozen)]
