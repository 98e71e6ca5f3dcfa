"""The experts that an aggregator has met: their records, and their names."""

from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.aggregation.steps import Rule, Steps
from hedgerow.compiled import kernel
from hedgerow.engine.batches import Columns
from hedgerow.engine.columns import frozen
from hedgerow.engine.events import TEXT
from hedgerow.engine.state import BLANK, Store, text_keys
from hedgerow.engine.state.index import TAKEN
from hedgerow.engine.state.keys import pair
from hedgerow.stages.advice_columns import Advised, Description, describe

_ALWAYS = np.ones(1, np.bool_)


class Seating(NamedTuple):
    """A batch's advice as steps. Within a step, entries run family by family, panel by panel."""

    steps: Steps
    families: list[Advised]

    @property
    def firsts(self) -> list[np.ndarray]:
        """For each family, the entry at which it begins in each step."""
        counts = [np.diff(each.starts) * each.advice.shape[1] for each in self.families[:-1]]
        return list(accumulate(counts, initial=self.steps.starts[:-1]))


class Roster:
    """Gives each expert a record, in a block with the other members of its panel."""

    def __init__(self, store: Store, rule: Rule) -> None:
        self.experts = store.table("experts", rule.dtypes[0], labelled=True)
        self.learners = store.table("learners", rule.dtypes[1], labelled=True)
        self._families = store.table("families", [("unused", "u1")], labelled=True)
        self._known: dict[Description, tuple[np.uint64, int, np.ndarray]] = {}

    def seat(
        self, batch: Columns, names: pa.Array, families: list[Advised], outcomes: np.ndarray
    ) -> Seating:
        """Find every advising expert's record; those that are new get one, unless on an ask."""
        learns = outcomes == outcomes
        streams = batch["stream_key"]
        learners = self._learner_rows(streams, names, learns)
        starts = families[0].starts * families[0].advice.shape[1]
        for advised in families[1:]:
            starts += advised.starts * advised.advice.shape[1]
        entries = tuple(np.empty(starts[-1], kind) for kind in (np.int32, np.float64, np.float64))

        cursors = starts[:-1].copy()
        for advised in families:
            key, number, priors = self._family(advised.family)
            owners = batch["owner"] if advised.family.owned else streams
            wanted = _per_panel(advised.starts, advised.keys, key, owners, learns)
            rows = self.experts.rows(*wanted, width=len(priors))
            _seat(entries, cursors, advised.starts, rows, advised.advice, priors)
            new = _enrol(self.experts.records, advised.starts, rows, len(priors), number, learners)
            if len(new):
                self.experts.labels[rows[new]] = advised.labels(batch, new).to_pylist()
        experts, advice, priors = entries
        steps = Steps(starts, learners, frozen(outcomes), experts, frozen(advice), priors)
        return Seating(steps, families)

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

    def _family(self, family: Description) -> tuple[np.uint64, int, np.ndarray]:
        if family not in self._known:
            key = text_keys(pa.array([family.name], TEXT))
            (number,) = self._families.rows(key, key, _ALWAYS)
            self._families.labels[number] = msgspec.json.encode(family).decode()
            self._known[family] = key[0], int(number), np.array(family.priors)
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
    entries: tuple,
    cursors: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    advice: np.ndarray,
    priors: np.ndarray,
) -> None:
    """Write one family's experts, advice and priors at each step's cursor, and move that on."""
    all_experts, all_advice, all_priors = entries
    for event in range(len(cursors)):
        entry = cursors[event]
        for panel in range(starts[event], starts[event + 1]):
            row = rows[panel]
            for member in range(len(priors)):
                place = np.uint64(entry + member)
                all_experts[place] = row + member * (row != BLANK)
                all_advice[place], all_priors[place] = advice[panel, member], priors[member]
            entry += len(priors)
        cursors[event] = entry


@kernel
def _enrol(
    experts: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    members: int,
    family: int,
    learners: np.ndarray,
) -> np.ndarray:
    """Give the members of each new panel their family and stream, and return those panels."""
    new = np.zeros(len(rows), np.bool_)
    for event in range(len(learners)):
        for panel in range(starts[event], starts[event + 1]):
            row = rows[panel]
            if row != BLANK and experts[row].family == 0:
                new[panel] = True
                for member in range(row, row + members):
                    experts[member].family, experts[member].stream = family, learners[event]
    return np.flatnonzero(new)
