"""The tags that each question was last given. An event that has none is given those."""

from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.compiled import formula, tight
from hedgerow.engine.columns import starts_of, texts
from hedgerow.engine.fields import FIELD, READER, Inputs, field_table, pack, unpack
from hedgerow.engine.loop import Step
from hedgerow.engine.native import (
    BYTE,
    Buffer,
    Record,
    address_of,
    append_bytes,
    array_at,
    bind,
    extend,
    items,
    location,
    structure,
    truncate,
)
from hedgerow.engine.record import ITEM, members
from hedgerow.engine.stage import Rows
from hedgerow.engine.state import Store, read
from hedgerow.engine.state.index import claim, find, label, records, set_label, warm
from hedgerow.engine.state.migration import repack_labels
from hedgerow.exams.answers import ANSWER, is_description, key_tags
from hedgerow.exams.events import MAX_TAGS

# A question's label is a map of its `tags`, and its `topic` is the sum of their keys.
_QUESTION, _FORMER = structure(known="?", topic="u8"), structure(known="?")
_FILLED = structure(index="i8", tags="i8")
_NO_TAGS = msgspec.msgpack.encode({"tags": []})


class Catalog(Step):
    """It also sets an event's `retagged`, and then its `former_tags`."""

    counted = True

    def __init__(self, store: Store) -> None:
        self.questions = store.table("question tags", _QUESTION, former=_FORMER, labelled=True)
        store.migrations.append(partial(repack_labels, self.questions, lambda tags: {"tags": tags}))
        type, offset = ANSWER.sent["tags"]
        self._packed, self._loaded = Buffer(BYTE), Buffer(BYTE)
        self._items = np.zeros(MAX_TAGS, ITEM)
        # For the batch's events that were given tags: which they are, and the tags' names.
        self._filled, self._sizes, self._names = Buffer(_FILLED), Buffer("i8"), Buffer(BYTE)
        self.state = bind(
            questions=self.questions,
            sent=field_table({"tags": (type, offset)})[0],
            former=field_table({"tags": (type, ANSWER.offset("former_tags") or 0)})[0],
            packed=self._packed,
            loaded=self._loaded,
            reader=READER,
            room=location(self._items),
            filled=self._filled,
            sizes=self._sizes,
            names=self._names,
        )

    @staticmethod
    @tight
    def prefetch(state: Record, answer: Record) -> None:
        warm(state.questions, answer.question.key)

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        if look_up(state, answer) and answer.index >= 0:
            filled = extend(state.filled, 1)[0]
            filled.index, filled.tags = answer.index, answer.tags.size
            for tag in members(answer.tags):
                extend(state.sizes, 1)[0] = tag.text.size
                append_bytes(state.names, tag.text.address, tag.text.size)

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        if answer.retagged and (answer.learns or is_description(answer)):
            row = claim(state.questions, answer.question.key, answer.stream_key, 1)
            question = records(state.questions)[row]
            question.known, question.topic = True, _topic(answer)
            truncate(state.packed, 0)
            fields = array_at(address_of(state.sent), 1, FIELD)
            pack(fields, address_of(answer), state.packed, False)
            packed = items(state.packed)
            set_label(state.questions, row, address_of(packed), len(packed))

    def begin(self, batch: pa.RecordBatch) -> None:
        for buffer in (self._filled, self._sizes, self._names):
            buffer.clear()

    def columns(self, inputs: Inputs, rows: Rows, accepted: np.ndarray | slice) -> Rows:
        filled = self._filled.items
        if len(filled) == 0:
            return {}
        names = texts(self._sizes.items, self._names.items)
        lists = pa.LargeListArray.from_arrays(starts_of(filled["tags"]), names)
        count = len(rows["tags"] if isinstance(accepted, slice) else accepted)
        sources = np.full(count, -1)
        sources[accepted] = np.arange(len(rows["tags"]))
        sources[filled["index"]] = len(rows["tags"]) + np.arange(len(filled))
        return {"tags": pa.concat_arrays([rows["tags"], lists]).take(sources[accepted])}

    def tags_of(self, questions: np.ndarray) -> list[list[str]]:
        """For each of these keys."""
        labels = map(self.questions.label, self.questions.find(questions).tolist())
        return [msgspec.msgpack.decode(label or _NO_TAGS)["tags"] for label in labels]


@formula
def _topic(answer: Record) -> np.uint64:
    topic = np.uint64(0)
    for tag in members(answer.tags):
        topic += tag.text.key
    return topic


@tight
def _load_former_tags(state: Record, answer: Record) -> None:
    stored = label(state.questions, find(state.questions, answer.question.key))
    # A copy, since labels move.
    truncate(state.loaded, 0)
    append_bytes(state.loaded, address_of(stored), len(stored))
    state.reader.at, state.reader.items = address_of(items(state.loaded)), state.room
    unpack(array_at(address_of(state.former), 1, FIELD), address_of(answer), state.reader)
    key_tags(answer.former_tags, answer.stream_key)


@formula
def look_up(state: Record, answer: Record) -> bool:
    """Fill the event's fields from the catalog. Returns whether that gave it its tags."""
    question, is_filled = read(state.questions, answer.question.key), False
    if answer.tags.size == 0 and question.known:
        _load_former_tags(state, answer)
        answer.tags, is_filled = answer.former_tags, True
    answer.retagged = answer.tags.size > 0 and question.topic != _topic(answer)
    answer.former_tags.size = 0
    # Format 1 had no topics, and its questions' ease owed nothing to their tags.
    if answer.retagged and question.topic:
        _load_former_tags(state, answer)
    return is_filled
