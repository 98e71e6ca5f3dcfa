"""Any file, pipe or archive as a plain file that can be read more than once."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs import limits

ZIP = b"PK\x03\x04"
_BLOCK = 1 << 20


class PlainFile:
    """A path. If it is a temporary copy, the copy goes when this object does."""

    def __init__(self, path: Path, temporary: bool = False) -> None:
        self.path = path
        if temporary:
            weakref.finalize(self, path.unlink, missing_ok=True)

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def opened(self) -> io.BufferedReader:
        """The file, from after any byte-order mark."""
        file = self.path.open("rb")
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        return file


def unpacked(source: str | os.PathLike[str]) -> PlainFile:
    """The contents of a path, or of standard input for "-", decompressed."""
    path = Path(source).expanduser()
    if source == "-":
        file = _spool(_blocks(sys.stdin.buffer))
    elif path.is_dir() or not path.exists():
        raise InputError("it is a folder" if path.is_dir() else "no such file")
    elif not path.is_file():
        with path.open("rb") as pipe:
            file = _spool(_blocks(pipe))
    else:
        file = PlainFile(path.resolve())
    size = file.path.stat().st_size
    _check_size(size, limits.MAX_BYTES)
    head = file.head(4)
    for magic, opener in _OPENERS.items():
        if head.startswith(magic) and not is_workbook(file):
            limit = max(size * limits.MAX_EXPANSION, limits.SMALL_BYTES)
            with opener(file.path) as stream:
                return _spool(_blocks(stream), min(limit, limits.MAX_BYTES))
    return file


def as_utf8(file: PlainFile, encoding: str | None) -> PlainFile:
    encoding = encoding or json.detect_encoding(file.head(4))
    if encoding.startswith("utf-8"):
        return file
    with file.path.open("rb") as stream:
        return _spool(codecs.iterencode(codecs.iterdecode(_blocks(stream), encoding), "utf-8"))


def rewritten(lines: Iterable[str]) -> PlainFile:
    return _spool(line.encode() for line in lines)


def is_workbook(file: PlainFile) -> bool:
    if file.head(4) != ZIP:
        return False
    with zipfile.ZipFile(file.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return False
        _check_size(sum(part.file_size for part in archive.infolist()), limits.MAX_WORKBOOK_BYTES)
    return True


@contextmanager
def _only_member(path: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files; unpack it and name them")
        with archive.open(names[0]) as member:
            yield member


_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(path, compression="zstd"),
    ZIP: _only_member,
}


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(_BLOCK), b"")


def _spool(blocks: Iterable[bytes], limit: int = limits.MAX_BYTES) -> PlainFile:
    with tempfile.NamedTemporaryFile(prefix="hedgerow-", delete=False) as copy:
        file = PlainFile(Path(copy.name), temporary=True)
        for block in blocks:
            _check_size(copy.tell() + len(block), limit)
            copy.write(block)
    return file


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"unpacked, it is larger than the limit of {limit >> 20:,} MiB")
