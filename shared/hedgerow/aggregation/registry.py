"""The experts that an aggregator has met, and the steps that merge and explain their advice."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.aggregation.steps import (
    EXPERT_FIELDS,
    LEARNER_FIELDS,
    ROUND,
    Round,
    Rule,
    entries_of,
    play_forecast,
    play_outcome,
)
from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import starts_of, texts
from hedgerow.engine.events import TEXT
from hedgerow.engine.fields import Inputs
from hedgerow.engine.loop import Step
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    append_bytes,
    bind,
    extend,
    handle,
    invoke,
    items,
    location,
    record_at,
    structure,
    truncate,
)
from hedgerow.engine.panels import (
    BALLOT,
    FAMILY,
    Description,
    append_label,
    append_text,
    describe,
    family_text,
    priors_of,
)
from hedgerow.engine.record import ENVELOPE, ITEM
from hedgerow.engine.state import BLANK, Store, pair, reserve
from hedgerow.engine.state.index import TAKEN, claim, find, label, row_address, set_label, touch

LEADERS = 3
# Every rule's records start alike, and nothing here reads further.
EXPERT, _LEARNER = np.dtype(EXPERT_FIELDS), np.dtype(LEARNER_FIELDS)
_LEADER = structure(size="i8", advice="f8", weight="f8")
_STEP = structure(draw="f8", index="i8", count="i8", outcome="f8", loss="f8")
_ENTRY = structure(family="i4", member="i4", row="i8", advice="f8", share="f8")


class ExpertRegistry(Step):
    """Gives each expert a record, in a block with the rest of its panel, and runs the rule.

    An expert that is new gets its record when it is first taught, so an ask enrols nobody.
    """

    event = ENVELOPE

    def __init__(self, store: Store, rule: Rule) -> None:
        links = {"family": "families", "stream": "learners"}
        self.experts = store.table(
            "experts", rule.dtypes[0], rule.former[0], labelled=True, blocks=True, links=links
        )
        self.learners = store.table("learners", rule.dtypes[1], rule.former[1], labelled=True)
        self._families = store.table(
            "families", [("unused", "u1")], labelled=True, journaled=False, shared=True
        )
        self.round, self._label = Round(rule), Buffer(BYTE)
        self.round.widen(64)
        self.state = bind(
            experts=handle(self.experts.address, EXPERT),
            learners=handle(self.learners.address, _LEARNER),
            families=self._families,
            round=self.round.address,
            label=self._label,
            out=0,
            step=id(self),
        )

    def widen(self, size: int) -> None:
        self.round.widen(2 * size)

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        round, advice = record_at(state.round, ROUND), items(out.advice)
        if len(advice) > round.capacity:
            invoke(state.step, "widen", len(advice))
        reserve(state.experts, len(advice))
        state.out, round.size, round.advice = address_of(out), len(advice), address_of(advice)
        given = entries_of(round)
        for panel in items(out.panels):
            family = record_at(panel.family, FAMILY)
            row = panel.row = find(state.experts, pair(family.key, panel.key))
            first, step = panel.first, row != BLANK
            for member, prior in enumerate(priors_of(family)):
                place = np.uint64(first + member)
                given.rows[place], given.priors[place] = row + member * step, prior
        round.experts = row_address(state.experts, 0)
        round.learner = row_address(state.learners, find(state.learners, event.stream_key))
        event.forecast = play_forecast(round)

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        round = record_at(state.round, ROUND)
        stream = claim(state.learners, event.stream_key, event.stream_key, 1)
        round.learner = row_address(state.learners, stream)
        if not record_at(round.learner, _LEARNER).named:
            record_at(round.learner, _LEARNER).named = 1
            set_label(state.learners, stream, event.stream.address, event.stream.size)
        for panel in items(record_at(state.out, BALLOT).panels):
            if expert_at(state, panel.row).family:
                touch(state.experts, panel.row, record_at(panel.family, FAMILY).members)
            else:
                _enrol(state, event, panel, stream)
        event.loss = play_outcome(round, event.outcome)

    def family(self, number: int) -> Description:
        """The family whose number stands in an expert's record."""
        return describe(self._families.label(number))

    def stream_names(self, rows: np.ndarray) -> pa.Array:
        return texts(*self.learners.labels(rows))

    def names(self, rows: np.ndarray) -> pa.Array:
        """The readable names of the experts in these rows."""
        heads = np.flatnonzero(self.experts.keys > TAKEN)
        heads = heads[np.searchsorted(heads, rows, side="right") - 1]
        numbers, places = np.unique(self.experts.records["family"][rows], return_inverse=True)
        families = list(map(self.family, numbers))
        firsts = starts_of(np.array([len(family.members) for family in families], np.int64))
        suffixes = pa.array([suffix for family in families for suffix in family.suffixes], TEXT)
        return pc.binary_join_element_wise(
            pa.array([family.prefix for family in families], TEXT).take(places),
            texts(*self.experts.labels(heads)),
            suffixes.take(firsts[places] + rows - heads),
            pa.scalar("", TEXT),
        )


@formula
def expert_at(state: Record, row: int) -> Record:
    return record_at(row_address(state.experts, row), EXPERT)


@tight
def _enrol(state: Record, event: Record, panel: Record, stream: int) -> None:
    family = record_at(panel.family, FAMILY)
    number = find(state.families, family.key)
    if number == BLANK:
        number, text = claim(state.families, family.key, family.key, 1), family_text(family, 0)
        set_label(state.families, number, text.address, text.size)
    owner = event.owner if family.owned else event.stream_key
    row = panel.row = claim(state.experts, pair(family.key, panel.key), owner, family.members)
    for member in range(family.members):
        expert = expert_at(state, row + member)
        expert.family, expert.stream = number, stream
        entries_of(record_at(state.round, ROUND)).rows[panel.first + member] = row + member
    truncate(state.label, 0)
    append_label(state.label, event, panel)
    set_label(state.experts, row, address_of(items(state.label)), len(items(state.label)))


