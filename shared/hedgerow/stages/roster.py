"""The experts that an aggregator has met: their records, and their names."""

from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.aggregation.steps import Rule, Steps
from hedgerow.columns import frozen, starts_of
from hedgerow.compiled import kernel
from hedgerow.events.schemas import TEXT
from hedgerow.stages.advice_columns import Advised, Description, describe
from hedgerow.state import BLANK, Store, text_keys
from hedgerow.state.index import TAKEN
from hedgerow.state.keys import pair

_ALWAYS = np.ones(1, np.bool_)


class Seating(NamedTuple):
    """A batch's advice as steps. Within a step, entries run family by family, panel by panel."""

    steps: Steps
    families: list[Advised]
    firsts: list[np.ndarray]
    """For each family, the entry at which it begins in each step."""


class Roster:
    """Gives each expert a record, in a block with the other members of its panel."""

    def __init__(self, store: Store, rule: Rule) -> None:
        self.experts = store.table("experts", rule.dtypes[0], labelled=True)
        self.learners = store.table("learners", rule.dtypes[1], labelled=True)
        self._families = store.table("families", [("unused", "u1")], labelled=True)
        self._known: dict[Description, tuple[np.ndarray, int, np.ndarray]] = {}

    def seat(
        self, batch: pa.RecordBatch, names: pa.Array, families: list[Advised], outcomes: np.ndarray
    ) -> Seating:
        """Find every advising expert's record; those that are new get one, unless on an ask."""
        learns = outcomes == outcomes
        streams = batch.column("stream_key").to_numpy()
        learners = self._learner_rows(streams, names, learns)
        counts = [(a.starts[1:] - a.starts[:-1]) * a.advice.shape[1] for a in families]
        starts = starts_of(sum(counts[1:], counts[0]))
        experts, advice, priors = (np.empty(starts[-1], kind) for kind in ("i4", "f8", "f8"))
        steps = Steps(starts, learners, frozen(outcomes), experts, advice, priors)

        firsts, first = [], starts[:-1]
        for advised, count in zip(families, counts, strict=True):
            key, number, member_priors = self._family(advised.family)
            owners = batch.column("owner").to_numpy() if advised.family.owned else streams
            wanted = _per_panel(advised.starts, advised.keys, key[0], frozen(owners), learns)
            rows = self.experts.rows(*wanted, width=len(member_priors))
            new = _seat(
                steps, first, advised.starts, rows, advised.advice, member_priors,
                self.experts.records, number,
            )  # fmt: skip
            if len(new):
                self.experts.labels[rows[new]] = advised.labels(batch, new).to_pylist()
            firsts.append(first)
            first = first + count
        return Seating(steps._replace(advice=frozen(advice)), families, firsts)

    def family(self, number: int) -> Description:
        """The family whose number stands in an expert's record."""
        return describe(self._families.labels[number])

    def names(self, rows: np.ndarray) -> pa.Array:
        """The readable names of the experts in these rows."""
        heads = np.flatnonzero(self.experts.keys > TAKEN)
        heads = heads[np.searchsorted(heads, rows, side="right") - 1]
        numbers = self.experts.records["family"][rows]
        names = [pa.array([], TEXT)]
        for number in np.unique(numbers):
            chosen = numbers == number
            labels = pa.array(self.experts.labels[heads[chosen]], TEXT)
            names.append(self.family(number).expert_names(labels, (rows - heads)[chosen]))
        return pa.concat_arrays(names).take(np.argsort(np.argsort(numbers, kind="stable")))

    def _learner_rows(self, streams: np.ndarray, names: pa.Array, learns: np.ndarray) -> np.ndarray:
        rows = self.learners.rows(streams, streams, learns)
        for event in _first_unnamed(rows, self.learners.records):
            self.learners.labels[rows[event]] = names[event].as_py()
        return rows

    def _family(self, family: Description) -> tuple[np.ndarray, int, np.ndarray]:
        if family not in self._known:
            key = text_keys(pa.array([family.name], TEXT))
            (number,) = self._families.rows(key, key, _ALWAYS)
            self._families.labels[number] = msgspec.json.encode(family).decode()
            self._known[family] = key, int(number), np.array(family.priors)
        return self._known[family]


@kernel
def _first_unnamed(rows: np.ndarray, learners: np.ndarray) -> np.ndarray:
    first = np.zeros(len(rows), np.bool_)
    for event, row in enumerate(rows):
        if row != BLANK and not learners[row].named:
            first[event], learners[row].named = True, 1
    return np.flatnonzero(first)


@kernel
def _per_panel(
    starts: np.ndarray, keys: np.ndarray, family: np.uint64, owners: np.ndarray, learns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each panel's key among all families, with its event's owner and whether that is learned."""
    wanted, owned = np.empty(len(keys), np.uint64), np.empty(len(keys), np.uint64)
    create = np.empty(len(keys), np.bool_)
    for event in range(len(owners)):
        for panel in range(np.uint64(starts[event]), np.uint64(starts[event + 1])):
            wanted[panel] = pair(family, keys[panel])
            owned[panel], create[panel] = owners[event], learns[event]
    return wanted, owned, create


@kernel
def _seat(
    steps: Steps,
    first: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    advice: np.ndarray,
    priors: np.ndarray,
    experts: np.ndarray,
    family: int,
) -> np.ndarray:
    """Write one family's entries into `steps`, and return the panels that are new."""
    new = np.zeros(len(rows), np.bool_)
    for event in range(len(first)):
        entry = first[event]
        for panel in range(starts[event], starts[event + 1]):
            row = rows[panel]
            if row != BLANK and experts[row].family == 0:
                new[panel] = True
                for member in range(row, row + len(priors)):
                    experts[member].family, experts[member].stream = family, steps.learners[event]
            for member in range(len(priors)):
                place = np.uint64(entry + member)
                steps.experts[place] = row + member * (row != BLANK)
                steps.advice[place], steps.priors[place] = advice[panel, member], priors[member]
            entry += len(priors)
    return np.flatnonzero(new)
