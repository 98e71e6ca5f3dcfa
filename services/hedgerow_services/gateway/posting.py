"""A posted body as records for an input topic, and what can be said of its events at once."""

import codecs
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta

from hedgerow.engine.decode import MOST_UNREAD, SOURCE, Unread, decode_json
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import DEFAULT_STREAM, TEXT, reject_for
from hedgerow.settings import Settings
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.problems import Refused, Rejection
from hedgerow_services.runtime.broker.publisher import ProducerRecord
from hedgerow_services.runtime.hosting.outbox import EVENT_BYTES
from hedgerow_services.runtime.records import MAX_EVENT_BYTES, numbered
from hedgerow_services.runtime.steps import write_steps
from hedgerow_services.runtime.topics import partition_of

_DECODED_BYTES = 1 << 20
_COMMAS_TO_COUNT = 20 * limits.EVENTS


class PostOptions(msgspec.Struct, forbid_unknown_fields=True):
    wait: Annotated[bool, Meta(description="Reply with each event's forecast or reject")] = False
    retry: Annotated[
        bool, Meta(description="With `wait`: a repeated id gets the forecast that it first got")
    ] = False


class Receipt(msgspec.Struct, omit_defaults=True):
    """Kafka has all of the events. Without `wait`, a service may still reject one."""

    events: int
    malformed: Annotated[int, Meta(description="How many will not be learned")]
    problems: list[Rejection]
    unread: Annotated[
        dict[str, int], Meta(description="How many events had each field that nothing reads")
    ] = {}
    forecasts: Annotated[
        list[Any], Meta(description="With `wait`: each event's forecast, or null if it is rejected")
    ] = []


class Post:
    """Events of one domain. Bad ones go along with the rest, to be kept and counted as rejects."""

    def __init__(self, domain: Domain, events: list[bytes], partitions: int) -> None:
        if max(map(len, events), default=0) > MAX_EVENT_BYTES:
            raise Refused(413, "too large", f"an event is over {MAX_EVENT_BYTES:,} bytes")
        self.domain, self.unread = domain, Unread()
        self.batch = self._decoded(events)
        self.problems: dict[int, Rejection] = {}
        """By the event's place."""
        problems = self.batch["problem"]
        if problems.null_count < len(problems):
            found = enumerate(problems.to_pylist())
            self.problems = {at: Rejection(at, *reject_for(text)) for at, text in found if text}
        self.records: list[ProducerRecord] = []
        self.places: list[Sequence[int]] = []
        """Of the events in each record."""
        if len(events) == 1:
            self.streams = [self.batch[domain.stream][0].as_py() or DEFAULT_STREAM]
            key, partition = self.streams[0].encode(), partition_of(self.streams[0], partitions)
            self.records, self.places = (
                [ProducerRecord(domain.topics[0], partition, key, events[0])],
                [[0]],
            )
            return
        coded = self.batch[domain.stream].dictionary_encode(null_encoding="encode")
        self.streams = [name or DEFAULT_STREAM for name in coded.dictionary.to_pylist()]
        homes = np.array([partition_of(name, partitions) for name in self.streams], int)
        for partition, part in self._parts(events, homes[coded.indices.to_numpy()]):
            for piece, value in write_steps(domain.name, part):
                self.records.append(ProducerRecord(domain.topics[0], partition, None, value))
                self.places.append(piece["row"].to_numpy())

    def check(self) -> None:
        """Add the problems that the domain can find with no state.

        A stream's settings are state too, so it judges by those that refuse the least.
        """
        if len(self.problems) < len(self.batch):
            rejects = self.domain.check(self.batch, Settings())
            for row, reason, detail in zip(
                *(rejects[name].to_pylist() for name in ("row", "reason", "detail")), strict=True
            ):
                self.problems.setdefault(row, Rejection(row, reason, detail))

    def refuse_if_useless(self) -> None:
        """A busted trade is not the caller's mistake, so it is acknowledged."""
        problems = self.receipt().problems
        if sum(p.reason != "cancelled" for p in problems) == len(self.batch) > 0:
            first, is_one = problems[0], len(problems) == 1
            detail = first.detail if is_one else f"no event can be used; the first: {first.detail}"
            raise Refused(400, first.reason, detail, [] if is_one else problems)

    def receipt(self) -> Receipt:
        problems = [self.problems[place] for place in sorted(self.problems)]
        unread = dict(self.unread.most_common(MOST_UNREAD))
        return Receipt(len(self.batch), len(problems), problems, unread)

    def _decoded(self, events: list[bytes]) -> pa.RecordBatch:
        """A piece at a time, since as Python objects events can take forty times their bytes."""
        if len(events) < 2 or sum(map(len, events)) <= _DECODED_BYTES:
            return decode_json(self.domain, events, self.unread)
        middle = len(events) // 2
        batch = pa.concat_batches([self._decoded(events[:middle]), self._decoded(events[middle:])])
        return numbered(batch, np.arange(len(batch)))

    def _parts(
        self, events: list[bytes], homes: np.ndarray
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Columns with nothing in them are left out, since they would be most of a record."""
        batch = self.batch
        batch = batch.select([n for n in batch.schema.names if batch[n].null_count < len(batch)])
        if self.problems:
            sources = {
                at: events[at][:EVENT_BYTES].decode(errors="replace") for at in self.problems
            }
            batch = batch.append_column(SOURCE, pa.array(map(sources.get, range(len(batch))), TEXT))
        for partition in np.unique(homes).tolist():
            yield partition, batch.filter(homes == partition)


def split(body: bytes, is_lines: bool) -> list[bytes]:
    """The events of a JSON object, a JSON array or JSON Lines."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if is_lines:
        events = [line for line in body.split(b"\n", 2 * limits.EVENTS) if line.strip()]
        _check_count(max(len(events), body.count(b"\n") // 2))
        return events
    if not body.startswith(b"["):
        return [body]
    if body.count(b",") > _COMMAS_TO_COUNT and _is_past_the_limit(body):
        _check_count(limits.EVENTS + 1)
    try:
        raws = msgspec.json.decode(body, type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refused(400, "malformed", str(error)) from None
    _check_count(len(raws))
    return list(map(bytes, raws))


def _is_past_the_limit(array: bytes) -> bool:
    """A list would hold millions of tiny items before their number was known."""
    try:
        return bool(_one_too_many().decode(array))
    except (msgspec.DecodeError, RecursionError):
        return False


@cache
def _one_too_many() -> msgspec.json.Decoder:
    """It needs so many items of an array, and skips the rest."""
    fields = [(f"event{number}", msgspec.Raw) for number in range(limits.EVENTS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("Events", fields, array_like=True))


def _check_count(count: int) -> None:
    if count > limits.EVENTS:
        raise Refused(413, "too large", f"the body has over {limits.EVENTS:,} events")
