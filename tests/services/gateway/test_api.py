import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.specs.openapi import checks
from tests.reports.browser import chromium
from tests.services import events
from tests.services.deployment import samples
from tests.services.gateway.client import Client, server_sent, with_ids
from tests.services.gateway.conftest import TOKEN
from tests.services.processes import wait_until

from hedgerow.domains import DOMAINS
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.routes import ask_routes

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


def test_beliefs_with_views_dividends_repair_and_two_expiries(client):
    near, far = "2131-03-21T20:00:00Z", "2131-06-20T20:00:00Z"
    book = {
        "underlying": "D",
        "type": "call",
        "style": "american",
        "spot": 101,
        "time": "2131-01-05",
    }
    rows = [(near, 40, 30, 31), (near, 90, 12, 12.5), (near, 100, 5, 5.5), (far, 100, 8, 8.5)]
    quotes = [book | {"expiry": e, "strike": k, "bid": b, "ask": a} for e, k, b, a in rows]
    quotes[0]["time"], ask = "2131-01-04T23:59:00Z", {"underlying": "D", "expiry": near, "rate": 0}
    client.send_json("/v1/quotes", quotes, 202)
    ask |= {"dividends": 0, "queries": ["E(S)", "Q(S, 0.5)", "E(log(S))"]}
    assert client.send_json("/v1/quotes/belief", ask, 200)["status"] == "sure_loss"

    ask["repair"] = True
    belief = client.send_json("/v1/quotes/belief", ask | {"views": ["assume S >= 10"]}, 200)
    assert [each["strike"] for each in belief["repairs"]] == [40]
    mean, *others = belief["answers"]
    assert (mean["lower"], mean["upper"], mean["status"]) == (101, 101, "repaired")
    assert all(each["lower"] < each["estimate"] < each["upper"] for each in others)
    both = ask | {"expiry2": far, "queries": ["E(max(S2 - S1, 0))"]}
    (answer,) = client.send_json("/v1/quotes/belief", both, 200)["answers"]
    assert answer["lower"] == pytest.approx(2.5, abs=0.01)
    assert answer["lower_certificate"]["hedge"]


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


def test_a_misnamed_outcome_or_field_is_refused_with_the_nearest_name(client):
    answer = {"student": "a", "question": "q"}
    for path, body, cause in [
        ("answers", answer | {"is_correct": 1}, "did you mean `correct`?"),
        ("answers", answer | {"correct": 85}, "`correct` is 85"),
        ("answers/forecast", answer | {"tag": "t"}, "did you mean `tags`?"),
        ("answers/forecast", {"student": "a"}, "`question` is missing"),
        ("advice", {"stream": "s", "settings": {"loss": "log"}}, "nothing reads `settings`"),
    ]:
        assert cause in client.send_json(f"/v1/{path}", body, 400)["detail"]
    problems = client.send_json("/v1/answers", [answer | {"correct": 85}] * 150, 400)["problems"]
    assert [problem["index"] for problem in problems] == list(range(150))
    assert client.get("/v1/forecasts?steam=s").status_code == 400


def test_a_post_lists_its_bad_events_and_their_rejects_can_be_sent_again(client, deployment):
    good = {"underlying": "AGAIN", "time": 1.9e9, "expiry": 1.91e9, "strike": 100, "type": "C"}
    good |= {"forward": 100, "iv": 0.2, "desk": "north"}
    changes = [{}, {"iv": 55}, {"iv": "high"}, {"iv": 1.4, "status": "busted"}]
    body = [good | change | {"id": str(number)} for number, change in enumerate(changes)]
    with client.get("/v1/rejects?stream=AGAIN", stream=True) as following:
        receipt = client.send_json("/v1/trades", body, 202)
        rejects = {reject["id"]: reject for reject in islice(server_sent(following), 3)}
    reasons = {"1": "out of range", "2": "malformed", "3": "cancelled"}
    assert {str(problem["index"]): problem["reason"] for problem in receipt["problems"]} == reasons
    assert {id: reject["reason"] for id, reject in rejects.items()} == reasons
    assert json.loads(rejects["2"]["event"]) == body[2]
    assert client.send_json("/v1/trades", without(body[3], "id"), 202)["malformed"] == 1
    ask = without(good, "iv", "desk")
    assert client.send_json("/v1/trades/forecast", ask, 200)["forecast"] == pytest.approx(0.2)

    mended = [json.loads(rejects[id]["event"]) | {"iv": 0.21} for id in "12"]
    again = client.send_json("/v1/trades?wait=true", mended, 200)
    assert [forecast["outcome"] for forecast in again["forecasts"]] == [0.21, 0.21]

    assert receipt["unread"] == {"desk": 2}
    assert client.send_json("/v1/trades", good, 202)["unread"] == {"desk": 1}
    labels = {"name": "hedgerow_unread_fields_total", "topic": "trades", "field": "desk"}
    assert samples(client.process, **labels) == [3]
    wait_until(lambda: samples(deployment.services["iv"], **labels) == [1], 30)


