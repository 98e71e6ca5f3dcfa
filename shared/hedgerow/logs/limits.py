"""The sizes past which a file is refused."""

from hedgerow.errors import InputError

MAX_BYTES = 4 << 30
MAX_EXPANSION = 500
"""How many times its own size a file may unpack to, once it is past `SMALL_BYTES`."""
SMALL_BYTES = 64 << 20
MAX_WORKBOOK_BYTES = 512 << 20
MAX_COLUMNS = 20_000
MAX_ROWS = 50_000_000
MAX_CELLS = 400_000_000
"""Rows times the columns that are read."""


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"it has more than the limit of {limit:,} {what}")
