"""Copying the checkpoints to a file and back, and starting afresh.

A snapshot is a ZIP file with one MessagePack member, `<topic>/<partition>`, for each checkpoint.
"""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import msgspec
from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import OffsetSpec
from msgspec.structs import replace

from hedgerow.atomic import replacing
from hedgerow.engine.state.file import FORMAT
from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import Layout, admin, ensure_topics, running_services
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.partitions.checkpoints import Checkpoint, Header, Slot, checkpoints
from hedgerow_services.runtime.partitions.provenance import Provenance
from hedgerow_services.runtime.topics import services, stage_topics, topics

Place = tuple[str, int]


def snapshot(config: Config, path: Path) -> int:
    """Save every checkpoint, and give their number. The services may be running."""
    with checkpoints(config) as store, replacing(path) as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for source in stage_topics():
                keys = store.scan_iter(f"{config.topic(source)}:*")
                numbers = {key.partition(b":")[2] for key in keys}
                for partition in sorted(map(int, filter(bytes.isdigit, numbers))):
                    if checkpoint := Slot(store, config, source, partition).load():
                        archive.writestr(
                            f"{source}/{partition}", msgspec.msgpack.encode(checkpoint)
                        )
        if not archive.namelist():
            raise InputError(f"Redis has no checkpoints under the prefix {config.prefix!r}")
        return len(archive.namelist())


def restore(config: Config, path: Path, accept_gap: bool) -> tuple[int, int]:
    """Put a snapshot into Redis, if all of it can be used. Gives its checkpoints and its gaps."""
    headers = {place: checkpoint.header for place, checkpoint in _read(path)}
    layout = ensure_topics(config)
    with admin(config) as client:
        _require_stopped(client, config)
        oldest = _offsets(client, config, layout, OffsetSpec.EARLIEST)
    fitted = {place: _fitted(header, place, layout, oldest) for place, header in headers.items()}
    gaps = [place for place in headers if fitted[place] != headers[place]]
    if gaps and not accept_gap:
        raise InputError(
            f"Kafka no longer holds the records that follow {len(gaps)} of the checkpoints, such "
            f"as that of {config.topic(gaps[0][0])}; --accept-gap goes on without learning them"
        )
    with admin(config) as client, checkpoints(config) as store:
        committed = _committed(client, config)
        behind = {p: h for p, h in fitted.items() if committed.get(p, -1) < h.offset}
        _commit(client, config, {p: (h.offset, h.terms) for p, h in behind.items()})
        for place, checkpoint in _read(path):
            slot = Slot(store, config, *place)
            if not slot.replace(fitted[place], checkpoint.parts, even_if_later=True):
                raise InputError(f"{slot.key} changed during the restore; run it again")
    return len(headers), len(gaps)


def reset(config: Config) -> None:
    """Forget all state, and have the services go on from the topics' ends."""
    layout = ensure_topics(config)
    with admin(config) as client, checkpoints(config) as store:
        _require_stopped(client, config)
        store.ping()
        ends = _offsets(client, config, layout, OffsetSpec.LATEST)
        starts = {
            place: (end, Provenance(layout.partitions, first=end)) for place, end in ends.items()
        }
        _commit(client, config, starts)
        for source in stage_topics():
            for key in store.scan_iter(f"{config.topic(source)}:*"):
                store.unlink(key)


def _read(path: Path) -> Iterable[tuple[Place, Checkpoint]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                source, _, partition = name.partition("/")
                if source not in stage_topics():
                    raise ValueError(f"it holds {name!r}")
                checkpoint = msgspec.msgpack.decode(archive.read(name), type=Checkpoint)
                yield (source, int(partition)), checkpoint
    except (zipfile.BadZipFile, zlib.error, ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a snapshot, or is damaged: {error}") from error


def _fitted(header: Header, place: Place, layout: Layout, oldest: dict[Place, int]) -> Header:
    """The header, moved if need be to the oldest record that the topic holds."""
    if header.format > FORMAT:
        raise InputError(f"the snapshot has format {header.format}; this release reads {FORMAT}")
    if header.terms.partitions != layout.partitions:
        raise InputError(
            f"the snapshot is of {header.terms.partitions} partitions, "
            f"and the topics have {layout.partitions}"
        )
    topic_id = layout.ids[place[0]]
    if header.topic_id == topic_id and header.offset >= oldest[place]:
        return header
    terms = replace(header.terms, first=None)
    return replace(header, topic_id=topic_id, offset=oldest[place], terms=terms)


def _offsets(
    client: KafkaAdminClient, config: Config, layout: Layout, which: OffsetSpec
) -> dict[Place, int]:
    places = {
        TopicPartition(config.topic(source), partition): (source, partition)
        for source in stage_topics()
        for partition in range(layout.partitions)
    }
    found = client.list_partition_offsets(dict.fromkeys(places, which))
    return {places[place]: answer.offset for place, answer in found.items()}


def _committed(client: KafkaAdminClient, config: Config) -> dict[Place, int]:
    groups = client.list_group_offsets([config.topic(service) for service in services()])
    return {
        (place.topic.removeprefix(config.topic("")), place.partition): found.offset
        for offsets in groups.values()
        for place, found in offsets.items()
    }


def _commit(
    client: KafkaAdminClient, config: Config, starts: dict[Place, tuple[int, Provenance]]
) -> None:
    for service in services():
        offsets = {
            TopicPartition(config.topic(source), partition): OffsetAndMetadata(
                offset, terms.note(), -1
            )
            for (source, partition), (offset, terms) in starts.items()
            if topics()[source].reader == service
        }
        results = client.alter_group_offsets(config.topic(service), offsets) if offsets else {}
        for error in set(results.values()) - {errors.NoError}:
            raise error(service)


def _require_stopped(client: KafkaAdminClient, config: Config) -> None:
    if running := running_services(client, config):
        raise InputError(f"stop these services first: {', '.join(sorted(running))}")
