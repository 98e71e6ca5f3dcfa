"""How a pool's advice travels: one self-describing column for each family.

The column `advice:<family>` lists each event's panels. A panel has a `key`, its members' `advice`,
and any parts of its name that the event lacks. The list's item carries a `Description` as JSON.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.engine.batches import Columns, array, arrow
from hedgerow.engine.columns import ragged
from hedgerow.engine.events import TEXT
from hedgerow.errors import InputError
from hedgerow.family import Family, Panels

ADVICE = "advice:"
BASELINE = "baseline:"
_SPACE = pa.scalar(" ", TEXT)


class Description(msgspec.Struct, frozen=True):
    """What an aggregator must know of a family. The fields are those of `Family`."""

    name: str
    members: tuple[str, ...]
    priors: tuple[float, ...]
    scope: tuple[str, ...]
    owned: bool

    @classmethod
    def of(cls, family: Family) -> "Description":
        priors = np.broadcast_to(np.asarray(family.priors, float), len(family.members))
        return cls(family.name, family.members, tuple(priors.tolist()), family.scope, family.owned)

    def expert_names(self, labels: pa.Array, members: np.ndarray) -> pa.Array:
        """Readable names, from each expert's place in its panel and the panel's label."""
        prefix = pa.scalar(f"{self.name} " if self.name and self.scope else self.name, TEXT)
        suffixes = pa.array([member and f" {member}" for member in self.members], TEXT)
        return pc.binary_join_element_wise(
            prefix, labels, suffixes.take(members), pa.scalar("", TEXT)
        )


class Advised(NamedTuple):
    """One family's column. The fields are those of `Panels`."""

    family: Description
    starts: np.ndarray
    keys: np.ndarray
    advice: np.ndarray
    scope: Mapping[str, Any]

    @classmethod
    def of(cls, family: Description, panels: Panels) -> "Advised":
        advice = np.ascontiguousarray(panels.advice, np.float64)
        if advice.shape != (len(panels.keys), len(family.members)):
            raise InputError(f"{family.name!r} must advise once for each panel and member")
        return cls(family, panels.starts, panels.keys, advice, panels.scope)

    @classmethod
    def from_arrow(cls, column: pa.Array) -> "Advised":
        family = describe(column.type.value_field.metadata[b"family"])
        starts, panels = ragged(column)
        fields = dict(zip(panels.type.names, panels.flatten(), strict=True))
        advice = array(fields.pop("advice").flatten()).reshape(-1, len(family.members))
        return cls(family, starts, array(fields.pop("key")), advice, fields)

    def to_arrow(self) -> pa.Array:
        cells = pa.array(self.advice.reshape(-1))
        fields = {
            "key": pa.array(self.keys),
            "advice": pa.FixedSizeListArray.from_arrays(cells, len(self.family.members)),
            **{name: arrow(part) for name, part in self.scope.items()},
        }
        items = pa.StructArray.from_arrays(list(fields.values()), names=list(fields))
        type = _list_type(self.family, items.type)
        return pa.LargeListArray.from_arrays(self.starts, items, type=type)

    def labels(self, batch: Columns, panels: np.ndarray) -> pa.Array:
        """What sets each of these panels apart from the family's others."""
        if not self.family.scope:
            return pa.repeat(pa.scalar("", TEXT), len(panels))
        events = np.searchsorted(self.starts, panels, side="right") - 1
        parts = [_as_text(self._part(batch, name, panels, events)) for name in self.family.scope]
        return pc.binary_join_element_wise(*parts, _SPACE, null_handling="replace")

    def _part(self, batch: Columns, name: str, panels: np.ndarray, events: np.ndarray) -> Any:
        if name in self.scope:
            return self.scope[name].take(panels)
        column = batch[name]
        # A list in the event, such as its tags, has one item for each of the event's panels.
        if isinstance(column, pa.LargeListArray):
            return column.flatten().take(panels)
        return (column if isinstance(column, np.ndarray) else arrow(column)).take(events)


def unpack(batch: Columns) -> list[Advised]:
    """The advice of every family in the batch."""
    columns = [column for name, column in batch.items() if name.startswith(ADVICE)]
    return [c if isinstance(c, Advised) else Advised.from_arrow(c) for c in columns]


@lru_cache(maxsize=256)
def describe(json: bytes | str) -> Description:
    return msgspec.json.decode(json, type=Description)


@lru_cache(maxsize=256)
def _list_type(family: Description, panel: pa.DataType) -> pa.DataType:
    return pa.large_list(pa.field("item", panel, metadata={"family": msgspec.json.encode(family)}))


def _as_text(column: Any) -> pa.Array:
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        # Formatting times is slow, and a batch has few expiries.
        minutes, places = np.unique(column.astype("datetime64[m]"), return_inverse=True)
        return pa.array(minutes.astype(str).tolist(), TEXT).take(places)
    return arrow(column).cast(TEXT)
