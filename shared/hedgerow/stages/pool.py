"""Consulting a pool of experts and baselines on a batch of events."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from hedgerow.columns import with_columns
from hedgerow.errors import InputError
from hedgerow.family import Family, Panels
from hedgerow.stages.advice_columns import ADVICE, BASELINE, Description, pack
from hedgerow.state import Store

Events = TypeVar("Events", bound=NamedTuple)
Recruit = Callable[[Store], Family]
"""Makes a family that keeps its state in the given store. A family's class is one."""


class Pool(Generic[Events]):
    """Families whose advice is merged, and baselines, which are only scored beside the result."""

    def __init__(self, families: Sequence[Family], baselines: Sequence[Family]) -> None:
        self._families = {Description.of(family): family for family in families}
        self._baselines = baselines
        names = [family.name for family in families]
        if len(set(names)) < len(names):
            raise InputError(f"each family of experts needs a name of its own: {names}")
        if not all(0 < prior < np.inf for family in self._families for prior in family.priors):
            raise InputError("every expert needs a finite prior above zero")

    def advise(self, batch: pa.RecordBatch, events: Events) -> pa.RecordBatch:
        """The batch with a column for each baseline and family, and `spread` if one gives it."""
        columns: dict[str, np.ndarray | pa.Array] = {}
        advice: dict[str, Panels] = {}
        for baseline in self._baselines:
            advice[baseline.name] = baseline.advise(events, advice)
            columns[BASELINE + baseline.name] = advice[baseline.name].advice[:, 0]
        for description, family in self._families.items():
            panels = advice[family.name] = family.advise(events, advice)
            columns[ADVICE + family.name] = pack(description, panels)
            if "spread" in panels.context:
                columns["spread"] = panels.context["spread"].astype(np.float64)
        return with_columns(batch, columns)
