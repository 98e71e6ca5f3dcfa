"""How a pool's advice travels: one self-describing column for each family.

The column `advice:<family>` lists each event's panels. A panel has a `key`, its members' `advice`,
and any parts of its name that the event lacks. The list's item carries a `Description` as JSON.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.columns import arrow, frozen, ragged
from hedgerow.events.schemas import TEXT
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
    """One family's column, opened."""

    family: Description
    starts: np.ndarray
    keys: np.ndarray
    advice: np.ndarray
    panels: pa.StructArray

    def labels(self, batch: pa.RecordBatch, panels: np.ndarray) -> pa.Array:
        """What sets each of these panels apart from the family's others."""
        events = np.searchsorted(self.starts, panels, side="right") - 1
        parts = [_as_text(self._part(batch, name, panels, events)) for name in self.family.scope]
        if not parts:
            return pa.repeat(pa.scalar("", TEXT), len(panels))
        return pc.binary_join_element_wise(*parts, _SPACE, null_handling="replace")

    def _part(
        self, batch: pa.RecordBatch, name: str, panels: np.ndarray, events: np.ndarray
    ) -> pa.Array:
        if self.panels.type.get_field_index(name) >= 0:
            return self.panels.field(name).take(panels)
        column = batch.column(name)
        # A list in the event, such as its tags, has one item for each of the event's panels.
        is_list = pa.types.is_large_list(column.type)
        return column.flatten().take(panels) if is_list else column.take(events)


def pack(family: Description, panels: Panels) -> pa.Array:
    cells = pa.array(np.ascontiguousarray(panels.advice, np.float64).reshape(-1))
    fields: Mapping[str, pa.Array] = {
        "key": pa.array(panels.keys),
        "advice": pa.FixedSizeListArray.from_arrays(cells, len(family.members)),
        **{name: arrow(part) for name, part in panels.scope.items()},
    }
    items = pa.StructArray.from_arrays(list(fields.values()), names=list(fields))
    return pa.LargeListArray.from_arrays(panels.starts, items, type=_list_type(family, items.type))


def unpack(batch: pa.RecordBatch) -> list[Advised]:
    """The advice of every family in the batch."""
    return [_open(batch.column(name)) for name in batch.schema.names if name.startswith(ADVICE)]


def _open(column: pa.Array) -> Advised:
    family = describe(column.type.value_field.metadata[b"family"])
    starts, panels = ragged(column)
    advice = panels.field("advice").flatten().to_numpy().reshape(-1, len(family.members))
    return Advised(family, starts, frozen(panels.field("key").to_numpy()), frozen(advice), panels)


@lru_cache(maxsize=256)
def describe(json: bytes | str) -> Description:
    return msgspec.json.decode(json, type=Description)


@lru_cache(maxsize=256)
def _list_type(family: Description, panel: pa.DataType) -> pa.DataType:
    return pa.large_list(pa.field("item", panel, metadata={"family": msgspec.json.encode(family)}))


def _as_text(column: pa.Array) -> pa.Array:
    if not pa.types.is_timestamp(column.type):
        return column.cast(TEXT)
    # Formatting times is slow, and a batch has few expiries.
    distinct = column.view(pa.int64()).dictionary_encode()
    minutes = distinct.dictionary.to_numpy().astype("datetime64[us]").astype("datetime64[m]")
    return pa.array(minutes.astype(str).tolist(), TEXT).take(distinct.indices)
