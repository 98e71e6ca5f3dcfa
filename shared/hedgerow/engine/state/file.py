"""State files: a signature, a format version, a checksum, and then MessagePack."""

import struct
import zlib
from pathlib import Path

import msgspec

from hedgerow.atomic import replacing
from hedgerow.errors import InputError
from hedgerow.settings import Settings

FORMAT = 2
"""Of the pages in files and in checkpoints. Every earlier format opens too."""

_SIGNATURE = b"HEDGEROW"
_HEADER = struct.Struct("<8sII")


class Saved(msgspec.Struct):
    """The parts of each stage, and what they were learned from and under."""

    kind: str
    settings: Settings
    stages: list[dict[str, bytes]]


def save(path: str | Path, saved: Saved) -> None:
    body = msgspec.msgpack.encode(saved)
    with replacing(path) as file:
        file.write(_HEADER.pack(_SIGNATURE, FORMAT, zlib.crc32(body)))
        file.write(body)


def load(path: str | Path, kind: str | None = None) -> Saved:
    """The contents of a whole state file, which must be of this kind if one is given."""
    with Path(path).open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_SIGNATURE):
            raise InputError(f"{path} is not a Hedgerow state file, or is damaged")
        body = file.read()
    _, version, checksum = _HEADER.unpack(header)
    if not 1 <= version <= FORMAT:
        raise InputError(f"{path} has state format {version}; this release reads up to {FORMAT}")
    if zlib.crc32(body) != checksum:
        raise InputError(f"{path} is damaged: its checksum does not match")
    try:
        saved = msgspec.msgpack.decode(body, type=Saved)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if kind not in (None, saved.kind):
        raise InputError(f"{path} holds state for {saved.kind}, not for {kind}")
    return saved
