"""Copying the checkpoints to a file and back, and starting afresh.

A snapshot is a ZIP file with one MessagePack member, `<topic>/<partition>`, for each checkpoint.
"""

import asyncio
import itertools
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from aiokafka import TopicPartition
from kafka import KafkaAdminClient, OffsetAndMetadata, errors
from kafka.admin import OffsetSpec
from msgspec.structs import replace
from redis import Redis

from hedgerow.atomic import replacing
from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import (
    TopicSet,
    Unreachable,
    admin,
    ensure_topics,
    running_services,
)
from hedgerow_services.runtime.broker.clients import reading
from hedgerow_services.runtime.broker.truncation import find_cut
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.hosting.store import StateStore
from hedgerow_services.runtime.operations.moving import repartitioned
from hedgerow_services.runtime.partitions.checkpoints import (
    Checkpoint,
    CheckpointKey,
    Header,
    checkpoints,
)
from hedgerow_services.runtime.partitions.provenance import Provenance
from hedgerow_services.runtime.topics import services, stage_topics, topics

Place = tuple[str, int]
Offsets = dict[Place, tuple[int, Provenance | None]]


def snapshot(config: Config, path: Path, partial: bool = False) -> int:
    """Save every checkpoint, and give their number. The services may be running."""
    needed, saved = _needed(config, path), set()
    with checkpoints(config) as store, replacing(path) as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for source in stage_topics():
                keys = store.scan_iter(f"{config.topic(source)}:*")
                numbers = {key.partition(b":")[2] for key in keys}
                for partition in sorted(map(int, filter(bytes.isdigit, numbers))):
                    if checkpoint := CheckpointKey(store, config, source, partition).load():
                        name = f"{source}/{partition}"
                        archive.writestr(name, msgspec.msgpack.encode(checkpoint))
                        saved.add((source, partition))
                        partitions = checkpoint.header.provenance.partitions
                        needed |= {(source, other) for other in range(partitions)}
        if not saved:
            raise InputError(f"Redis has no checkpoints under the prefix {config.prefix!r}")
        if (missing := sorted(needed - saved)) and not partial:
            raise InputError(
                f"Redis lacks {len(missing)} of {len(needed)} checkpoints, such as that of "
                f"partition {missing[0][1]} of {config.topic(missing[0][0])}, so {path} was "
                "not written; try again once the services have written them, or give --partial"
            )
        return len(saved)


def _needed(config: Config, path: Path) -> set[Place]:
    """The partitions that have learned something. Without Kafka, those of the last snapshot."""
    try:
        with admin(config, seconds=3) as client:
            committed = _committed(client, config).items()
    except Unreachable:
        with suppress(InputError, OSError):
            return {place for place, checkpoint in _read(path) if not checkpoint.header.is_blank}
        return set()
    return {place for place, (offset, noted) in committed if noted and noted.first != offset}


def restore(config: Config, path: Path, accept_gap: bool) -> tuple[int, int]:
    """Put a snapshot into Redis, if all of it can be used. Gives its checkpoints and its gaps."""
    headers = {place: checkpoint.header for place, checkpoint in _read(path)}
    layout = ensure_topics(config)
    with admin(config) as client:
        _require_stopped(client, config)
        committed = _committed(client, config)
    for header in headers.values():
        header.check_format("the snapshot", "or a later one")
    if counts := {h.provenance.partitions for h in headers.values()} - {layout.partitions}:
        if not accept_gap:
            raise InputError(
                f"the snapshot is of {counts.pop()} partitions, and the topics have "
                f"{layout.partitions}; --accept-gap moves its streams to these, without any "
                "events that were learned after it"
            )
        _repartition(config, layout, path, committed)
        return len(headers), len(headers)
    fitted, starts, gaps = asyncio.run(_fit(config, layout, headers, committed))
    if gaps and not accept_gap:
        raise InputError(
            f"Kafka no longer holds the records around {len(gaps)} of the checkpoints, such as "
            f"that of {config.topic(gaps[0][0])}; --accept-gap goes on without them"
        )
    with admin(config) as client, checkpoints(config) as store:
        _commit(client, config, starts)
        for place, checkpoint in _read(path):
            key = CheckpointKey(store, config, *place)
            if not key.replace(fitted[place], checkpoint.parts, even_if_later=True):
                raise InputError(f"{key.name} changed during the restore; run it again")
    return len(headers), len(gaps)