def test_a_retried_ask_with_a_target_gets_the_forecast_that_was_issued(client):
    ask = {"stream": "retried", "id": "7", "target": "friday", "advice": {"a": 1, "b": 3}}
    issued = client.send_json("/v1/advice/forecast", ask, 200)
    lesson = {"stream": "retried", "advice": {"a": 1, "b": 3}, "outcome": 3}
    client.send_json("/v1/advice", [lesson] * 5, 202)
    assert client.send_json("/v1/advice/forecast", without(ask, "target"), 200)["forecast"] > 2.5
    assert client.send_json("/v1/advice/forecast", ask, 200) == issued
    for change, reason in [({"target": "monday"}, "repeated id"), ({"id": 8}, "repeated target")]:
        assert client.send_json("/v1/advice/forecast", ask | change, 422)["reason"] == reason


def test_an_ask_about_an_unknown_stream_or_book_says_so(client):
    book = {"underlying": "KNOWN", "time": 1.9e9, "expiry": 1.91e9, "forward": 100}
    contract = {"strike": 100, "type": "put"}
    client.send_json("/v1/trades", book | contract | {"iv": 0.2}, 202)
    for path, more in [("forecast", contract), ("smile", {}), ("smile", {"strikes": [90]})]:
        client.send_json(f"/v1/trades/{path}", book | more, 200)
        unknown = book | more | {"underlying": "KNWON"}
        assert "KNWON" in client.send_json(f"/v1/trades/{path}", unknown, 404)["detail"]
    # The surface reaches an expiry that has not traded, but a forecast does not.
    later = book | {"expiry": "2031-01-01"}
    assert client.send_json("/v1/trades/smile", later, 200)["smile"][0]["observations"] == 0
    assert "2031" in client.send_json("/v1/trades/forecast", later | contract, 404)["detail"]
    belief = {"underlying": "KNWON", "queries": ["E(S)"]}
    assert "no quotes" in client.send_json("/v1/quotes/belief", belief, 422)["detail"]


def test_a_token_may_be_read_only_or_limited_to_a_prefix(client):
    ask = {"stream": "acme-1", "advice": {"a": 1}}
    event, other = ask | {"outcome": 1}, {"stream": "rival"}
    with Client(client.process, "reader") as reader, Client(client.process, "acme") as acme:
        reader.send_json("/v1/advice/forecast", ask | other, 200)
        reader.send_json("/v1/advice/forecast", ask | {"target": "t"}, 403)
        reader.send_json("/v1/advice", event, 403)

        acme.send_json("/v1/advice/forecast", ask | other, 403)
        for body in (event | other, [event, event | other], without(event, "stream")):
            acme.send_json("/v1/advice", body, 403)
            acme.send_json("/v1/advice?wait=true", body, 403)
        assert acme.get("/v1/forecasts?stream=rival").status_code == 403
        client.send_json("/v1/advice?wait=true", event | other, 200)
        acme.send_json("/v1/advice?wait=true", event | {"id": "own"}, 200)
        seen = with_ids(acme.get("/v1/forecasts?rewind=600&seconds=0.5"))
        assert [record["id"] for _, record in seen if record] == ["own"]


