import json

import pytest
from tests.services.deployment import PIPELINE, Deployment
from tests.services.gateway.client import Client

TOKEN = "a token for the tests"
LIMITED = [{"token": "reader", "read_only": True}, {"token": "acme", "prefix": "acme-"}]


@pytest.fixture(scope="module")
def deployment(kafka, redis, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("gateway"), kafka, redis, token=TOKEN) as deployment:
        yield deployment.serve(
            *PIPELINE, "dpp", "gateway", timeout_seconds=60, tokens=json.dumps(LIMITED)
        )


@pytest.fixture
def client(deployment):
    with Client(deployment.services["gateway"], TOKEN) as client:
        yield client
