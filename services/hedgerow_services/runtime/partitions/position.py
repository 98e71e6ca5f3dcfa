"""A partition's state with the offset that it has reached, and where a new owner gets one."""

import asyncio
from dataclasses import dataclass

from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.link import Link
from hedgerow_services.runtime.broker.transactions import Committed
from hedgerow_services.runtime.hosting.processor import Processor
from hedgerow_services.runtime.hosting.store import Scope
from hedgerow_services.runtime.partitions.checkpoints import Header, Slot
from hedgerow_services.runtime.partitions.owner import Seat
from hedgerow_services.runtime.partitions.provenance import AFRESH, Provenance
from hedgerow_services.runtime.service import Route


@dataclass
class Position:
    processor: Processor
    offset: int
    first: int | None
    topic_id: str
    partitions: int
    defaults: Settings
    saved: Header | None = None
    """The checkpoint from which the store's changes count."""

    def terms(self) -> Provenance:
        uses_defaults = Scope(self.defaults) in self.processor.store.stages
        return Provenance(self.partitions, self.first, self.defaults if uses_defaults else None)


async def recover(
    seat: Seat, route: Route, link: Link, slot: Slot, committed: Committed | None
) -> Position:
    """The checkpoint, or failing that an empty state at the offset where learning began."""
    topic_id, partitions = seat.layout.ids[route.source], seat.layout.partitions
    defaults = seat.config.settings()
    processor = Processor(route, seat.config, link.partition, partitions)
    checkpoint = await asyncio.to_thread(slot.load)
    if checkpoint and checkpoint.header.is_blank and checkpoint.header.topic_id != topic_id:
        await asyncio.to_thread(slot.delete)
        checkpoint = None
    if checkpoint is None:
        start = await _first_offset(link, committed)
        return Position(processor, start, start, topic_id, partitions, defaults)

    header = checkpoint.header
    if header.topic_id != topic_id:
        raise InputError(
            f"the checkpoint {slot.key} belongs to another Kafka cluster, or to a topic that was "
            "deleted; carry it over with `hedgerow snapshot` and `hedgerow restore --accept-gap`, "
            + AFRESH
        )
    header.terms.check(link.topic, partitions, defaults)
    try:
        await asyncio.to_thread(processor.store.restore, checkpoint.parts)
    except InputError as error:
        raise InputError(f"the checkpoint {slot.key} cannot be used: {error}") from error
    first = header.terms.first
    return Position(processor, header.offset, first, topic_id, partitions, defaults, header)


async def _first_offset(link: Link, committed: Committed | None) -> int:
    oldest = await link.first_offset()
    if committed is None:
        return oldest
    terms = Provenance.from_note(committed.note)
    first = terms.first if terms else 0
    if first is None or first < oldest:
        raise InputError(
            f"Redis has no checkpoint for partition {link.partition} of {link.topic}, and the "
            "records to rebuild it from have expired; use `hedgerow restore`, " + AFRESH
        )
    return first


def expired(topic: str, partition: int, offset: int) -> str:
    return (
        f"the state of partition {partition} of {topic} has reached offset {offset}, which the "
        "topic no longer holds; skip the gap with `hedgerow restore --accept-gap`, " + AFRESH
    )
