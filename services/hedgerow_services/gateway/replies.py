"""Sends events behind their streams' earlier ones, and waits for their replies or rejects."""

import asyncio
import contextlib
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from hedgerow.engine.decode import as_events
from hedgerow.engine.domain import DROPPED, Domain
from hedgerow.engine.events import DEFAULT_STREAM
from hedgerow.engine.repeats import WINDOW
from hedgerow.engine.replies import Origin, Reject
from hedgerow_services.gateway.posting import Post
from hedgerow_services.gateway.problems import Refused
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher
from hedgerow_services.runtime.broker.tails import History, Tail, history
from hedgerow_services.runtime.records import Record, Tags
from hedgerow_services.runtime.topics import partition_of

Reply = bytes | Reject
Key = tuple[str, int, int] | str | None
"""A topic, a partition and an offset in its input; or an id."""
Arrivals = Mapping[Key, list[tuple[int | None, Reply]]]
"""Each reply has its event's row in the record, or None if it is for all of them."""

_UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_SEEN_BEFORE = ("repeated id", "repeated target", "unknown id")
"""What a service says to an event, or to a cancellation, that it has already taken."""
_RECENT = 10_000
"""Records among which a retry's first reply is sought before the older ones."""


class Address(msgspec.Struct):
    """Whose a reply is. A forecast has an offset, and a belief only an id."""

    id: str | None = None
    offset: int | None = None
    row: int = 0


_address, _reject = msgspec.json.Decoder(Address).decode, msgspec.json.Decoder(Reject).decode


class Waiter:
    """The replies to one request, by the place of each event in it."""

    def __init__(self, count: int) -> None:
        self.replies: dict[int, Reply] = {}
        self.is_complete = asyncio.Event()
        self.places: dict[Key, Sequence[int]] = {}
        self.early: list[Arrivals] = []
        """What came before Kafka said where the events are."""
        self._count = count

    def take(self, key: Key, arrivals: Arrivals) -> None:
        places = self.places[key]
        for row, reply in arrivals[key]:
            for place in places if row is None else places[row : row + 1]:
                if int(place) not in self.replies or _is_late(reply):
                    self.replies[int(place)] = reply
        if len(self.replies) == self._count:
            self.is_complete.set()


