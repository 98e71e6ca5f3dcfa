"""`hedgerow streams`, for the command and the gateway: sending commands, and awaiting replies."""

import asyncio
import math
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError

from hedgerow.domains import DOMAINS
from hedgerow.engine.state.file import Saved
from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import Unreachable, admin, running_services
from hedgerow_services.runtime.broker.clients import reader
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher, Unavailable
from hedgerow_services.runtime.commands import (
    COMMAND,
    PIECE,
    REPLIES,
    Action,
    LiveStream,
    Piece,
    Share,
    StreamCommand,
    StreamReply,
)
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.operations.moving import shares, streams_in
from hedgerow_services.runtime.records import Tags
from hedgerow_services.runtime.topics import partition_of

_PIECES_A_WRITE = 8
_CHANGES = ("import", "reset", "set")

T = TypeVar("T")
Addresses = Sequence[tuple[int, str]]
"""The partition of each command, and the stream that it names, if any."""


class CommandFailed(InputError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Streams:
    """A call returns once every service has carried it out. Make one at a time."""

    def __init__(self, publisher: Publisher, replies: AIOKafkaConsumer, seconds: float) -> None:
        self._publisher, self._replies, self._seconds = publisher, replies, seconds
        self._partitions = publisher.partitions
        self._received: dict[int, list[bytes]] = defaultdict(list)

    async def all(self, kind: str) -> list[LiveStream]:
        everywhere = [(partition, "") for partition in range(self._partitions)]
        return _listed(await self._ask(kind, _new_id(), "list", everywhere))

    async def reset(self, kind: str, streams: Iterable[str]) -> list[LiveStream]:
        return _listed(await self._ask(kind, _new_id(), "reset", self._addresses(streams)))

    async def set(self, kind: str, stream: str, settings: Mapping[str, Any]) -> list[LiveStream]:
        addresses = self._addresses([stream])
        return _listed(await self._ask(kind, _new_id(), "set", addresses, settings))

    async def export(self, kind: str, stream: str, most_bytes: float = math.inf) -> Saved:
        addresses, self._received = self._addresses([stream]), defaultdict(list)
        async with self._transfer(kind, addresses) as id:
            [reply] = await self._ask(kind, id, "export", addresses)
            while reply.has_more:
                if sum(len(d) for data in self._received.values() for d in data) > most_bytes:
                    detail = f"the stream is over {most_bytes:,} bytes; use `hedgerow streams`"
                    raise CommandFailed("too large", detail)
                [reply] = await self._ask(kind, id, "more", addresses)
        found = [
            await asyncio.to_thread(Share.joined, self._received.pop(number, ()))
            for number in range(len(DOMAINS[kind].stages))
        ]
        return Saved(kind, found[0].settings, [share.parts for share in found])

    async def import_(self, saved: Saved) -> list[LiveStream]:
        """Nothing changes until every stage of every partition has loaded its share."""
        kind, streams = saved.kind, await asyncio.to_thread(streams_in, saved)
        if not streams:
            raise InputError("the state file holds no stream")
        addresses = [(home, "") for home in {home for home, _ in self._addresses(streams)}]
        made = shares(saved, streams, self._partitions)
        async with self._transfer(kind, addresses) as id:
            while each := await asyncio.to_thread(next, made, None):
                number, home, share = each
                pieces = await asyncio.to_thread(share.pieces, id, number)
                for start in range(0, len(pieces), _PIECES_A_WRITE):
                    some = pieces[start : start + _PIECES_A_WRITE]
                    await self._send(kind, PIECE, [(home, piece) for piece in some])
            await self._ask(kind, id, "check", addresses)
            await self._ask(kind, id, "import", addresses)
        return [LiveStream(name, saved.settings.named()) for name in streams]

    @asynccontextmanager
    async def _transfer(self, kind: str, addresses: Addresses) -> AsyncIterator[str]:
        id = _new_id()
        try:
            yield id
        except BaseException:
            with suppress(Unavailable):
                await self._command(kind, id, "discard", addresses)
            raise

    async def _ask(
        self,
        kind: str,
        id: str,
        action: Action,
        addresses: Addresses,
        settings: Mapping[str, Any] = {},
    ) -> list[StreamReply]:
        await self._command(kind, id, action, addresses, settings)
        replies: list[StreamReply] = []
        waiting, heard_at = len(addresses), time.monotonic()
        while waiting:
            found = await self._replies.getmany(timeout_ms=200)
            for record in (r for records in found.values() for r in records):
                if record.key != id.encode():
                    continue
                heard_at = time.monotonic()
                if Tags.of(record.headers).control == PIECE:
                    piece = msgspec.msgpack.decode(record.value, type=Piece)
                    self._received[piece.stage].append(piece.data)
                else:
                    replies.append(msgspec.json.decode(record.value, type=StreamReply))
                    waiting -= replies[-1].last
            if waiting and time.monotonic() > heard_at + self._seconds:
                fate = "It will take effect in turn" if action in _CHANGES else "Nothing changes"
                cause = "a service is down, or behind on its events"
                raise CommandFailed("timeout", f"no reply in {self._seconds:g} s: {cause}. {fate}")
        if failed := [reply for reply in replies if reply.reason]:
            done = len(addresses) - len(failed) if action in _CHANGES else 0
            others = f"; {done} of the {len(addresses)} commands took effect" if done else ""
            raise CommandFailed(failed[0].reason or "", f"{failed[0].detail}{others}")
        return replies

    async def _command(
        self,
        kind: str,
        id: str,
        action: Action,
        addresses: Addresses,
        settings: Mapping[str, Any] = {},
    ) -> None:
        commands = [(at, StreamCommand(id, action, name, dict(settings))) for at, name in addresses]
        await self._send(kind, COMMAND, [(at, msgspec.json.encode(each)) for at, each in commands])

    async def _send(self, kind: str, control: bytes, values: list[tuple[int, bytes]]) -> None:
        topic, headers = DOMAINS[kind].topics[0], Tags(b"", control=control).headers()
        records = [ProducerRecord(topic, home, None, value, headers) for home, value in values]
        await self._publisher.publish(records)

    def _addresses(self, streams: Iterable[str]) -> Addresses:
        return [(partition_of(name, self._partitions), name) for name in dict.fromkeys(streams)]


@asynccontextmanager
async def live_streams(publisher: Publisher, seconds: float) -> AsyncIterator[Streams]:
    """A call fails if the services say nothing for `seconds`."""
    config = publisher.config
    try:
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(config.timeout_seconds):
                opening = reader(config, [REPLIES], publisher.partitions)
                replies = await stack.enter_async_context(opening)
            yield Streams(publisher, replies, seconds)
    except (KafkaError, TimeoutError) as error:
        raise Unavailable(f"cannot read the topic {REPLIES}: {error!r}") from None


def run(config: Config, seconds: float, work: Callable[[Streams], Awaitable[T]]) -> T:
    """Connect to Kafka for some calls."""

    async def connected() -> T:
        async with Publisher(config).connecting() as publisher:
            deadline = time.monotonic() + 3 * config.timeout_seconds
            while not publisher.is_ready() and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            async with live_streams(publisher, seconds) as streams:
                return await work(streams)

    try:
        return asyncio.run(connected())
    except Unavailable as error:
        raise Unreachable(str(error)) from None


def require_services(config: Config, kind: str | None = None) -> list[str]:
    """The kinds of event whose services all run. There must be one, or this one."""
    with admin(config) as client:
        running = running_services(client, config)
    kinds = [kind] if kind else list(DOMAINS)
    if served := [each for each in kinds if running.issuperset(DOMAINS[each].hosts)]:
        return served
    service = next(host for host in DOMAINS[kinds[0]].hosts if host not in running)
    raise InputError(
        f"no {service} service runs on {config.kafka}: "
        f"start it with `make up` or `hedgerow serve {service}`"
    )


def _new_id() -> str:
    return uuid.uuid4().hex


def _listed(replies: list[StreamReply]) -> list[LiveStream]:
    found = (stream for reply in replies for stream in reply.streams)
    return sorted(found, key=lambda each: each.stream)
