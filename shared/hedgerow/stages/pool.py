"""Consulting a pool of experts and baselines on a batch of events."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from hedgerow.engine.batches import Columns, select, size, to_arrow
from hedgerow.engine.columns import lengths
from hedgerow.engine.state import Store
from hedgerow.errors import InputError
from hedgerow.expert import Expert
from hedgerow.family import Family, Panels
from hedgerow.stages.advice_columns import ADVICE, BASELINE, Advised, Description

Events = TypeVar("Events", bound=NamedTuple)
Recruit = Expert | Callable[[Store], Family]
"""A plain expert, or what makes a family that keeps its state in a store, such as its class."""

_SEEN_BY_EXPERTS = (
    *("time", "underlying", "expiry", "strike", "type", "years", "forward"),
    *("course", "student", "question", "tags"),
)


class Pool(Generic[Events]):
    """Families whose advice is merged, and baselines, which are only scored beside the result."""

    def __init__(
        self,
        store: Store,
        preset: Sequence[Family],
        baselines: Sequence[Family],
        recruits: Sequence[Recruit],
    ) -> None:
        families = [*preset, *(_make(r, store) for r in recruits if not isinstance(r, Expert))]
        plain = [expert for expert in recruits if isinstance(expert, Expert)]
        if not all(hasattr(each, "name") for each in (*families, *plain)):
            raise InputError("every expert needs a `name`")
        unit = max(max(Description.of(family).priors) for family in preset)
        self._plain = {Description(e.name, ("",), (e.prior * unit,), (), False): e for e in plain}
        self._families = {Description.of(family): family for family in families}
        self._baselines = baselines
        names = [family.name for family in families] + [expert.name for expert in plain]
        if len(set(names)) < len(names):
            raise InputError(f"each family of experts needs a name of its own: {names}")
        if not all(0 < p < np.inf for d in (*self._families, *self._plain) for p in d.priors):
            raise InputError("every expert needs a finite prior above zero")

    def advise(self, batch: Columns, events: Events) -> Columns:
        """The batch with a column for each baseline and family, and `spread` if one gives it."""
        columns = dict(batch)
        advice: dict[str, Panels] = {}
        for baseline in self._baselines:
            advice[baseline.name] = baseline.advise(events, advice)
            columns[BASELINE + baseline.name] = advice[baseline.name].advice[:, 0]
        for description, family in self._families.items():
            panels = advice[family.name] = family.advise(events, advice)
            columns[ADVICE + family.name] = Advised.of(description, panels)
            if "spread" in panels.context:
                columns["spread"] = panels.context["spread"].astype(np.float64)
        for description, expert in self._plain.items():
            columns[ADVICE + expert.name] = Advised.of(description, _consult(expert, batch))
        return columns


def _make(recruit: Any, store: Store) -> Family:
    if isinstance(recruit, type) and issubclass(recruit, Expert):
        raise InputError(f"pass an expert as an object, {recruit.__name__}(), not as its class")
    family = recruit(store)
    if not isinstance(family, Family):
        raise InputError(f"{recruit!r} is not an `Expert`, and makes no `Family`")
    return family


def _consult(expert: Expert, batch: Columns) -> Panels:
    events = to_arrow(select(batch, (name for name in _SEEN_BY_EXPERTS if name in batch)))
    outcomes, advice = batch["outcome"].tolist(), np.full(size(batch), np.nan)
    # A forget, and the head of a wide ask, are nothing to forecast.
    aimed = (lengths(batch["kind"]) == 0) | (batch["part"] > 0)
    for row, event in enumerate(events.to_pylist()):
        if aimed[row]:
            advice[row] = expert.predict(event)
        if outcomes[row] == outcomes[row]:
            expert.learn(event, outcomes[row])
    return Panels.one_each(batch["stream_key"], advice)
