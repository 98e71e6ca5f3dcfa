"""Measures a workbook from its XML, since the parser allocates first and cannot be stopped."""

import re
import zipfile
from collections.abc import Iterator

import numpy as np

from hedgerow.logs import limits
from hedgerow.logs.unpacking import PlainFile

_BLOCK = 1 << 22
_FILLED = re.compile(rb'c r="([A-Z]{1,3})(\d{1,10})"[^<>]*(?<!/)><(?!/)')
_SHARED = re.compile(rb' t="s"[^<>]*><(?:\w+:)?v>(\d{1,10})<')


def check_workbook(file: PlainFile) -> None:
    """A sheet is held as the rectangle round its cells, with each use of a shared text copied."""
    room = limits.room_for(file.packed_size, limits.MAX_DOCUMENT_BYTES)
    with zipfile.ZipFile(file.path) as archive:
        limits.check_size(sum(part.file_size for part in archive.infolist()), room)
        lengths = _shared_lengths(archive)
        for part in archive.infolist():
            if "worksheets/" not in part.filename:
                continue
            rows = columns = text = 0
            for xml in _blocks(archive, part, b"row>"):
                cells = _FILLED.findall(xml)
                rows = max([rows, *map(int, {row for _, row in cells})])
                columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                text += lengths.take(list(map(int, _SHARED.findall(xml))), mode="clip").sum()
            limits.check_spread(rows * columns, part.file_size // 4, "; look for a stray cell")
            limits.check_size(text, room)


def _shared_lengths(archive: zipfile.ZipFile) -> np.ndarray:
    parts = [part for part in archive.infolist() if part.filename.endswith("sharedStrings.xml")]
    blocks = (xml for part in parts for xml in _blocks(archive, part, b"</si>"))
    return np.array([len(text) for xml in blocks for text in xml.split(b"</si>")[:-1]] or [0])


def _blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo, end: bytes) -> Iterator[bytes]:
    """A part's XML, cut only after an `end`."""
    pending: list[bytes] = []
    with archive.open(part) as stream:
        while block := stream.read(_BLOCK):
            before, found, after = block.rpartition(end)
            if found:
                yield b"".join([*pending, before, found])
                pending = []
            pending.append(after)
    yield b"".join(pending)


def _column_number(letters: bytes) -> int:
    """
    >>> _column_number(b"AB")
    28
    """
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
