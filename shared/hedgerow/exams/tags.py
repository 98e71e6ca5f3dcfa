"""The tags that each question was first seen with, so that an ask can leave them out."""

from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.compiled import tight
from hedgerow.engine.fields import FIELD, field_table, pack
from hedgerow.engine.loop import Step
from hedgerow.engine.native import BYTE, Buffer, Record, address_of, array_at, bind, items, truncate
from hedgerow.engine.state import Store, combine, read, text_keys
from hedgerow.engine.state.index import claim, records, set_label
from hedgerow.engine.state.migration import repack_labels
from hedgerow.exams.answers import ANSWER


class QuestionTags(Step):
    def __init__(self, store: Store) -> None:
        self._questions = store.table("question tags", [("known", "?")], labelled=True)
        store.migrations.append(
            partial(repack_labels, self._questions, lambda tags: {"tags": tags})
        )
        self._packed, (field,) = Buffer(BYTE), field_table({"tags": ANSWER.sent["tags"]})
        self.state = bind(questions=self._questions, field=field, packed=self._packed)

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        if answer.tags.size and not read(state.questions, answer.question.key).known:
            row = claim(state.questions, answer.question.key, answer.stream_key, 1)
            records(state.questions)[row].known = True
            truncate(state.packed, 0)
            pack(
                array_at(address_of(state.field), 1, FIELD), address_of(answer), state.packed, False
            )
            set_label(
                state.questions, row, address_of(items(state.packed)), len(items(state.packed))
            )

    def of(self, course: np.uint64, questions: pa.Array) -> list[list[str]]:
        labels = map(
            self._questions.label, self._questions.find(combine(course, text_keys(questions)))
        )
        return [msgspec.msgpack.decode(label)["tags"] if label else [] for label in labels]
