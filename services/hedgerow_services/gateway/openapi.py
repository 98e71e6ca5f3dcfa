"""The OpenAPI document, made from the message types, and a page that shows it."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from hedgerow.domains import DOMAINS
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.asks import ASKS, REPLIES
from hedgerow_services.gateway.bodies import JSON, JSON_LINES
from hedgerow_services.gateway.following import EVENT_STREAM
from hedgerow_services.gateway.posting import Receipt
from hedgerow_services.gateway.problems import Problem, json_response

Json = dict[str, Any]

_FAILURES = {
    401: "The token is missing or wrong",
    403: "The gateway has no token, and the Host header is not loopback",
    429: "Too many requests, bytes or followers",
    503: "Kafka is unavailable. Nothing is acknowledged",
}
_POST_FAILURES = _FAILURES | {
    400: "The body is malformed",
    408: f"The body took over {limits.BODY_SECONDS} s to arrive",
    413: "The body or an event is too large",
    415: "The body is not JSON, plain or gzipped",
}
_ASK_FAILURES = _POST_FAILURES | {422: "A service rejected the ask", 504: "No reply came in time"}

_PAGE = """<!doctype html>
<meta charset="utf-8"><title>Hedgerow</title>
<link rel="stylesheet" href="docs/swagger-ui.css"><div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#api"})</script>
"""


def documentation_routes(has_token: bool) -> list[web.AbstractRouteDef]:
    encoded = msgspec.json.encode(document(has_token))

    async def openapi(_: web.Request) -> web.Response:
        return json_response(encoded)

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=_PAGE, content_type="text/html")

    assets = str(files("swagger_ui") / "static")
    return [web.get("/openapi.json", openapi), web.get("/docs", page), web.static("/docs/", assets)]


def document(has_token: bool) -> Json:
    types = [
        *(domain.event for domain in DOMAINS.values()),
        *REPLIES.values(),
        *(ask.type for ask in ASKS),
        Receipt,
        Problem,
    ]
    _, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    paths = {f"/v1/{kind}": {"post": _posting(kind)} for kind in DOMAINS}
    for ask in ASKS:
        paths[ask.path] = {
            "post": {
                "tags": ["ask"],
                "summary": ask.summary,
                "requestBody": {"required": True, "content": _json(_ref(ask.type))},
                "responses": _responses(
                    200, "The reply", _json(_ref(REPLIES[ask.reply_topic])), _ASK_FAILURES
                ),
            }
        }
    paths |= {f"/v1/{topic}": {"get": _following(topic)} for topic in REPLIES}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hedgerow", "version": version("hedgerow")},
        "paths": paths,
        "security": [{"token": []}] if has_token else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _posting(kind: str) -> Json:
    event = _ref(DOMAINS[kind].event)
    events = {"anyOf": [event, {"type": "array", "items": event, "maxItems": limits.EVENTS}]}
    lines = {JSON_LINES: {"schema": {"type": "string", "description": "An event on each line"}}}
    return {
        "tags": ["post"],
        "summary": f"Add {kind}, singly or in bulk",
        "requestBody": {"required": True, "content": _json(events) | lines},
        "responses": _responses(202, "Kafka has the events", _json(_ref(Receipt)), _POST_FAILURES),
    }


def _following(topic: str) -> Json:
    stream = {"name": "stream", "in": "query", "schema": {"type": "string"}}
    each = f"The data of each event is one {REPLIES[topic].__name__}"
    return {
        "tags": ["follow"],
        "summary": f"Follow {topic} from now on, as server-sent events",
        "parameters": [stream | {"description": "Only this underlying, course or stream"}],
        "responses": _responses(
            200, each, {EVENT_STREAM: {"schema": {"type": "string"}}}, _FAILURES
        ),
    }


def _responses(status: int, description: str, content: Json, failures: dict[int, str]) -> Json:
    responses = {str(status): {"description": description, "content": content}}
    for code, cause in sorted(failures.items()):
        responses[str(code)] = {"description": cause, "content": _json(_ref(Problem))}
    return responses


def _json(schema: Json) -> Json:
    return {JSON: {"schema": schema}}


def _ref(type: type) -> Json:
    return {"$ref": f"#/components/schemas/{type.__name__}"}
