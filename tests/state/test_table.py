import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.engine.state import BLANK, Store, combine, text_keys


def new_table():
    store = Store()
    return store, store.table("counts", [("count", "i8")], labelled=True)


@given(seed=st.integers(0, 2**32 - 1), width=st.integers(1, 9))
def test_a_table_is_a_dictionary_through_drops_and_checkpoints(seed, width):
    random, (store, table), model, stored = np.random.default_rng(seed), new_table(), {}, {}
    for _ in range(12):
        numbers = random.integers(0, 900, 300).astype(np.uint64)
        create = random.random(300) < 0.7
        rows = table.rows(combine(numbers, 0), numbers % 7 + 1, create, width)
        np.add.at(table.records["count"], rows[create] + width - 1, 1)
        for number in numbers[create].tolist():
            model[number] = model.get(number, 0) + 1
        gone = int(random.integers(1, 15))
        store.drop(np.array([gone], np.uint64))
        model = {number: count for number, count in model.items() if number % 7 + 1 != gone}

        stored = {name: part for name, part in (stored | store.changes()).items() if part}
        assert stored == store.snapshot()
        if random.random() < 0.3:
            store, table = new_table()
            store.restore(stored)

    numbers = np.arange(900, dtype=np.uint64)
    rows = table.rows(combine(numbers, 0), numbers, np.zeros(900, bool))
    found = np.flatnonzero(rows != BLANK)
    assert dict(zip(found, table.records["count"][rows[found] + width - 1], strict=True)) == model


def test_dropped_rows_are_reused():
    store, table = new_table()
    for owner in range(1, 50):
        owners = np.full(1000, owner, np.uint64)
        table.rows(combine(owners, np.arange(1000)), owners, np.ones(1000, bool), 3)
        store.drop(owners[:1])
    assert len(table.records) < 8000


def test_keys_never_change():
    keys = text_keys(pa.array(["a", "b", None]))
    assert keys.tolist() == [9421739049704759544, 13706056874227098629, 17665956581633026203]
    assert combine(keys[:1], 3).tolist() == [15121935545409940243]
