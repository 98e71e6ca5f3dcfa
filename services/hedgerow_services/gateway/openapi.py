"""The OpenAPI document, made from the message types, and a page that shows it."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any

import msgspec
from aiohttp import web

from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import Correction
from hedgerow_services.gateway import limits, streams
from hedgerow_services.gateway.bodies import JSON, JSON_LINES
from hedgerow_services.gateway.following import EVENT_STREAM, FollowOptions
from hedgerow_services.gateway.posting import PostOptions, Receipt
from hedgerow_services.gateway.problems import Problem, json_response
from hedgerow_services.gateway.routes import AskRoute, ask_routes, followed

Json = dict[str, Any]

_FAILURES = {
    400: "The request is malformed, or none of its events can be used",
    401: "The token is missing or wrong",
    403: "The token does not allow it, or there is none and the Host header is not loopback",
    429: "Too many requests, bytes or followers",
    503: "Kafka is unavailable. Nothing is acknowledged",
}
_POST_FAILURES = _FAILURES | {
    408: f"The body stalled, or took over {limits.BODY_SECONDS} s to arrive",
    413: "The body or an event is too large",
    415: "The body is not JSON, plain or gzipped",
    504: "No reply came in time",
}
_ASK_FAILURES = _POST_FAILURES | {422: "A service rejected the ask"}
_FOLLOW_FAILURES = _FAILURES | {410: "The records after Last-Event-ID have expired"}

_ABOUT = (
    "The examples work as they are, from the top down: the asks are about what the posts have "
    "taught the stream `EXAMPLE`. If the gateway has a token, enter it under Authorize first."
)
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

    async def to_page(_: web.Request) -> web.Response:
        raise web.HTTPFound("../docs")

    assets = str(files("swagger_ui") / "static")
    pages = {"/openapi.json": openapi, "/docs": page, "/docs/": to_page}
    return [*(web.get(*each) for each in pages.items()), web.static("/docs/", assets)]


def document(has_token: bool) -> Json:
    routes, topics = ask_routes(), followed()
    events = [domain.event for domain in DOMAINS.values()]
    types = [*events, *topics.values(), *(route.type for route in routes), Receipt, Problem]
    types += [Correction, streams.Listing, streams.Named, streams.NewSettings]
    _, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    paths = {f"/v1/{name}": {"post": _posting(domain)} for name, domain in DOMAINS.items()}
    paths |= {route.path: {"post": _asking(route)} for route in routes}
    paths |= {f"/v1/{topic}": {"get": _following(topic, type)} for topic, type in topics.items()}
    paths |= _streams()
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hedgerow", "version": version("hedgerow"), "description": _ABOUT},
        "paths": paths,
        "security": [{"token": []}] if has_token else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _posting(domain: Domain) -> Json:
    event = _ref(domain.event)
    event = {"anyOf": [event, _ref(Correction)]} if domain.replayable else event
    events = {"anyOf": [event, {"type": "array", "items": event, "maxItems": limits.EVENTS}]}
    text = {"type": "string", "description": "An event on each line"}
    lines = msgspec.json.Encoder().encode_lines(domain.examples).decode()
    content = _content(events) | _content(text, lines, JSON_LINES)
    content[JSON]["examples"] = {name: {"value": each} for name, each in _examples(domain).items()}
    receipt = _content(_ref(Receipt))
    successes = {202: ("Kafka has the events", receipt)}
    if domain.replayable:
        successes[200] = ("With `wait`: the services have taken the events", receipt)
    return {
        "tags": ["post"],
        "summary": f"Add {domain.name}, singly or in bulk",
        "parameters": _query(PostOptions, {}) if domain.replayable else [],
        "requestBody": {"required": True, "content": content},
        "responses": _responses(successes, _POST_FAILURES),
    }


def _examples(domain: Domain) -> Json:
    if not (domain.examples and domain.replayable):
        return {"Events": domain.examples}
    first, last = domain.examples[0], domain.examples[-1]
    which = {"id": "mistake", domain.stream: first.get(domain.stream)}
    outcome = {name: last[name] for name in domain.outcomes if name in last}
    corrected = [
        {**first, **which},
        {"kind": "amend"} | which | outcome,
        {"kind": "cancel"} | which,
    ]
    return {"Events": domain.examples, "An event, amended and then cancelled": corrected}


def _asking(route: AskRoute) -> Json:
    failures = _ASK_FAILURES | ({404: "Nothing is known of it"} if route.ask.unknown else {})
    return {
        "tags": ["ask"],
        "summary": route.ask.summary,
        "requestBody": {"required": True, "content": _content(_ref(route.type), route.ask.example)},
        "responses": _responses({200: ("The reply", _content(_ref(route.reply)))}, failures),
    }


def _following(topic: str, type: type) -> Json:
    last_id = {"name": "Last-Event-ID", "in": "header", "schema": {"type": "string"}}
    streams = (e.get(d.stream) for d in DOMAINS.values() if topic in d.topics for e in d.examples)
    example = {"stream": next(streams, None), "rewind": 300, "seconds": 2}
    each = f"The data of each event is one {type.__name__}"
    return {
        "tags": ["follow"],
        "summary": f"Follow {topic}, as server-sent events",
        "description": "This page shows nothing until the reply ends, so give it `seconds`.",
        "parameters": [
            *_query(FollowOptions, example),
            last_id | {"description": "Resume after the event with this id"},
        ],
        "responses": _responses(
            {200: (each, _content({"type": "string"}, None, EVENT_STREAM))}, _FOLLOW_FAILURES
        ),
    }


def _streams() -> Json:
    kind: Json = {"name": "kind", "in": "path", "required": True, "example": "advice"}
    kind["schema"] = {"enum": list(DOMAINS)}
    named, file = {"stream": "EXAMPLE"}, _content({"format": "binary"}, None, streams.STATE_FILE)
    setting = _content(_ref(streams.NewSettings), named | {"settings": {"rule": "fixed-share"}})
    failures = _POST_FAILURES | {404: "There is no such stream", 422: "A service refused it"}
    operations = {
        "": ("get", "List the live streams", None),
        "/export": ("get", "Get a stream as a state file", None),
        "/import": ("post", "Replace live streams with those of a state file", file),
        "/set": ("post", "Change a stream's settings, or give a new stream its own", setting),
        "/reset": ("post", "Erase a stream", _content(_ref(streams.Named), named)),
    }
    paths = {}
    for action, (method, summary, body) in operations.items():
        exports = action == "/export"
        reply = file if exports else _content(_ref(streams.Listing))
        operation = {
            "tags": ["streams"],
            "summary": summary,
            "parameters": [kind, *(_query(streams.Named, named) if exports else ())],
            "responses": _responses({200: ("Every service has done it", reply)}, failures),
        } | ({"requestBody": {"required": True, "content": body}} if body else {})
        paths[streams.PATH + action] = {method: operation}
    return paths


def _query(options: type, example: Json) -> list[Json]:
    (schema,) = msgspec.json.schema(options)["$defs"].values()
    return [
        {"name": name, "in": "query", "description": field.pop("description"), "schema": field}
        | ({"example": example[name]} if example.get(name) else {})
        for name, field in schema["properties"].items()
    ]


def _responses(successes: dict[int, tuple[str, Json]], failures: dict[int, str]) -> Json:
    each = successes | {code: (cause, _content(_ref(Problem))) for code, cause in failures.items()}
    return {str(c): {"description": each[c][0], "content": each[c][1]} for c in sorted(each)}


def _content(schema: Json, example: object = None, media_type: str = JSON) -> Json:
    return {media_type: {"schema": schema} | ({"example": example} if example else {})}


def _ref(type: type) -> Json:
    return {"$ref": f"#/components/schemas/{type.__name__}"}
