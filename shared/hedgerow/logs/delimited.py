"""CSV and its relatives: any common separator, and a title above the header."""

import csv
import re
from collections.abc import Iterator, Sequence, Set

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
    if "\0" in head[:1000]:
        raise InputError("it is not CSV, TSV, JSON Lines, Parquet or xlsx")
    line_end = "\n" if "\n" in head else "\r"
    lines = head.split(line_end, HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    place, separator = max(
        ((place, separator) for place in range(len(lines)) for separator in _SEPARATORS),
        key=lambda choice: header_score(_split(lines[choice[0]], choice[1]), known),
    )
    names = [name.strip() for name in _split(lines[place], separator)]
    limits.check_shape(0, len(names))

    def scan(source: PlainFile, places: Sequence[int], **dialect: object) -> pl.DataFrame:
        rows = pl.scan_csv(
            source.path,
            has_header=False,
            schema={str(at): pl.String for at in range(len(names) + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            encoding="utf8-lossy",
            glob=False,
            **dialect,  # type: ignore[arg-type]
        )
        most = min(limits.MAX_ROWS, limits.MAX_CELLS // len(places))
        return rows.select(map(str, places)).head(most + 1).collect()

    def read(places: Sequence[int]) -> pl.DataFrame:
        if not re.search(f'{re.escape(separator)} +"', head):
            try:
                return scan(
                    file, places, separator=separator, skip_lines=place + 1, eol_char=line_end
                )
            except pl.exceptions.ComputeError:
                pass
        # Polars takes only RFC 4180's quotes, and people also type `5" nail` and `a, "b"`.
        return scan(rewritten(_requoted(file, separator, place + 1)), places)

    return Sheet(names, read, "\n".join(lines[:place]), can_overflow=True, has_blank_rows=True)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line.strip("\r")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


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
