"""Feeding Faust's agents a batch at a time. This is the only use of Faust's internals.

Faust's own drivers hand over one record at a time, and commit it even if its agent raises. Here a
message is all that was fetched from one partition, and the offsets are left to the transactions.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.app.base import BootStrategy
from faust.types import TP, Message, StreamT

from hedgerow_services.runtime.records import Record


@dataclass
class Batch:
    """Consecutive records of one partition."""

    place: TopicPartition
    records: list[Record]
    next: int
    """The offset to read next, which is past any markers and aborted records."""
    taken: asyncio.Future = field(init=False)

    @property
    def is_large(self) -> bool:
        return len(self.records) > 200 or sum(len(r.value or b"") for r in self.records) > 1 << 17


class _Decoded(faust.Schema):
    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class _AgentsOnly(BootStrategy):
    """No producer, web server, tables, leader topic or reply topic."""

    def server(self) -> Iterable[Any]:
        return [self.app.agents]


class BatchApp(faust.App):
    """A Faust app with one agent for each topic."""

    BootStrategy = _AgentsOnly

    def __init__(self, name: str, topics: Iterable[str], take: Callable[[Batch], None]) -> None:
        super().__init__(name, web_enabled=False, loop=asyncio.get_running_loop())

        async def agent(batches: StreamT[Batch]) -> None:
            async for batch in batches:
                try:
                    take(batch)
                except Exception as error:
                    # Faust would restart the agent, and go on without this batch.
                    batch.taken.set_exception(error)
                else:
                    batch.taken.set_result(None)

        for topic in topics:
            self.agent(self.topic(topic, schema=_Decoded(), acks=False), name=topic)(agent)

    async def assign(self, places: Iterable[TopicPartition]) -> None:
        await self.topics.on_partitions_assigned({TP(*place) for place in places})
        self.flow_control.resume()

    async def deliver(self, batch: Batch) -> None:
        """Returns once the topic's agent has taken the batch, or raises what the agent did."""
        batch.taken = self.loop.create_future()
        value: Any = batch
        topic, partition = batch.place
        message = Message(topic, partition, batch.next, 0, 0, None, None, value, None, 0, 0)
        message.generation_id = self.consumer_generation_id
        await self.topics.on_message(message)
        await asyncio.shield(batch.taken)

    async def on_first_start(self) -> None:
        """Faust would make a data folder."""

    async def on_started(self) -> None:
        """Faust would wait for its tables."""

    async def on_stop(self) -> None:
        """Faust would flush a consumer and a producer of its own."""
