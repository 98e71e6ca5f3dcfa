"""A topic's records as server-sent events.

An event's id lists the offset that comes next in each partition, so any replica can resume from it.
"""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from hedgerow.engine.vocabulary import normal_name
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.access import CALLER
from hedgerow_services.gateway.bodies import read_options
from hedgerow_services.gateway.problems import Refused
from hedgerow_services.runtime.broker.publisher import Publisher, Unavailable
from hedgerow_services.runtime.broker.tails import History, Tail, history
from hedgerow_services.runtime.records import Record, Tags

EVENT_STREAM = "text/event-stream"
_KEEPALIVE_SECONDS = 10
_OVERFLOW = b'event: overflow\ndata: {"reason":"too slow","detail":"resume from the last id"}\n\n'

Events = list[tuple[int, bytes, bytes]]
"""The offset, the key and the one line of each record."""
Seconds = Annotated[float, Meta(ge=0, le=1e9)]


class FollowOptions(msgspec.Struct, forbid_unknown_fields=True):
    stream: Annotated[str, Meta(description="Only this underlying, course or stream")] = ""
    rewind: Annotated[Seconds, Meta(description="Start this many seconds ago")] = 0
    seconds: Annotated[Seconds, Meta(description="End after this long; 0 is never")] = 0


class Follower:
    """The events that one caller has yet to take. Followers share the bytes of each."""

    def __init__(self, stream: str, prefix: str, offsets: Sequence[int]) -> None:
        self.filter = (stream.encode(errors="replace"), prefix.encode())
        self.offsets = list(offsets)
        self.backlog: deque[tuple[int, Events, int]] = deque()
        self.is_cut_off = False
        self.arrived = asyncio.Event()
        self._size = 0

    def chosen(self, events: Events) -> Events:
        stream, prefix = self.filter
        return [e for e in events if (e[1] == stream if stream else e[1].startswith(prefix))]

    def add(self, partition: int, events: Events, size: int) -> None:
        if self.is_cut_off:
            return
        self.backlog.append((partition, events, size))
        self._size += size
        if self._size > limits.FOLLOWER_BACKLOG_BYTES:
            self.backlog.clear()
            self.is_cut_off = True
        self.arrived.set()

    def take(self) -> bytes:
        partition, events, size = self.backlog.popleft()
        self._size -= size
        return self.written(partition, events)

    def written(self, partition: int, events: Events) -> bytes:
        """Those that it has not had. It may have come from a replica that was further on."""
        start, parts = self.offsets[partition], [b"%d" % offset for offset in self.offsets]
        parts[partition] = b"%d"
        form = b"id: " + b",".join(parts) + b"\ndata: %b\n\n"
        if events:
            self.offsets[partition] = max(start, events[-1][0] + 1)
        return b"".join([form % (at + 1, line) for at, _, line in events if at >= start])

    def caught_up(self, offsets: Sequence[int]) -> bytes:
        """A bare id, which also keeps proxies from hanging up."""
        self.offsets = list(map(max, self.offsets, offsets))
        return b"id: " + b",".join(b"%d" % offset for offset in self.offsets) + b"\n\n"


class Followers:
    """Those of one topic."""

    def __init__(self, publisher: Publisher, topic: str, tail: Tail) -> None:
        self._publisher, self._topic, self._tail = publisher, topic, tail
        self.all: set[Follower] = set()

    def hear(self, partition: int, records: Sequence[Record]) -> None:
        events = _events(records)
        shared: dict[tuple[bytes, bytes], tuple[Events, int]] = {}
        for follower in self.all:
            if follower.filter not in shared:
                chosen = follower.chosen(events)
                shared[follower.filter] = chosen, sum(len(line) for _, _, line in chosen)
            if shared[follower.filter][0]:
                follower.add(partition, *shared[follower.filter])

    async def serve(self, request: web.Request) -> web.StreamResponse:
        options = read_options(request, FollowOptions)
        caller, stream = request[CALLER], normal_name(options.stream)
        caller.check_streams([stream] if stream else [])
        async with self._tail.listening(self.hear) as reading:
            follower = Follower(stream, caller.prefix, self._tail.offsets)
            self.all.add(follower)
            try:
                chunks = self._chunks(
                    follower, request.headers.get("Last-Event-ID"), options, reading
                )
                async with contextlib.aclosing(chunks):
                    return await _relay(request, chunks)
            finally:
                self.all.remove(follower)

    async def _chunks(
        self, follower: Follower, last_id: str | None, options: FollowOptions, reading: asyncio.Task
    ) -> AsyncGenerator[bytes, None]:
        end = time.monotonic() + (options.seconds or math.inf)
        joined = list(follower.offsets)
        if last_id or options.rewind:
            async with history(self._publisher, self._topic) as log:
                follower.offsets = await _starts(log, last_id, options.rewind, joined)
                yield follower.caught_up(follower.offsets)
                for partition, span in enumerate(map(range, list(follower.offsets), joined)):
                    async for records in log.read(partition, span):
                        yield follower.written(partition, follower.chosen(_events(records)))
        yield follower.caught_up(joined)
        spoken = time.monotonic()
        while not (reading.done() or follower.is_cut_off) and time.monotonic() < end:
            if follower.backlog:
                yield follower.take()
            elif time.monotonic() > spoken + _KEEPALIVE_SECONDS:
                spoken = time.monotonic()
                yield follower.caught_up(self._tail.offsets)
            else:
                follower.arrived.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(follower.arrived.wait(), min(1, end - time.monotonic()))
        if follower.is_cut_off:
            yield _OVERFLOW


def _events(records: Sequence[Record]) -> Events:
    return [
        (record.offset, record.key or b"", b" ".join(record.value.splitlines()))
        for record in records
        if record.value and not Tags.of(record.headers).run
    ]


async def _starts(log: History, last_id: str | None, rewind: float, ends: list[int]) -> list[int]:
    if not last_id:
        found = await log.offsets_at(time.time() - rewind)
        return [end if at is None else min(at, end) for at, end in zip(found, ends, strict=True)]
    try:
        offsets = list(map(int, last_id.split(",")))
    except ValueError:
        raise Refused(
            400, "malformed", "Last-Event-ID is not an id that the gateway gave"
        ) from None
    spans = await log.spans()
    if len(offsets) != len(spans) or any(
        not span.start <= at <= span.stop for at, span in zip(offsets, spans, strict=True)
    ):
        detail = "the records after Last-Event-ID have expired, or it is of another topic"
        raise Refused(410, "gone", detail)
    return offsets


async def _relay(request: web.Request, chunks: AsyncIterator[bytes]) -> web.StreamResponse:
    """What goes wrong before the first chunk still gets its own status."""
    first = await anext(chunks)
    headers = {"Content-Type": EVENT_STREAM, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    try:
        await response.prepare(request)
        await response.write(first)
        async for chunk in chunks:
            await asyncio.wait_for(response.write(chunk), limits.BODY_SECONDS)
    except (ConnectionError, TimeoutError, Unavailable):
        if request.transport:
            request.transport.abort()
    return response
