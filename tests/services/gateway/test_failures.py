import signal
from types import SimpleNamespace

import pytest
from schemas.documents import documents
from tests.services.deployment import Deployment, samples
from tests.services.gateway.client import Client
from tests.services.processes import kafka_server, wait_until

from hedgerow import InputError
from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import Event, Name
from hedgerow.engine.replies import Forecast
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.access import Access
from hedgerow_services.gateway.app import Gateway
from hedgerow_services.gateway.following import Follower, Followers
from hedgerow_services.gateway.openapi import document
from hedgerow_services.gateway.posting import Post
from hedgerow_services.runtime.config import load_config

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


def test_a_follower_that_falls_behind_is_cut_off_and_costs_no_more(monkeypatch):
    def record(offset, key, value, headers=()):
        return SimpleNamespace(offset=offset, key=key, value=value, headers=headers)

    monkeypatch.setattr(limits, "FOLLOWER_BACKLOG_BYTES", 25)
    slow, other = Follower("", "", [0, 9]), Follower("other", "", [0, 9])
    followers = Followers(None, "forecasts", None)
    followers.all |= {slow, other}
    followers.hear(0, [record(0, b"s", b"run", [("hedgerow-run", b"r")])])
    followers.hear(0, [record(1, b"other", b"{\n}")])
    assert slow.take() == b"id: 2,9\ndata: { }\n\n"
    for offset in range(2, 100):
        followers.hear(0, [record(offset, b"s", b"{}")])
    assert (slow.is_cut_off, other.is_cut_off, len(slow.backlog)) == (True, False, 0)
    assert other.take() == b"id: 2,9\ndata: { }\n\n"


@pytest.mark.parametrize(
    "tokens",
    [
        "secret",
        '[{"token": "secret", "readonly": true}]',
        '[{"token": "secret", "prefix": ""}]',
        '[{"token": " "}]',
        '[{"token": "secret", "read_only": true}, {"token": "secret"}]',
    ],
)
def test_a_mistake_in_the_tokens_opens_nothing_and_shows_none(tokens):
    with pytest.raises(InputError, match="HEDGEROW_TOKENS") as error:
        Access(load_config({"HEDGEROW_TOKENS": tokens}))
    assert "secret" not in str(error.value)


def test_a_further_domain_gets_its_routes_and_schemas(monkeypatch):
    class Reading(Event, kw_only=True):
        station: Name | None = None
        hour: int | None = None
        rain: float | None = None

    fields = {"event": Reading, "reply": Forecast, "stream": "station", "outcomes": ("rain",)}
    rain = Domain(name="rain", stages=("none:such",), topics=("rain", "rain-forecasts"), **fields)
    monkeypatch.setitem(DOMAINS, "rain", rain)
    paths = {"/v1/rain", "/v1/rain/forecast", "/v1/rain-forecasts"}
    routes = Gateway(load_config({})).application().router.resources()
    assert paths <= {route.canonical for route in routes} & document(False)["paths"].keys()
    assert "reading.schema.json" in documents()
    post = Post(rain, [b'{"hour": "7", "rain": 2}', b'{"rian": 2}'], 1)
    assert post.batch["hour"].to_pylist() == [7, None]
    assert "did you mean `rain`?" in post.problems[1].detail
