"""Small Arrow records of advice that stand for far more than a service may hold."""

import numpy as np
import pyarrow as pa
from tests.services.runtime.hosts import arrow

ROWS = 30_000
LONG = "x" * 200_000


def bombs():
    """By name, with the reason for which each is rejected."""
    repeated = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int8), [LONG])
    _, view, text = pa.array([LONG], pa.string_view()).buffers()
    views = pa.py_buffer(view.to_pybytes()[:16] * ROWS)
    viewed = pa.Array.from_buffers(pa.string_view(), ROWS, [None, views, text])
    nobody = pa.StructArray.from_arrays([pa.nulls(2**31)] * 2, ["expert", "value"])
    experts = pa.StructArray.from_arrays([repeated, pa.nulls(ROWS)], ["expert", "value"])
    items = pa.array([{"expert": LONG, "value": 1.0}])
    overlapping = pa.ListViewArray.from_arrays([0] * ROWS, [1] * ROWS, items)
    blank = pa.array(["\0" * 40_000_000])
    too_large = {
        "zstd": arrow({"id": blank}, compression="zstd"),
        "lz4": arrow({"unknown": blank}, compression="lz4"),
        "a compressed dictionary": arrow({"id": blank.dictionary_encode()}, compression="zstd"),
        "many batches": arrow({"id": ["\0" * 4_000_000]}, times=300, compression="zstd"),
        "a dictionary": arrow({"id": repeated}),
        "a dictionary in a list": arrow({"advice": pa.ListArray.from_arrays([0, ROWS], experts)}),
        "views": arrow({"id": viewed}),
        "null rows": arrow({"outcome": pa.nulls(10**9)}),
        "null rows in many batches": arrow({"outcome": pa.nulls(ROWS)}, times=5000),
        "null items": _with_null_items(nobody),
        "run ends": arrow({"outcome": pa.RunEndEncodedArray.from_arrays([2**30], [1.0])}),
    }
    unsupported = {"list views": arrow({"advice": overlapping})}
    return {name: (value, "too large") for name, value in too_large.items()} | {
        name: (value, "malformed") for name, value in unsupported.items()
    }


def _with_null_items(items):
    return arrow(
        {"advice": pa.LargeListArray.from_arrays([0, len(items)], items)}, allow_64bit=True
    )
