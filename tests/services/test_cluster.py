"""Faults on three brokers, under load."""

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource
from tests.services.chaos import Chaos, chaos


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with chaos(tmp_path_factory.mktemp("cluster"), seconds=1200, rate=25, brokers=3) as made:
        yield made


def test_a_write_is_acknowledged_only_by_two_brokers(loaded):
    config = loaded.deployment.config
    client = AdminClient(config.librdkafka_options())
    [reply] = client.describe_configs([ConfigResource("topic", config.topic("trades"))]).values()
    setting = reply.result()["min.insync.replicas"]
    assert (setting.value, setting.source) == ("2", ConfigSource.DYNAMIC_TOPIC_CONFIG.value)


@pytest.mark.parametrize(
    ("fault", "service"),
    [
        (Chaos.kill_leader, "iv"),
        (Chaos.kill_group_coordinator, "expert-pool"),
        (Chaos.kill_transaction_coordinator, "aggregator"),
        (Chaos.kill, "aggregator"),
    ],
)
def test_no_event_is_lost_or_counted_twice(loaded, fault, service):
    fault(loaded, service)
    loaded.verify()
