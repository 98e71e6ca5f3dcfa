"""A connection to Kafka for the owner of one partition.

aiokafka's consumer fetches ahead, so under a steady load it hands over batches that are one cycle
old. This fetches on demand, through the same client and protocol classes. Nothing is retried
here: after any error the owner connects again and asks Kafka what was committed.
"""

from typing import NamedTuple, Self

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from hedgerow_services.runtime.broker.unpacking import FETCH_UNPACKED_BYTES, Batches
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.records import Record

FETCH_BYTES = 2 << 20
# A fetch returns as soon as there is a record, so this wait adds no latency.
FETCH_WAIT_MS = 1000
REQUEST_TIMEOUT_MS = 15_000
_CONSUMER = -1
_RECORD_OVERHEAD = 64


class Fetched(NamedTuple):
    records: list[Record]
    next: int
    """The offset to fetch next, which is past any markers and aborted records."""
    end: int
    """The offset up to which the partition's transactions are decided."""

    def before(self, offset: int) -> "Fetched":
        records = [record for record in self.records if record.offset < offset]
        return Fetched(records, min(self.next, offset), self.end)


class Link:
    def __init__(self, config: Config, source: str, partition: int) -> None:
        self.config, self.partition = config, partition
        self.topic = config.topic(source)
        self.client = AIOKafkaClient(
            client_id=f"{self.topic}-{partition}",
            request_timeout_ms=REQUEST_TIMEOUT_MS,
            **config.kafka_options(),
        )

    async def __aenter__(self) -> Self:
        await self.client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    async def fetch(self, offset: int) -> Fetched:
        """The committed records from `offset` on, up to about `FETCH_BYTES` of them."""
        wanted = [(self.topic, [(self.partition, offset, FETCH_BYTES)])]
        request = FetchRequest(FETCH_WAIT_MS, 1, FETCH_BYTES, READ_COMMITTED, wanted)
        reply = await self.client.send(await self.leader(self.topic), request)
        _, code, _, end, _, aborted, _, data = reply.topics[0][1][0]
        check(code)
        place = TopicPartition(self.topic, self.partition)
        records = _Records(place, Batches(data), aborted, offset, None, None, True, READ_COMMITTED)
        taken, size = [], 0
        for record in records:
            taken.append(record)
            size += len(record.value or b"") + _RECORD_OVERHEAD
            if size >= FETCH_UNPACKED_BYTES:
                break
        return Fetched(taken, records.next_fetch_offset, end)

    async def first_offset(self) -> int:
        """The oldest offset that the topic still holds."""
        wanted = [(self.topic, [(self.partition, OffsetResetStrategy.EARLIEST)])]
        request = OffsetRequest(_CONSUMER, READ_COMMITTED, wanted)
        reply = await self.client.send(await self.leader(self.topic), request)
        _, code, _, offset = reply.topics[0][1][0]
        check(code)
        return offset

    async def leader(self, topic: str) -> int:
        place = TopicPartition(topic, self.partition)
        if self.client.cluster.leader_for_partition(place) is None:
            await self.client.add_topic(topic)
        node = self.client.cluster.leader_for_partition(place)
        if node is None or node < 0:
            raise errors.LeaderNotAvailableError(topic)
        return node


class _Records(PartitionRecords):
    def _consumer_record(self, _: TopicPartition, record: Record) -> Record:
        # The decoded record will do. Copying it costs more than decoding its JSON.
        return record


def check(code: int) -> None:
    if code:
        raise errors.for_code(code)()
