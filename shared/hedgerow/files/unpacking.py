"""Any file, pipe or archive as a plain file or as text, which can be read more than once."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import webencodings

from hedgerow.errors import InputError
from hedgerow.files import limits

_ZIP = b"PK\x03\x04"
_BLOCK = 1 << 20

BLOCK = limits.MAX_LINE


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
    if os.fspath(source) == "-":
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


class Text(NamedTuple):
    file: PlainFile
    encoding: str

    def pieces(self, size: int) -> Iterator[str]:
        """The text, cut anywhere. A byte that is not of the encoding becomes U+FFFD."""
        encoding = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        with self.file.path.open("rb") as stream:
            pieces, _ = webencodings.iter_decode(iter(lambda: stream.read(size), b""), encoding)
            yield from map(newlines.decode, pieces)

    def blocks(self) -> Iterator[str]:
        """The text in runs of whole lines, each of which ends in a newline."""
        rest = ""
        for piece in self.pieces(BLOCK):
            first_end, last_end = piece.find("\n"), piece.rfind("\n")
            if len(rest) + (first_end if first_end >= 0 else len(piece)) > limits.MAX_LINE:
                raise InputError(
                    f"it has a line longer than the limit of {limits.MAX_LINE:,} characters"
                )
            if last_end >= 0:
                yield rest + piece[: last_end + 1]
                rest = ""
            rest += piece[last_end + 1 :]
        if rest:
            yield rest + "\n"

    def lines(self) -> Iterator[str]:
        for block in self.blocks():
            yield from io.StringIO(block)