class Leaders(Step):
    """Why a forecast is what it is: the experts with the most weight behind it, heaviest first."""

    event, always = ENVELOPE, True

    def __init__(self, registry: ExpertRegistry) -> None:
        self._buffers = Buffer(np.int64), Buffer(_LEADER), Buffer(BYTE)
        self.state = bind(
            wanted=False,
            **dict(zip(("counts", "leaders", "names"), self._buffers, strict=True)),
            experts=registry.state["experts"],
            round=registry.round.address,
            top=np.zeros(LEADERS, np.int64),
            listed=np.zeros((2, LEADERS), ITEM),
        )

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if not state.wanted:
            return
        if event.index < 0:
            truncate(state.counts, 0)
            truncate(state.leaders, 0)
            truncate(state.names, 0)
        given, top = entries_of(record_at(state.round, ROUND)), state.top
        count = 0 if event.passes or event.silent else _heaviest(given.shares, top)
        extend(state.counts, 1)[0] = count
        leaders = extend(state.leaders, count)
        for k, leader in enumerate(leaders):
            start = len(items(state.names))
            _append_name(state, event, items(out.panels), top[k])
            leader.size = len(items(state.names)) - start
            leader.advice, leader.weight = given.advice[top[k]], given.shares[top[k]]

        end = address_of(items(state.names)) + len(items(state.names))
        for k in range(count - 1, -1, -1):
            end -= leaders[k].size
            named, weight = state.listed[0, k], state.listed[1, k]
            named.text.address, named.text.size = end, leaders[k].size
            named.value, weight.value = leaders[k].advice, leaders[k].weight
        event.leaders.address, event.leaders.size = address_of(state.listed[0]), count
        event.leader_weights.address, event.leader_weights.size = address_of(state.listed[1]), count

    def begin(self, batch: pa.RecordBatch) -> None:
        for buffer in self._buffers:
            buffer.clear()

    def columns(
        self, inputs: Inputs, rows: dict[str, pa.Array], accepted: np.ndarray | slice
    ) -> dict[str, pa.Array]:
        if not self.state["wanted"]:
            return {}
        counts, leaders, names = (buffer.items for buffer in self._buffers)
        fields = (
            texts(leaders["size"], names.copy()),
            leaders["advice"].copy(),
            leaders["weight"].copy(),
        )
        listed = pa.StructArray.from_arrays(fields, names=["expert", "advice", "weight"])
        return {"leaders": pa.LargeListArray.from_arrays(starts_of(counts), listed)}


@formula
def _heaviest(shares: np.ndarray, top: np.ndarray) -> int:
    """Put the entries with the largest shares in `top`, and count them. Ties go to the first."""
    count = 0
    for entry, share in enumerate(shares):
        place = count
        while place > 0 and share > shares[top[place - 1]]:
            place -= 1
        if place < LEADERS and share > 0:
            count = min(count + 1, LEADERS)
            for later in range(count - 1, place, -1):
                top[later] = top[later - 1]
            top[place] = entry
    return count


@formula
def _append_name(state: Record, event: Record, panels: np.ndarray, entry: int) -> None:
    place = len(panels) - 1
    while panels[place].first > entry:
        place -= 1
    panel = panels[place]
    family = record_at(panel.family, FAMILY)
    append_text(state.names, family_text(family, 1))
    if expert_at(state, panel.row).family:
        known = label(state.experts, panel.row)
        append_bytes(state.names, address_of(known), len(known))
    else:
        append_label(state.names, event, panel)
    append_text(state.names, family_text(family, 2 + entry - panel.first))


class Sampler(Step):
    """Keeps a share of the batch's scored steps, with their awake experts, for a report."""

    event = ENVELOPE

    def __init__(self, registry: ExpertRegistry) -> None:
        self.steps, self.entries = Buffer(_STEP), Buffer(_ENTRY)
        self.state = bind(
            rate=0.0,
            draws=np.uint64(0),
            advice=0,
            steps=self.steps,
            entries=self.entries,
            registry=handle(location(registry.state), registry.state.dtype),
        )

    def start(self, rate: float) -> None:
        self.state["rate"], self.state["advice"] = rate, 0
        self.steps.clear()
        self.entries.clear()

    @staticmethod
    @tight
    def learn(state: Record, event: Record) -> None:
        if state.rate == 0 or event.silent or event.index < 0 or event.loss != event.loss:
            return
        registry = record_at(state.registry.control, state.registry.like)
        given = entries_of(record_at(registry.round, ROUND))
        state.draws += np.uint64(1)
        state.advice += len(given.advice)
        draw = (pair(state.draws, 0) & np.uint64(2**53 - 1)) / 2**53
        if draw >= state.rate:
            return
        step = extend(state.steps, 1)[0]
        step.draw, step.index, step.count = draw, event.index, 0
        step.outcome, step.loss = event.outcome, event.loss
        for panel in items(record_at(registry.out, BALLOT).panels):
            for member in range(record_at(panel.family, FAMILY).members):
                advice, share = (
                    given.advice[panel.first + member],
                    given.shares[panel.first + member],
                )
                if advice == advice:
                    step.count += 1
                    entry = extend(state.entries, 1)[0]
                    entry.family, entry.member = expert_at(registry, panel.row).family, member
                    entry.row, entry.advice, entry.share = panel.row + member, advice, share
