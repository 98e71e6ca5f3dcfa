"""Reading the tables that an earlier release stored."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from hedgerow.engine.state.index import HEADER
from hedgerow.engine.state.table import Rows, Table, page_rows, row_numbers


class _Page(msgspec.Struct, array_like=True):
    keys: bytes
    owners: bytes
    records: bytes
    labels: list[str | None]


def decode_format_1(pages: Mapping[int, bytes], dtype: np.dtype) -> Rows:
    """Its pages were MessagePack, had no epochs, and did not say what their records held."""
    decoded = [msgspec.msgpack.decode(page, type=_Page) for page in pages.values()]
    numbers = row_numbers(pages, page_rows(dtype))

    def column(name: str, kind: np.dtype | type) -> np.ndarray:
        values = np.frombuffer(b"".join(getattr(page, name) for page in decoded), kind)
        return values.reshape(len(numbers))

    headers = np.zeros(len(numbers), HEADER)
    headers["key"] = column("keys", np.uint64)
    labels = [(label or "").encode() for page in decoded for label in page.labels]
    sizes, text = np.fromiter(map(len, labels), np.int64), np.frombuffer(b"".join(labels), np.uint8)
    return Rows(
        numbers, headers, column("owners", np.uint64), column("records", dtype), sizes, text
    )


def converted(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The records under a dtype that has gained fields. Those start as zeros.

    >>> converted(np.array([(7,)], [("old", "i4")]), np.dtype([("new", "f8"), ("old", "i8")]))
    array([(0., 7)], dtype=[('new', '<f8'), ('old', '<i8')])
    """
    if records.dtype == dtype or not records.dtype.names:
        return records
    result = np.zeros(records.shape, dtype)
    for name in records.dtype.names:
        if name not in (dtype.names or ()):
            raise ValueError(f"it has a field {name!r} that this release lacks")
        result[name] = converted(records[name], dtype[name].base)
    return result


def repack_labels(table: Table, fields: Callable[[Any], dict[str, Any]]) -> None:
    """Labels that held part of an event as JSON now hold its `fields` as MessagePack."""
    for row in np.flatnonzero(table.spans["size"]).tolist():
        table.set_label(row, msgspec.msgpack.encode(fields(msgspec.json.decode(table.label(row)))))
