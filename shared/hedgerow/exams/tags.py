"""Tags: each answer's distinct ones, and those that each question was first seen with."""

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.engine.columns import lengths, parents, ragged, starts_of
from hedgerow.engine.state import Store, combine, text_keys
from hedgerow.engine.state.keys import repeated


def distinct(tags: pa.Array) -> pa.Array:
    """The lists without repeated or empty tags."""
    starts, names = ragged(tags)
    kept = lengths(names) > 0
    if len(names) > 1 and (starts[1:] - starts[:-1]).max() > 1:
        kept &= ~repeated(starts, text_keys(names))
    if np.count_nonzero(kept) == len(kept):
        return tags
    counts = np.bincount(parents(starts)[kept], minlength=len(tags))
    return pa.LargeListArray.from_arrays(starts_of(counts), names.filter(kept), mask=tags.is_null())


class QuestionTags:
    """Lets an ask name questions without their tags."""

    def __init__(self, store: Store) -> None:
        self._questions = store.table("question tags", [("known", "?")], labelled=True)

    def note(
        self, streams: np.ndarray, questions: np.ndarray, tags: pa.Array, learns: np.ndarray
    ) -> None:
        tagged = learns & (lengths(tags) > 0)
        rows = self._questions.rows(questions, streams, tagged)
        (new,) = (tagged & ~self._questions.records["known"][rows]).nonzero()
        if len(new):
            rows, firsts = np.unique(rows[new], return_index=True)
            self._questions.records["known"][rows] = True
            lists = tags.take(new[firsts]).to_pylist()
            self._questions.labels[rows] = [msgspec.json.encode(names).decode() for names in lists]

    def of(self, stream: np.ndarray, questions: pa.Array) -> list[list[str]]:
        keys = combine(stream, text_keys(questions))
        rows = self._questions.rows(keys, keys, np.zeros(len(keys), np.bool_))
        return [msgspec.json.decode(label or "[]") for label in self._questions.labels[rows]]
