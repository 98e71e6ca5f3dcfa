"""The checkpoint's fence, on a real Redis."""

import uuid

import pytest
from msgspec.structs import replace

from hedgerow.errors import InputError
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.partitions.checkpoints import CheckpointKey, Header, connect
from hedgerow_services.runtime.partitions.provenance import Provenance


@pytest.fixture
def slot(redis):
    config = load_config({}, redis=redis.address, prefix=uuid.uuid4().hex)
    with connect(config) as client:
        yield CheckpointKey(client, config, "advice", 0)
        assert client.keys(f"{config.prefix}*draft*") == []
        assert client.ttl(f"{config.prefix}.advice:0") < 0


def at(offset):
    return Header("topic", offset, Provenance(partitions=1))


def test_changes_add_replace_and_delete_parts(slot):
    first, second = at(1), at(2)
    assert slot.replace(first, {"a": b"1", "b": b"2", "c": b"3"})
    assert slot.update(first, second, {"a": b"", "b": b"4", "d": b"5"})
    assert slot.load() == (second, {"b": b"4", "c": b"3", "d": b"5"})


def test_a_worker_that_lost_its_partition_can_write_nothing(slot):
    old, new = at(1), at(5)
    slot.replace(old, {"a": b"1"})
    slot.update(old, new, {"a": b"2"})
    assert not slot.update(old, at(3), {"a": b"stale"})
    assert not slot.replace(at(3), {"a": b"stale"})
    assert slot.load() == (new, {"a": b"2"})


def test_changes_alone_are_not_written_to_an_emptied_redis(slot):
    slot.replace(first := at(1), {"a": b"1"})
    slot._client.delete(slot.name)
    assert not slot.update(first, at(2), {"b": b"2"})
    assert slot.load() is None


def test_another_format_is_refused(slot):
    slot.replace(replace(at(1), format=99), {})
    with pytest.raises(InputError, match="has format 99"):
        slot.load()
