"""CSV and its relatives: any common separator, and a title above the header."""

import csv
from collections.abc import Iterator, Sequence, Set

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs import limits
from hedgerow.logs.sheet import HEADER_SEARCH_ROWS, Sheet, header_score
from hedgerow.logs.unpacking import PlainFile, rewritten

_SEPARATORS = ",\t;|"
_HEAD_BYTES = 1 << 20


def delimited_sheet(file: PlainFile, known: Set[str]) -> Sheet:
    """Every cell is read as text, so that `007` stays `007`."""
    head = file.head(_HEAD_BYTES).decode("utf-8-sig", "replace")
    line_end = "\n" if "\n" in head else "\r"
    lines = head.split(line_end, HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    place, separator = max(
        ((place, separator) for place in range(len(lines)) for separator in _SEPARATORS),
        key=lambda choice: header_score(_split(lines[choice[0]], choice[1]), known),
    )
    names = [name.strip() for name in _split(lines[place], separator)]
    if "\0" in head and not header_score(names, known)[0]:
        raise InputError("it is not CSV, TSV, JSON Lines, Parquet or xlsx")
    limits.check_shape(0, len(names))

    body, dialect = file, (separator, line_end, place + 1)
    # Polars loses rows to any quotes but RFC 4180's, and people also type `5" nail` and `a, "b"`.
    if not _quotes_are_regular(file, separator):
        body, dialect = rewritten(_requoted(file, separator, place + 1)), (",", "\n", 0)

    def read(places: Sequence[int]) -> pl.DataFrame:
        rows = pl.scan_csv(
            body.path,
            has_header=False,
            separator=dialect[0],
            eol_char=dialect[1],
            skip_lines=dialect[2],
            schema={str(at): pl.String for at in range(len(names) + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            encoding="utf8-lossy",
            glob=False,
        )
        most = min(limits.MAX_ROWS, limits.MAX_CELLS // len(places))
        return rows.select(map(str, places)).head(most + 1).collect()

    return Sheet(
        names,
        read,
        "\n".join(lines[:place]),
        can_overflow=True,
        has_blank_rows=True,
        may_group_with_points=separator == ";",
    )


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip("\r")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _quotes_are_regular(file: PlainFile, separator: str) -> bool:
    """Whether quotation marks come in pairs, each at the edge of a cell or beside another."""
    edges = np.zeros(256, bool)
    edges[list(f'{separator}"\r\n'.encode())] = True
    seen, last = 0, b"\n"
    with file.opened() as stream:
        while block := stream.read(_HEAD_BYTES):
            if b'"' in block:
                padded = np.frombuffer(last + block + (stream.peek(1)[:1] or b"\n"), np.uint8)
                quotes = np.flatnonzero(padded[1:-1] == ord('"')) + 1
                opening, closing = quotes[seen % 2 :: 2], quotes[1 - seen % 2 :: 2]
                if not (edges[padded[opening - 1]].all() and edges[padded[closing + 1]].all()):
                    return False
                seen += len(quotes)
            last = block[-1:]
    return seen % 2 == 0


def _requoted(file: PlainFile, separator: str, skip: int) -> Iterator[str]:
    with file.path.open(encoding="utf-8", errors="replace", newline="") as lines:
        for _ in range(skip):
            lines.readline()
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        start = 0
        try:
            for row in rows:
                yield ",".join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n"
                start = rows.line_num
        except csv.Error:
            line = skip + start + 1
            raise InputError(f"a quotation mark on line {line} does not close its cell") from None
