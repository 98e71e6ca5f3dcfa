"""A topic's new records as server-sent events."""

import asyncio
import contextlib
from collections.abc import Sequence

from aiohttp import web

from hedgerow_services.gateway import limits
from hedgerow_services.runtime.broker.tails import Tail
from hedgerow_services.runtime.records import Record, Tags

EVENT_STREAM = "text/event-stream"
_KEEPALIVE_SECONDS = 10
_OVERFLOW = b'event: overflow\ndata: {"reason":"too slow","detail":"records were dropped"}\n\n'


class Follower:
    """The live records of one stream, or of all, that its caller has yet to take."""

    def __init__(self, stream: str | None) -> None:
        self._key = stream and stream.encode(errors="replace")
        self._backlog = bytearray()
        self._arrived = asyncio.Event()
        self._is_cut_off = False

    def __call__(self, partition: int, records: Sequence[Record]) -> None:
        if self._is_cut_off:
            return
        for record in records:
            if record.value and self._key in (None, record.key) and not Tags.of(record.headers).run:
                self._backlog += b"data: " + b" ".join(record.value.splitlines()) + b"\n\n"
                self._arrived.set()
        if len(self._backlog) > limits.FOLLOWER_BACKLOG_BYTES:
            self._backlog += _OVERFLOW
            self._is_cut_off = True

    def wake(self, _: object) -> None:
        self._arrived.set()

    async def take(self) -> bytes:
        """What has arrived, or after a while a comment, which keeps proxies from hanging up."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._arrived.wait(), _KEEPALIVE_SECONDS)
        taken, self._backlog = self._backlog, bytearray()
        self._arrived.clear()
        return bytes(taken) or b":\n\n"


async def follow(request: web.Request, tail: Tail) -> web.StreamResponse:
    follower = Follower(request.query.get("stream") or None)
    headers = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    async with tail.listening(follower) as reading:
        reading.add_done_callback(follower.wake)
        try:
            await response.prepare(request)
            chunk = b":\n\n"
            while True:
                await asyncio.wait_for(response.write(chunk), limits.BODY_SECONDS)
                if reading.done() or chunk.endswith(_OVERFLOW):
                    break
                chunk = await follower.take()
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
        finally:
            reading.remove_done_callback(follower.wake)
    return response
