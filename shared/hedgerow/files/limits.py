"""The sizes past which a file is refused."""

from hedgerow.errors import InputError

MAX_BYTES = 4 << 30
MAX_DOCUMENT_BYTES = 512 << 20
"""For a workbook or a JSON array, which is parsed whole."""
MAX_EXPANSION = 500
"""How many times its own size a file may unpack to, once it is past `SMALL_BYTES`."""
SMALL_BYTES = 64 << 20
MAX_LINE = 8_000_000
MAX_COLUMNS = 20_000
MAX_ROWS = 50_000_000
MAX_CELLS = 400_000_000
"""Rows times the columns that are read."""
SMALL_CELLS = 10_000_000


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"it has more than the limit of {limit:,} {what}")


def check_spread(cells: int, written: int, remedy: str = "") -> None:
    """An empty cell takes memory too, so a little text must not span a vast table."""
    if cells > (limit := max(written, SMALL_CELLS)):
        raise InputError(
            f"it spans {cells:,} cells, nearly all empty, and the limit for its size is "
            f"{limit:,}{remedy}"
        )


def check_size(size: int, limit: int) -> None:
    if size > limit:
        fixed = limit in (MAX_BYTES, MAX_DOCUMENT_BYTES)
        most = f"{limit >> 20:,} MiB" if fixed else f"{MAX_EXPANSION} times its own size"
        raise InputError(f"unpacked, it is larger than the limit of {most}")


def room_for(packed: int, most: int = MAX_BYTES) -> int:
    """The bytes to which a file of this size may unpack."""
    return min(max(packed * MAX_EXPANSION, SMALL_BYTES), most)
