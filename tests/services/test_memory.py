"""Input past the limits, sent to real services whose memory is capped."""

import asyncio
import gzip
import json
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.services import events
from tests.services.deployment import Deployment
from tests.services.gateway.client import Client
from tests.services.runtime.bombs import bombs

from hedgerow_services.gateway import limits
from hedgerow_services.runtime.broker.clients import producer

HEADROOM_MIB = 400


@pytest.fixture(scope="module")
def deployment(kafka, redis, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("memory"), kafka, redis, partitions=1) as deployment:
        deployment.serve("aggregator", "gateway", timeout_seconds=60)
        with Client(deployment.services["gateway"]) as client:
            client.send_json("/v1/advice", events.advice(5000, seed=1), 202)
            client.send_json("/v1/advice/forecast", {"advice": {"a": 1}}, 200)
        yield deployment


@pytest.fixture(autouse=True)
def capped(deployment):
    """Allocations fail past the cap. It is above what is reserved, so the peak is checked too."""
    idle = {}
    for process in deployment.services.values():
        cap = int(process.mebibytes("VmData") + HEADROOM_MIB) << 20
        resource.prlimit(process.child.pid, resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
        process.forget_peak()
        idle[process] = process.mebibytes()
    yield
    deployment.check_running()
    for process, before in idle.items():
        assert process.mebibytes("VmHWM") - before < HEADROOM_MIB
        assert "MemoryError" not in process.log()


def send_together(deployment, values, codec):
    """The last offset of one compressed batch of records."""

    async def send():
        sizes = dict.fromkeys(["max_batch_size", "max_request_size"], 1 << 30)
        async with producer(deployment.config, compression_type=codec, **sizes) as sender:
            batch = sender.create_batch()
            for value in values:
                batch.append(key=None, value=value, timestamp=None)
            sent = await sender.send_batch(batch, deployment.config.topic("advice"), partition=0)
            return (await sent).offset + len(values) - 1

    return asyncio.run(send())


def test_a_small_record_that_stands_for_a_huge_one_is_rejected_and_the_rest_go_on(deployment, cli):
    sent = [event | {"stream": "capped"} for event in events.advice(200)]
    padded = [json.dumps(event | {"note": " " * 100_000}).encode() for event in sent]
    expected = {}
    for (value, reason), event in zip(bombs().values(), sent[:20], strict=False):
        expected[deployment.send("advice", [value, event])[0].offset] = reason
    taken = len(expected)
    expected[send_together(deployment, [bytes(450_000_000)], "zstd")] = "too large"
    expected[send_together(deployment, [b" " * 400_000] * 100, "gzip")] = "too large"
    expected[send_together(deployment, [b" " * 40_000_000], "lz4")] = "too large"
    # This one is within the limit, and takes several fetches.
    send_together(deployment, padded[taken:], "zstd")

    forecasts = deployment.read("forecasts", 5001 + len(sent))[5001:]
    assert events.by_stream("advice", forecasts) == events.embedded("advice", sent)
    assert {r["origin"]["offset"]: r["reason"] for r in deployment.read("rejects")} == expected
    printed = cli("topic", "advice", env=deployment.command_environment).stdout
    assert printed.count("came in one batch") == 3


JSON = {"Content-Type": "application/json"}
DEEP = b"[" * 200_000 + b"]" * 200_000


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("advice", lambda: b" " * 20 * limits.BODY_BYTES, 413),
        ("advice", lambda: b"[%s0]" % (b"0," * (limits.BODY_BYTES // 2 - 2)), 413),
        ("advice", lambda: DEEP, 400),
        ("advice", lambda: b'{"unknown": %s}' % DEEP, 400),
        ("advice/forecast", lambda: b'{"advice": %s}' % DEEP, 400),
        ("answers/chances", lambda: b'{"tags": [%s"a"]}' % (b'"ab",' * 1_500_000), 413),
    ],
)
def test_the_gateway_refuses_many_callers_at_once(deployment, path, body, status):
    def post(_):
        with Client(deployment.services["gateway"]) as client:
            headers = JSON | {"Content-Encoding": "gzip"}
            return client.post(f"/v1/{path}", data=zipped, headers=headers).status_code

    zipped = gzip.compress(body(), 6)
    with ThreadPoolExecutor(20) as callers:
        assert set(callers.map(post, range(20))) <= {status, 429}
    assert post(0) == status