def test_a_follower_resumes_from_any_event_on_any_replica(client, deployment):
    def following(caller, last_id):
        reply = caller.get("/v1/forecasts?seconds=1", headers={"Last-Event-ID": last_id})
        return [(id, record["id"]) for id, record in with_ids(reply) if record]

    start = with_ids(client.get("/v1/forecasts?seconds=0.01"))[-1][0]
    sent = events.advice(40, streams=8, seed=5)
    client.send_json("/v1/advice?wait=true", sent, 200)
    whole = following(client, start)
    assert sorted(id for _, id in whole) == sorted(event["id"] for event in sent)
    second = deployment.replica("gateway", timeout_seconds=60).wait("/ready")
    with Client(second, TOKEN) as other:
        for cut in (0, 25, 39):
            assert following(other, whole[cut][0]) == whole[cut + 1 :]
    second.kill()
    for last_id, status in [("x", 400), ("0", 410), ("0,99999999", 410)]:
        assert client.get("/v1/forecasts", headers={"Last-Event-ID": last_id}).status_code == status


def test_stalled_uploads_give_way_and_half_sent_headers_time_out(client):
    head = f"POST /v1/advice HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    rest = f"Content-Type: application/json\r\nContent-Length: {limits.BODY_BYTES}\r\n\r\n"
    with ExitStack() as stack:
        address = ("127.0.0.1", client.process.port)
        half, *stalled = (
            stack.enter_context(socket.create_connection(address, 90)) for _ in range(9)
        )
        half.sendall(head.encode())
        for upload in stalled:
            upload.sendall((head + rest).encode() + b" " * (limits.BODY_BYTES - 1))
        client.send_json("/v1/advice/forecast", {"advice": {"a": 1}}, 200)
        client.send_json("/v1/advice", events.advice(5000, seed=6), 202)
        assert half.recv(1) == b""


def test_the_page_s_other_examples_work_and_corrections_are_counted(client, deployment):
    paths = client.get("/openapi.json").json()["paths"]
    for name in (name for name, domain in DOMAINS.items() if domain.replayable):
        content = paths[f"/v1/{name}"]["post"]["requestBody"]["content"]
        lines = content[LINES["Content-Type"]]["example"]
        assert client.post(f"/v1/{name}", data=lines, headers=LINES).json()["problems"] == []
        for example in content["application/json"]["examples"].values():
            for query, status in [("", 202), ("?wait=true", 200)]:
                receipt = client.send_json(f"/v1/{name}{query}", example["value"], status)
                assert receipt["problems"] == []
    labels = {"name": "hedgerow_corrections_total", "topic": "trades", "kind": "cancel"}
    wait_until(lambda: samples(deployment.services["iv"], **labels) == [2], 30)


def test_every_example_on_the_page_works_unedited_and_in_order(client):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{client.url}/docs/")
        page.locator(".auth-wrapper .authorize").click()
        page.locator(".auth-container input").fill(TOKEN)
        page.locator(".auth-btn-wrapper .authorize").click()
        page.locator(".auth-btn-wrapper .btn-done").click()
        replies = {}
        for block in page.locator(".opblock").all():
            path = block.locator("[data-path]").get_attribute("data-path")
            # An import has no example, and the page offers an export as a download.
            if "/streams" in path and path.endswith(("/import", "/export")):
                replies[path] = None
                continue
            block.locator(".opblock-summary-control").click()
            block.locator(".try-out__btn").click()
            with page.expect_response(lambda response: "/v1/" in response.url) as response:
                block.locator(".execute").click()
            assert response.value.ok, response.value.text()
            shown = block.locator(".live-responses-table pre.microlight").first.inner_text()
            replies[path] = shown
            block.locator(".opblock-summary-control").click()
    assert list(replies) == list(client.get("/openapi.json").json()["paths"])
    for name, domain in DOMAINS.items():
        receipt = json.loads(replies[f"/v1/{name}"])
        assert receipt == {"events": len(domain.examples), "malformed": 0, "problems": []}
        assert "EXAMPLE" in replies[f"/v1/{domain.topics[-1]}"]
    for route in ask_routes():
        reply = json.loads(replies[route.path])
        results = ["forecast", "smile", "surface", "chances", "result", "answers"]
        assert any(map(reply.get, results)), route.path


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


@pytest.mark.parametrize(
    "path", [*(f"/v1/{kind}" for kind in DOMAINS), *(r.path for r in ask_routes())]
)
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
        # The schemas give the canonical spellings, and the gateway takes others too.
        refusal = [checks.negative_data_rejection] if path == "/v1/programs" else []
        case.headers["Authorization"] = f"Bearer {TOKEN}"
        case.call_and_validate(base_url=client.url, checks=wanted + refusal, timeout=120)

    check()
    assert "traceback" not in client.process.log()
