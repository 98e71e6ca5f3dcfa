"""A partition's state in one Redis hash, which is always whole as of the offset in its header.

Changes are applied only on top of the very checkpoint that they follow, and a whole state
replaces only an earlier one. So a worker that has lost its partition can spoil nothing, and a
Redis that was emptied or rolled back gets the whole state again.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hedgerow.engine.state.file import FORMAT
from hedgerow.errors import InputError
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.partitions.provenance import AFRESH, Provenance

HEADER = "header"
_PARTS_PER_COMMAND = 1000
_DRAFT_SECONDS = 600


class Header(msgspec.Struct, frozen=True):
    topic_id: str
    offset: int
    """The first input offset that the state does not reflect."""
    provenance: Provenance = msgspec.field(name="terms")
    format: int = FORMAT
    token: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def is_blank(self) -> bool:
        return self.offset == self.provenance.first

    def check_format(self, what: str, cure: str) -> None:
        """Every earlier format is read. `StateStore.restore` migrates it."""
        if not 1 <= self.format <= FORMAT:
            raise InputError(
                f"{what} has format {self.format}, and this release reads formats up to {FORMAT}; "
                f"use the release that wrote it, {cure}"
            )


class Checkpoint(NamedTuple):
    header: Header
    parts: dict[str, bytes]


def connect(config: Config) -> redis.Redis:
    url = config.redis if "://" in config.redis else f"redis://{config.redis}"
    options: dict[str, Any] = {"socket_timeout": 60, "socket_connect_timeout": 5}
    if url.startswith("rediss://"):
        options["ssl_ca_certs"] = config.redis_ca_file
    try:
        # The library's retries would repeat a write whose outcome is unknown.
        return redis.Redis.from_url(
            url, password=config.redis_password, retry=Retry(NoBackoff(), 0), **options
        )
    except ValueError:
        raise InputError(
            "HEDGEROW_REDIS must be HOST:PORT, or a redis:// or rediss:// URL"
        ) from None


@contextmanager
def checkpoints(config: Config) -> Iterator[redis.Redis]:
    """A client whose failures become one line for the user."""
    try:
        with connect(config) as client:
            yield client
    except redis.RedisError as error:
        raise InputError(f"cannot use Redis: {error}") from None


class CheckpointKey:
    """The place of one partition's checkpoint. Its methods block."""

    def __init__(self, client: redis.Redis, config: Config, source: str, partition: int) -> None:
        self._client: Any = client
        self.name = f"{config.topic(source)}:{partition}"

    def header(self) -> Header | None:
        return self._decode(self._client.hget(self.name, HEADER))

    def load(self) -> Checkpoint | None:
        parts = {name.decode(): value for name, value in self._client.hgetall(self.name).items()}
        header = self._decode(parts.pop(HEADER, None))
        return None if header is None else Checkpoint(header, parts)

    def update(self, follows: Header, header: Header, changes: Mapping[str, bytes]) -> bool:
        """Apply changes, if the stored checkpoint is still `follows`."""

        def write(pipeline: Any) -> None:
            if erased := [name for name, value in changes.items() if not value]:
                pipeline.hdel(self.name, *erased)
            _put(pipeline, self.name, header, changes)

        return self._atomically(lambda: self.header() == follows, write)

    def replace(
        self, header: Header, parts: Mapping[str, bytes], even_if_later: bool = False
    ) -> bool:
        """Store a whole state, unless a later one is there. Redis is not held while it arrives."""
        draft = f"{self.name}:draft:{header.token}"
        with self._client.pipeline(transaction=False) as pipeline:
            pipeline.hset(draft, HEADER, b"")
            pipeline.expire(draft, _DRAFT_SECONDS)
            count = _put(pipeline, draft, header, parts)
            pipeline.execute()

        def allowed() -> bool:
            stored = None if even_if_later else self.header()
            is_whole = self._client.hlen(draft) == count
            return is_whole and (stored is None or stored.offset <= header.offset)

        def write(pipeline: Any) -> None:
            pipeline.rename(draft, self.name)
            pipeline.persist(self.name)

        try:
            return self._atomically(allowed, write, draft)
        finally:
            self._client.unlink(draft)

    def reconnect(self) -> None:
        """After a switchover the open connections lead to a replica, which takes no writes."""
        self._client.connection_pool.disconnect(inuse_connections=False)

    def _atomically(
        self, allowed: Callable[[], bool], write: Callable[[Any], None], *watched: str
    ) -> bool:
        with self._client.pipeline() as pipeline:
            try:
                pipeline.watch(self.name, *watched)
                if not allowed():
                    return False
                pipeline.multi()
                write(pipeline)
                pipeline.execute()
            except redis.WatchError:
                return False
        return True

    def _decode(self, value: bytes | None) -> Header | None:
        if value is None:
            return None
        cure = f"delete the key to rebuild from the topic, {AFRESH}"
        try:
            header = msgspec.json.decode(value, type=Header)
        except msgspec.DecodeError as error:
            raise InputError(f"the checkpoint {self.name} is damaged ({error}); {cure}") from error
        header.check_format(f"the checkpoint {self.name}", f"or {cure}")
        return header


def _put(pipeline: Any, key: str, header: Header, parts: Mapping[str, bytes]) -> int:
    """Queue the writes, and give the number of fields."""
    fields = {name: value for name, value in parts.items() if value}
    fields[HEADER] = msgspec.json.encode(header)
    items = iter(fields.items())
    while chunk := dict(islice(items, _PARTS_PER_COMMAND)):
        pipeline.hset(key, mapping=chunk)
    return len(fields)
