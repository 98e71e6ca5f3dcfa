import numba
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import InputError
from hedgerow.engine.state import BLANK, Store, combine, reserve, text_keys
from hedgerow.engine.state.index import claim, records


def new_table(dtype=(("count", "i8"),)):
    store = Store()
    return store, store.table("counts", list(dtype), labelled=True, blocks=True)


@numba.njit
def _count(table, keys, owners, width):
    for k in range(len(keys)):
        reserve(table, width)
        row = claim(table, keys[k], owners[k], width)
        records(table)[row + width - 1].count += 1


def count(table, keys, owners, width=1):
    _count(table.handle[()], keys, owners, width)


@given(seed=st.integers(0, 2**32 - 1), width=st.integers(1, 9))
def test_a_table_is_a_dictionary_through_drops_and_checkpoints(seed, width):
    random, (store, table), model, stored = np.random.default_rng(seed), new_table(), {}, {}
    for _ in range(12):
        numbers = random.integers(0, 900, 200).astype(np.uint64)
        count(table, combine(numbers, 0), numbers % 7 + 1, width)
        for number in numbers.tolist():
            model[number] = model.get(number, 0) + 1
        gone = int(random.integers(1, 15))
        store.drop(np.array([gone], np.uint64))
        model = {number: count for number, count in model.items() if number % 7 + 1 != gone}

        stored = {name: part for name, part in (stored | store.changes()).items() if part}
        assert stored == store.snapshot()
        if random.random() < 0.3:
            store, table = new_table()
            store.restore(stored)

    rows = table.find(combine(np.arange(900), 0))
    found = np.flatnonzero(rows != BLANK)
    assert dict(zip(found, table.records["count"][rows[found] + width - 1], strict=True)) == model


def test_dropped_rows_are_reused():
    store, table = new_table()
    for owner in range(1, 50):
        owners = np.full(1000, owner, np.uint64)
        count(table, combine(owners, np.arange(1000)), owners, 3)
        store.drop(owners[:1])
    assert len(table.records) < 8000


def test_a_table_or_a_field_that_a_model_gains_starts_blank_and_the_rest_is_kept():
    (old, table), keys = new_table(), combine(np.arange(700), 0)
    count(table, np.tile(keys, 2), np.tile(keys, 2))
    stored = old.changes()

    new, table = new_table([("gained", "f8", (9,)), ("count", "i8")])
    gained = new.table("gained", [("count", "i8")])
    new.restore(stored)
    kept = table.records[table.find(keys)]
    assert (kept["count"] == 2).all()
    assert not kept["gained"].any()
    assert len(gained.used()) == 0
    stored = {name: part for name, part in (stored | new.changes()).items() if part}
    assert stored == new.snapshot()

    with pytest.raises(InputError, match="field 'gained' that this release lacks"):
        new_table()[0].restore(stored)


def test_keys_never_change():
    keys = text_keys(pa.array(["a", "b", None]))
    assert keys.tolist() == [9421739049704759544, 13706056874227098629, 17665956581633026203]
    assert combine(keys[:1], 3).tolist() == [15121935545409940243]
