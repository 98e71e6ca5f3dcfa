import asyncio
import signal
from types import SimpleNamespace

from tests.services.deployment import Deployment, samples
from tests.services.gateway.client import Client
from tests.services.processes import kafka_server, wait_until

from hedgerow_services.gateway import limits
from hedgerow_services.gateway.following import Follower, Followers

ADVICE = {"advice": {"a": 1}, "outcome": 1}


def test_it_refuses_to_listen_beyond_loopback_without_a_token(cli):
    result = cli("serve", "gateway", "--host", "0.0.0.0", timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "without HEDGEROW_TOKEN" in result.stderr


def test_limits_of_host_time_and_rate(deploy):
    gateway = deploy().serve("gateway", request_rate=5, timeout_seconds=3).services["gateway"]
    with Client(gateway) as client:
        assert (
            client.post("/v1/advice", json=ADVICE, headers={"Host": "page.test"}).status_code == 403
        )
        assert (
            "a service is down"
            in client.send_json("/v1/advice/forecast", {"advice": {}}, 504)["detail"]
        )
        replies = [client.post("/v1/advice", json=[]) for _ in range(40)]
    assert {reply.status_code for reply in replies} == {202, 429}
    assert all(reply.headers["Retry-After"] for reply in replies if reply.status_code == 429)
    assert samples(gateway, "hedgerow_gateway_requests_total", status="504") == [1]
    assert gateway.stop() == 0


def test_with_kafka_down_it_acknowledges_nothing_and_sends_nothing_later(redis, tmp_path):
    with (
        kafka_server(tmp_path / "kafka") as kafka,
        Deployment(tmp_path, kafka.wait(), redis) as deployment,
    ):
        gateway = deployment.serve("gateway", timeout_seconds=3).services["gateway"]
        with Client(gateway) as client:
            client.send_json("/v1/advice", ADVICE | {"id": "before"}, 202)
            kafka.signal(signal.SIGKILL)
            kafka.child.wait()
            for body in (ADVICE | {"id": "down"}, [ADVICE, ADVICE]):
                assert client.send_json("/v1/advice", body, 503)["reason"] == "unavailable"
            client.send_json("/v1/advice/forecast", {"advice": {"a": 1}}, 503)
            pages = ("/v1/forecasts", "/ready", "/health")
            assert [client.get(page).status_code for page in pages] == [503, 503, 200]

            kafka.start().wait()
            wait_until(lambda: gateway.get("/ready"))
            wait_until(lambda: client.post("/v1/advice", json=ADVICE | {"id": "after"}).ok)
        assert list(dict.fromkeys(e["id"] for e in deployment.read("advice", 2))) == [
            "before",
            "after",
        ]
        assert "traceback" not in gateway.log()


def test_a_frozen_kafka_is_given_up_on_in_time(deploy, kafka):
    gateway = deploy().serve("gateway", timeout_seconds=2).services["gateway"]
    with Client(gateway) as client:
        wait_until(lambda: client.post("/v1/advice", json=ADVICE).ok)
        kafka.signal(signal.SIGSTOP)
        try:
            client.send_json("/v1/advice", ADVICE, 503)
        finally:
            kafka.signal(signal.SIGCONT)
        wait_until(lambda: client.post("/v1/advice", json=ADVICE).ok)
    assert gateway.stop() == 0


def test_a_follower_that_falls_behind_is_told_so_and_costs_no_more(monkeypatch):
    monkeypatch.setattr(limits, "FOLLOWER_BACKLOG_BYTES", 25)
    followers, (slow, other) = Followers(None), (Follower(None), Follower("other"))
    followers.all |= {slow, other}
    followers.hear(0, [SimpleNamespace(key=b"s", value=b"run", headers=[("hedgerow-run", b"r")])])
    followers.hear(0, [SimpleNamespace(key=b"other", value=b"{\n}", headers=[])])
    assert asyncio.run(slow.take()) == b"data: { }\n\n"
    for _ in range(100):
        followers.hear(0, [SimpleNamespace(key=b"s", value=b"{}", headers=[])])
    assert asyncio.run(slow.take()).startswith(b"event: overflow\n")
    assert asyncio.run(other.take()) == b"data: { }\n\n"