async def _fit(
    config: Config, layout: TopicSet, headers: dict[Place, Header], committed: Offsets
) -> tuple[dict[Place, Header], Offsets, list[Place]]:
    """The headers as they suit the logs, the offsets to commit, and the partitions with a gap."""
    fitted, starts, gaps = dict(headers), Offsets(), []
    logs = {place: TopicPartition(config.topic(place[0]), place[1]) for place in headers}
    async with reading(config, list(logs.values()), fetch_max_wait_ms=10) as consumer:
        oldest = await consumer.beginning_offsets(list(logs.values()))
        for place, header in headers.items():
            log, topic_id = logs[place], layout.ids[place[0]]
            moved: int | None = oldest[log]
            if layout.has(place[0], header.topic_id) and header.offset >= oldest[log]:
                moved = await find_cut(consumer, log, header.offset, header.provenance.last)
            if moved is not None:
                origin = replace(header.provenance, first=None, last=None)
                header = replace(header, topic_id=topic_id, offset=moved, provenance=origin)
            offset, noted = committed.get(place, (-1, None))
            cut = await find_cut(consumer, log, offset, noted.last if noted else None)
            if cut is not None or offset < header.offset:
                origin = noted if noted and (cut or 0) > header.offset else header.provenance
                starts[place] = max(header.offset, cut or 0), replace(origin, last=None)
            if moved is not None or cut is not None:
                gaps.append(place)
            fitted[place] = header
    return fitted, starts, gaps


def _repartition(config: Config, layout: TopicSet, path: Path, committed: Offsets) -> None:
    """Unread events will be forwarded to their new partitions. Unread batches cannot be."""
    made: dict[Place, Checkpoint] = {}
    starts = Offsets()
    with admin(config) as client:
        oldest = _offsets(client, config, layout, OffsetSpec.EARLIEST)
        ends = _offsets(client, config, layout, OffsetSpec.LATEST)

    def checkpoints_of(source: str) -> dict[int, Checkpoint]:
        return {partition: checkpoint for (_, partition), checkpoint in _read(path, source)}

    for source, stores in repartitioned(checkpoints_of, layout.partitions):
        for partition, store in enumerate(stores):
            place = source, partition
            unread = max(oldest[place], min(committed.get(place, (0, None))[0], ends[place]))
            offset = ends[place] if topics()[source].inner else unread
            origin = Provenance(layout.partitions, settings=_defaults(store))
            starts[place] = offset, origin
            made[place] = Checkpoint(Header(layout.ids[source], offset, origin), store.snapshot())
    with admin(config) as client, checkpoints(config) as redis:
        _commit(client, config, starts)
        _delete_checkpoints(redis, config)
        for place, checkpoint in made.items():
            key = CheckpointKey(redis, config, *place)
            if not key.replace(*checkpoint, even_if_later=True):
                raise InputError(f"{key.name} changed during the restore; run it again")


def _defaults(store: StateStore) -> Settings | None:
    return next((scope.settings for scope in store.stages if not scope.opened), None)


def reset(config: Config) -> None:
    """Forget all state, and have the services go on from the topics' ends."""
    layout = ensure_topics(config)
    with admin(config) as client, checkpoints(config) as store:
        _require_stopped(client, config)
        store.ping()
        starts: Offsets = {
            place: (end, Provenance(layout.partitions, first=end))
            for place, end in _offsets(client, config, layout, OffsetSpec.LATEST).items()
        }
        _commit(client, config, starts)
        _delete_checkpoints(store, config)


def _offsets(
    client: KafkaAdminClient, config: Config, layout: TopicSet, which: OffsetSpec
) -> dict[Place, int]:
    places = itertools.product(stage_topics(), range(layout.partitions))
    logs = {TopicPartition(config.topic(source), n): (source, n) for source, n in places}
    found = client.list_partition_offsets(dict.fromkeys(logs, which), "read_committed")
    return {logs[log]: each.offset for log, each in found.items()}


def _delete_checkpoints(store: Redis, config: Config) -> None:
    for source in stage_topics():
        for key in store.scan_iter(f"{config.topic(source)}:*"):
            store.unlink(key)


def _read(path: Path, only: str | None = None) -> Iterable[tuple[Place, Checkpoint]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                source, _, partition = name.partition("/")
                if source not in stage_topics():
                    raise ValueError(f"it holds {name!r}")
                if only in (None, source):
                    checkpoint = msgspec.msgpack.decode(archive.read(name), type=Checkpoint)
                    yield (source, int(partition)), checkpoint
    except (zipfile.BadZipFile, zlib.error, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a snapshot, or is damaged: {error}") from error


def _committed(client: KafkaAdminClient, config: Config) -> Offsets:
    groups = client.list_group_offsets([config.topic(service) for service in services()])
    return {
        (place.topic.removeprefix(config.topic("")), place.partition): (
            found.offset,
            Provenance.from_note(found.metadata or ""),
        )
        for offsets in groups.values()
        for place, found in offsets.items()
    }


def _commit(client: KafkaAdminClient, config: Config, starts: Offsets) -> None:
    for service in services():
        offsets = {
            TopicPartition(config.topic(source), partition): OffsetAndMetadata(
                offset, noted.note() if noted else "", -1
            )
            for (source, partition), (offset, noted) in starts.items()
            if topics()[source].reader == service
        }
        results = client.alter_group_offsets(config.topic(service), offsets) if offsets else {}
        for error in set(results.values()) - {errors.NoError}:
            raise error(service)


def _require_stopped(client: KafkaAdminClient, config: Config) -> None:
    if running := running_services(client, config):
        raise InputError(f"stop these services first: {', '.join(sorted(running))}")
