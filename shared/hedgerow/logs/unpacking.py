"""Any file, pipe or archive as a plain file that can be read more than once."""

import bz2
import gzip
import lzma
import os
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.logs import limits

_ZIP = b"PK\x03\x04"
_BLOCK = 1 << 20


class PlainFile:
    """A path. If it is a temporary copy, the copy goes when this object does."""

    def __init__(self, path: Path, temporary: bool = False) -> None:
        self.path = path
        self.packed_size = self.size
        """Its size as the user has it, which bounds what it may unpack to."""
        if temporary:
            weakref.finalize(self, path.unlink, missing_ok=True)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)


def unpacked(source: str | os.PathLike[str]) -> PlainFile:
    """The contents of a path, or of standard input for "-", decompressed."""
    path = Path(source).expanduser()
    if source == "-":
        file = _spool(sys.stdin.buffer)
    elif path.is_dir() or not path.exists():
        raise InputError("it is a folder" if path.is_dir() else "no such file")
    elif not path.is_file():
        with path.open("rb") as pipe:
            file = _spool(pipe)
    else:
        file = PlainFile(path.resolve())
    size, head = file.size, file.head(8)
    limits.check_size(size, limits.MAX_BYTES)
    for magic, opener in _OPENERS.items():
        if head.startswith(magic) and not is_workbook(file):
            with file.path.open("rb") as packed, opener(packed) as stream:
                file = _spool(stream, packed)
    file.packed_size = size
    return file


def is_workbook(file: PlainFile) -> bool:
    if file.head(4) != _ZIP:
        return False
    with zipfile.ZipFile(file.path) as archive:
        return "xl/workbook.xml" in archive.namelist()


@contextmanager
def _only_member(packed: IO[bytes]) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(packed) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files; unpack it and name them")
        try:
            member = archive.open(names[0])
        except RuntimeError as error:  # A password, or a method that Python does not have.
            raise InputError(f"{error}; unpack it first") from None
        with member:
            yield member


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda packed: pa.input_stream(packed, compression="zstd"),
    _ZIP: _only_member,
}


def _spool(stream: IO[bytes], packed: IO[bytes] | None = None) -> PlainFile:
    """A copy. What is `packed` is stopped as soon as the part read so far expands too much."""
    with tempfile.NamedTemporaryFile(prefix="hedgerow-", delete=False) as copy:
        file = PlainFile(Path(copy.name), temporary=True)
        while block := stream.read(_BLOCK):
            room = limits.room_for(packed.tell()) if packed else limits.MAX_BYTES
            limits.check_size(copy.tell() + len(block), room)
            copy.write(block)
    return file
