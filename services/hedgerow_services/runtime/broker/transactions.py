"""Committing a batch's outputs and its input offset in one Kafka transaction.

aiokafka's producer sends a transaction's five requests one after another, and sleeps 20 ms
whenever the last transaction is still closing. Here they overlap, with each other and with the
stage's work, and the wait is a millisecond.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol import transaction as protocol
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from hedgerow_services.runtime.broker.link import REQUEST_TIMEOUT_MS, Link, check
from hedgerow_services.runtime.records import MAX_RECORD_BYTES, Outputs

TRANSACTION_TIMEOUT_MS = 30_000
# The client keeps a connection for each broker and lane, and a fetch may be waiting in lane 0.
CONTROL, WRITES = 1, 2
_ALL_REPLICAS = -1
_PAUSES_MS = (1, 1, 2, 2, 4, 4, 8, 16, 32, 64, 125, 250, 500, 1000)
_NOT_YET = {
    errors.ConcurrentTransactions.errno,
    errors.CoordinatorLoadInProgressError.errno,
    # A broker verifies each write with the coordinator. If two writes of one transaction wait for
    # that together, it turns the first away with one of these.
    errors.CoordinatorNotAvailableError.errno,
    errors.NotEnoughReplicasError.errno,
}


class Committed(NamedTuple):
    offset: int
    note: str


class Transactions:
    """The one writer for an input partition. After an error it must be thrown away."""

    def __init__(self, link: Link, service: str) -> None:
        self._link = link
        self._group = link.config.topic(service)
        self._id = f"{link.topic}-{link.partition}"
        self._sequences: dict[str, int] = defaultdict(int)
        self._joined: set[str] = set()

    async def fence(self) -> dict[int, Committed]:
        """Shut out every earlier writer, and give the topic's committed offsets by partition.

        Kafka first settles the last writer's open transaction, so this partition's is final.
        """
        lookup = self._link.client.coordinator_lookup
        self._coordinator = await lookup(CoordinationType.TRANSACTION, self._id)
        self._group_coordinator = await lookup(CoordinationType.GROUP, self._group)
        request = protocol.InitProducerIdRequest(self._id, TRANSACTION_TIMEOUT_MS)
        reply = await self._insist(self._coordinator, request, _own_code)
        self._producer = (reply.producer_id, reply.producer_epoch)

        request = OffsetFetchRequest(self._group, None)
        reply = await self._insist(self._group_coordinator, request, _own_code)
        committed = {}
        for partition, offset, note, code in dict(reply.topics).get(self._link.topic, []):
            check(code)
            committed[partition] = Committed(offset, note)
        return {partition: found for partition, found in committed.items() if found.offset >= 0}

    async def begin(self, *topics: str) -> None:
        """Open a transaction. `commit` adds any topic that is not named here."""
        request = protocol.AddOffsetsToTxnRequest(self._id, *self._producer, self._group)
        await _together(self._join(topics), self._insist(self._coordinator, request, _own_code))

    async def commit(self, outputs: list[Outputs], offset: int, note: str) -> None:
        """Write the outputs, record the offset with a note, and end the transaction."""
        by_topic = defaultdict(list)
        for output in outputs:
            by_topic[output.topic].append(output)
        await self._join(by_topic)
        writes = [self._write(topic, outputs) for topic, outputs in by_topic.items()]
        await _together(self._record_offset(offset, note), *writes)
        request = protocol.EndTxnRequest(self._id, *self._producer, True)
        await self._insist(self._coordinator, request, _own_code)
        self._joined.clear()

    async def _join(self, topics: Iterable[str]) -> None:
        if new := set(topics) - self._joined:
            places = [(self._link.config.topic(topic), [self._link.partition]) for topic in new]
            request = protocol.AddPartitionsToTxnRequest(self._id, *self._producer, places)
            await self._insist(self._coordinator, request, _partition_code)
            self._joined |= new

    async def _record_offset(self, offset: int, note: str) -> None:
        offsets = [(self._link.topic, [(self._link.partition, offset, note)])]
        request = protocol.TxnOffsetCommitRequest(self._id, self._group, *self._producer, offsets)
        await self._insist(self._group_coordinator, request, _partition_code)

    async def _write(self, topic: str, outputs: list[Outputs]) -> None:
        name = self._link.config.topic(topic)
        for builder, count in _batches(outputs):
            builder.set_producer_state(*self._producer, self._sequences[topic])
            self._sequences[topic] = (self._sequences[topic] + count) % 2**31
            batches = [(name, [(self._link.partition, builder.build())])]
            request = ProduceRequest(self._id, _ALL_REPLICAS, REQUEST_TIMEOUT_MS, batches)
            await self._insist(await self._link.leader(name), request, _produce_code, WRITES)

    async def _insist(
        self, node: int, request: Any, code_of: Callable[[Any], int], lane: int = CONTROL
    ) -> Any:
        """Ask again while the broker refuses for the moment. Each request is safe to repeat."""
        for milliseconds in _PAUSES_MS:
            reply = await self._link.client.send(node, request, group=lane)
            if code_of(reply) not in _NOT_YET:
                break
            await asyncio.sleep(milliseconds / 1000)
        check(code_of(reply))
        return reply


def _own_code(reply: Any) -> int:
    return reply.error_code


def _produce_code(reply: Any) -> int:
    return reply.topics[0][1][0][1]


def _partition_code(reply: Any) -> int:
    codes = {code for _, partitions in reply.errors for _, code in partitions if code}
    return min(codes, key=lambda code: code == errors.OperationNotAttempted.errno, default=0)


async def _together(*requests: Awaitable[object]) -> None:
    """Wait for all, so that none is still on its way when an error is raised."""
    for result in await asyncio.gather(*requests, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def _batches(outputs: list[Outputs]) -> Iterator[tuple[DefaultRecordBatchBuilder, int]]:
    """Kafka's record batches, each with its number of records."""
    builder, count = _new_batch(), 0
    for output in outputs:
        headers = output.tags.headers()
        for key, value in zip(output.keys, output.values, strict=True):
            # The topics stamp each record as it arrives. An empty batch takes any record.
            while builder.append(count, None, key, value, headers) is None:
                yield builder, count
                builder, count = _new_batch(), 0
            count += 1
    if count:
        yield builder, count


def _new_batch() -> DefaultRecordBatchBuilder:
    return DefaultRecordBatchBuilder(2, 0, True, -1, -1, 0, MAX_RECORD_BYTES)