class ReplyRouter:
    def __init__(self, publisher: Publisher, tails: Mapping[str, Tail]) -> None:
        self._publisher, self._tails = publisher, tails
        self._listeners = {topic: partial(self._hear, topic) for topic in tails}
        self._sending: set[Waiter] = set()
        self._waiting: dict[Key, Waiter] = {}
        self._searches = asyncio.Semaphore(4)

    async def exchange(
        self,
        records: Sequence[ProducerRecord],
        places: Sequence[Sequence[int]],
        reply_topic: str,
        id: str | None = None,
        seconds: float = 0,
        amends: bool = False,
    ) -> list[Reply]:
        """A reply to each event of the records. `id` is for one whose reply has no offset.

        An amendment may get a reject as well as a reply, and then the reject is given.
        """
        waiter, config = Waiter(sum(map(len, places))), self._publisher.config
        seconds += config.timeout_seconds
        async with contextlib.AsyncExitStack() as stack:
            for topic in (reply_topic, "rejects"):
                await stack.enter_async_context(
                    self._tails[topic].listening(self._listeners[topic])
                )
            stack.callback(self._forget, waiter)
            self._sending.add(waiter)
            offsets = await self._publisher.publish(records)
            for record, offset, held in zip(records, offsets, places, strict=True):
                for topic in (reply_topic, config.topic(record.topic)):
                    waiter.places[topic, record.partition, offset] = held
            self._await(waiter, id)
            try:
                async with asyncio.timeout(seconds):
                    await waiter.is_complete.wait()
            except TimeoutError:
                detail = f"no reply in {seconds:g} s: a service is down, or behind on its events"
                raise Refused(504, "timeout", detail) from None
            if amends:
                await self._catch_up({record.partition for record in records})
        return [waiter.replies[place] for place in range(len(waiter.replies))]

    async def _catch_up(self, partitions: set[int]) -> None:
        """Hear the rejects that Kafka already has, since their tail may be behind the replies'."""
        async with self._searches, history(self._publisher, "rejects") as log:
            spans, heard = await log.spans(), self._tails["rejects"].offsets
            for partition in partitions:
                unheard = range(heard[partition], spans[partition].stop)
                async for records in log.read(partition, unheard):
                    self._hear("rejects", partition, records)

    def _await(self, waiter: Waiter, id: str | None) -> None:
        if id:
            waiter.places[id] = [0]
        self._sending.remove(waiter)
        self._waiting |= dict.fromkeys(waiter.places, waiter)
        while waiter.early:
            arrivals = waiter.early.pop()
            for key in waiter.places.keys() & arrivals.keys():
                waiter.take(key, arrivals)

    def _forget(self, waiter: Waiter) -> None:
        self._sending.discard(waiter)
        for key in waiter.places:
            self._waiting.pop(key, None)

    def _hear(self, topic: str, partition: int, records: Sequence[Record]) -> None:
        arrivals: dict[Key, list[tuple[int | None, Reply]]] = defaultdict(list)
        for record in records:
            value = record.value or b""
            try:
                if topic == "rejects":
                    reject = _reject(value)
                    arrivals[_place(reject.origin)].append((_row(reject), reject))
                else:
                    to = _address(value)
                    key = to.id if to.offset is None else (topic, partition, to.offset)
                    arrivals[key].append((to.row, value))
            except _UNDECODABLE:
                continue
        for waiter in self._sending:
            waiter.early.append(arrivals)
        for key in arrivals.keys() & self._waiting.keys():
            self._waiting[key].take(key, arrivals)

    async def recover(self, post: Post, replies: list[Reply]) -> None:
        """In the place of each repeat's reject, put the reply that the event got the first time."""
        repeats = [
            place
            for place, reply in enumerate(replies)
            if isinstance(reply, Reject) and reply.id and reply.reason in _SEEN_BEFORE
            if not _is_late(reply)
        ]
        if not repeats:
            return
        domain = post.domain
        wanted: defaultdict[int, dict[tuple, int]] = defaultdict(dict)
        for place, event in zip(repeats, as_events(post.batch.take(repeats)), strict=True):
            stream = event.get(domain.stream) or DEFAULT_STREAM
            has_outcome = any(name in event for name in domain.outcomes)
            mark = _mark(domain, stream.encode(), event, has_outcome)
            wanted[partition_of(stream, self._publisher.partitions)].setdefault(mark, place)
        async with self._searches, history(self._publisher, domain.topics[-1]) as log:
            spans = await log.spans()
            for partition, marks in wanted.items():
                found, span = dict[tuple, bytes | None](), spans[partition]
                search = partial(_search, log, domain, partition, found)
                await search(set(marks), span[-_RECENT:])
                await search(marks.keys() - found.keys(), span[-WINDOW:-_RECENT])
                # A later service may yet be working on what the first has seen twice.
                if len(domain.stages) > 1:
                    missing = {mark for mark in marks if not found.get(mark)}
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(self._publisher.config.timeout_seconds):
                            await search(missing, range(span.stop, sys.maxsize))
                for mark, place in marks.items():
                    replies[place] = found.get(mark) or replies[place]


async def _search(
    log: History,
    domain: Domain,
    partition: int,
    found: dict[tuple, bytes | None],
    marks: set[tuple],
    span: range,
) -> None:
    """Note the newest reply with each mark, or None if its id has been cancelled since.

    A span with no end is read until every mark has a reply.
    """
    if not marks:
        return
    by_id = defaultdict(list)
    for mark in marks:
        by_id[mark[1]].append(mark)
    async for records in log.read(partition, span):
        for record in records:
            value = record.value or b""
            with contextlib.suppress(*_UNDECODABLE):
                if (id := _address(value).id) in by_id and not Tags.of(record.headers).run:
                    reply = msgspec.json.decode(value)
                    if reply.get("kind") == "cancel":
                        found |= {mark: None for mark in by_id[id] if mark[0] == record.key}
                    mark = _mark(domain, record.key, reply, reply.get("outcome") is not None)
                    if mark in marks:
                        found[mark] = value
        if span.stop == sys.maxsize and all(map(found.get, marks)):
            return


def _mark(domain: Domain, key: bytes | None, fields: dict[str, Any], has_outcome: bool) -> tuple:
    """What an event and its reply share. An ask may have had the same id, without using it up."""
    if kind := fields.get("kind"):
        return key, fields.get("id"), kind
    return key, fields.get("id"), has_outcome, *map(fields.get, domain.holds + domain.parts)


def _is_late(reply: Reply) -> bool:
    return isinstance(reply, Reject) and reply.detail.endswith(DROPPED)


def _place(origin: Origin) -> Key:
    return origin.topic, origin.partition, origin.offset


def _row(reject: Reject) -> int | None:
    """The reject of a whole record names no stream."""
    return reject.origin.row if reject.stream else None
