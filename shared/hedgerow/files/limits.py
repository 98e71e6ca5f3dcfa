"""The sizes past which a file is refused."""

import os
from contextlib import suppress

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
LEAST_CELL_BYTES = 32
"""Reading takes at least this much memory for each cell."""


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"it has more than the limit of {limit:,} {what}")


def check_memory(cells: int) -> None:
    """Refuse what cannot possibly fit, since Polars would end the whole process."""
    with suppress(ImportError):  # Windows has no such module.
        import resource

        caps = [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        room, needed = (
            min(size for size in (installed, *caps) if size > 0),
            cells * LEAST_CELL_BYTES,
        )
        if needed > room:
            raise InputError(
                f"there is not enough memory: it needs over {needed >> 20:,} MiB, and "
                f"this process may have {room >> 20:,}"
            )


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
