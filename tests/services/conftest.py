"""One Kafka and one Redis serve the whole session. Each deployment has its own topics and keys."""

from contextlib import ExitStack

import pytest
from tests.services.deployment import Deployment
from tests.services.processes import kafka_server, redis_server


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with kafka_server(tmp_path_factory.mktemp("kafka")) as server:
        yield server.wait()


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server.wait()


@pytest.fixture
def deploy(kafka, redis, tmp_path):
    """Makes deployments, with fields of `Config` as options. They end with the test."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Deployment(tmp_path, kafka, redis, **options))


@pytest.fixture(scope="module")
def pipeline(kafka, redis, tmp_path_factory):
    """The IV, expert-pool and aggregator services, for the tests of one module to share."""
    with Deployment(tmp_path_factory.mktemp("pipeline"), kafka, redis) as deployment:
        yield deployment.serve()
