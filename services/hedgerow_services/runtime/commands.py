"""The records of `hedgerow streams`: commands, their replies, and state cut into pieces."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.settings import Settings

COMMAND, PIECE = b"command", b"piece"
"""The `control` of these records."""
REPLIES = "streams"
PIECE_BYTES = 500_000

Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Action = Literal["list", "reset", "set", "export", "more", "check", "import", "discard"]


class StreamCommand(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Acts on a live stream, in order with its events. Its `hedgerow-control` is `command`."""

    id: Id
    """The key of its replies, on the topic `streams`."""
    action: Action
    """`list`, `reset` or `set`. The others move state, for `hedgerow streams`."""
    stream: str = ""
    settings: dict[str, Any] = {}
    """For `set`: those that change. Null unsets one."""
    if_seen: int | None = None
    """In a service's own `reset` of an abandoned stream, which any later event calls off."""


class LiveStream(msgspec.Struct):
    """A stream, and the settings in which it differs from the library's defaults."""

    stream: str
    settings: dict[str, Any]
    events: int | None = None
    """In a list: how many it has taken, not counting those that release 0.1 took."""


class StreamReply(msgspec.Struct, omit_defaults=True):
    """Every service has carried out a command, unless there is a `reason`."""

    id: str
    reason: str | None = None
    detail: str | None = None
    streams: list[LiveStream] = []
    last: bool = True
    """False if the list goes on in the next record."""
    has_more: bool = False
    """Whether pieces of an export remain."""


class Piece(msgspec.Struct, array_like=True):
    """Some of a `Share`, for or from the stage with this number."""

    id: Id
    stage: int
    data: bytes


class Share(msgspec.Struct):
    """One stage's state of some streams."""

    settings: Settings
    streams: list[str]
    parts: dict[str, bytes]

    def pieces(self, id: str, stage: int) -> list[bytes]:
        """Records of its MessagePack, which a checksum ends."""
        whole = bytearray()
        msgspec.msgpack.Encoder().encode_into(self, whole)
        whole += zlib.crc32(whole).to_bytes(4)
        spans = (slice(at, at + PIECE_BYTES) for at in range(0, len(whole), PIECE_BYTES))
        return [msgspec.msgpack.encode(Piece(id, stage, bytes(whole[span]))) for span in spans]

    @classmethod
    def joined(cls, data: Sequence[bytes]) -> "Share":
        whole = memoryview(b"".join(data))
        if len(whole) <= 4 or zlib.crc32(whole[:-4]).to_bytes(4) != whole[-4:]:
            raise InputError("some of the state was lost on its way; run the command again")
        return msgspec.msgpack.decode(whole[:-4], type=cls)
