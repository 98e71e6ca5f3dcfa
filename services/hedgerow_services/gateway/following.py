"""A topic's new records as server-sent events."""

import asyncio
import contextlib
from collections import defaultdict, deque
from collections.abc import Sequence

from aiohttp import web

from hedgerow_services.gateway import limits
from hedgerow_services.runtime.broker.tails import Tail
from hedgerow_services.runtime.records import Record, Tags

EVENT_STREAM = "text/event-stream"
_KEEPALIVE_SECONDS = 10
_COMMENT = b":\n\n"
_OVERFLOW = b'event: overflow\ndata: {"reason":"too slow","detail":"records were dropped"}\n\n'


class Follower:
    """The events that one caller has yet to take."""

    def __init__(self, stream: str | None) -> None:
        self.key = stream.encode(errors="replace") if stream else None
        self._backlog: deque[bytes] = deque()
        self._size, self._is_cut_off = 0, False
        self._arrived = asyncio.Event()

    def add(self, chunk: bytes) -> None:
        if self._is_cut_off:
            return
        self._backlog.append(chunk)
        self._size += len(chunk)
        if self._size > limits.FOLLOWER_BACKLOG_BYTES:
            self._backlog, self._is_cut_off = deque([_OVERFLOW]), True
        self.wake()

    def wake(self, _: object = None) -> None:
        self._arrived.set()

    async def take(self) -> bytes:
        """The next chunk, or after a while a comment, which keeps proxies from hanging up."""
        if not self._backlog:
            self._arrived.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), _KEEPALIVE_SECONDS)
        chunk = self._backlog.popleft() if self._backlog else b""
        self._size -= len(chunk)
        return chunk or _COMMENT


class Followers:
    """Those of one topic. Each event is written out once, and they share the bytes."""

    def __init__(self, tail: Tail) -> None:
        self._tail = tail
        self.all: set[Follower] = set()

    def hear(self, partition: int, records: Sequence[Record]) -> None:
        events: dict[bytes | None, list[bytes]] = defaultdict(list)
        for record in records:
            if record.value and not Tags.of(record.headers).run:
                event = b"data: " + b" ".join(record.value.splitlines()) + b"\n\n"
                for key in {None, record.key}:
                    events[key].append(event)
        chunks = {key: b"".join(events[key]) for key in {follower.key for follower in self.all}}
        for follower in self.all:
            if chunk := chunks[follower.key]:
                follower.add(chunk)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        follower = Follower(request.query.get("stream"))
        self.all.add(follower)
        try:
            async with self._tail.listening(self.hear) as reading:
                return await _relay(request, follower, reading)
        finally:
            self.all.remove(follower)


async def _relay(
    request: web.Request, follower: Follower, reading: asyncio.Task
) -> web.StreamResponse:
    headers = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response, chunk = web.StreamResponse(headers=headers), _COMMENT
    reading.add_done_callback(follower.wake)
    try:
        await response.prepare(request)
        while True:
            await asyncio.wait_for(response.write(chunk), limits.BODY_SECONDS)
            if reading.done() or chunk == _OVERFLOW:
                break
            chunk = await follower.take()
    except (ConnectionError, TimeoutError):
        if request.transport:
            request.transport.abort()
    finally:
        reading.remove_done_callback(follower.wake)
    return response
