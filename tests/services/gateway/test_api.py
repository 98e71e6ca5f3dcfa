import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.specs.openapi import checks
from tests.services import events
from tests.services.gateway.client import Client, server_sent
from tests.services.gateway.conftest import TOKEN

from hedgerow.domains import DOMAINS
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.asks import ASKS

LINES = {"Content-Type": "application/x-ndjson"}


@schemathesis.serializer(LINES["Content-Type"])
def as_text(_, value):
    return str(value).encode(errors="replace")


def without(event, *names):
    return {name: value for name, value in event.items() if name not in names}


def test_an_ask_reflects_the_events_acknowledged_before_it(client):
    trades = events.trades(3000, streams=3)
    assert client.send_json("/v1/trades", trades[:2000], 202)["events"] == 2000
    lines = "\n".join(map(json.dumps, trades[2000:-1])).encode()
    zipped = LINES | {"Content-Encoding": "gzip"}
    assert client.post("/v1/trades", data=gzip.compress(lines), headers=zipped).status_code == 202
    client.send_json("/v1/trades", trades[-1], 202)

    ask = without(trades[-1], "price") | {"id": "mine"}
    reply = client.send_json("/v1/trades/forecast", ask, 200)
    (expected,) = [f for f in events.embedded("trades", [*trades, ask]) if f["id"] == "mine"]
    assert without(reply, "row", "offset") == expected

    smile = without(ask, "strike", "type", "reference") | {"strikes": [ask["strike"]]}
    points = client.send_json("/v1/trades/smile", smile, 200)["smile"]
    assert {point["strike"] for point in points} == {ask["strike"]}


def test_a_student_s_chances_follow_their_answers_until_they_are_forgotten(client):
    def chance():
        ask = {"course": "maths", "student": "ann-007", "questions": ["q"]}
        return client.send_json("/v1/answers/chances", ask, 200)["chances"][0]["chance"]

    pair = [{"student": "ann-007", "correct": 1}, {"student": "bob", "correct": 0}]
    client.send_json(
        "/v1/answers", [a | {"course": "maths", "question": "q"} for a in pair * 20], 202
    )
    known = chance()
    client.send_json(
        "/v1/answers", {"course": "maths", "student": "ann-007", "kind": "forget"}, 202
    )
    assert chance() < 0.7 < known
    assert "ann-007" not in client.process.log() + client.get("/metrics").text


def test_callers_who_choose_the_same_id_get_their_own_replies(client):
    def forecast(value):
        with Client(client.process, TOKEN) as own:
            ask = {"id": "1", "stream": f"s{value % 3}", "advice": {"a": value}}
            return own.send_json("/v1/advice/forecast", ask, 200)["forecast"]

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(forecast, range(24))) == pytest.approx(range(24))


def test_beliefs_from_quotes_and_from_a_program(client):
    calls = [(90, 11, 12), (100, 4, 5), (110, 1, 2)]
    quotes = [
        {"underlying": "B", "type": "call", "strike": k, "bid": b, "ask": a} for k, b, a in calls
    ]
    client.send_json("/v1/quotes", quotes, 202)
    ask = {"underlying": "B", "queries": ["E(max(S - 100, 0))"], "id": 7}
    belief = client.send_json("/v1/quotes/belief", ask, 200)
    assert (belief["id"], belief["book"]["quotes"]) == ("7", 3)
    assert [belief["answers"][0][side] for side in ("lower", "upper")] == pytest.approx([4, 5])

    past = [quote | {"underlying": "C", "time": 1e9} for quote in quotes]
    client.send_json("/v1/quotes", past, 202)
    stale = ask | {"underlying": "C"}
    assert "lapsed" in client.send_json("/v1/quotes/belief", stale, 422)["detail"]
    client.send_json("/v1/quotes/belief", stale | {"time": 1e9 + 1}, 200)

    markov = {"program": "var x >= 0\nE(x) <= 1", "queries": ["P(x >= 4)"]}
    assert client.send_json("/v1/programs", markov, 200)["answers"][0]["upper"] == pytest.approx(
        0.25
    )
    assert "y" in client.send_json("/v1/programs", markov | {"queries": ["E(y)"]}, 422)["detail"]


