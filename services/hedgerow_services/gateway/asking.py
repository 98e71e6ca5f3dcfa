"""Sends an ask behind its stream's earlier events, and waits for its reply or its reject."""

import asyncio
import codecs
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from typing import Any

import msgspec

from hedgerow.dpp.limits import SECONDS as SOLVE_SECONDS
from hedgerow.engine.replies import Origin, Reject
from hedgerow_services.gateway.asks import Ask
from hedgerow_services.gateway.posting import letters_for
from hedgerow_services.gateway.problems import Refused
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher
from hedgerow_services.runtime.broker.tails import Tail
from hedgerow_services.runtime.records import Record
from hedgerow_services.runtime.topics import partition_of


class Address(msgspec.Struct):
    """Whose a reply is. A forecast has an offset, a reject an origin, and a belief only an id."""

    id: str | None = None
    offset: int | None = None
    origin: Origin | None = None

    def is_for(self, sent: Origin, partition: int) -> bool:
        """Callers choose their own ids, and two may choose the same."""
        if self.origin:
            return self.origin == sent
        return self.offset is None or (partition, self.offset) == (sent.partition, sent.offset)


_address = msgspec.json.Decoder(Address).decode
Inbox = asyncio.Queue[tuple[Address, int, bytes]]


class Mailroom:
    """Hands a topic's records to those who wait for their ids."""

    def __init__(self) -> None:
        self.inboxes: defaultdict[str | None, list[Inbox]] = defaultdict(list)

    def __call__(self, partition: int, records: Sequence[Record]) -> None:
        for record in records:
            try:
                address = _address(record.value or b"")
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                continue
            for inbox in self.inboxes.get(address.id, ()):
                inbox.put_nowait((address, partition, record.value or b""))

    @contextmanager
    def expecting(self, id: str, inbox: Inbox) -> Iterator[None]:
        self.inboxes[id].append(inbox)
        try:
            yield
        finally:
            self.inboxes[id].remove(inbox)
            if not self.inboxes[id]:
                del self.inboxes[id]


class Asker:
    def __init__(self, publisher: Publisher, tails: Mapping[str, Tail]) -> None:
        self._publisher, self._tails = publisher, tails
        self._mailrooms = {topic: Mailroom() for topic in tails}

    async def ask(self, ask: Ask, body: bytes) -> bytes:
        fields = _fields(ask, body)
        own = None if fields.get("id") is None else str(fields["id"])
        is_belief = ask.reply_topic == "beliefs"
        id = fields["id"] = own if own and not is_belief else uuid.uuid4().hex
        letter = self._letter(ask, id, msgspec.json.encode(fields))
        seconds = self._publisher.config.timeout_seconds + is_belief * SOLVE_SECONDS
        inbox: Inbox = asyncio.Queue()
        async with AsyncExitStack() as stack:
            for topic in (ask.reply_topic, "rejects"):
                stack.enter_context(self._mailrooms[topic].expecting(id, inbox))
                await stack.enter_async_context(
                    self._tails[topic].listening(self._mailrooms[topic])
                )
            (offset,) = await self._publisher.publish([letter])
            sent = Origin(self._publisher.config.topic(ask.topic), letter.partition, offset, 0)
            try:
                reply = await asyncio.wait_for(_reply(inbox, sent), seconds)
            except TimeoutError:
                detail = f"no reply in {seconds:g} s: a service is down, or behind on its events"
                raise Refused(504, "timeout", detail) from None
        answer = msgspec.json.decode(reply)
        if answer.get("status") == "refused":
            raise Refused(422, "refused", answer["error"])
        return msgspec.json.encode(answer | {"id": own})

    def _letter(self, ask: Ask, id: str, event: bytes) -> ProducerRecord:
        partitions = self._publisher.partitions
        if ask.topic != "programs":
            return letters_for(ask.topic, [event], partitions)[0][0]
        return ProducerRecord(ask.topic, partition_of(id, partitions), id.encode(), event)


def _fields(ask: Ask, body: bytes) -> dict[str, Any]:
    try:
        fields = msgspec.to_builtins(
            msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=ask.type)
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(400, "malformed", str(error)) from None
    if ask.kind == "belief":
        # Otherwise a book's last quotes would stay live for ever once its feed had stopped.
        fields.setdefault("time", time.time())
    return fields | {"kind": ask.kind} if ask.kind else fields


async def _reply(inbox: Inbox, sent: Origin) -> bytes:
    while True:
        address, partition, value = await inbox.get()
        if not address.is_for(sent, partition):
            continue
        if address.origin:
            reject = msgspec.json.decode(value, type=Reject)
            raise Refused(422, reject.reason, reject.detail)
        return value
