"""Each fault once, under load. `python -m benchmarks.kafka_soak` throws a hundred."""

import pytest
from tests.services.chaos import Chaos, chaos


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with chaos(tmp_path_factory.mktemp("faults"), seconds=1200, rate=25) as made:
        yield made


@pytest.mark.parametrize(
    ("fault", "service"),
    [
        (Chaos.kill, "iv"),
        (Chaos.kill, "expert-pool"),
        (Chaos.kill, "aggregator"),
        (Chaos.join_and_leave, "expert-pool"),
        (Chaos.freeze, "aggregator"),
        (Chaos.restart_broker, "iv"),
        (Chaos.kill_broker, "aggregator"),
        (Chaos.restart_redis, "expert-pool"),
        (Chaos.empty_redis, "aggregator"),
    ],
)
def test_no_event_is_lost_or_counted_twice(loaded, fault, service):
    fault(loaded, service)
    loaded.verify()
