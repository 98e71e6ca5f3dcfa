"""CSV and its relatives: any common separator, and a title above the header."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence, Set

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.files import limits
from hedgerow.files.sheet import HEADER_SEARCH_ROWS, Sheet, header_score, positions
from hedgerow.files.unpacking import BLOCK, Text

_SEPARATORS = ",\t;|"
_COLUMNS_PER_BLOCK = 2500
_HEADER_SEARCH_CHARACTERS = 200_000


def delimited_sheet(text: Text, known: Set[str]) -> Sheet:
    """Every cell is read as text, so that `007` stays `007`."""
    names, separator, title, above = _header(text, known)
    limits.check_shape(0, len(names))
    rows, regular = 0, True
    for block in _row_blocks(text, above):
        rows += block.count("\n")
        limits.check_shape(rows, 0)
        regular = regular and _quotes_are_regular(block, separator)

    def read(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        limits.check_spread(rows * len(places), 2 * text.file.size)
        limits.check_memory(rows * len(places))
        # Polars loses rows to any quotes but RFC 4180's, and people also type `5" nail`.
        blocks = _row_blocks(text, above) if regular else _requoted(text, above, separator)
        schema = {str(at): pl.String for at in range(max(places) + 1)}
        header, unread = f"{separator.join(schema)}\n", schema.keys() - set(map(str, places))
        # Polars pays for each column at each call, so a wide file is given in larger pieces.
        while piece := list(itertools.islice(blocks, 1 + len(places) // _COLUMNS_PER_BLOCK)):
            source = b"".join(map(str.encode, [header, *piece]))
            cells = pl.scan_csv(
                source, separator=separator, schema=schema, truncate_ragged_lines=True
            )
            yield cells.drop(unread).collect()

    def line_numbers(places: np.ndarray, count: int) -> np.ndarray:
        if count == rows:
            return above + 1 + places
        # Some quoted cells run over several lines.
        lines = itertools.islice(text.lines(), above, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        ends = [0, *(reader.line_num for _ in itertools.islice(reader, places.max(initial=0)))]
        return above + 1 + np.take(ends, places, mode="clip")

    return Sheet(
        names,
        rows,
        read,
        title,
        can_overflow=True,
        has_blank_rows=True,
        may_group_with_points=separator == ";",
        has_header=above > 0,
        lines=text.lines,
        line_numbers=line_numbers,
    )


def _header(text: Text, known: Set[str]) -> tuple[list[str], str, str, int]:
    """Its names and separator, the title above it, and how many lines both take."""
    head = next(text.blocks())
    head = head[: head.find("\n", _HEADER_SEARCH_CHARACTERS)]
    lines = list(itertools.islice(io.StringIO(head + "\n"), HEADER_SEARCH_ROWS))
    place, separator = max(
        itertools.product(range(len(lines)), _SEPARATORS),
        key=lambda choice: header_score(_first_row(lines[choice[0] :], choice[1])[0], known),
    )
    names, height = _first_row(lines[place:], separator)
    is_known = header_score(names, known)[0] > 0
    if "\0" in (lines[place] if is_known else next(text.pieces(4096))):
        raise InputError(
            "it is not CSV, TSV, JSON Lines, Parquet or xlsx; if it is text, add "
            "--assume encoding=utf-16-le, or whichever encoding it has"
        )
    if not is_known and (first := next(filter(str.strip, lines), "")):
        # Beside any other separator, a comma is a decimal mark.
        found = next((each for each in "\t;|" if each in first), ",")
        if numbers := positions(_first_row([first], found)[0]):
            return numbers, found, "", 0
    return [name.strip() for name in names], separator, "".join(lines[:place]), place + height


def _first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes, since a spreadsheet's names may be wrapped."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return next(rows), rows.line_num
    except (csv.Error, StopIteration):
        return [], 1


def _row_blocks(text: Text, above: int) -> Iterator[str]:
    """The text below some lines, in blocks that end outside quotes wherever they can."""
    blocks = text.blocks()
    block = next(blocks).split("\n", above)[-1]
    for following in blocks:
        end = _last_row_end(block)
        yield block[:end]
        block = block[end:] + following
    yield block


def _last_row_end(block: str) -> int:
    """After the last newline with an even number of quotation marks before it, or else the end."""
    if '"' not in block or block.count('"') % 2 == 0:
        return len(block)
    letters = np.frombuffer(block.encode("ascii", "replace"), np.uint8)
    quoted = np.logical_xor.accumulate(letters == ord('"'))
    ends = np.flatnonzero((letters == ord("\n")) & ~quoted)
    return int(ends[-1]) + 1 if len(ends) else len(block)


def _quotes_are_regular(block: str, separator: str) -> bool:
    """Whether quotation marks come in pairs, each at the edge of a cell or beside another."""
    if '"' not in block:
        return True
    letters = np.frombuffer(block.encode(), np.uint8)
    quotes = np.flatnonzero(letters == ord('"'))
    # Before the first letter comes, by wrapping round, the block's closing newline.
    outside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'{separator}"\n'.encode())).all())


def _requoted(text: Text, above: int, separator: str) -> Iterator[str]:
    block = io.StringIO()
    write = csv.writer(block, delimiter=separator, lineterminator="\n").writerow
    lines = itertools.islice(text.lines(), above, None)
    for row in map(_tabbed, lines) if separator == "\t" else _rows(lines, above, separator):
        write(row)
        if block.tell() > BLOCK:
            yield block.getvalue()
            block.truncate(block.seek(0))
    yield block.getvalue()


def _rows(lines: Iterator[str], above: int, separator: str) -> Iterator[list[str]]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 0
    try:
        for row in rows:
            yield row
            start = rows.line_num
    except csv.Error:
        line = above + start + 1
        raise InputError(f"a quotation mark on line {line} does not close its cell") from None


def _tabbed(line: str) -> list[str]:
    """Between tabs, many exports leave quotation marks as they were typed."""
    return [
        cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
        for cell in map(str.strip, line.split("\t"))
    ]