def test_a_rejected_ask_gives_the_reason(client):
    expired = {"time": 100, "expiry": 50, "strike": 1, "type": "put", "spot": 1}
    assert client.send_json("/v1/trades/forecast", expired, 422)["reason"] == "expired"
    assert "price" in client.send_json("/v1/trades/forecast", expired | {"price": 1}, 400)["detail"]


def test_a_malformed_event_is_kept_as_a_reject_and_the_rest_go_on(client):
    good = {"stream": "followed", "advice": {"a": 1}, "outcome": 1}
    body = [
        good | {"id": 1},
        good | {"id": 2, "outcome": "x"},
        good | {"stream": "other"},
        good | {"id": 3},
    ]
    with (
        client.get("/v1/forecasts?stream=followed", stream=True) as forecasts,
        client.get("/v1/rejects?stream=followed", stream=True) as rejects,
    ):
        receipt = client.send_json("/v1/advice", body, 202)
        assert (receipt["events"], receipt["malformed"], receipt["problems"][0]["index"]) == (
            4,
            1,
            1,
        )
        followed, rejected = server_sent(forecasts), server_sent(rejects)
        assert [next(followed)["id"], next(followed)["id"], next(rejected)["id"]] == ["1", "3", "2"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"json": {}, "headers": {"Authorization": None}}, 401),
        ({"json": {}, "headers": {"Authorization": "Bearer wröng"}}, 401),
        ({"data": {"outcome": 1}}, 415),
        ({"data": b"{", "headers": LINES}, 400),
        ({"data": b"not gzip", "headers": LINES | {"Content-Encoding": "gzip"}}, 400),
        ({"json": {"outcome": "x"}}, 400),
        ({"json": {"note": "x" * 600_000}}, 413),
        ({"json": [{}] * (limits.EVENTS + 1)}, 413),
        ({"data": b"{}\n" * (limits.EVENTS + 1), "headers": LINES}, 413),
        ({"data": b" " * (limits.BODY_BYTES + 1), "headers": LINES}, 413),
        (
            {
                "data": gzip.compress(b" " * 2 * limits.BODY_BYTES),
                "headers": LINES | {"Content-Encoding": "gzip"},
            },
            413,
        ),
    ],
)
def test_an_unusable_request_gets_a_reason(client, options, status):
    reply = client.post("/v1/advice", **options)
    assert reply.status_code == status
    assert reply.json().keys() == {"reason", "detail"}


def test_the_documentation_and_probes_need_no_token(client):
    with Client(client.process) as stranger:
        for page in ("docs", "docs/swagger-ui-bundle.js", "openapi.json", "health", "ready"):
            assert stranger.get(f"/{page}").status_code == 200


@pytest.mark.parametrize("path", [*(f"/v1/{kind}" for kind in DOMAINS), *(a.path for a in ASKS)])
def test_the_gateway_keeps_to_its_openapi_document(client, path):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    operation, modes = schema[path]["POST"], schemathesis.GenerationMode
    cases = operation.as_strategy() | operation.as_strategy(generation_mode=modes.NEGATIVE)
    wanted = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]

    @given(cases)
    @settings(max_examples=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def check(case):
        # The good events of a bulk post go on, whatever the others are.
        is_bulk = isinstance(case.body, list) or case.media_type != "application/json"
        refusal = [] if is_bulk else [checks.negative_data_rejection]
        case.headers["Authorization"] = f"Bearer {TOKEN}"
        case.call_and_validate(base_url=client.url, checks=wanted + refusal, timeout=120)

    check()
    assert "traceback" not in client.process.log()
